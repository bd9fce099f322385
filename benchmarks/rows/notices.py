"""How soon Spot notices become cordons and evictions, for cloudctl and for the Node Termination Handler."""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar

from benchmarks import pods
from benchmarks.bench import Bench
from benchmarks.cloud import CLUSTER
from benchmarks.contender import require, wait_on
from benchmarks.figures import Figure, Target, percentile
from benchmarks.handler import TUNED, run_handler
from benchmarks.nodes import Machine, node
from benchmarks.procfs import peak_mib
from benchmarks.stage import NODES, Stage, in_parallel
from benchmarks.support.workloads import Workloads
from cloudctl.sandbox import notices
from cloudctl.sandbox.process import Child
from cloudctl.sandbox.sqs import Queue

T = TypeVar("T")

BURST = 500
PODS_PER_NODE = 10
SAMPLES = 100
# The handler with its defaults would take many minutes.
CUT_OFF = 45.0
_PAUSE = 0.2
_SETTLE = 1.0


class Outcome(NamedTuple):
    """Each time is in seconds from the sending of the notices."""

    cordons: list[float]
    evictions: list[float]
    ec2_calls: int
    mib: float

    def figures(self, who: str) -> list[Figure]:
        return [
            Figure(f"{who}: until the last cordon, s", max(self.cordons)),
            *([Figure(f"{who}: until the last eviction, s", max(self.evictions))] if self.evictions else []),
            Figure(f"{who}: EC2 calls", self.ec2_calls),
            Figure(f"{who}: peak RSS, MiB", self.mib),
        ]


class Burst:
    """Every Node of the stage gets a notice. Each contender starts with new Nodes, pods and queue."""

    def __init__(self, bench: Bench, pods_per_node: int) -> None:
        self._stage = bench.stage("notices", bench.scaled(BURST))
        self.machines = self._stage.fleet
        self.pods = pods.on(self.machines, pods_per_node)

    def bare(self) -> tuple[float, float]:
        """The seconds that the cordons take, and those that the evictions take."""
        cluster = self._stage.cluster
        self._restore()
        cordon = {"spec": {"unschedulable": True}}
        seconds = (
            _timed(lambda machine: cluster.patch_node(machine.name, cordon), self.machines),
            _timed(partial(pods.evict, cluster), self.pods),
        )
        self._check()
        return seconds

    def under_cloudctl(self) -> Outcome:
        self._restore()
        with cloudctl_reading(self._stage) as (process, queue):
            outcome = self._measure(process, queue)
            wait_on(process, lambda: not queue.bodies(), "the deletion of every message")
        return outcome

    def under_handler(self, program: Path, flags: Sequence[str], cut_off: float = math.inf) -> Outcome:
        self._restore()
        with new_queue(self._stage) as queue, run_handler(self._stage, program, queue.url, flags) as process:
            _wait_for_long_poll(self._stage, process)
            return self._measure(process, queue, cut_off)

    def _restore(self) -> None:
        cluster = self._stage.cluster
        cluster.request("DELETE", pods.PODS)
        self._stage.unregister(self.machines)
        self._stage.register(self.machines)
        Workloads(cluster).add_service_account()
        in_parallel(partial(pods.start, cluster), self.pods)

    def _measure(self, process: Child, queue: Queue, cut_off: float = math.inf) -> Outcome:
        stage = self._stage
        bodies = [notices.spot(machine.instance_id) for machine in self.machines]
        calls_before, sent = stage.cloud.count(), time.time()
        queue.send_many(bodies)

        def is_done() -> bool:
            return len(cordon_times(stage)) >= len(self.machines) and len(eviction_times(stage)) >= len(
                self.pods
            )

        # The times come from the audit log, so looking seldom costs no precision and saves the shared CPU.
        wait_on(
            process, lambda: is_done() or time.time() > sent + cut_off, "the last cordon or eviction", 1.0
        )
        if is_done():
            self._check()
        cordons, evictions = (
            [at - sent for at in times.values() if at - sent <= cut_off]
            for times in (cordon_times(stage), eviction_times(stage))
        )
        return Outcome(cordons, evictions, stage.cloud.count() - calls_before, peak_mib(process.pid))

    def _check(self) -> None:
        _require_cordoned(self._stage, self.machines)
        require(not self._stage.cluster.request("GET", f"{pods.PODS}?limit=1")["items"], "a pod is left")


def burst(bench: Bench) -> list[Figure]:
    case = Burst(bench, pods_per_node=0)
    bare, _ = case.bare()
    ours = case.under_cloudctl()
    figures = [
        Figure("time, as a multiple of the bare writes'", max(ours.cordons) / bare, Target("<=", 1.5)),
        Figure("the bare writes, s", bare),
        *ours.figures("cloudctl"),
    ]
    if not bench.nth:
        return figures
    tuned = case.under_handler(bench.nth, TUNED)
    return [
        Figure(
            "times sooner than the tuned handler", max(tuned.cordons) / max(ours.cordons), Target(">=", 25)
        ),
        *figures,
        *tuned.figures("handler, tuned"),
        *_with_defaults(case, bench.nth),
    ]


