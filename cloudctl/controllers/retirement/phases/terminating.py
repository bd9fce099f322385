"""EC2 has been asked to terminate the instance, or shows it as shutting down, whoever asked."""

import math
from dataclasses import replace

from cloudctl.controllers.retirement.condition import TERMINATED, TERMINATING, shows, terminating
from cloudctl.controllers.retirement.facts import Retirement
from cloudctl.controllers.retirement.operation import Operation
from cloudctl.controllers.retirement.phases import draining, failed
from cloudctl.controllers.retirement.step import COMPLETE_HOOKS, CORDON, FOLLOW, TERMINATE, Step
from cloudctl.controllers.retirement.triggers.trigger import Trigger
from cloudctl.model.node import Condition

RENEW_PERIOD = 60.0


def plan(it: Retirement, trigger: Trigger | None) -> Step | None:
    operation, shown = it.operation, terminating(it.instance_id)
    waiting = Step(shown.message, shown)
    has_landed = it.is_leaving_group and operation is not None and operation.called is not None
    if has_landed or (it.state == "shutting-down" and it.is_involved):
        # A second terminate call would not speed the shutdown up, so there is no deadline.
        if operation and operation.step != "Terminating":
            accepted = operation.accepted(it.at.now + it.settings.terminate_timeout)
            return replace(waiting, action=FOLLOW, save=accepted)
        # If an earlier leader saw "terminated", this read is lagging. The condition must not go back.
        is_lagging = not operation and shows(it.node, TERMINATED)
        return replace(waiting, condition=it.node.retiring) if is_lagging else waiting
    if operation and operation.called is not None and (operation.is_in_doubt(it.at.now) or it.group_error):
        return _with_group_error(_while_in_doubt(it, trigger), it)
    if not (operation and operation.step == "Terminating"):
        return None
    if it.member and it.is_leaving_group:
        return _while_in_group(it, operation, it.member.state)
    if it.at.now < it.deadline_of(operation) or it.group_error:
        return _with_group_error(waiting, it)
    state = f"still {it.state}" if it.instance else "unknown to EC2"
    return failed.failure(f"{it.instance_id} is {state}, although EC2 accepted the terminate call")


def _with_group_error(step: Step, it: Retirement) -> Step:
    """Only the group shows whether it is ending the instance."""
    error = it.group_error
    return replace(step, reason=f"{step.reason}; {error}", stalled_by=error, is_stuck=True) if error else step


def _while_in_group(it: Retirement, operation: Operation, state: str) -> Step:
    """Its load balancers and hooks can hold it for hours, which does not count towards the timeout."""
    deadline, shown = it.at.now + it.settings.terminate_timeout, terminating(it.instance_id)
    is_due = deadline - operation.deadline >= min(RENEW_PERIOD, it.settings.terminate_timeout / 2)
    completes = state == "Terminating:Wait" and (is_due or not it.progress.completed_hooks)
    reason = f"{shown.message}; its group has it as {state}"
    return Step(
        reason, shown, COMPLETE_HOOKS if completes else None, operation.accepted(deadline) if is_due else None
    )


def _while_in_doubt(it: Retirement, trigger: Trigger | None) -> Step:
    """The call may be made again, but nothing is undone.

    The condition is what tells `retire --cancel` that it is too late, so it must not go back to Draining.
    """
    again = failed.plan(it, trigger) or draining.plan(it, trigger)
    if again and again.action is TERMINATE:
        return again
    # A new leader has yet to see that the Node is drained. Nothing may be evicted for that.
    policy = again.policy._replace(evict_until=-math.inf) if again and again.policy else None
    action = CORDON if again and again.action is CORDON else None
    return replace(in_doubt(it.instance_id), action=action, policy=policy)


def in_doubt(instance_id: str) -> Step:
    reason = f"EC2 has been asked to terminate {instance_id}, and has not confirmed it"
    return Step(reason, Condition("True", TERMINATING, reason))
