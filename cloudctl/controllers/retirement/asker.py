"""The `cloudctl/request` annotation: who asked for a retirement or cancelled it, and why.

This is stored data. A kubelet can write it too. So it is only ever shown, and decides nothing.
"""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from cloudctl.model.added import read_json_object
from cloudctl.model.node import REQUEST_ANNOTATION, RETIRE_LABEL, Node
from cloudctl.state.documents import clipped

VERSION = 1
MAX_NAME, MAX_REASON = 200, 200  # bytes
# Nothing ties a cancel to the label that it removed, so it counts only for this long.
CANCEL_LASTS = 300.0


class Asker(NamedTuple):
    """Either may be unknown."""

    by: str = ""
    reason: str = ""

    def did(self, what: str) -> str:
        return f"{self.by or 'an operator'} {what}" + (f' ("{self.reason}")' if self.reason else "")

    def bounded(self) -> "Asker":
        return Asker(clipped(self.by, MAX_NAME), clipped(self.reason, MAX_REASON))

    def dumps(self, cancelled_at: float | None = None) -> str:
        fields = {**self.bounded()._asdict(), "cancelledAt": cancelled_at}
        record = {"version": VERSION, **{name: value for name, value in fields.items() if value}}
        return json.dumps(record, separators=(",", ":"))


def asker_of(node: Node) -> Asker:
    """`kubectl label` leaves the annotation behind, so it counts only with the label that came with it."""
    return _asker(_record(node)) if node.label_has_asker else Asker()


def canceller_of(node: Node, now: float) -> Asker | None:
    record = _record(node)
    at = record.get("cancelledAt")
    is_recent = isinstance(at, int | float) and now - CANCEL_LASTS < at < now + CANCEL_LASTS
    return _asker(record) if is_recent and RETIRE_LABEL not in node.labels else None


def has_overtaken_cancel(node: Node) -> bool:
    return RETIRE_LABEL in node.labels and "cancelledAt" in _record(node)


def _record(node: Node) -> Mapping[str, Any]:
    record = read_json_object(node.annotations.get(REQUEST_ANNOTATION, "{}")) or {}
    return record if record.get("version") == VERSION else {}


def _asker(record: Mapping[str, Any]) -> Asker:
    return Asker(
        *(text if isinstance(text := record.get(name), str) else "" for name in Asker._fields)
    ).bounded()
