"""A trigger is due. The retirement begins once no blocker applies."""

from dataclasses import replace

from cloudctl.controllers.retirement import blockers
from cloudctl.controllers.retirement.condition import QUEUED, REPLACING, TERMINATED, shows
from cloudctl.controllers.retirement.facts import Retirement
from cloudctl.controllers.retirement.operation import Operation
from cloudctl.controllers.retirement.phases import draining, rebooting
from cloudctl.controllers.retirement.step import BEGIN, BEGIN_SURGE, Step
from cloudctl.controllers.retirement.surge import would_surge
from cloudctl.controllers.retirement.triggers.trigger import Trigger


def plan(it: Retirement, trigger: Trigger | None) -> Step | None:
    if not trigger:
        return None
    if block := blockers.first_block(it, trigger):
        return _wait(it, trigger, block)
    if step := rebooting.start(it, trigger):
        return step
    if not would_surge(it, trigger):
        return draining.start(it, trigger, BEGIN, trigger.why)
    deadline = it.at.now + it.settings.replacement_timeout
    operation = Operation(
        it.instance_id, "Replacing", it.at.now, deadline, None, trigger.cause, it.at.config.name
    )
    shown = trigger.condition(REPLACING, f"{trigger.why}; its replacement is launched first")
    return Step(trigger.why, shown, BEGIN_SURGE, operation)


def _wait(it: Retirement, trigger: Trigger, block: blockers.Block) -> Step:
    if block.blocker.reach is blockers.Reach.ITS_TURN:
        reason = f"{trigger.why}; waiting, because {block.why}"
        return Step(
            reason,
            trigger.condition(QUEUED, reason),
            waits_for_slot=block.blocker.check is not blockers.pause,
        )
    reason = f"{trigger.why}, but {block.why}"
    step = Step(
        reason,
        it.node.retiring,
        protected_by=block.why if block.blocker.check is blockers.protection else "",
        stopped_by=block.why if block.blocker.check is blockers.stopped_roll else "",
        blocked_by=block.why if block.blocker.is_problem else "",
        is_held=True,
    )
    # An operator is waiting for an answer, so that Node shows `Queued`. An outage can set off the automatic
    # triggers on many Nodes at once, so those get no write.
    if trigger.by_operator and not shows(it.node, TERMINATED):
        shown = trigger.condition(QUEUED, reason)._replace(kind="stopped" if step.stopped_by else "")
        return replace(step, condition=shown)
    return replace(step, waits_unseen=True)
