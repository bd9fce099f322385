"""Samples the daemons' memory, objects, threads and open files, and says whether they stay flat."""

import json
import time
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import pairwise, takewhile
from pathlib import Path
from statistics import median
from typing import NamedTuple

from benchmarks.chaos import settings
from benchmarks.chaos.census import BLOCKS, ITEMS
from benchmarks.chaos.checker import FLAT, Violation
from benchmarks.chaos.mirror import Mirror
from benchmarks.procfs import cpu_seconds
from benchmarks.support.etcd import Etcd
from cloudctl.sandbox.cluster import ClusterAdmin
from cloudctl.sandbox.daemon_process import wait_for
from cloudctl.sandbox.objects import now

WARM_UP = 0.25
MEMORY, THREADS, FILES = "(MiB resident)", "(threads)", "(open files)"
ALLOWED_GROWTH = {MEMORY: 2.0, THREADS: 2.0, FILES: 8.0, BLOCKS: 5000.0, ITEMS: 2500.0}
# The fleet's size varies, and with it the count of whatever a Node is made of.
ALLOWED_OF_A_TYPE, ALLOWED_SHARE_OF_A_TYPE = 60.0, 0.01
RULE = (
    "After a warm-up of a quarter of the run, the rest is cut in three. A leak raises each part's level, "
    f"in all by over {', '.join(f'{most:g} {what}' for what, most in ALLOWED_GROWTH.items())}, or "
    f"{ALLOWED_OF_A_TYPE:g} plus {ALLOWED_SHARE_OF_A_TYPE:.0%} of a type of object."
)
_FEWEST_SAMPLES = 3
_TYPES_SHOWN = 8
_HISTORY_ENTRIES, _PAUSES, _SHARED_VALUES, _DEPARTED_NODES = 2000, 50, 4096, 10_000
_DAY = 24 * 3600
_DEPARTED_KEY = "/registry/minions/departed"


class Sample(NamedTuple):
    at: float
    daemon: str
    role: str
    term: int  # the changes of leader so far
    measures: Mapping[str, float]  # and the count of each type
    cpu_seconds: float = 0.0

    def __str__(self) -> str:
        measures = self.measures
        objects = sum(count for what, count in measures.items() if what not in ALLOWED_GROWTH)
        return (
            f"{self.at:6.0f} s  {self.daemon} {self.role:7}  {measures[MEMORY]:6.1f} MiB  "
            f"{measures[BLOCKS]:7} blocks  {objects:7} objects  {measures[THREADS]:3} threads  "
            f"{measures[FILES]:3} files  {self.cpu_seconds:5.0f} s of CPU"
        )


class Trend(NamedTuple):
    what: str
    levels: tuple[float, ...]

    @property
    def growth(self) -> float:
        return self.levels[-1] - self.levels[0]

    @property
    def allowed(self) -> float:
        return ALLOWED_GROWTH.get(self.what, ALLOWED_OF_A_TYPE + ALLOWED_SHARE_OF_A_TYPE * self.levels[0])

    @property
    def is_leak(self) -> bool:
        """A leak goes on. One step up is a new peak of work, or a backlog."""
        steps = [after - before for before, after in pairwise(self.levels)]
        return self.growth > self.allowed and min(steps) > self.allowed / 4

    def __str__(self) -> str:
        return f"{self.what} {' > '.join(f'{round(each, 1):.8g}' for each in self.levels)}"


def fill_history(cluster: ClusterAdmin) -> None:
    """The history takes most of an hour to reach its limit, and until then its growth looks like a leak."""
    at = time.strftime("%Y-%m-%dT%H:%M:%S.000000Z", time.gmtime())
    # Light entries that give way to heavy ones would too, so these have as many fields as the run's own.
    kinds = (
        {"action": "delete", "evidence": "terminated", "stateReason": "Client.UserInitiatedShutdown"},
        {"action": "retirement-started", "pool": "Auto Scaling group earlier", "cause": "operator"},
    )
    entries = [
        {"time": at, "node": f"ip-10-9-{number}.ec2.internal", "instanceId": f"i-{number:017x}"}
        | {"uid": f"{number:036x}", "reason": "it happened before the run", **kinds[number % 2]}
        for number in range(_HISTORY_ENTRIES)
    ]
    _store(cluster, "history", "history.json", entries=entries)


def fill_paused_times(cluster: ClusterAdmin) -> None:
    """The times of the last 50 pauses take as long."""
    starts = (time.time() - _DAY + 60 * number for number in range(_PAUSES))
    _store(cluster, "state", "paused-times.json", spans=[(start, start + 1) for start in starts])


