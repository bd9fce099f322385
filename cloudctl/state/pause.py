"""The pause that an operator asks for, and the times that leaders have spent paused."""

from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from typing import Annotated

import msgspec

from cloudctl.model.errors import UnreadableState
from cloudctl.model.pause import Pause, Span
from cloudctl.state.documents import Document, Stored

MAX_SPANS = 50

Time = Annotated[datetime, msgspec.Meta(tz=True)]


class PauseRecord(Stored, frozen=True):
    paused: bool
    # New with each `pause` and `resume`. The leader repeats it in its status once it has taken it up.
    id: str = ""
    reason: str = ""
    by: str = ""
    since: Time | None = None
    until: Time | None = None
    all: bool = False
    all_until: Time | None = None  # when `all` ends, if that is before `until`
    asked_at: Time | None = None  # `since` stays as it is when a pause is changed
    # The records before it, oldest first, so that the history misses none that no leader saw.
    earlier: "tuple[PauseRecord, ...]" = ()

    def __post_init__(self) -> None:
        # With its offset, a time at the calendar's edge cannot be shown in UTC.
        if any(each and not 1970 <= each.year < 9999 for each in (*self._times, self.asked_at)):
            raise ValueError("a time is out of range")

    @property
    def _times(self) -> tuple[datetime | None, ...]:
        return self.since, self.until, self.all_until

    def in_force(self, now: float) -> Pause | None:
        since, until, all_until = (each.timestamp() if each else None for each in self._times)
        if not self.paused or (until is not None and now >= until):
            return None
        stops_all = self.all and (all_until is None or now < all_until)
        return Pause(self.reason, self.by, since, until, stops_all, all_until if stops_all else None)


class PausedTimes(Stored, frozen=True):
    spans: tuple[Span, ...] = ()


PAUSE = Document("pause", "pause.json", PauseRecord)
PAUSED_TIMES = Document("state", "paused-times.json", PausedTimes)


def read_record(read: Callable[[Document[PauseRecord]], PauseRecord | None]) -> PauseRecord | None:
    """A record that cannot be parsed may have been meant as a pause, so it is one."""
    try:
        return read(PAUSE)
    except UnreadableState as error:
        reason = f"a record that cannot be read counts as a pause: {error}"
        return PauseRecord(paused=True, reason=reason, by="unknown")


def read_pause(
    read: Callable[[Document[PauseRecord]], PauseRecord | None], now: float
) -> tuple[str, Pause | None]:
    """The record's ID, and the pause."""
    record = read_record(read)
    return (record.id, record.in_force(now)) if record else ("", None)


def read_paused_times(read: Callable[[Document[PausedTimes]], PausedTimes | None]) -> tuple[Span, ...]:
    with suppress(UnreadableState):  # the store reports it
        return stored.spans if (stored := read(PAUSED_TIMES)) else ()
    return ()


def with_pause(spans: tuple[Span, ...], pause: Pause | None, now: float) -> tuple[Span, ...]:
    """Opens or closes the last span, as the pause has begun or ended."""
    is_open = bool(spans) and spans[-1].end is None
    if pause and not is_open:
        # It may have begun while nobody led.
        start = max((min(now, pause.since or now), *(each.end or now for each in spans[-1:])))
        return (*spans, Span(start))[-MAX_SPANS:]
    return (*spans[:-1], spans[-1]._replace(end=now)) if is_open and not pause else spans
