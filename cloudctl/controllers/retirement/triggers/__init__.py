"""Who or what asks for a retirement. Each trigger is a pure function in a file of its own.

A trigger gets the `Signs` of one Node, and yields a `Trigger` that says when the Node is due, and why. It is
asked about every Node at the start and at each change, so it must be quick.
"""

from collections.abc import Callable, Iterable

from cloudctl.controllers.retirement.triggers import (
    age,
    conditions,
    maintenance,
    not_ready,
    operator,
    outdated,
    status_checks,
)
from cloudctl.controllers.retirement.triggers.trigger import Signs, Trigger
from cloudctl.model.instance import Instance
from cloudctl.model.node import Node

# Of those that are due, the first that can begin is the retirement's cause.
TRIGGERS: tuple[Callable[[Signs], Iterable[Trigger]], ...] = (
    operator.find,
    not_ready.find,
    conditions.find,
    status_checks.find,
    maintenance.find,
    outdated.find,
    age.find,
)


def find_all(signs: Signs) -> list[Trigger]:
    """Those that apply or will."""
    found = [each for find in TRIGGERS for each in find(signs)]
    found = [each for each in found if each.by_operator or may_retire_unasked(signs.node)]
    if not signs.operation:
        return found
    # The trigger that began the operation has done its waiting, perhaps under an earlier leader.
    found = [each._replace(due=0.0) if signs.has_begun(each.cause) else each for each in found]
    return sorted(found, key=lambda each: not (each.by_operator or signs.has_begun(each.cause)))


def earliest(triggers: Iterable[Trigger]) -> Trigger | None:
    return min(triggers, key=lambda each: each.due, default=None)


def may_retire_unasked(node: Node, instance: Instance | None = None) -> bool:
    # Whoever stopped an instance may want it back.
    return not (
        node.is_control_plane or node.deleting or (instance and instance.state in ("stopping", "stopped"))
    )
