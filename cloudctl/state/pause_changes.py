"""Which pauses and resumes the history has yet to hear of. Pure."""

import hashlib
from collections.abc import Iterator
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from cloudctl.model.pause import Pause
from cloudctl.model.timestamps import format_time
from cloudctl.state.pause import PauseRecord
from cloudctl.state.status import Seconds

PAUSE_ACTION, RESUME_ACTION = "pause", "resume"
_TICK = 2e-6
_PLAIN = "deletions, retirements and removals"


class PauseMark(msgspec.Struct, frozen=True):
    """The last change that the history has. This is stored data."""

    record: str  # a digest
    stage: int  # 1 once --all has run out, 2 once the whole pause has, and 0 before
    paused: bool
    time: Seconds


class PauseChange(NamedTuple):
    mark: PauseMark
    reason: str
    by: str = ""

    @property
    def action(self) -> str:
        return PAUSE_ACTION if self.mark.paused else RESUME_ACTION


def changes_since(mark: PauseMark | None, record: PauseRecord | None, now: float) -> list[PauseChange]:
    """Oldest first."""
    if record is None:
        changes = [PauseChange(PauseMark("", 0, False, now), "the pause's record was removed")]
    elif mark:
        changes = _after(mark, list(_timeline(record, now)), now)
    elif record.asked_at or record.in_force(now):
        # What is from before pauses were recorded is news only while it lasts.
        earlier = tuple(each for each in record.earlier if each.asked_at)
        changes = list(_timeline(replace(record, earlier=earlier), now))
    else:
        changes = []
    news: list[PauseChange] = []
    for each in changes:
        if each.mark.paused or (mark and mark.paused):
            # The server's time can come in whole seconds, and the history is sorted by time.
            mark = replace(each.mark, time=max(each.mark.time, mark.time + _TICK)) if mark else each.mark
            news.append(each._replace(mark=mark))
    return news


def _after(mark: PauseMark, changes: list[PauseChange], now: float) -> list[PauseChange]:
    # To a clock that is behind, the marked stage may be yet to come.
    told = [
        count
        for count, each in enumerate(changes, 1)
        if each.mark.record == mark.record and each.mark.stage <= mark.stage
    ]
    if told:
        return changes[told[-1] :]
    # Someone has edited the record, so its times may be those of what the history has already.
    last = changes[-1]._replace(mark=replace(changes[-1].mark, time=now))
    return [each for each in changes if each.mark.time > mark.time] or [last]


def _timeline(last: PauseRecord, now: float) -> Iterator[PauseChange]:
    records = (*last.earlier, last)
    times = [_start(each, now) for each in records]
    was_paused = False
    for record, start, end in zip(records, times, (*times[1:], now), strict=True):
        # A record that was written by hand may have no ID, or that of the one before.
        key = hashlib.sha256(msgspec.json.encode(replace(record, earlier=()))).hexdigest()[:16]
        if pause := record.in_force(start):
            reason = f"{'the pause was changed; ' if was_paused else ''}{_describe(pause)}"
            yield PauseChange(PauseMark(key, 0, True, start), reason, record.by)
        else:
            yield PauseChange(PauseMark(key, 0, False, start), "the pause was ended", record.by)
        if pause and pause.all_until and pause.all_until <= end:
            plain = _describe(pause._replace(stops_all=False, all_until=None))
            yield PauseChange(PauseMark(key, 1, True, pause.all_until), f"--all has run out; {plain}")
        if pause and pause.until and pause.until <= end:
            yield PauseChange(PauseMark(key, 2, False, pause.until), "the pause has run out")
        was_paused = record.in_force(end) is not None


def _start(record: PauseRecord, now: float) -> float:
    if at := record.asked_at or record.since:
        start = at.timestamp()
    else:  # it was written by hand, and began before any part of it ran out
        start = at.timestamp() - _TICK if (at := record.all_until or record.until) else now
    # The history could not be read again with a time before 1970.
    return max(0.0, min(now, start))


def _describe(pause: Pause) -> str:
    what = "all changes" if pause.stops_all else _PLAIN
    until = f"until {format_time(pause.until)}" if pause.until else "until `cloudctl resume`"
    if pause.all_until:
        until = f"until {format_time(pause.all_until)}, and then {_PLAIN} {until}"
    return f"{what} are paused {until}{f': {pause.reason}' if pause.reason else ''}"
