"""The reasons of the `Retiring` condition.

Others can edit the condition, so it never causes a cordon, an eviction or a termination. The plans read it
only to keep it as it is, or to clean up after a retirement.
"""

from cloudctl.model.node import Condition, Node

QUEUED = "Queued"
REPLACING = "Replacing"
REBOOTING = "Rebooting"
DRAINING = "Draining"
TERMINATING = "Terminating"
TERMINATED = "Terminated"
FAILED = "Failed"


def shows(node: Node, *reasons: str) -> bool:
    return node.retiring is not None and node.retiring.reason in reasons


def terminating(instance_id: str) -> Condition:
    return Condition("True", TERMINATING, f"waiting for {instance_id} to terminate")
