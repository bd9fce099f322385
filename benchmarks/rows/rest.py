"""The leader and a standby, when nothing happens but kubelets' status updates and audits."""

import itertools
import time
from typing import NamedTuple

from benchmarks.bench import Bench
from benchmarks.contender import OLD, TAGGING, Daemon, require, run_daemon, wait_on
from benchmarks.figures import Figure, Target
from benchmarks.nodes import Machine, heartbeat
from benchmarks.pacing import paced
from benchmarks.procfs import cpu_seconds, peak_mib
from benchmarks.rows.start import tagged_stage, wait_until_read
from benchmarks.stage import NODES, Stage
from cloudctl.controllers.tagging.settings import TaggingConfig
from cloudctl.daemon.publisher import PERIOD as PUBLISH_PERIOD
from cloudctl.sandbox.cluster import STRATEGIC_MERGE_PATCH
from cloudctl.state.status import HEARTBEAT
from cloudctl.tags.audit import FIRST_AUDIT_WITHIN

WINDOW = 30.0
STATUS_PERIOD = 300.0
# An audit comes after 90% to 100% of its period.
EARLIEST_AUDIT = 0.9 * FIRST_AUDIT_WITHIN
MEAN_AUDIT_PERIOD = 0.95 * TaggingConfig().audit_period


class Window(NamedTuple):
    leader_percent: float
    standby_percent: float
    updates_per_second: float


def rest(bench: Bench) -> list[Figure]:
    stage, settings = tagged_stage(bench), {**TAGGING, **OLD}
    with stage.daemon(settings) as leader:
        synced = leader.wait_until_synced()
        with run_daemon(stage.cloud, stage.plane.daemon_kubeconfig, settings, stage.program) as standby:
            standby.wait_for_log("standing by")
            wait_until_read(leader, stage)
            leader.wait_until_idle()
            # The status that shows the end of the first pass still belongs to the start.
            time.sleep(2 * PUBLISH_PERIOD)
            at_rest = time.time()
            # The window goes before the first audit where it fits, since that wait is there anyway.
            if time.time() + WINDOW + 1 < leader.started + EARLIEST_AUDIT:
                window = _window(stage, leader, standby)
                audit_cpu, audit_calls = _audit(stage, leader)
            else:
                require(time.time() < synced + EARLIEST_AUDIT, "the first pass ran into the first audit")
                audit_cpu, audit_calls = _audit(stage, leader)
                window = _window(stage, leader, standby)
            audit_percent = 100 * audit_cpu / MEAN_AUDIT_PERIOD
            state_writes = _state_writes_a_minute(stage, at_rest)
            writes = len(stage.api_writes()) + len(stage.cloud.writes())
            return [
                Figure("CPU with audits, % of a core", window.leader_percent + audit_percent, Target("<", 3)),
                Figure("CPU between audits, % of a core", window.leader_percent),
                Figure("one audit: CPU, s", audit_cpu),
                Figure(f"one audit every {MEAN_AUDIT_PERIOD:g} s, % of a core", audit_percent),
                Figure("one audit: EC2 calls", audit_calls),
                Figure("status updates a second", window.updates_per_second),
                Figure("writes to either API, Lease and state apart", writes, Target("<=", 0)),
                Figure("writes of the state a minute", state_writes),
                Figure("peak RSS after an audit, MiB", peak_mib(leader.pid)),
                Figure("standby: CPU, % of a core", window.standby_percent),
                Figure("standby: peak RSS, MiB", peak_mib(standby.pid)),
            ]


def _state_writes_a_minute(stage: Stage, since: float) -> float:
    """Over at least two heartbeats, since a shorter time could miss them all."""
    time.sleep(max(0.0, since + 2 * (HEARTBEAT + PUBLISH_PERIOD) - time.time()))
    seconds = time.time() - since
    return 60 * sum(each.received >= since for each in stage.state_writes()) / seconds


def update_status(stage: Stage, machine: Machine) -> None:
    stage.cluster.request("PATCH", f"{NODES}/{machine.name}/status", heartbeat(), STRATEGIC_MERGE_PATCH)


def _window(stage: Stage, leader: Daemon, standby: Daemon) -> Window:
    updated: list[Machine] = []

    def update(machine: Machine) -> None:
        update_status(stage, machine)
        updated.append(machine)

    calls, start = stage.cloud.count(), time.monotonic()
    before = [cpu_seconds(each.pid) for each in (leader, standby)]
    with paced(update, itertools.cycle(stage.fleet), len(stage.fleet) / STATUS_PERIOD):
        time.sleep(WINDOW)
    seconds = time.monotonic() - start
    require(leader.running and standby.running, "a daemon exited at rest")
    require(stage.cloud.count() == calls, "the daemon called EC2 in the window between audits")
    return Window(
        100 * (cpu_seconds(leader.pid) - before[0]) / seconds,
        100 * (cpu_seconds(standby.pid) - before[1]) / seconds,
        len(updated) / seconds,
    )


def _audit(stage: Stage, leader: Daemon) -> tuple[float, int]:
    """The CPU seconds and the calls of the daemon's own first audit."""
    calls, before = stage.cloud.count(), cpu_seconds(leader.pid)
    stage.cloud.read.clear()

    def began() -> bool:
        nonlocal before
        sample = cpu_seconds(leader.pid)
        if stage.cloud.count() > calls:
            return True
        before = sample
        return False

    wait_on(leader.process, began, "the first audit")
    wait_until_read(leader, stage)
    wait_on(leader.process, leader.last_audit, "the end of the audit", interval=0.25)
    return cpu_seconds(leader.pid) - before, stage.cloud.count() - calls
