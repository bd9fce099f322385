"""What lifecycle remembers between batches: how long an instance has been missing, and the holds."""

import threading
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple, get_args

from prometheus_client import Gauge

from cloudctl.controllers.lifecycle.plan import Hold
from cloudctl.controllers.lifecycle.settings import LifecycleConfig
from cloudctl.model.node import Node
from cloudctl.runtime.clock import Clock

LONG_GAPS_TO_CONFIRM = 3


class _Streak(NamedTuple):
    episode: tuple[str, float | None]
    first: float
    first_since_gap: float
    last: float
    long_gaps: int = 0


class Confirmations:
    """For how long each Node's instance has been seen missing, with no other answer in between.

    Two answers far apart say nothing of the time between them, so the count starts again after a long gap.
    But if EC2 is slow or many Nodes are not Ready, every gap is long and nothing would be confirmed. So after
    `LONG_GAPS_TO_CONFIRM` long gaps, the time counts from the first "missing".

    Only the controller's one worker uses it, so it has no lock.
    """

    def __init__(self, settings: LifecycleConfig, clock: Clock) -> None:
        self._longest_gap = max(2 * settings.monitor_period, settings.confirm_period / 2)
        self._clock = clock
        self._streaks: dict[str, _Streak] = {}

    def missing_for(self, node: Node, asked_at: float) -> float:
        streak = self._continued(node)
        since = streak.first if streak.long_gaps >= LONG_GAPS_TO_CONFIRM else streak.first_since_gap
        return max(0.0, asked_at - since)

    def note_missing(self, node: Node) -> None:
        self._streaks[node.name] = self._continued(node)

    def reset(self, name: str) -> None:
        self._streaks.pop(name, None)

    def _continued(self, node: Node) -> _Streak:
        """The Node's streak with one more "missing" now."""
        now, episode = self._clock.monotonic(), (node.uid, node.ready_changed)
        streak = self._streaks.get(node.name)
        if streak is None or streak.episode != episode:
            return _Streak(episode, now, now, now)
        if now - streak.last > self._longest_gap:
            return streak._replace(first_since_gap=now, last=now, long_gaps=streak.long_gaps + 1)
        return streak._replace(last=now)


class HeldNodes:
    """Which guard holds each Node, exported as a gauge."""

    def __init__(self, gauge: Gauge) -> None:
        self._gauge = gauge
        self._lock = threading.Lock()
        self._held: dict[str, tuple[Hold, str]] = {}
        self._closed = False
        self.update({})

    def __contains__(self, hold: Hold) -> bool:
        with self._lock:
            return any(each == hold for each, _ in self._held.values())

    def reasons(self, *only: Hold) -> dict[str, str]:
        with self._lock:
            return {name: reason for name, (hold, reason) in self._held.items() if hold in only or not only}

    def update(self, holds: Mapping[str, tuple[Hold, str] | None]) -> None:
        """The guard and its reason, by Node name. None means that the Node is no longer held."""
        with self._lock:
            self._held = {name: hold for name, hold in {**self._held, **holds}.items() if hold}
            counts = Counter(() if self._closed else (hold for hold, _ in self._held.values()))
            for reason in get_args(Hold):
                self._gauge.labels(reason).set(counts[reason])

    def close(self) -> None:
        """A former leader holds nothing, so the gauge goes to zero and stays there."""
        self._closed = True
        self.update({})
