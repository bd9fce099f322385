"""10,000 PersistentVolumes in 100 Namespaces: the first pass, and one Namespace that changes team."""

import time
from collections.abc import Iterable
from contextlib import AbstractContextManager

from benchmarks.bench import Bench
from benchmarks.contender import Daemon, Settings, require, wait_on
from benchmarks.figures import Figure, Target
from benchmarks.procfs import cpu_seconds, peak_mib
from benchmarks.stage import Stage, in_parallel
from benchmarks.support.storage import ScratchStorage
from benchmarks.teams import COST_CENTERS, TEAMS
from benchmarks.volumes import Disk, driver_tags, provision

VOLUMES = 10_000
TEAM_OF = {f"apps-{number:02}": TEAMS[number % len(TEAMS)] for number in range(100)}
LARGEST, *OTHERS = TEAM_OF
# Computed: 10,000 CreateTags calls, of which the bucket allows 100 at once and then 10 a second.
ONE_CALL_EACH_SECONDS = (VOLUMES - 100) / 10

_TAGS = {
    "Team": {"from": "{namespaceLabel:team}", "case": "lower", "default": "shared"},
    "CostCenter": {"from": "{tag:Team}", "map": COST_CENTERS, "default": "9999"},
}
SETTINGS: Settings = {"volumeTagging": {"enabled": True, "rules": [{"tags": _TAGS}]}}


def cold_start(bench: Bench) -> list[Figure]:
    stage = _stage(bench)
    with _cold_daemon(stage) as daemon:
        seconds = _wait_until_tagged(daemon, stage, stage.disks) - daemon.started
        _check_tags(stage, TEAM_OF)
        return [
            Figure("until the last is tagged, s", seconds, Target("<=", ONE_CALL_EACH_SECONDS / 50)),
            Figure("EC2 calls", stage.cloud.count(), Target("<=", 150)),
            Figure("peak RSS, MiB", peak_mib(daemon.pid), Target("<=", 200)),
            Figure("writes to the API server, Lease and state apart", len(stage.api_writes())),
            Figure("CPU, s", cpu_seconds(daemon.pid)),
        ]


def change_of_team(bench: Bench) -> list[Figure]:
    stage = _stage(bench)
    moved, new_team = [each for each in stage.disks if each.namespace == LARGEST], TEAMS[1]
    with _cold_daemon(stage) as daemon:
        _wait_until_tagged(daemon, stage, stage.disks)
        _check_tags(stage, TEAM_OF)
        stage.cloud.tagged_at.clear()
        stage.cloud.clear_calls()
        changed = time.time()
        ScratchStorage(stage.cluster).set_namespace(LARGEST, {"team": new_team})
        seconds = _wait_until_tagged(daemon, stage, moved) - changed
        _check_tags(stage, TEAM_OF | {LARGEST: new_team})
        return [
            Figure("until the last is right, s", seconds, Target("<=", 3)),
            Figure("EC2 calls", stage.cloud.count()),
        ]


def _stage(bench: Bench) -> Stage:
    return add_disks(bench, bench.stage("volumes", 0))


def add_disks(bench: Bench, stage: Stage, count: int = VOLUMES) -> Stage:
    """A tenth of them are in the largest Namespace."""
    storage = ScratchStorage(stage.cluster)
    for namespace, team in TEAM_OF.items():
        storage.set_namespace(namespace, {"team": team})
    if not stage.disks:
        namespaces = [LARGEST] * bench.scaled(count // 10)
        namespaces += (OTHERS[n % len(OTHERS)] for n in range(bench.scaled(count - count // 10)))
        stage.disks = [
            Disk(stage.cloud.create_volume(), each, f"data-{n}") for n, each in enumerate(namespaces)
        ]
        in_parallel(lambda disk: provision(storage, disk), stage.disks)
    return stage


def _cold_daemon(stage: Stage) -> AbstractContextManager[Daemon]:
    with stage.cloud.lock:
        for disk in stage.disks:
            stage.cloud.backend.store_tags(disk.volume_id, driver_tags(disk))
    return stage.daemon(SETTINGS)


def _wait_until_tagged(daemon: Daemon, stage: Stage, disks: Iterable[Disk]) -> float:
    """Returns when EC2 carried out the last write."""
    tagged_at, volume_ids = stage.cloud.tagged_at, {each.volume_id for each in disks}
    wait_on(daemon.process, lambda: len(tagged_at) >= len(volume_ids), "the tagging of every volume")
    daemon.wait_until_idle("volumeTagging")
    require(tagged_at.keys() == volume_ids, "the wrong volumes were written to")
    return max(tagged_at.values())


def _check_tags(stage: Stage, team_of: dict[str, str]) -> None:
    for disk in stage.disks:
        team = team_of[disk.namespace]
        expected = driver_tags(disk) | {"Team": team, "CostCenter": COST_CENTERS[team]}
        require(stage.cloud.unmarked_tags(disk.volume_id) == expected, f"{disk.volume_id} has the wrong tags")
