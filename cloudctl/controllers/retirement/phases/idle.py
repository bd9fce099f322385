"""No trigger is due. What is left of a retirement is undone."""

from cloudctl.controllers.retirement.asker import canceller_of
from cloudctl.controllers.retirement.condition import TERMINATED, TERMINATING, shows
from cloudctl.controllers.retirement.facts import Retirement
from cloudctl.controllers.retirement.operation import has_traces
from cloudctl.controllers.retirement.step import WITHDRAW, Step
from cloudctl.controllers.retirement.triggers import earliest, may_retire_unasked
from cloudctl.controllers.retirement.triggers.trigger import Trigger


def withdrawal(it: Retirement) -> Step:
    canceller = canceller_of(it.node, it.at.now)
    why = canceller.did("cancelled it") if canceller else "nothing asks for the retirement any more"
    return Step(why, None, WITHDRAW)


def plan(it: Retirement, trigger: Trigger | None) -> Step | None:
    if it.is_gone or it.state == "shutting-down":
        return Step("the instance is ending already", None)
    if trigger:
        return None
    if has_traces(it.node):
        return withdrawal(it)
    if (coming := earliest(it.triggers)) and may_retire_unasked(it.node, it.instance):
        return Step(coming.forecast, None, waits_unseen=True)
    return Step("nothing asks for the Node's retirement", it.node.retiring)


def can_withdraw_unread(it: Retirement) -> bool:
    """Whether the retirement would be undone whatever EC2 said, so that a cancel need not wait for EC2."""
    was_called = it.operation is not None and it.operation.was_called
    return has_traces(it.node) and not (was_called or it.is_gone or shows(it.node, TERMINATING, TERMINATED))
