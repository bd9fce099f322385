"""A cold start and a mass outage, on an EC2 whose calls take longer the more they return."""

from collections import defaultdict
from itertools import pairwise

from benchmarks.bench import Bench
from benchmarks.contender import wait_on
from benchmarks.figures import Figure, Target
from benchmarks.rows.start import tag_from_cold
from cloudctl.controllers.lifecycle.settings import LifecycleConfig
from cloudctl.runtime.clock import Clock
from cloudctl.sandbox.ec2 import RecordedCall

PERIOD = LifecycleConfig().monitor_period
PERIODS = 4


def cold_start(bench: Bench) -> list[Figure]:
    stage = bench.tagging_stage()
    with stage.cloud.slow():
        ours = tag_from_cold(stage)
        figures = [
            Figure("until the last is tagged, s", ours.seconds),
            Figure("EC2 calls", ours.calls),
            Figure("peak RSS, MiB", ours.mib),
        ]
        if not bench.released:
            return figures
        with bench.running(bench.released):
            released = tag_from_cold(bench.tagging_stage()).seconds
    return [
        Figure("times sooner than the release", released / ours.seconds, Target(">=", 4)),
        *figures,
        Figure("the release: until the last is tagged, s", released),
    ]


def not_ready(bench: Bench) -> list[Figure]:
    """A period starts at each of the daemon's ticks: at multiples of its length, on this host's clock."""
    stage, clock = bench.stage("not-ready", bench.scaled(2000), ready=False), Clock()
    looks: defaultdict[str, list[float]] = defaultdict(list)

    def note(call: RecordedCall) -> None:
        for instance_id in () if call.error else call.resource_ids:
            looks[instance_id].append(clock.monotonic())

    stage.cloud.faults.after_call = note
    with stage.cloud.slow(), stage.daemon({}) as daemon:
        wait_on(daemon.process, lambda: len(looks) >= len(stage.fleet), "a look at every Node")
        start = (clock.monotonic() // PERIOD + 1) * PERIOD
        wait_on(daemon.process, lambda: clock.monotonic() >= start + PERIODS * PERIOD, "the last period")
    seen = [[at - start for at in times if 0 <= at - start < PERIODS * PERIOD] for times in looks.values()]
    missed = sum(len({at // PERIOD for at in times}) < PERIODS for times in seen)
    return [
        Figure(f"Nodes not looked at in one of {PERIODS} periods", missed, Target("<=", 0)),
        Figure(
            "from a period's start to its last answer, s", max(at % PERIOD for each in seen for at in each)
        ),
        Figure("longest time between two looks, s", max(b - a for each in seen for a, b in pairwise(each))),
        Figure("throttled calls", stage.cloud.throttled(), Target("<=", 0)),
        Figure("writes to the API server, Lease and state apart", len(stage.api_writes()), Target("<=", 0)),
    ]
