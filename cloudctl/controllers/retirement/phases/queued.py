"""A trigger is due. The retirement begins once no blocker applies."""

from cloudctl.controllers.retirement import blockers
from cloudctl.controllers.retirement.condition import QUEUED, TERMINATED, shows
from cloudctl.controllers.retirement.facts import Retirement
from cloudctl.controllers.retirement.operation import Operation
from cloudctl.controllers.retirement.phases import draining
from cloudctl.controllers.retirement.step import BEGIN, Step
from cloudctl.controllers.retirement.triggers.trigger import Trigger


def plan(it: Retirement, trigger: Trigger | None) -> Step | None:
    if not trigger:
        return None
    if block := blockers.first_block(it, trigger):
        return _wait(it, trigger, block)
    deadline = it.at.now + it.settings.load_balancer_delay + it.settings.drain_timeout
    operation = Operation(
        it.instance_id, "Draining", it.at.now, deadline, None, trigger.cause, it.at.config.name
    )
    return Step(trigger.why, draining.condition(trigger, deadline), BEGIN, operation)


def _wait(it: Retirement, trigger: Trigger, block: blockers.Block) -> Step:
    if block.blocker.reach is blockers.Reach.ITS_TURN:
        reason = f"{trigger.why}; waiting, because {block.why}"
        return Step(
            reason, trigger.condition(QUEUED, reason), waits_for_slot=block.blocker.check is blockers.slot
        )
    reason = f"{trigger.why}, but {block.why}"
    protected_by = block.why if block.blocker.check is blockers.protection else ""
    # An operator is waiting for an answer, so that Node shows `Queued`. An outage can set off the automatic
    # triggers on many Nodes at once, so those get no write.
    if trigger.by_operator and not shows(it.node, TERMINATED):
        return Step(reason, trigger.condition(QUEUED, reason), protected_by=protected_by)
    return Step(reason, it.node.retiring, waits_unseen=True, protected_by=protected_by)
