"""Retirement's plans as people read them."""

from cloudctl.controllers.retirement.batch import KeyPlan, NextStep
from cloudctl.controllers.retirement.phases.awaiting_replacement import WaitPlan
from cloudctl.controllers.retirement.step import BEGIN, BEGIN_REBOOT, BEGIN_SURGE, TERMINATE
from cloudctl.model.decision import Change, Decision


def decisions_of(name: str, planned: KeyPlan) -> list[Decision]:
    waits = [_of_wait(name, each) for each in planned.waits if not (each.is_over and each.is_undone)]
    if planned.next:
        return [_decision(planned.next), *waits]
    if planned.coming:
        return [Decision(name, planned.coming.forecast, skipped=True), *waits]
    return waits or [Decision(name, "nothing asks for the Node's retirement")]


def _of_wait(name: str, planned: WaitPlan) -> Decision:
    wait, changes = planned.wait, []
    if planned.call == "discard":
        changes.append(Change("-", "instance", wait.discard))
    elif planned.call == "exit_standby":
        changes.append(Change("~", "take the instance out of Standby"))
    return Decision(
        name,
        planned.reason,
        planned.call,
        tuple(changes),
        skipped=not (planned.is_over or planned.replacement or changes),
        details={"instanceId": wait.instance_id},
        counted_as="for retirement",
    )


def _decision(planned: NextStep) -> Decision:
    it, step, _ = planned
    before, after = it.node.retiring or (), step.condition or ()
    # The message of a drain's condition follows its pods, and that alone is no change to report.
    is_news = before[:2] != after[:2] or (before[:3] != after[:3] and not step.drain)
    action = step.action.name if step.action else "report" if is_news else None
    changes = [Change("-", "pod", str(pod)) for pod in step.drain.evict] if step.drain else []
    if step.action is BEGIN:
        changes.append(Change("~", "cordon, drain, and then terminate the instance"))
    elif step.action is BEGIN_SURGE:
        changes.append(Change("~", "launch a replacement, drain, and then terminate the instance"))
    elif step.action is BEGIN_REBOOT:
        changes.append(Change("~", "reboot the instance, and replace it if that does not help"))
    elif step.action is TERMINATE:
        changes.append(Change("-", "instance", it.instance_id))
    if is_news:
        reason = step.condition.reason if step.condition else ""
        changes.append(Change("~" if reason else "-", "condition Retiring", value=reason))
    return Decision(
        it.node.name,
        step.reason,
        action,
        tuple(changes),
        skipped=not action,
        unknown=step.error is not None,
        details={"instanceId": it.instance_id},
        counted_as="for retirement",  # "1 to begin" or "1 to follow" would say nothing
    )