def _store(cluster: ClusterAdmin, part: str, key: str, **document: object) -> None:
    metadata = {"name": f"{settings.NAME}.{part}", "labels": {"cloudctl/state": settings.NAME}}
    body = {"metadata": metadata, "data": {key: json.dumps({"version": 1, **document})}}
    cluster.request("POST", "/api/v1/namespaces/kube-system/configmaps", body)


def fill_shared_values(cluster: ClusterAdmin, node: str) -> None:
    """The leader also keeps the last 4,096 names and labels that it has seen, which takes as long."""
    labels = {f"key-{number}": f"value-{number}" for number in range(_SHARED_VALUES // 2)}
    for each in (labels, dict.fromkeys(labels)):
        cluster.patch_node(node, {"metadata": {"labels": each}})


def fill_departed_nodes(etcd: Etcd, nodes: Mirror) -> None:
    """And it keeps the names and addresses of the last 10,000 Nodes that were deleted."""

    def stored(number: int) -> str:
        name, address = f"departed-{number}", f"10.200.{number // 256}.{number % 256}"
        metadata = {"name": name, "uid": name, "creationTimestamp": now()}
        kinds = {"InternalIP": address, "InternalDNS": name, "Hostname": name}
        status = {"addresses": [{"type": kind, "address": each} for kind, each in kinds.items()]}
        parts = {"metadata": metadata, "spec": {"providerID": f"other://{name}"}, "status": status}
        return json.dumps({"apiVersion": "v1", "kind": "Node", **parts})

    def has_last_of(numbers: range) -> bool:
        return f"departed-{numbers[-1]}" in nodes.items

    # A few at a time, since a watch that fell behind would list again, and so miss them.
    for numbers in (range(first, first + 100) for first in range(0, _DEPARTED_NODES, 100)):
        etcd.put({f"{_DEPARTED_KEY}-{each}": stored(each) for each in numbers})
        wait_for(partial(has_last_of, numbers), "the watch of Nodes")
        etcd.delete([(f"{_DEPARTED_KEY}-", f"{_DEPARTED_KEY}.")])


def take_sample(at: float, daemon: str, role: str, term: int, pid: int, objects: Mapping[str, int]) -> Sample:
    process = Path("/proc", str(pid))
    status = dict(line.split(":", 1) for line in (process / "status").read_text().splitlines())
    measures = {
        MEMORY: int(status["VmRSS"].split()[0]) / 1024,
        THREADS: int(status["Threads"]),
        FILES: len(list((process / "fd").iterdir())),
    }
    return Sample(at, daemon, role, term, {**measures, **objects}, cpu_seconds(pid))


def trends(samples: Sequence[Sample], daemon: str) -> list[Trend]:
    """Over the last term, after its warm-up, since a new leader starts empty. None if that is too short."""
    own = [each for each in samples if each.daemon == daemon]
    term = list(takewhile(lambda each: each.term == own[-1].term, reversed(own)))[::-1]
    term = term[int(len(term) * WARM_UP) :]
    if len(term) < max(3 * _FEWEST_SAMPLES, len(own) / 2):
        return []
    parts = [term[len(term) * number // 3 : len(term) * (number + 1) // 3] for number in range(3)]
    return [
        Trend(what, tuple(_level(what, part) for part in parts))
        for what in sorted({what for each in term for what in each.measures})
    ]


def _level(what: str, part: Sequence[Sample]) -> float:
    """Work in hand lifts a count above its floor. Memory stays near its peak, and dips after each trim."""
    values = [each.measures.get(what, 0) for each in part]
    return median(values) if what == MEMORY else min(values)


def describe(samples: Sequence[Sample]) -> Iterator[str]:
    for daemon, role in sorted({each.daemon: each.role for each in samples}.items()):
        if found := trends(samples, daemon):
            types = [each for each in found if each.what not in ALLOWED_GROWTH and each.growth > 0]
            types.sort(key=lambda each: -each.growth / each.allowed)
            yield f"  {daemon} as {role}, by the level of each third after the warm-up:"
            yield f"    {', '.join(str(each) for each in found if each.what in ALLOWED_GROWTH)}"
            yield f"    types that grew most: {', '.join(map(str, types[:_TYPES_SHOWN])) or 'none'}"


def judge_growth(samples: Sequence[Sample]) -> Iterator[Violation]:
    roles = {each.daemon: each.role for each in samples}
    if "leader" not in roles.values():
        yield Violation(FLAT, "no leader was sampled")
    for daemon, role in sorted(roles.items()):
        if not (found := trends(samples, daemon)):
            yield Violation(FLAT, f"{daemon} has too few samples in the last term to compare")
        for trend in (each for each in found if each.is_leak):
            yield Violation(FLAT, f"{daemon} as {role}: {trend}")
