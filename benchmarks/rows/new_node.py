"""How soon a Node that joins is tagged: during a cold start, at rest, and during an audit."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from benchmarks.bench import Bench
from benchmarks.cloud import WANTED_TAGS
from benchmarks.contender import TAGGING, Daemon, require, wait_on, write_config
from benchmarks.figures import Figure, Target, percentile
from benchmarks.nodes import Machine, node
from benchmarks.pacing import paced
from benchmarks.stage import NODES, Stage

JOINS_PER_SECOND = 15
SAMPLES = 100
MOST_JOINS = 2000
# A phase that is over before enough Nodes have joined is repeated.
MOST_ROUNDS = 16


class Joiners:
    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        self.sent_at: dict[Machine, float] = {}

    @contextmanager
    def joining(self) -> Iterator[None]:
        with paced(self._join, range(MOST_JOINS), JOINS_PER_SECOND):
            yield

    def latencies(self, daemon: Daemon, start: float, end: float) -> list[float]:
        """Of the Nodes that joined between these times."""
        tagged_at = self._stage.cloud.tagged_at
        wait_on(
            daemon.process,
            lambda: all(machine.instance_id in tagged_at for machine in self.sent_at),
            "the tagging of every new Node",
        )
        require(self._stage.cloud.all_tagged(self.sent_at), "a new Node's instance lacks a wanted tag")
        return [tagged_at[each.instance_id] - at for each, at in self.sent_at.items() if start <= at < end]

    def leave(self) -> None:
        self._stage.unregister(self.sent_at)
        for machine in self.sent_at:
            self._stage.cloud.expire(machine.instance_id)

    def _join(self, _: int) -> None:
        (machine,) = self._stage.cloud.machines(1)
        body = node(machine)
        # Not the answer's time: the daemon may hear of the Node before this thread does.
        self.sent_at[machine] = time.time()
        self._stage.cluster.request("POST", NODES, body)


def new_node(bench: Bench) -> list[Figure]:
    stage, wanted = bench.tagging_stage(), bench.scaled(SAMPLES, at_least=2)
    early: list[float] = []
    cold: list[float] = []
    for attempt in range(1, MOST_ROUNDS + 1):
        stage.cloud.untag(stage.fleet)
        joiners = Joiners(stage)
        with stage.daemon(TAGGING) as daemon:
            synced, finished = _cold_start(stage, daemon, joiners)
            early += joiners.latencies(daemon, -math.inf, synced)
            cold += joiners.latencies(daemon, synced, finished)
            is_last = len(cold) >= wanted or attempt == MOST_ROUNDS
            if is_last:
                resting = _at_rest(daemon, joiners, wanted)
                audited = _repeated(partial(_in_audit, stage, daemon, joiners), wanted)
        joiners.leave()
        if is_last:
            break
    return [
        *_figures("at rest", resting, wanted),
        *_figures("during the cold start", cold, wanted),
        *_figures("during an audit", audited, wanted),
        Figure("before the daemon has synced: slowest, s", max(early)),
        Figure("before the daemon has synced: Nodes", len(early)),
    ]


def _cold_start(stage: Stage, daemon: Daemon, joiners: Joiners) -> tuple[float, float]:
    tagged_at, fleet = stage.cloud.tagged_at, {machine.instance_id for machine in stage.fleet}
    with joiners.joining():
        synced = daemon.wait_until_synced()
        wait_on(daemon.process, lambda: fleet <= tagged_at.keys(), "the tagging of every instance")
    return synced, max(tagged_at[instance_id] for instance_id in fleet)


def _at_rest(daemon: Daemon, joiners: Joiners, wanted: int) -> list[float]:
    daemon.wait_until_idle()
    start, enough = time.time(), len(joiners.sent_at) + wanted
    with joiners.joining():
        wait_on(daemon.process, lambda: len(joiners.sent_at) >= enough, "enough new Nodes")
    return joiners.latencies(daemon, start, math.inf)


def _in_audit(stage: Stage, daemon: Daemon, joiners: Joiners, turn: int) -> list[float]:
    daemon.wait_until_idle()
    asked = time.time()
    write_config(daemon.config_file, {"tagging": {"tags": WANTED_TAGS, "auditPeriod": f"{601 + turn}s"}})

    def searches() -> list[float]:
        """A reload first queues every Node. The audit follows, and opens with a search that names no ID."""
        return [call.at for call in stage.cloud.calls_between(asked, math.inf) if not call.resource_ids]

    wait_on(daemon.process, searches, "the start of an audit", interval=0.01)
    began = searches()[0]
    with joiners.joining():
        wait_on(daemon.process, lambda: daemon.last_audit() > began, "the end of the audit", interval=0.5)
    return joiners.latencies(daemon, began, daemon.last_audit())


def _repeated(phase: Callable[[int], list[float]], wanted: int) -> list[float]:
    latencies: list[float] = []
    for turn in range(MOST_ROUNDS):
        if len(latencies) < wanted:
            latencies += phase(turn)
    return latencies


def _figures(phase: str, latencies: list[float], wanted: int) -> list[Figure]:
    require(bool(latencies), f"no Node joined {phase}")
    return [
        Figure(f"{phase}: 99th percentile, s", percentile(latencies, 99), Target("<=", 1)),
        Figure(f"{phase}: median, s", percentile(latencies, 50)),
        Figure(f"{phase}: Nodes", len(latencies), Target(">=", wanted)),
    ]
