"""When a Node's replacement is launched before its drain. Pure."""

from cloudctl.controllers.retirement.facts import Retirement
from cloudctl.controllers.retirement.matching import IN_SERVICE
from cloudctl.controllers.retirement.triggers import maintenance
from cloudctl.controllers.retirement.triggers.trigger import Trigger
from cloudctl.controllers.retirement.waits import Wait
from cloudctl.drain import cordon
from cloudctl.model.managers import manager_of
from cloudctl.model.node import INTERRUPTION_ANNOTATION

STANDBY = "Standby"
IN_STANDBY = ("EnteringStandby", STANDBY)
# EnterStandby is asynchronous, and a read can lag. Only one from this much later shows that it did not land.
CALL_SETTLES_AFTER = 30.0


def is_call_in_doubt(wait: Wait, now: float) -> bool:
    return wait.standby_at is not None and now < wait.standby_at + CALL_SETTLES_AFTER


def would_surge(it: Retirement, trigger: Trigger) -> bool:
    """For a retirement that is about to begin. One that has our cordon has begun its drain before."""
    if not (trigger.is_replaced and it.group and it.member) or cordon.is_held_by(it.node, cordon.RETIREMENT):
        return False
    if it.node.is_control_plane or it.group.is_eks_managed or manager_of(it.node, it.instance):
        return False
    return (it.member.state.startswith((IN_SERVICE, "Pending")) or has_surged(it)) and not why_not_wait(it)


def has_surged(it: Retirement) -> bool:
    is_out = it.member is not None and it.member.state in IN_STANDBY
    return is_out and it.wait is not None and it.wait.standby_at is not None


def why_not_wait(it: Retirement) -> str | None:
    """Why the Node is better drained now than after its replacement has come."""
    if not it.settings.surges:
        return "surge is off"
    if not it.node.is_ready:
        return "the Node is not Ready"
    if INTERRUPTION_ANNOTATION in it.node.annotations:
        return "AWS is taking the instance"
    # A stored wait's trigger has the same cause, but only the event's own knows the time.
    events = (each for each in it.triggers if each.cause == maintenance.CAUSE and each.is_scheduled)
    if any(it.at.now >= each.can_wait_until for each in events):
        return "its maintenance is near"
    return None
