"""The `cloudctl/retirement` annotation: an operation in progress. This is stored data.

A kubelet can write this annotation too. So it is trusted only to say how far a retirement has got, and never
as proof that anyone asked for one.
"""

import json
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, get_args

from cloudctl.drain import cordon
from cloudctl.model.added import read_json_object
from cloudctl.model.node import RETIREMENT_ANNOTATION, Node
from cloudctl.model.timestamps import format_time, parse_time

VERSION = 1
# "Terminating" is saved only once EC2 has accepted the call.
SavedStep = Literal["Rebooting", "Replacing", "Draining", "Terminating"]
# A call can take 30 s, and an instance's state can lag it. Only a read from this much later shows that a
# terminate call with no clear answer did not land.
CALL_SETTLES_AFTER = 90.0


class UnusableOperation(NamedTuple):
    why: str


@dataclass(frozen=True)
class Operation:
    instance_id: str
    step: SavedStep
    started: float
    deadline: float  # of this step
    # Saved just before a terminate call, which may then land whatever becomes of its answer or of us.
    called: float | None = None
    # Of the trigger that began it. Older versions did not save that.
    cause: str | None = None
    # The name of the installation that began it. Older versions did not save that either.
    by: str | None = None
    boot_id: str | None = None  # the Node's, before its reboot
    is_retry: bool = False  # the operation before it failed

    @property
    def was_called(self) -> bool:
        """Whether a terminate call has been made, or may have been."""
        return self.step == "Terminating" or self.called is not None

    def is_in_doubt(self, now: float) -> bool:
        """Whether a terminate call may have landed, though EC2 does not show that yet."""
        return self.called is not None and now < self.called + CALL_SETTLES_AFTER

    def accepted(self, deadline: float) -> "Operation":
        """As it is saved once EC2 has accepted the terminate call."""
        return replace(self, step="Terminating", deadline=deadline, called=None)

    def may_be_for(self, cause: str) -> bool:
        return self.cause in (None, cause)

    def dumps(self) -> str:
        record = {
            "version": VERSION,
            "instanceId": self.instance_id,
            "step": self.step,
            "startedAt": format_time(self.started, micro=True),
            "deadline": format_time(self.deadline, micro=True),
        }
        if self.called is not None:
            record["calledAt"] = format_time(self.called, micro=True)
        if self.cause is not None:
            record["cause"] = self.cause
        if self.by is not None:
            record["by"] = self.by
        if self.boot_id is not None:
            record["bootId"] = self.boot_id
        if self.is_retry:
            record["retry"] = True
        return json.dumps(record, separators=(",", ":"))


def has_traces(node: Node) -> bool:
    """Whether anything of a retirement is on the Node."""
    return bool(node.retiring) or is_half_retired(node)


def is_half_retired(node: Node) -> bool:
    return RETIREMENT_ANNOTATION in node.annotations or cordon.has_edits_of(node, cordon.RETIREMENT)


def saved_operation(node: Node, instance_id: str) -> Operation | UnusableOperation | None:
    if RETIREMENT_ANNOTATION not in node.annotations:
        return None
    record = read_json_object(node.annotations[RETIREMENT_ANNOTATION]) or {}
    try:
        times = parse_time(record["startedAt"]), parse_time(record["deadline"])
        operation = Operation(
            record["instanceId"],
            record["step"],
            *times,
            parse_time(record["calledAt"]) if "calledAt" in record else None,
            record.get("cause"),
            record.get("by"),
            record.get("bootId"),
            record.get("retry") is True,
        )
        operation.dumps()  # some extreme times can be parsed but not formatted, so this raises for them
    except (KeyError, TypeError, ValueError, OverflowError):
        return UnusableOperation("is not one that this version wrote")
    if record.get("version") != VERSION or operation.step not in get_args(SavedStep):
        return UnusableOperation("is not one that this version wrote")
    return operation if operation.instance_id == instance_id else UnusableOperation("names another instance")
