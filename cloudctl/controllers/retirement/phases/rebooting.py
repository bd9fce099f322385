"""With `rebootFirst`, a Node that is not Ready gets one reboot before it is replaced."""

from dataclasses import replace

from cloudctl.controllers.retirement.blockers import Reach, first_block
from cloudctl.controllers.retirement.condition import REBOOTING
from cloudctl.controllers.retirement.facts import Retirement
from cloudctl.controllers.retirement.operation import Operation
from cloudctl.controllers.retirement.phases import failed
from cloudctl.controllers.retirement.step import BEGIN_REBOOT, REBOOT, WITHDRAW, Step
from cloudctl.controllers.retirement.triggers.trigger import Trigger
from cloudctl.controllers.retirement.waits import REBOOT_MEMORY
from cloudctl.model.timestamps import format_time


def start(it: Retirement, trigger: Trigger) -> Step | None:
    is_due = it.settings.reboot_first and trigger.is_repair and it.state == "running" and not it.node.is_ready
    if not is_due or it.operation or _was_rebooted(it):
        return None
    now, reason = it.at.now, f"{trigger.why}; rebooting it first"
    operation = Operation(
        it.instance_id,
        "Rebooting",
        now,
        now + it.settings.reboot_timeout,
        cause=trigger.cause,
        by=it.at.config.name,
        boot_id=it.node.boot_id,
    )
    return Step(reason, trigger.condition(REBOOTING, reason), BEGIN_REBOOT, operation)


def plan(it: Retirement, trigger: Trigger | None) -> Step | None:
    """Once the reboot has failed it gives no step, and the Node is queued with the slot that it has."""
    operation, now = it.operation, it.at.now
    if not (operation and operation.step == "Rebooting") or (trigger and trigger.by_operator):
        return None
    if it.is_gone or it.state == "shutting-down":
        return None
    if not _was_rebooted(it):
        if not (trigger and it.settings.reboot_first):
            return None
        if refused := failed.plan(it, trigger):
            return refused
        if block := first_block(it, trigger, [Reach.EVERY_STEP]):
            return Step(f"{trigger.why}, but {block.why}", it.node.retiring)
        calling = replace(operation, started=now, deadline=now + it.settings.reboot_timeout)
        return Step(
            f"{trigger.why}, so it is rebooted once",
            _waiting(it, trigger, calling).condition,
            REBOOT,
            calling,
        )
    if not trigger and it.node.is_ready and it.node.boot_id != operation.boot_id:
        return Step("the Node is Ready again after its reboot", None, WITHDRAW)
    # EC2 only queues a reboot, so a Node that has recovered by itself is still to go down.
    return _waiting(it, trigger, operation) if now < it.deadline_of(operation) else None


def _waiting(it: Retirement, trigger: Trigger | None, operation: Operation) -> Step:
    reason = f"it has been rebooted, and has until {format_time(it.deadline_of(operation))} to recover"
    return Step(reason, trigger.condition(REBOOTING, reason) if trigger else it.node.retiring)


def _was_rebooted(it: Retirement) -> bool:
    return it.rebooted_at is not None and it.at.now < it.rebooted_at + REBOOT_MEMORY
