"""A check refuses the retirement, or its last operation failed and the next has yet to start."""

from cloudctl.controllers.retirement.blockers import Reach, first_block
from cloudctl.controllers.retirement.condition import FAILED
from cloudctl.controllers.retirement.facts import Retirement
from cloudctl.controllers.retirement.refusals import refusal, why_left_to_another
from cloudctl.controllers.retirement.step import FAIL, Step
from cloudctl.controllers.retirement.triggers.trigger import Trigger
from cloudctl.model.node import Condition


def plan(it: Retirement, trigger: Trigger | None) -> Step | None:
    if not (trigger and it.instance):
        return None
    # An operation that is under way has moved pods already, so it is finished.
    if not (it.operation and it.slot == "held") and (why := why_left_to_another(it.node, it.instance)):
        return refuse(it, why)
    if why := refusal(it.node, it.instance, trigger, it.rivals, it.at.scope.cluster_name):
        return refuse(it, why)
    if it.objection and it.objection.is_refusal:
        return refuse(it, it.objection.why)
    is_backing_off = not it.operation and it.at.monotonic < it.progress.retry_at
    if is_backing_off and not first_block(it, trigger, [Reach.EVERY_STEP]):
        return Step("the last operation failed; a new one starts after a backoff", it.node.retiring)
    return None


def failure(reason: str) -> Step:
    return Step(reason, Condition("False", FAILED, reason), FAIL)


def refuse(it: Retirement, why: str) -> Step:
    reason = f"refused: {why}"
    shown = Condition("False", FAILED, reason, "refused")
    return Step(reason, shown, FAIL) if it.operation else Step(reason, shown, is_refusal=True)
