"""The rule for when a Node's instance is gone. Pure."""

from collections.abc import Iterator

from cloudctl.model.decision import Guard
from cloudctl.model.instance import Answer, Instance, Missing
from cloudctl.model.node import Node
from cloudctl.model.scope import Scope

NOT_KNOWN = "EC2 does not know the instance"


def signs_of_life(node: Node, scope: Scope, now: float) -> Iterator[Guard]:
    """The Node's own reasons to doubt EC2's "missing". `now` must be from before EC2 was read."""
    if node.grace_left(scope.grace_period, now) > 0:
        reason = "EC2 does not show the instance yet; in the grace period it is taken to exist"
        yield Guard("grace_period", reason)
    if node.kubelet_reports:
        yield Guard("kubelet_reporting", f"{NOT_KNOWN}, but its kubelet still reports")


def is_gone(node: Node, answer: Answer, scope: Scope, now: float) -> bool:
    """The state "terminated" is final. "Missing" counts only if the Node shows no sign of life."""
    if isinstance(answer, Instance):
        return answer.state == "terminated"
    return isinstance(answer, Missing) and not any(signs_of_life(node, scope, now))
