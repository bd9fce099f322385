"""The truth that the run keeps for the checker, and its timeline."""

import itertools
import threading
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from benchmarks.chaos.settings import TUNED, Profile


@dataclass
class Machine:
    """A Node, and the instance that its providerID names or will name."""

    node: str
    instance: str
    pool: str | None = None
    ready: str = "True"
    registered: bool = True  # from when a member joins, until the run itself deletes the Node
    needs_initializing: bool = False
    impostor: bool = False
    group: str = ""  # its Auto Scaling group
    flaw: str = ""  # of its image
    provider: Literal["aws", "k3s", "second account"] = "aws"


@dataclass
class Pause:
    start: float
    stops_all: bool
    end: float = float("inf")


@dataclass
class Ledger:
    marker_key: str
    machines: dict[int, Machine] = field(default_factory=dict)
    profile: Profile = TUNED
    # For the machines that the schedule does not know of, and far from its numbers.
    numbers: Iterator[int] = field(default_factory=lambda: itertools.count(1_000_000))
    # By instance ID, in seconds since the epoch.
    died_at: dict[str, float] = field(default_factory=dict)
    asked_at: dict[str, float] = field(default_factory=dict)  # by an operator, or by falling sick
    noticed_at: dict[str, float] = field(default_factory=dict)
    forced_at: dict[str, float] = field(default_factory=dict)
    # Until when a member may be taken for one that never joined.
    nodeless_until: dict[str, float] = field(default_factory=dict)
    unnamed: set[str] = field(default_factory=set)  # those that have or had a Node, and no providerID names
    withdrawn: set[str] = field(default_factory=set)
    repairs: set[str] = field(default_factory=set)
    terminate_calls: set[str] = field(default_factory=set)  # those that named a running member of a group
    # The seconds for which a daemon has led steadily. A starved machine keeps losing the Lease.
    time_led: float = 0.0
    # Of that, the seconds with no pause and the right account; and of those, the ones in which a
    # retirement could begin.
    time_at_work: float = 0.0
    time_with_free_slot: float = 0.0
    # By group: when the watch first showed its newest Node, when its template last changed, and since when
    # it launches nothing that runs pods.
    joined_at: dict[str, float] = field(default_factory=dict)
    published_at: dict[str, float] = field(default_factory=dict)
    barren_since: dict[str, float] = field(default_factory=dict)
    protected: dict[str, tuple[float, float]] = field(default_factory=dict)  # by pod: from and until when
    reported: set[str] = field(default_factory=set)  # the Nodes whose standstill was reported
    pauses: list[Pause] = field(default_factory=list)
    # By resource ID: the tags that others set.
    outside_tags: dict[str, dict[str, str]] = field(default_factory=dict)
    # By resource ID: the value that someone gave a key for which the daemon has only a default, and when.
    owners: dict[str, tuple[str, float]] = field(default_factory=dict)
    owner_written_at: dict[str, float] = field(default_factory=dict)  # by a daemon, the last time
    static_tags: dict[str, str] = field(default_factory=dict)
    ever_wanted: set[str] = field(default_factory=set)

    @property
    def volume_marker_key(self) -> str:
        installation, _, cluster = self.marker_key.rpartition(":")
        return f"{installation}--volumes:{cluster}"

    def living(self, group: str) -> list[Machine]:
        """Oldest first."""
        return [e for e in self.machines.values() if e.group == group and e.instance not in self.died_at]

    def must_retire(self, instance: str) -> bool:
        return instance in self.asked_at and instance not in self.withdrawn

    def owner_of(self, resource: str) -> str | None:
        return self.owners[resource][0] if resource in self.owners else None

    def pause_at(self, at: float) -> Pause | None:
        return next((each for each in self.pauses if each.start <= at < each.end), None)

    def lived(self, instance: str, at: float) -> bool:
        return at < self.died_at.get(instance, float("inf"))


class Timeline:
    def __init__(self) -> None:
        self.origin = time.time()
        self.counts: Counter[str] = Counter()
        self._entries: list[tuple[float, str]] = []
        self._lock = threading.Lock()

    def note(self, text: str, at: float | None = None) -> None:
        self._entries.append((at or time.time(), text))

    def count(self, what: str) -> None:
        with self._lock:
            self.counts[what] += 1

    def lines(self) -> list[str]:
        return [
            f"{time.strftime('%H:%M:%S', time.gmtime(at))} {at - self.origin:+8.2f}  {text}"
            for at, text in sorted(self._entries)
        ]