def burst_with_pods(bench: Bench) -> list[Figure]:
    case = Burst(bench, PODS_PER_NODE)
    _, bare = case.bare()
    ours = case.under_cloudctl()
    figures = [
        Figure("time, as a multiple of the bare evictions'", max(ours.evictions) / bare, Target("<=", 2)),
        Figure("the bare evictions, s", bare),
        *ours.figures("cloudctl"),
    ]
    if not bench.nth:
        return figures
    tuned = case.under_handler(bench.nth, TUNED)
    return [*figures, *tuned.figures("handler, tuned"), *_with_defaults(case, bench.nth)]


def burst_with_pods_alone(bench: Bench) -> list[Figure]:
    return Burst(bench, PODS_PER_NODE).under_cloudctl().figures("cloudctl")


def one_notice(bench: Bench) -> list[Figure]:
    stage = bench.tagging_stage()
    machines = stage.fleet[: bench.scaled(SAMPLES)]
    sent: dict[str, float] = {}
    with cloudctl_reading(stage) as (process, queue):
        for machine in machines:
            sent[machine.name] = time.time()
            queue.send(notices.spot(machine.instance_id))
            wait_on(process, lambda: not queue.bodies(), "the deletion of a message")
            time.sleep(_PAUSE)
        wait_on(process, lambda: sent.keys() <= cordon_times(stage).keys(), "the last cordon")
    cordons = cordon_times(stage)
    _require_cordoned(stage, machines)
    in_parallel(partial(_uncordon, stage), machines)  # other rows share the stage
    latencies = [cordons[name] - at for name, at in sent.items()]
    return [
        Figure("until the cordon: 99th percentile, s", percentile(latencies, 99), Target("<=", 0.5)),
        Figure("until the cordon: median, s", percentile(latencies, 50)),
        Figure("notices", len(latencies)),
    ]


def _with_defaults(case: Burst, program: Path) -> list[Figure]:
    outcome, who = case.under_handler(program, (), CUT_OFF), "handler, defaults"
    figures = [Figure(f"{who}: Nodes cordoned within {CUT_OFF:g} s", len(outcome.cordons))]
    if case.pods:
        figures.append(Figure(f"{who}: pods evicted within {CUT_OFF:g} s", len(outcome.evictions)))
    return figures


@contextmanager
def new_queue(stage: Stage) -> Iterator[Queue]:
    try:
        yield stage.cloud.sqs.create_queue()
    finally:
        stage.cloud.sqs.reset()  # or a dead contender's long poll would take the next one's messages


@contextmanager
def cloudctl_reading(stage: Stage) -> Iterator[tuple[Child, Queue]]:
    with new_queue(stage) as queue:
        settings = {"clusterName": CLUSTER, "interruptions": {"enabled": True, "queueUrl": queue.url}}
        with stage.daemon(settings) as daemon:
            daemon.wait_until_synced()
            _wait_for_long_poll(stage, daemon.process)
            yield daemon.process, queue


def _wait_for_long_poll(stage: Stage, process: Child) -> None:
    wait_on(process, lambda: stage.cloud.count("ReceiveMessage"), "the first receive")
    time.sleep(_SETTLE)


def cordon_times(stage: Stage) -> dict[str, float]:
    """With these settings, each contender's first patch of a Node is its cordon."""
    return _first_answers(stage, ("patch", "nodes", "", 200))


def eviction_times(stage: Stage) -> dict[str, float]:
    return _first_answers(stage, ("create", "pods", "eviction", 201))


def _first_answers(stage: Stage, kind: tuple[str, str, str, int]) -> dict[str, float]:
    return {
        request.name: request.answered
        for request in reversed(stage.api_writes())
        if (request.verb, request.resource, request.subresource, request.code) == kind
    }


def _require_cordoned(stage: Stage, machines: Iterable[Machine]) -> None:
    cordoned = stage.cluster.request("GET", f"{NODES}?fieldSelector=spec.unschedulable%3Dtrue")["items"]
    names = {each["metadata"]["name"] for each in cordoned}
    require(names == {machine.name for machine in machines}, "the wrong Nodes are cordoned")


def _uncordon(stage: Stage, machine: Machine) -> None:
    now = stage.cluster.request("GET", f"{NODES}/{machine.name}")["metadata"]
    before = node(machine)["metadata"]
    removals = {
        part: dict.fromkeys(now[part].keys() - before[part].keys()) for part in ("labels", "annotations")
    }
    stage.cluster.patch_node(machine.name, {"metadata": removals, "spec": {"unschedulable": None}})


def _timed(work: Callable[[T], object], items: Iterable[T]) -> float:
    start = time.time()
    in_parallel(work, items)
    return time.time() - start
