"""The emergency stop."""

from collections.abc import Iterable
from typing import NamedTuple

PAUSED = "cloudctl is paused"


class Pause(NamedTuple):
    reason: str
    by: str
    since: float | None  # None if the record cannot be read
    until: float | None = None
    # Without it, only what cannot be undone is stopped.
    stops_all: bool = False
    all_until: float | None = None  # set only if a plain pause goes on after that


class Span(NamedTuple):
    """A time of being paused. It has no end while the pause lasts."""

    start: float
    end: float | None = None


def time_paused(spans: Iterable[Span], since: float, now: float) -> float:
    return sum(max(0.0, min(now, each.end or now) - max(since, each.start)) for each in spans)
