"""The next step of one Node's retirement. Pure."""

from dataclasses import replace

from cloudctl.controllers.retirement.blockers import BEFORE_A_START, first_block
from cloudctl.controllers.retirement.condition import FAILED, shows
from cloudctl.controllers.retirement.facts import Retirement
from cloudctl.controllers.retirement.operation import Operation, UnusableOperation, saved_operation
from cloudctl.controllers.retirement.phases import PHASES, idle
from cloudctl.controllers.retirement.step import ERASE, Step
from cloudctl.controllers.retirement.triggers import maintenance, may_retire_unasked
from cloudctl.controllers.retirement.triggers.trigger import Trigger
from cloudctl.model.instance import Unknown
from cloudctl.model.managers import manager_of
from cloudctl.model.node import Node
from cloudctl.model.pause import PAUSED

# How far the clock of an earlier leader may have been ahead of ours.
CLOCK_SKEW = 300.0


def plan(it: Retirement) -> Step:
    saved = saved_operation(it.node, it.instance_id)
    if isinstance(saved, UnusableOperation):
        return Step(f"the saved operation {saved.why}", it.node.retiring, ERASE)
    trigger = _trigger(it)
    if isinstance(it.answer, Unknown):
        is_withdrawn = trigger is None and idle.can_withdraw_unread(it)
        return (
            replace(idle.withdrawal(it), is_asked_for=False)
            if is_withdrawn
            else no_answer(it.node, it.answer.error)
        )
    if saved and (forged := _why_forged(it, saved, trigger)):
        return Step(forged, it.node.retiring, ERASE)
    step = next(filter(None, (phase(it, trigger) for phase in PHASES)))
    if it.at.pause and step.action and step.action.heeds_pause:
        return Step(f"{step.reason}; waiting, because {PAUSED}", it.node.retiring)
    if step.save and _is_retry(it, step):
        step = replace(step, save=replace(step.save, is_retry=True))
    return step if trigger else replace(step, is_asked_for=False)


def no_answer(node: Node, error: Exception) -> Step:
    reason = f"no answer: {error}"
    return Step(reason, node.retiring, error=error, stalled_by=reason, is_stuck=True)


def _is_retry(it: Retirement, step: Step) -> bool:
    """It is saved, or a new leader would show no problem until the next failure."""
    if it.operation:
        return it.operation.is_retry
    return step.begins and it.slot == "held" and shows(it.node, FAILED)


def _trigger(it: Retirement) -> Trigger | None:
    """The one that the retirement goes by, of those that are due."""

    def can_begin(trigger: Trigger) -> bool:
        return not first_block(it, trigger, BEFORE_A_START)

    unasked = may_retire_unasked(it.node, it.instance)
    due = [each for each in it.triggers if each.due <= it.at.now and (each.by_operator or unasked)]
    # Before the first scan, only the instance's tags may show that another tool rolls the Node.
    due = [each for each in due if not (each.is_roll and manager_of(it.node, it.instance))]
    if not (operation := it.operation):
        return next(filter(can_begin, due), due[0] if due else None)
    # An automatic trigger carries another's operation on only if it could have begun one.
    for each in due:
        if each.by_operator or operation.may_be_for(each.cause) or can_begin(each):
            return each
    return None if it.instance else maintenance.presumed(operation, it.settings)


def _why_forged(it: Retirement, operation: Operation, trigger: Trigger | None) -> str | None:
    """A kubelet can write a record. That must not skip what a start waits for, nor hold a slot for ever."""
    could_begin = trigger and it.slot == "free" and not first_block(it, trigger, BEFORE_A_START)
    is_plain_drain = operation.step == "Draining" and not operation.was_called
    is_harmless = could_begin and is_plain_drain and not it.settings.wait_for_replacement
    if not (it.slot == "held" or is_harmless):
        return "the saved operation is not one that this leader began"
    latest = it.at.now + CLOCK_SKEW
    is_far_off = (
        operation.step == "Terminating" and operation.deadline > latest + it.settings.terminate_timeout
    )
    if is_far_off or (operation.called or 0.0) > latest:
        return "the saved operation's deadline is too far off"
    return None
