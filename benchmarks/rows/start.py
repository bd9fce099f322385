"""The first pass over a fleet: untagged, tagged, and by `cloudctl plan`."""

import json
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from benchmarks.bench import Bench
from benchmarks.cloud import Cloud
from benchmarks.contender import (
    OLD,
    PATIENCE,
    TAGGING,
    Daemon,
    Settings,
    local_environment,
    require,
    wait_on,
    write_config,
)
from benchmarks.figures import Figure, Target
from benchmarks.nodes import Machine
from benchmarks.procfs import cpu_seconds, peak_mib
from benchmarks.stage import NODES, Stage
from cloudctl.sandbox.daemon_process import isolated_environment

# Computed: 5,000 CreateTags calls, of which the bucket allows 100 at once and then 10 a second.
ONE_CALL_EACH_SECONDS = (5000 - 100) / 10


class Cost(NamedTuple):
    seconds: float
    calls: int
    mib: float
    cpu_seconds: float


def cost_so_far(daemon: Daemon, cloud: Cloud) -> Cost:
    seconds = max(cloud.tagged_at.values()) - daemon.started
    return Cost(seconds, cloud.count(), peak_mib(daemon.pid), cpu_seconds(daemon.pid))


def cost_of_writing(daemon: Daemon, cloud: Cloud, fleet: list[Machine]) -> Cost:
    wait_on(daemon.process, lambda: len(cloud.tagged_at) >= len(fleet), "the tagging of every instance")
    daemon.wait_until_idle()
    return cost_so_far(daemon, cloud)


def cost_of_tagging(daemon: Daemon, cloud: Cloud, fleet: list[Machine]) -> Cost:
    cost = cost_of_writing(daemon, cloud, fleet)
    require(cloud.all_tagged(fleet), "an instance lacks a wanted tag")
    return cost


def tag_from_cold(stage: Stage) -> Cost:
    stage.cloud.untag(stage.fleet)
    with stage.daemon({**TAGGING, **OLD}) as daemon:
        return cost_of_tagging(daemon, stage.cloud, stage.fleet)


def tagged_stage(bench: Bench) -> Stage:
    stage = bench.tagging_stage()
    if not stage.cloud.all_tagged(stage.fleet):
        tag_from_cold(stage)
    return stage


def wait_until_read(daemon: Daemon, stage: Stage) -> float:
    return wait_on(
        daemon.process, lambda: len(stage.cloud.read) >= len(stage.fleet), "a read of every instance"
    )


def cold_start(bench: Bench) -> list[Figure]:
    stage = bench.tagging_stage()
    cost = tag_from_cold(stage)
    sample = stage.cluster.request("GET", f"{NODES}/{stage.fleet[0].name}")
    return [
        Figure("until the last is tagged, s", cost.seconds, Target("<=", ONE_CALL_EACH_SECONDS / 40)),
        Figure("EC2 calls", cost.calls, Target("<=", 70)),
        Figure("writes to the API server, Lease and state apart", len(stage.api_writes()), Target("<=", 0)),
        Figure("peak RSS, MiB", cost.mib, Target("<=", 102)),
        Figure("CPU, s", cost.cpu_seconds),
        Figure("size of a Node, kB", len(json.dumps(sample, separators=(",", ":"))) / 1000),
    ]


def restart(bench: Bench) -> list[Figure]:
    stage = tagged_stage(bench)
    with stage.daemon(TAGGING) as daemon:
        seconds = wait_until_read(daemon, stage) - daemon.started
        daemon.wait_until_idle()
        return [
            Figure("writes to EC2", len(stage.cloud.writes()), Target("<=", 0)),
            Figure(
                "writes to the API server, Lease and state apart", len(stage.api_writes()), Target("<=", 0)
            ),
            Figure("until the last is read, s", seconds),
            Figure("EC2 calls", stage.cloud.count()),
            Figure("peak RSS, MiB", peak_mib(daemon.pid)),
        ]


def timed_command(stage: Stage, name: str, settings: Settings) -> tuple[float, str]:
    """How long it takes, and its JSON."""
    stage.begin_run()
    environment = isolated_environment(local_environment(stage.cloud, stage.plane.daemon_kubeconfig))
    with TemporaryDirectory(prefix="cloudctl-bench-") as directory:
        config = Path(directory, "config.yaml")
        write_config(config, settings)
        command = [sys.executable, "-m", "cloudctl", name, "--config", str(config), "-o", "json"]
        started = time.time()
        result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=PATIENCE)
        seconds = time.time() - started
    require(result.returncode == 0, f"{name} exited with {result.returncode}: {result.stderr[-1000:]}")
    return seconds, result.stdout


def plan(bench: Bench) -> list[Figure]:
    stage = bench.tagging_stage()
    cold_seconds = tag_from_cold(stage).seconds  # its own, since a machine's speed drifts
    stage.cloud.untag(stage.fleet)
    seconds, output = timed_command(stage, "plan", {**TAGGING, **OLD})
    listed = {change["node"] for change in json.loads(output)["changes"]}
    require(listed == {machine.name for machine in stage.fleet}, "plan does not list every Node")
    return [
        Figure("time, as a multiple of the cold start's", seconds / cold_seconds, Target("<=", 1)),
        Figure("until it exits, s", seconds),
        Figure("EC2 calls", stage.cloud.count()),
        Figure("writes to either API", len(stage.api_writes()) + len(stage.cloud.writes()), Target("<=", 0)),
    ]
