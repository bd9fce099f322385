"""`cloudctl coverage --require` on a large cluster, with its progress on a terminal."""

import json
import os
import pty
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from benchmarks.bench import FLEET, Bench
from benchmarks.cloud import CLUSTER
from benchmarks.contender import PATIENCE, Settings, local_environment, require, write_config
from benchmarks.figures import Figure, Target
from benchmarks.procfs import peak_mib
from benchmarks.rows import volumes
from benchmarks.stage import Stage
from benchmarks.volumes import driver_tags
from cloudctl.sandbox.daemon_process import isolated_environment

SETTINGS: Settings = {
    "clusterName": CLUSTER,
    "tagging": {
        "resources": ["instance", "volume", "networkInterface"],
        "tags": {"Team": "platform", "CostCenter": "4200"},
    },
    **volumes.SETTINGS,
}


class Run(NamedTuple):
    report: dict[str, Any]
    terminal: bytes
    mib: float
    seconds: float


def required(bench: Bench) -> list[Figure]:
    """The worst case: no volume or interface has the cluster's tag, and each lacks both keys."""
    stage = bench.stage("coverage", bench.scaled(FLEET))
    volumes.add_disks(bench, stage)
    with stage.cloud.lock:
        for disk in stage.disks:
            stage.cloud.backend.store_tags(disk.volume_id, driver_tags(disk))
    stage.begin_run()
    run = _run(stage)
    expected = 3 * len(stage.fleet) + len(stage.disks)
    require(run.report["resources"] == expected, f"it counts {run.report['resources']} of {expected}")
    require(len(run.report["gaps"]) == 2 * expected, "it does not list every gap")
    bars = [f"Reading {each}".encode() in run.terminal for each in ("instances", "volumes", "interfaces")]
    return [
        Figure("EC2 calls", stage.cloud.count(), Target("<=", 120)),
        Figure("peak RSS, MiB", run.mib, Target("<=", 200)),
        Figure("progress bars for the three reads", sum(bars), Target(">=", 3)),
        Figure("until it exits, s", run.seconds),
        Figure("resources", expected),
    ]


def _run(stage: Stage) -> Run:
    environment = isolated_environment(local_environment(stage.cloud, stage.plane.daemon_kubeconfig))
    ours, theirs = pty.openpty()
    os.set_blocking(ours, False)
    with TemporaryDirectory(prefix="cloudctl-bench-") as directory, open(ours, "rb", 0) as terminal:
        config, result = Path(directory, "config.yaml"), Path(directory, "result.json")
        write_config(config, SETTINGS)
        command = [sys.executable, "-m", "cloudctl", "coverage", "--config", str(config)]
        command += ["--require", "Team,CostCenter", "-o", "json"]
        started, shown, mib = time.time(), b"", 0.0
        with result.open("w") as output:
            child = subprocess.Popen(
                command, env=environment | {"TERM": "xterm"}, stdout=output, stderr=theirs
            )
        # A child's rusage starts from its parent's peak, so its own is read while it lives.
        while child.poll() is None and time.time() < started + PATIENCE:
            with suppress(OSError, LookupError, StopIteration):
                mib = max(mib, peak_mib(child.pid))
            shown += terminal.read() or b""
            time.sleep(0.005)
        child.kill()
        seconds, shown = time.time() - started, shown + (terminal.read() or b"")
        os.close(theirs)
        require(child.wait() == 0, f"coverage exited with {child.returncode}: {shown[-1000:]!r}")
        return Run(json.loads(result.read_text()), shown, mib, seconds)
