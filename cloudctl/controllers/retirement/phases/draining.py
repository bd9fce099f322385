"""The Node is cordoned, and its pods are evicted. Once they have gone, the instance is terminated."""

from cloudctl.controllers.retirement.blockers import Reach, first_block, quorum
from cloudctl.controllers.retirement.condition import DRAINING, terminating
from cloudctl.controllers.retirement.facts import Retirement
from cloudctl.controllers.retirement.operation import Operation
from cloudctl.controllers.retirement.phases.failed import failure
from cloudctl.controllers.retirement.stall import why_timed_out
from cloudctl.controllers.retirement.step import CORDON, EVICT, TERMINATE, Step
from cloudctl.controllers.retirement.triggers.trigger import Trigger
from cloudctl.drain.plan import Drain, next_step
from cloudctl.model.node import Condition
from cloudctl.model.timestamps import format_time


def plan(it: Retirement, trigger: Trigger | None) -> Step | None:
    if not (trigger and (operation := it.operation) and operation.step == "Draining"):
        return None
    now, deadline = it.at.now, it.deadline_of(operation)

    def stand_still(why: str) -> Step:
        if now >= deadline:
            return failure(f"the drain timed out, because {why}; nothing was terminated")
        reason = f"{trigger.why}, but {why}"
        return Step(reason, trigger.condition(DRAINING, reason), stalled_by=why)

    if block := first_block(it, trigger, [Reach.EVERY_STEP]):
        return stand_still(block.why)
    if not it.node.unschedulable:
        return Step("the Node was uncordoned while it drains", condition(trigger, deadline), CORDON)
    drain = next_step(it.node, it.pods, drain_of(it, operation), now)
    if drain.pods and now >= deadline:
        why = why_timed_out(drain, it.progress.drain, it.progress.stall, it.settings.drain_timeout, now)
        return failure(f"{why}; nothing was terminated")
    if drain.waits_for:
        shown = condition(trigger, deadline, drain.waits_for)
        return Step(f"waiting for {drain.waits_for}", shown, EVICT if drain.evict else None, drain=drain)
    # The other control-plane Nodes may have failed since this one began.
    if objection := quorum(it, trigger):
        return stand_still(objection)
    accepted = operation.accepted(now + it.settings.terminate_timeout)
    return Step("the Node is drained", terminating(it.instance_id), TERMINATE, accepted, drain)


def drain_of(it: Retirement, operation: Operation) -> Drain:
    delay, volume_timeout = it.settings.load_balancer_delay, it.settings.volume_detach_timeout
    return Drain(operation.started, delay, volume_timeout, it.progress.drain)


def condition(trigger: Trigger, deadline: float, waits_for: str = "") -> Condition:
    waiting = waits_for and f"; waiting for {waits_for}"
    return trigger.condition(DRAINING, f"{trigger.why}; evicting pods until {format_time(deadline)}{waiting}")
