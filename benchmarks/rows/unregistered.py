"""What it costs to look for instances with no Node."""

import time

from benchmarks.bench import Bench
from benchmarks.cloud import CLUSTER
from benchmarks.contender import OLD, Daemon, require, wait_on
from benchmarks.figures import Figure, Target
from benchmarks.procfs import cpu_seconds, peak_mib
from benchmarks.stage import Stage
from cloudctl.controllers.unregistered.settings import UnregisteredConfig

SCAN_PERIOD = 5
SCANS = 4
STRAYS = 3

_ALONE = {"clusterName": CLUSTER, "tagging": {"enabled": False}, "lifecycle": {"enabled": False}, **OLD}
_SETTINGS = {"enabled": True, "after": "0s", "scanPeriod": f"{SCAN_PERIOD}s", "terminateIn": ["*"]}


def at_rest(bench: Bench) -> list[Figure]:
    """A few instances have no Node, since a scan then makes more calls. Their group is gone, so they stay."""
    stage = bench.tagging_stage()
    with stage.daemon(_ALONE) as daemon:
        daemon.wait_until_synced()
        daemon.wait_until_idle()
        before = cpu_seconds(daemon.pid)
        time.sleep(SCANS * SCAN_PERIOD)
        idle_cpu = cpu_seconds(daemon.pid) - before
    strays = stage.cloud.machines(STRAYS)
    try:
        with stage.daemon({**_ALONE, "unregistered": _SETTINGS}) as daemon:
            # The second can follow the first at once, and a whole period passes only after that.
            calls_before, cpu_before = _after_scan(2, stage, daemon)
            calls, cpu = _after_scan(2 + SCANS, stage, daemon)
            group = f"eks-{CLUSTER}-general"
            found = daemon.metric("cloudctl_unregistered_instances", group=group)
            require(found >= STRAYS, "the instances with no Node were not found")
            mib = peak_mib(daemon.pid)
    finally:
        for each in strays:
            stage.cloud.expire(each.instance_id)
    scan_cpu = (cpu - cpu_before - idle_cpu) / SCANS
    return [
        Figure("AWS calls a scan", (calls - calls_before) / SCANS, Target("<=", 10)),
        Figure("more CPU, % of a core", 100 * scan_cpu / UnregisteredConfig().scan_period, Target("<=", 1)),
        Figure("one scan: CPU, s", scan_cpu),
        Figure("peak RSS, MiB", mib),
    ]


def _after_scan(number: int, stage: Stage, daemon: Daemon) -> tuple[int, float]:
    wait_on(daemon.process, lambda: stage.cloud.count("DescribeAutoScalingGroups") >= number, "a scan")
    time.sleep(SCAN_PERIOD / 4)
    return stage.cloud.count(), cpu_seconds(daemon.pid)
