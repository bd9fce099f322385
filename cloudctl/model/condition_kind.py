"""The `cloudctl/retiring` annotation, which is written in one patch with the `Retiring` condition.

A condition has no field for its `kind`, which `cloudctl retire` needs. This is stored data.
"""

import json
from collections.abc import Mapping
from typing import get_args

from cloudctl.model.added import read_json_object
from cloudctl.model.node import ConditionKind

ANNOTATION = "cloudctl/retiring"
VERSION = 1


def read_kind(annotations: Mapping[str, str], reason: str) -> ConditionKind:
    """Whoever edits the condition may leave the annotation behind, so it counts only with its reason."""
    record = read_json_object(annotations.get(ANNOTATION, "")) or {}
    is_current = (record.get("version"), record.get("reason")) == (VERSION, reason)
    return record["kind"] if is_current and record.get("kind") in get_args(ConditionKind) else ""


def kind_edits(annotations: Mapping[str, str], reason: str, kind: ConditionKind) -> dict[str, str | None]:
    record = {"version": VERSION, "reason": reason, "kind": kind}
    wanted = json.dumps(record, separators=(",", ":")) if kind else None
    return {} if annotations.get(ANNOTATION) == wanted else {ANNOTATION: wanted}
