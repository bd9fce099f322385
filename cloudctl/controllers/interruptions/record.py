"""The `cloudctl/interruption` annotation: the notices in hand for a Node. This is stored data.

A kubelet can write this annotation too. So it may lead to its own Node's drain, and to nothing beyond that.
"""

from datetime import UTC, datetime
from typing import Annotated, Literal, NamedTuple

import msgspec

from cloudctl.controllers.interruptions.notice import SPARED_AFTER, TITLES, Hook, NoticeKind
from cloudctl.drain.cordon import INTERRUPTION, has_edits_of
from cloudctl.model.node import INTERRUPTION_ANNOTATION, Node
from cloudctl.model.timestamps import format_time

MAX_HOOKS = 8
# The cache keeps only 4,096 characters of an annotation of ours. This leaves room for other notices.
MAX_LENGTH = 3500

_Time = Annotated[datetime, msgspec.Meta(tz=True)]
_Name = Annotated[str, msgspec.Meta(min_length=1, max_length=255)]


class RecordedNotice(NamedTuple):
    kind: NoticeKind
    time: float
    deadline: float
    hook: Hook | None = None
    hook_ended: bool = False

    @property
    def waiting_hook(self) -> Hook | None:
        return None if self.hook_ended else self.hook

    def stands(self, now: float) -> bool:
        return now < self.deadline + SPARED_AFTER

    def __str__(self) -> str:
        hook = f" ({self.hook})" if self.hook else ""
        return f"{TITLES[self.kind]}{hook}, with the deadline {format_time(self.deadline)}"


class InterruptionRecord(NamedTuple):
    instance_id: str
    cordoned_at: float
    entries: tuple[RecordedNotice, ...]

    def dumps(self, by: str = "") -> str:
        """`by` names the installation that writes it, which only other installations need to know."""
        notices = [
            _WireEntry(
                each.kind,
                _moment(each.time),
                _moment(each.deadline),
                each.hook and _WireHook(*each.hook, each.hook_ended),
            )
            for each in self.entries
        ]
        return msgspec.json.encode(
            _WireRecord(1, self.instance_id, _moment(self.cordoned_at), notices, by)
        ).decode()

    @property
    def fits(self) -> bool:
        hooked = self._replace(entries=tuple(each for each in self.entries if each.hook))
        return len(hooked.entries) <= MAX_HOOKS and len(hooked.dumps()) < MAX_LENGTH


class UnusableInterruptionRecord(NamedTuple):
    why: str


_NOT_OURS = UnusableInterruptionRecord("is not one that this version wrote")


class _WireHook(msgspec.Struct, omit_defaults=True):
    group: _Name
    name: _Name
    ended: bool = False


class _WireEntry(msgspec.Struct, omit_defaults=True):
    kind: NoticeKind
    time: _Time
    deadline: _Time
    hook: _WireHook | None = None


class _WireRecord(msgspec.Struct, rename="camel", omit_defaults=True):
    version: Literal[1]
    instance_id: str
    cordoned_at: _Time
    notices: Annotated[list[_WireEntry], msgspec.Meta(min_length=1)]
    by: str = ""


def has_traces(node: Node) -> bool:
    return INTERRUPTION_ANNOTATION in node.annotations or has_edits_of(node, INTERRUPTION)


def record_on(node: Node, instance_id: str) -> InterruptionRecord | UnusableInterruptionRecord | None:
    if INTERRUPTION_ANNOTATION not in node.annotations:
        return None
    try:
        wire = msgspec.json.decode(node.annotations[INTERRUPTION_ANNOTATION], type=_WireRecord)
        entries = tuple(
            RecordedNotice(
                each.kind,
                _seconds(each.time),
                _seconds(each.deadline),
                Hook(each.hook.group, each.hook.name) if each.hook else None,
                bool(each.hook and each.hook.ended),
            )
            for each in wire.notices
        )
        record = InterruptionRecord(wire.instance_id, _seconds(wire.cordoned_at), entries)
    except (msgspec.DecodeError, ValueError, RecursionError):
        return _NOT_OURS
    is_odd = any((each.kind == "scale_in") != bool(each.hook) for each in entries)
    if is_odd or not record.fits or len({(each.kind, each.hook) for each in entries}) < len(entries):
        return _NOT_OURS
    return (
        record if record.instance_id == instance_id else UnusableInterruptionRecord("names another instance")
    )


def _moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(round(seconds, 3), UTC)


def _seconds(moment: datetime) -> float:
    """A time at either end of the calendar can be read, but not added to or written again."""
    if not 1970 < moment.year < 9000:
        raise ValueError("the time is out of range")
    return moment.timestamp()
