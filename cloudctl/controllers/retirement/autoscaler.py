"""Keeps cluster-autoscaler from removing either Node of a surge, each of which can look idle to it. Pure."""

from collections.abc import Iterable

from cloudctl.controllers.retirement.condition import TERMINATED, TERMINATING, shows
from cloudctl.controllers.retirement.operation import is_half_retired
from cloudctl.controllers.retirement.waits import Wait, has_joined_since
from cloudctl.model import added
from cloudctl.model.node import Node

SCALE_DOWN_DISABLED = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
DELETION_TAINT = "ToBeDeletedByClusterAutoscaler"


def is_shielded(node: Node) -> bool:
    """By us."""
    return added.we_added(node, "scaleDownDisabled")


def shield_edits(node: Node, shields: bool) -> dict[str, str | None]:
    """What someone else has set is not ours to undo, so it is left as it is."""
    if shields == is_shielded(node) or (shields and SCALE_DOWN_DISABLED in node.annotations):
        return {}
    note = added.recording(node, {"scaleDownDisabled": shields})
    return {SCALE_DOWN_DISABLED: "true" if shields else None, **note} if added.can_record(node) else {}


def is_drain_ahead(node: Node | None) -> bool:
    return node is not None and is_half_retired(node) and not shows(node, TERMINATING, TERMINATED)


def needs_shield(node: Node, surges: Iterable[Wait]) -> bool:
    """`surges` are those whose drain has not ended."""
    return is_drain_ahead(node) or any(has_joined_since(node, each) for each in surges)
