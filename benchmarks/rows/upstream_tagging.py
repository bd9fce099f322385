"""cloud-provider-aws's tagging controller on the cold start's fleet, for a bounded time."""

import secrets
import time
from pathlib import Path

from benchmarks.bench import Bench
from benchmarks.cloud import WANTED_TAGS
from benchmarks.contender import require, wait_on
from benchmarks.figures import Figure, Target
from benchmarks.peers import NO_API_LIMIT, run_peer
from benchmarks.procfs import peak_mib
from benchmarks.rows.start import tag_from_cold
from benchmarks.stage import Stage

BOUND = 20.0
BOUND_AT_ITS_BEST = 90.0
_BATCHING = ("--tagging-controller-enable-batching", "--tagging-controller-concurrent-node-syncs=50")
_SETUPS = {"defaults": (), "batching": _BATCHING}


def beside_upstream(bench: Bench) -> list[Figure]:
    assert bench.upstream
    stage = bench.tagging_stage()
    ours = tag_from_cold(stage)
    theirs = _run(stage, bench.upstream, (*_BATCHING, *NO_API_LIMIT), BOUND_AT_ITS_BEST)
    return [
        Figure("times sooner than the peer", theirs[-1].value / ours.seconds, Target(">=", 8)),
        Figure("cloudctl: until done, s", ours.seconds),
        Figure("cloudctl: EC2 calls", ours.calls, Target("<=", 70)),
        Figure("cloudctl: peak RSS, MiB", ours.mib, Target("<=", 102)),
        *(figure._replace(name=f"peer: {figure.name}") for figure in theirs),
    ]


def upstream_tagging(bench: Bench) -> list[Figure]:
    assert bench.upstream
    stage = bench.tagging_stage()
    return [
        figure._replace(name=f"{setup}: {figure.name}")
        for setup, flags in _SETUPS.items()
        for figure in _run(stage, bench.upstream, flags, BOUND)
    ]


def _run(stage: Stage, program: Path, flags: tuple[str, ...], bound: float) -> list[Figure]:
    """The last figure is the time for all."""
    cloud, size = stage.cloud, len(stage.fleet)
    cloud.untag(stage.fleet)
    # It skips a Node whose label holds the checksum of these tags, so each run needs its own.
    tags = ",".join(f"{key}={value}" for key, value in (WANTED_TAGS | {"team": secrets.token_hex(4)}).items())
    flags = ("--controllers=tagging", "--resources=instance", f"--tags={tags}", *flags)
    with run_peer(stage, program, flags) as peer:
        end = wait_on(
            peer.process,
            lambda: len(cloud.tagged_at) >= size or time.time() >= peer.started + bound,
            "the end of its time",
        )
        times = sorted(at - peer.started for at in cloud.tagged_at.copy().values())
        require(len(times) > 1, f"it tagged next to nothing:\n{peer.process.log_tail()}")
        calls = cloud.calls_between(peer.started, end)
        finished = len(times) >= size
        return [
            Figure(f"tagged within {bound:g} s", len(times)),
            Figure("EC2 calls by then", len(calls)),
            Figure("of which throttled", sum(call.error == "RequestLimitExceeded" for call in calls)),
            Figure("API writes by then", len(stage.api_writes())),
            Figure("peak RSS, MiB", peak_mib(peer.process.pid)),
            Figure("until done, s", times[-1])
            if finished
            else Figure("until done, EXTRAPOLATED, s", extrapolate(times, end - peer.started, size)),
        ]


def extrapolate(times: list[float], elapsed: float, size: int) -> float:
    """At the pace of the second half of the time since the first tag, when the bursts are spent."""
    half = (elapsed - times[0]) / 2
    late = sum(at > elapsed - half for at in times)
    return elapsed + (size - len(times)) * half / late if late else float("inf")
