"""150 terminated and 150 stopped instances among 1,000 Nodes, for cloudctl and for the peers."""

import math
import time
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from benchmarks.bench import Bench
from benchmarks.contender import OLD, require, wait_on
from benchmarks.figures import Figure, Target
from benchmarks.peers import NO_API_LIMIT, run_peer
from benchmarks.procfs import peak_mib
from cloudctl.model.errors import CloudctlError
from cloudctl.sandbox.process import Child

SHUTDOWN_TAINT = "node.cloudprovider.kubernetes.io/shutdown"
REST_LIMIT = 40.0
# Every contender looks again after 5 s, so a silence this long parts two rounds of calls.
ROUND_GAP = 4.0
_CONTROLLER = "--controllers=cloud-node-lifecycle"


class Outcome(NamedTuple):
    seconds: float
    calls: int
    throttled: int
    mib: float
    calls_a_minute: float | None
    calls_for_ready: int

    def figures(self, who: str) -> list[Figure]:
        at_rest = self.calls_a_minute
        return [
            Figure(f"{who}: until done, s", self.seconds),
            Figure(f"{who}: EC2 calls", self.calls),
            Figure(f"{who}: of which throttled", self.throttled),
            *([] if at_rest is None else [Figure(f"{who}: EC2 calls a minute at rest", at_rest)]),
            Figure(f"{who}: EC2 calls for Ready Nodes, in the whole run", self.calls_for_ready),
            Figure(f"{who}: peak RSS, MiB", self.mib),
        ]


class Outage:
    def __init__(self, bench: Bench) -> None:
        self._stage = bench.stage("lifecycle", bench.scaled(1000, at_least=3))
        count = bench.scaled(150)
        self._terminated = self._stage.fleet[:count]
        self._stopped = self._stage.fleet[count : 2 * count]
        for machines, state in ((self._terminated, "terminated"), (self._stopped, "stopped")):
            for machine in machines:
                self._stage.cloud.set_state(machine.instance_id, state)

    def under_cloudctl(self) -> Outcome:
        self._restore_nodes()
        with self._stage.daemon(OLD) as daemon:
            return self._measure(daemon.process, daemon.started, with_rest=True)

    def under_peer(self, program: Path, api_limit: bool) -> Outcome:
        self._restore_nodes()
        with run_peer(self._stage, program, [_CONTROLLER, *(() if api_limit else NO_API_LIMIT)]) as peer:
            # At rest it writes nothing to the API server, so that limit makes no difference there.
            return self._measure(peer.process, peer.started, with_rest=api_limit)

    def _restore_nodes(self) -> None:
        self._stage.unregister(self._terminated + self._stopped)
        self._stage.register(self._terminated + self._stopped, ready=False)

    def _measure(self, process: Child, started: float, with_rest: bool) -> Outcome:
        stage = self._stage
        terminated, stopped = ({each.name for each in group} for group in (self._terminated, self._stopped))
        done = wait_on(
            process,
            lambda: terminated <= stage.nodes_written("delete") and stopped <= stage.nodes_written("patch"),
            "the deletion or tainting of every dead Node",
        )
        calls = stage.cloud.calls_between(started, done)
        throttled = sum(call.error == "RequestLimitExceeded" for call in calls)
        calls_a_minute = self._rate_at_rest(process, done) if with_rest else None
        taints = {
            node["metadata"]["name"]: [taint["key"] for taint in node["spec"].get("taints", ())]
            for node in stage.cluster.nodes()
        }
        require(taints.keys() == {each.name for each in stage.fleet} - terminated, "the wrong Nodes are left")
        tainted = {name for name, keys in taints.items() if SHUTDOWN_TAINT in keys}
        require(tainted == stopped, "the wrong Nodes are tainted")
        ready = {each.instance_id for each in stage.fleet if each.name not in terminated | stopped}
        looks = sum(
            not ready.isdisjoint(each.resource_ids) for each in stage.cloud.calls_between(started, math.inf)
        )
        return Outcome(done - started, len(calls), throttled, peak_mib(process.pid), calls_a_minute, looks)

    def _rate_at_rest(self, process: Child, since: float) -> float:
        """Calls a minute. Over a whole round if one fits, since a fixed window would cut one short."""
        cloud = self._stage.cloud

        def whole_round() -> tuple[float, float] | None:
            return first_round([call.at for call in cloud.calls_between(0, math.inf)], since)

        now = wait_on(process, lambda: whole_round() or time.time() > since + REST_LIMIT, "a rest", 0.5)
        start, end = whole_round() or (since, now)
        return len(cloud.calls_between(start, end)) * 60 / (end - start)


def first_round(times: list[float], since: float) -> tuple[float, float] | None:
    """From the first call of one round to the first of the next."""
    starts = [at for before, at in pairwise(times) if at >= since and at - before >= ROUND_GAP]
    return (starts[0], starts[1]) if len(starts) > 1 else None


def lifecycle(bench: Bench) -> list[Figure]:
    outage = Outage(bench)
    ours = outage.under_cloudctl()
    if not bench.peer:
        return ours.figures("cloudctl")
    peer, lifted = (outage.under_peer(bench.peer, api_limit) for api_limit in (True, False))
    if not (ours.calls_a_minute and peer.calls_a_minute):
        raise CloudctlError("a contender never looked at the stopped instances again")
    return [
        Figure("times sooner than the peer", peer.seconds / ours.seconds, Target(">=", 6)),
        Figure("times fewer EC2 calls", peer.calls / ours.calls, Target(">=", 50)),
        Figure("times fewer EC2 calls at rest", peer.calls_a_minute / ours.calls_a_minute, Target(">=", 40)),
        Figure("times sooner than the peer with no API limit", lifted.seconds / ours.seconds),
        *ours.figures("cloudctl"),
        *peer.figures("peer"),
        *lifted.figures("peer, no API limit"),
    ]


def upstream_lifecycle(bench: Bench) -> list[Figure]:
    assert bench.upstream
    outage = Outage(bench)
    return [
        *outage.under_peer(bench.upstream, api_limit=True).figures("defaults"),
        *outage.under_peer(bench.upstream, api_limit=False).figures("no API limit"),
    ]
