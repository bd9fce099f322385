"""What a trigger is given, and what it answers."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from cloudctl.controllers.retirement.operation import Operation
from cloudctl.model.durations import format_duration
from cloudctl.model.instance import Health, ScheduledEvent
from cloudctl.model.managers import NodeManager, manager_of
from cloudctl.model.node import Condition, Node
from cloudctl.model.timestamps import format_time
from cloudctl.runtime.snapshot import Snapshot

# The causes of the triggers that roll a whole pool.
OUTDATED, AGE = ROLL_CAUSES = "outdated", "age"


class Trigger(NamedTuple):
    """The defaults are those of a repair."""

    why: str  # as in "it is retired at 12:00 if by then ..."
    cause: str  # stored in the Node's record
    due: float = 0.0  # a time in the future wakes the Node then
    is_scheduled: bool = False  # it comes due whatever the Node does meanwhile
    can_wait_until: float = -math.inf  # it waits for a window that opens by then
    heeds_cluster_breaker: bool = True
    heeds_pool_breaker: bool = True
    by_operator: bool = False
    is_forced: bool = False
    is_roll: bool = False  # nothing is wrong with the Node, and the rest of its pool may well follow
    # If not, the Node is no capacity that anyone counts on. It takes no slot, and nothing waits for another.
    is_replaced: bool = True

    @property
    def is_urgent(self) -> bool:
        """A repair or maintenance, and no part of a roll."""
        return not (self.by_operator or self.is_roll)

    @property
    def is_repair(self) -> bool:
        return self.is_urgent and self.heeds_pool_breaker

    @property
    def forecast(self) -> str:
        """For one that is not due yet."""
        when = format_time(self.due)
        if self.is_scheduled:
            return f"{self.why}; it is retired from {when}"
        return f"it is retired at {when} if by then {self.why}"

    def condition(self, reason: str, message: str) -> Condition:
        return Condition("True", reason, message, "" if self.by_operator else "automatic")


class Difference(NamedTuple):
    """Between an instance and what its group would launch, as this leader's scans have seen it."""

    why: str
    since: float
    last_seen: float


def why_not_rolled(node: Node, in_eks_group: bool) -> str:
    """Why being outdated or old never retires this Node. Empty if it does."""
    if node.is_control_plane:
        return "it is in the control plane"
    manager = manager_of(node) or (NodeManager.EKS_GROUP if in_eks_group else None)
    return f"it belongs to {manager.value}" if manager else ""


class Signs(NamedTuple):
    """What is known of one Node's health. The settings are in `at.config.retirement`."""

    node: Node
    at: Snapshot
    # Since when this leader has seen each of the Node's unhealthy conditions, and its not being Ready.
    since: Mapping[object, float] = {}
    # From the periodic scans. `health` is a fresh read, which wins over them.
    event: ScheduledEvent | None = None
    impaired_since: float | None = None
    health: Health | None = None
    operation: Operation | None = None  # if one is under way
    # From the scan of the groups.
    difference: Difference | None = None
    is_uncompared: bool = False  # it is not known whether the instance differs
    in_eks_group: bool = False

    @property
    def may_roll(self) -> bool:
        return not why_not_rolled(self.node, self.in_eks_group)

    def has_begun(self, cause: str) -> bool:
        return self.operation is not None and self.operation.may_be_for(cause)

    def lasting(self, what: str, cause: str, seen_at: float | None, period: float) -> Trigger:
        """For a fault that has to last for a period."""
        if self.at.is_preview and not self.has_begun(cause):
            return Trigger(
                f"{what}; the daemon first waits for that to last {format_duration(period)}", cause
            )
        due = (self.at.now if seen_at is None else seen_at) + period
        return Trigger(f"{what} for {format_duration(period)}", cause, due)
