"""The `cloudctl/interruption` annotation: the notices in hand for a Node. This is stored data.

A kubelet can write this annotation too. So it may lead to its own Node's drain, and to nothing beyond that.
"""

from datetime import UTC, datetime
from typing import Annotated, Literal, NamedTuple

import msgspec

from cloudctl.controllers.interruptions.notice import EKS_HOOK, SPARED_AFTER, TITLES, Hook, NoticeKind
from cloudctl.controllers.interruptions.settings import InterruptionsConfig
from cloudctl.drain.cordon import INTERRUPTION, has_edits_of
from cloudctl.model.node import INTERRUPTION_ANNOTATION, Node
from cloudctl.model.timestamps import format_time

MAX_HOOKS = 8
# The cache keeps only 4,096 characters of an annotation of ours. This leaves room for other notices.
MAX_LENGTH = 3500

DrainOutcome = Literal["drained", "incomplete"]

_Time = Annotated[datetime, msgspec.Meta(tz=True)]
_Name = Annotated[str, msgspec.Meta(min_length=1, max_length=255)]


class RecordedNotice(NamedTuple):
    kind: NoticeKind
    time: float
    deadline: float
    hook: Hook | None = None
    hook_ended: bool = False

    def stands(self, now: float) -> bool:
        return now < self.deadline + SPARED_AFTER

    def __str__(self) -> str:
        hook = f" ({self.hook})" if self.hook and self.hook.name != EKS_HOOK else ""
        return f"{TITLES[self.kind]}{hook}, with the deadline {format_time(self.deadline)}"


class InterruptionRecord(NamedTuple):
    instance_id: str
    cordoned_at: float
    entries: tuple[RecordedNotice, ...]
    outcome: DrainOutcome | None = None  # once that has been told

    def standing(self, now: float) -> list[RecordedNotice]:
        return [each for each in self.entries if each.stands(now)]

    def lead(self, now: float) -> RecordedNotice:
        """The notice that sets the pace. A recommendation's deadline is only ours, so others go first."""
        return min(self.standing(now) or self.entries, key=lambda e: (e.kind == "rebalance", e.deadline))

    def is_rebalancing(self, now: float) -> bool:
        """Whether the Node is held on a recommendation alone."""
        return bool(self.entries) and self.lead(now).kind == "rebalance"

    def asks_for_drain(self, settings: InterruptionsConfig, now: float) -> bool:
        return settings.rebalance == "drain" or not self.is_rebalancing(now)

    def waiting_hooks(self, settings: InterruptionsConfig) -> dict[Hook, float]:
        """Those that are ours, each with its deadline."""
        waiting = {each.hook: each.deadline for each in self.entries if each.hook and not each.hook_ended}
        return {hook: deadline for hook, deadline in waiting.items() if settings.owns_hook(hook.name)}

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
            _WireRecord(1, self.instance_id, _moment(self.cordoned_at), notices, by, self.outcome)
        ).decode()

    @property
    def fits(self) -> bool:
        hooked = self._replace(entries=tuple(each for each in self.entries if each.hook), outcome=None)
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
    outcome: DrainOutcome | None = None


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
        record = InterruptionRecord(wire.instance_id, _seconds(wire.cordoned_at), entries, wire.outcome)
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
