"""The `cloudctl/added` annotation: what we set on a Node, and so may undo. This is stored data."""

import json
from collections.abc import Mapping
from typing import Any, Literal, TypeAlias

from cloudctl.model.node import ADDED_ANNOTATION, Node

VERSION = 1
Addition: TypeAlias = Literal[
    "cordon",
    "loadBalancerExclusion",
    "interruptionCordon",
    "interruptionExclusion",
    "outOfServiceTaint",
    "scaleDownDisabled",
]


def read_json_object(text: str) -> dict[str, Any] | None:
    """None unless the text, which a kubelet may have written, is a JSON object."""
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def _read(node: Node) -> dict[str, Any] | None:
    if ADDED_ANNOTATION not in node.annotations:
        return {"version": VERSION}
    record = read_json_object(node.annotations[ADDED_ANNOTATION])
    return record if record and record.get("version") == VERSION else None


def can_record(node: Node) -> bool:
    """False if the annotation is malformed or of a newer version. It is then left as it is."""
    return _read(node) is not None


def we_added(node: Node, addition: Addition) -> bool:
    return (_read(node) or {}).get(addition) is True


def recording(node: Node, additions: Mapping[Addition, bool]) -> dict[str, str | None]:
    """The annotation patch that notes or forgets these additions and keeps every other field."""
    record = {key: value for key, value in (_read(node) or {}).items() if key not in additions}
    record |= {key: True for key, added in additions.items() if added}
    text = json.dumps(record, separators=(",", ":"), sort_keys=True)
    return {ADDED_ANNOTATION: text if len(record) > 1 else None}
