"""A Node is foreign if EC2 did not know its instance while it was Ready and old. Pure.

Its machine is most likely in another account, so "not found" will never say anything about it. The annotation
that marks such a Node is stored data.
"""

import json
from collections.abc import Collection

from cloudctl.model.added import read_json_object
from cloudctl.model.node import IGNORE_ANNOTATION, Node
from cloudctl.model.timestamps import format_time

ANNOTATION = "cloudctl/foreign-instance"
VERSION = 1
FIX = (
    f"If they are in another account, leave them out with nodeSelector or {IGNORE_ANNOTATION}, and give them "
    "an installation of their own. Delete a dead one yourself."
)


def is_marked(node: Node) -> bool:
    """A mark that cannot be read counts too."""
    return ANNOTATION in node.annotations


def can_unmark(node: Node) -> bool:
    return (
        is_marked(node) and (read_json_object(node.annotations[ANNOTATION]) or {}).get("version") == VERSION
    )


def mark(instance_id: str, account: str, now: float) -> str:
    record = {"version": VERSION, "instanceId": instance_id, "account": account, "since": format_time(now)}
    return json.dumps(record, separators=(",", ":"))


def describe(names: Collection[str], account: str) -> str:
    shown = sorted(names)[:3]
    more = f" and {len(names) - len(shown):,} more" if len(names) > len(shown) else ""
    return (
        f"account {account} does not know the instances of these Nodes, though they have been Ready, so they "
        f"are neither tagged nor deleted: {', '.join(shown)}{more}"
    )
