"""The calls that all drains have to make, and which of them goes next. Its owner holds the lock."""

from collections import Counter, deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import takewhile
from typing import NamedTuple

from cloudctl.runtime.threads import PARALLEL_WRITES

# More calls at once than `PARALLEL_WRITES` only make each slower, unless they wait for a webhook. So a call
# that has had no answer for this long makes room for another, within the bounds below.
SLOW_AFTER = 0.25
FOR_ONE_NODE = 16
FOR_ALL = 96
# This many more are open only to urgent drains, and as many again only to Nodes with no call in flight.
RESERVE = 32


class DrainCall(NamedTuple):
    node: str
    key: str  # a Node has at most one call with this key
    send: Callable[[], None]
    is_repeat: bool = False


@dataclass
class _Lane:
    calls: deque[DrainCall]
    deadline: float
    is_urgent: bool

    def rank(self) -> tuple[bool, bool, float]:
        """A budget can refuse thousands of pods for long, so their repeats must not starve a later drain."""
        return not self.is_urgent, self.calls[0].is_repeat, self.deadline


class CallQueue:
    def __init__(self) -> None:
        self._lanes: dict[str, _Lane] = {}
        self._is_sorted = True
        self._in_flight: dict[tuple[str, str], float] = {}  # since when, oldest first
        self._per_node: Counter[str] = Counter()

    def __bool__(self) -> bool:
        """Whether any call waits."""
        return bool(self._lanes)

    @property
    def in_flight(self) -> int:
        return len(self._in_flight)

    def offer(self, node: str, calls: Iterable[DrainCall], deadline: float, is_urgent: bool) -> None:
        """These replace the calls that the Node has waiting."""
        new = (each for each in calls if (node, each.key) not in self._in_flight)
        if waiting := deque(sorted(new, key=lambda each: each.is_repeat)):
            self._lanes[node], self._is_sorted = _Lane(waiting, deadline, is_urgent), False
        else:
            self.withdraw(node)

    def withdraw(self, node: str) -> None:
        self._lanes.pop(node, None)

    def take(self, now: float) -> DrainCall | None:
        """The call that may go now. It must be given to `done`."""
        recent = takewhile(lambda since: since > now - SLOW_AFTER, reversed(self._in_flight.values()))
        if sum(1 for _ in recent) >= PARALLEL_WRITES:
            return None
        if not self._is_sorted:
            self._lanes = dict(sorted(self._lanes.items(), key=lambda each: each[1].rank()))
            self._is_sorted = True
        for node, lane in self._lanes.items():
            own = self._per_node[node]
            if own < FOR_ONE_NODE and self.in_flight < FOR_ALL + RESERVE * (lane.is_urgent + (not own)):
                call = lane.calls.popleft()
                if not lane.calls:
                    self.withdraw(node)
                self._in_flight[node, call.key] = now
                self._per_node[node] += 1
                return call
        return None

    def done(self, call: DrainCall) -> None:
        del self._in_flight[call.node, call.key]
        self._per_node[call.node] -= 1
        if not self._per_node[call.node]:
            del self._per_node[call.node]
