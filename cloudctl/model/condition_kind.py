"""The `cloudctl/retiring` annotation, which is written in one patch with the `Retiring` condition.

A condition has no field for its `kind`, which `cloudctl retire` needs, nor for the installation that wrote
it. This is stored data.
"""

import json
from collections.abc import Mapping
from typing import Any, get_args

from cloudctl.model.added import read_json_object
from cloudctl.model.node import ConditionKind, Node

ANNOTATION = "cloudctl/retiring"
VERSION = 1


def read_kind(annotations: Mapping[str, str], reason: str) -> ConditionKind:
    kind: ConditionKind = _record(annotations, reason).get("kind", "")
    return kind if kind in get_args(ConditionKind) else ""


def condition_writer(node: Node) -> str:
    """The name of the installation that wrote the Node's condition, or "" if that is not known."""
    by = node.retiring and _record(node.annotations, node.retiring.reason).get("by")
    return by if isinstance(by, str) else ""


def kind_edits(
    annotations: Mapping[str, str], reason: str, kind: ConditionKind, by: str
) -> dict[str, str | None]:
    """With no `reason`, there is no condition."""
    fields = {name: value for name, value in (("kind", kind), ("by", by)) if value}
    record = {"version": VERSION, "reason": reason, **fields}
    wanted = json.dumps(record, separators=(",", ":")) if reason and fields else None
    return {} if annotations.get(ANNOTATION) == wanted else {ANNOTATION: wanted}


def _record(annotations: Mapping[str, str], reason: str) -> Mapping[str, Any]:
    """Whoever edits the condition may leave the annotation behind, so it counts only with its reason."""
    record = read_json_object(annotations.get(ANNOTATION, "")) or {}
    return record if (record.get("version"), record.get("reason")) == (VERSION, reason) else {}
