"""The Node is cordoned, and its pods are evicted. Once they have gone, the instance is terminated."""

import math

from cloudctl.controllers.retirement.asker import asker_of
from cloudctl.controllers.retirement.blockers import Reach, first_block, quorum
from cloudctl.controllers.retirement.condition import DRAINING, shows, terminating
from cloudctl.controllers.retirement.facts import Retirement
from cloudctl.controllers.retirement.operation import Operation
from cloudctl.controllers.retirement.phases.failed import failure
from cloudctl.controllers.retirement.stall import why_timed_out
from cloudctl.controllers.retirement.step import CORDON, EVICT, TERMINATE, Action, Step
from cloudctl.controllers.retirement.triggers.trigger import Trigger
from cloudctl.drain.policy import DrainPolicy
from cloudctl.drain.protection import summary
from cloudctl.drain.steps import DrainStage, next_step
from cloudctl.model.node import RETIRE_LABEL, Condition
from cloudctl.model.timestamps import format_time


def start(it: Retirement, trigger: Trigger, action: Action, reason: str) -> Step:
    now, cause = it.at.now, trigger.cause
    deadline = now + it.settings.load_balancer_delay + it.settings.drain_timeout
    operation = Operation(it.instance_id, "Draining", now, deadline, None, cause, it.at.config.name)
    return Step(reason, condition(trigger, deadline), action, operation)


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
    policy = policy_of(it, operation, trigger)
    drain = next_step(it.node, it.drain, policy, now)
    # Volumes have a timeout of their own, and a new leader must first see whether any pod is left.
    is_held = drain.pods or drain.protected or (it.drain.error and drain.stage is not DrainStage.VOLUMES)
    if is_held and now >= deadline:
        why = why_timed_out(drain, it.drain, it.progress.stall, it.settings.drain_timeout, now)
        return failure(f"{why}; nothing was terminated")
    if not drain.is_drained:
        # The list comes within moments, so it is worth no write.
        is_brief = drain.is_reading and not it.drain.error and shows(it.node, DRAINING)
        is_named = trigger.by_operator and any(asker_of(it.node))  # `status` shows this reason
        return Step(
            f"waiting for {drain.waits_for}{f'; {trigger.why}' if is_named else ''}",
            it.node.retiring if is_brief else condition(trigger, deadline, drain.waits_for),
            EVICT if drain.evict else None,
            policy=policy,
            drain=drain,
            protected_by=summary(drain.protected) if drain.protected else "",
        )
    # The other control-plane Nodes may have failed since this one began.
    if objection := quorum(it, trigger):
        return stand_still(objection)
    accepted = operation.accepted(now + it.settings.terminate_timeout)
    return Step("the Node is drained", terminating(it.instance_id), TERMINATE, accepted, policy, drain)


def policy_of(it: Retirement, operation: Operation, trigger: Trigger) -> DrainPolicy:
    deadline, delay = it.deadline_of(operation), it.settings.load_balancer_delay
    return DrainPolicy(
        deadline,
        evict_from=operation.started + delay if delay else -math.inf,
        evict_until=deadline,
        volume_timeout=it.settings.volume_detach_timeout,
        spares_protected=not trigger.is_forced,
        announces_evictions=True,
        requested_by=(RETIRE_LABEL, it.node.labels[RETIRE_LABEL]) if trigger.by_operator else None,
    )


def condition(trigger: Trigger, deadline: float, waits_for: str = "") -> Condition:
    waiting = waits_for and f"; waiting for {waits_for}"
    return trigger.condition(DRAINING, f"{trigger.why}; evicting pods until {format_time(deadline)}{waiting}")
