"""100,000 Nodes on the stand-in API server: a cold start, an audit and a rest, all under a busy watch."""

import itertools
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from benchmarks.bench import Bench
from benchmarks.cloud import Cloud
from benchmarks.contender import Daemon, require, run_daemon, wait_on
from benchmarks.figures import Figure, Target, percentile
from benchmarks.nodes import Machine
from benchmarks.pacing import paced
from benchmarks.procfs import cpu_seconds, peak_mib
from benchmarks.rows.growth import SETTINGS
from benchmarks.rows.rest import MEAN_AUDIT_PERIOD, STATUS_PERIOD
from benchmarks.rows.start import Cost, cost_so_far
from benchmarks.stand_in import NodeList, stand_in_api_server
from cloudctl.runtime import memory

SIZE = 100_000
JOINS_PER_SECOND = 3
MOST_JOINS = 2000
# The daemon collects all its garbage once in this time, and answers nobody meanwhile.
WINDOW = memory.PERIOD * memory.LATEST_FULL + 2


class Phase(NamedTuple):
    seconds: float
    cpu_seconds: float
    calls: int
    updates: int
    latencies: list[float]


class BusyCluster(NamedTuple):
    cloud: Cloud
    nodes: NodeList
    daemon: Daemon
    cold: Cost

    def with_joins(self, until: Callable[[], object], what: str) -> Phase:
        cloud, sent_at = self.cloud, dict[Machine, float]()

        def join(_: int) -> None:
            (machine,) = cloud.machines(1)
            sent_at[machine] = time.time()
            self.nodes.add(machine)

        def counters() -> tuple[float, float, int, int]:
            return time.time(), cpu_seconds(self.daemon.pid), cloud.count(), self.nodes.updates_sent

        before = counters()
        with paced(join, range(MOST_JOINS), JOINS_PER_SECOND):
            wait_on(self.daemon.process, lambda: sent_at and until(), what, interval=1.0)
        seconds, cpu, calls, updates = (now - then for now, then in zip(counters(), before, strict=True))
        ids = {machine.instance_id for machine in sent_at}
        wait_on(self.daemon.process, lambda: ids <= cloud.tagged_at.keys(), "the tagging of every new Node")
        require(cloud.all_tagged(sent_at), "a new Node's instance lacks a wanted tag")
        latencies = [cloud.tagged_at[machine.instance_id] - at for machine, at in sent_at.items()]
        return Phase(seconds, cpu, int(calls), int(updates), latencies)


@contextmanager
def _started(size: int) -> Iterator[BusyCluster]:
    with Cloud() as cloud:
        fleet = cloud.machines(size)
        nodes = NodeList(fleet)
        with (
            stand_in_api_server(nodes) as kubeconfig,
            paced(nodes.update, itertools.cycle(fleet), size / STATUS_PERIOD),
            run_daemon(cloud, kubeconfig, SETTINGS) as daemon,
        ):
            # The first audit may follow at once, so this does not wait for quiet.
            wait_on(daemon.process, lambda: len(cloud.tagged_at) >= size, "the tagging of every instance")
            yield BusyCluster(cloud, nodes, daemon, cost_so_far(daemon, cloud))
        require(cloud.all_tagged(fleet), "an instance lacks a wanted tag")


def largest(bench: Bench) -> list[Figure]:
    bench.close()  # an idle API server would only take CPU
    size = bench.scaled(SIZE, at_least=10)
    with _started(size // 10) as tenth:
        small = tenth.cold
    with _started(size) as cluster:
        cloud, _, daemon, cold = cluster
        audit = _audit(cluster)
        end = time.time() + WINDOW
        rest = cluster.with_joins(lambda: time.time() >= end, "the end of the rest")
        mib, throttled = peak_mib(daemon.pid), cloud.throttled()
    between = rest.cpu_seconds / rest.seconds
    overall = (audit.cpu_seconds + between * (MEAN_AUDIT_PERIOD - audit.seconds)) / MEAN_AUDIT_PERIOD
    enough_updates = Target(">=", round(0.99 * size / STATUS_PERIOD))
    return [
        Figure("cold start, as a multiple of a tenth's", cold.seconds / small.seconds, Target("<=", 10)),
        Figure("cold start, s", cold.seconds),
        Figure("cold start: EC2 calls", cold.calls),
        Figure("cold start: CPU, s", cold.cpu_seconds),
        Figure("cold start of a tenth, s", small.seconds),
        Figure("peak RSS, MiB", mib, Target("<=", 322)),
        Figure("CPU with audits, % of a core", 100 * overall, Target("<", 20)),
        Figure("CPU between audits, % of a core", 100 * between),
        Figure("one audit, s", audit.seconds),
        Figure("one audit: CPU, s", audit.cpu_seconds),
        Figure("one audit: EC2 calls, with the new Nodes'", audit.calls),
        Figure("throttled calls", throttled),
        Figure("status updates a second", rest.updates / rest.seconds, enough_updates),
        *(
            figure
            for name, phase in (("at rest", rest), ("during an audit", audit))
            for figure in (
                Figure(
                    f"new Node {name}: 99th percentile, s", percentile(phase.latencies, 99), Target("<=", 1)
                ),
                Figure(f"new Node {name}: Nodes", len(phase.latencies)),
            )
        ),
    ]


def _audit(cluster: BusyCluster) -> Phase:
    """The first, from the search that opens it."""
    cloud, _, daemon, _ = cluster
    wait_on(daemon.process, lambda: cloud.count("DescribeTags"), "the start of an audit")
    phase = cluster.with_joins(daemon.last_audit, "the end of the audit")
    require(not daemon.metric("cloudctl_audit_attempt"), "an audit pass failed")
    return phase
