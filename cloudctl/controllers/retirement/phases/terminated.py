"""EC2 has shown the instance as terminated, whoever asked. Lifecycle deletes the Node."""

from cloudctl.controllers.name_reuse import outlives_instance
from cloudctl.controllers.retirement.condition import TERMINATED, shows
from cloudctl.controllers.retirement.facts import Retirement
from cloudctl.controllers.retirement.phases.failed import refuse
from cloudctl.controllers.retirement.step import FINISH, WITHDRAW, Step
from cloudctl.controllers.retirement.triggers.operator import is_requested
from cloudctl.controllers.retirement.triggers.trigger import Trigger
from cloudctl.model.node import Condition


def plan(it: Retirement, trigger: Trigger | None) -> Step | None:
    if not (it.is_gone and it.is_involved):
        return None
    we_called = it.operation is not None and it.operation.was_called
    is_explained = we_called or it.progress.seen_terminated or shows(it.node, TERMINATED)
    # Another machine may have taken the Node's name, and then that machine has not been retired.
    if not is_explained and (outlived := outlives_instance(it.node, it.answer)):
        return refuse(it, outlived) if is_requested(it.node) else Step(outlived, None, WITHDRAW)
    reason = f"{it.instance_id} is gone"
    return Step(reason, Condition("True", TERMINATED, reason), FINISH if it.operation else None, is_gone=True)
