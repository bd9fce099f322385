"""The phases of a retirement, each a pure function in the file of its name.

    idle -> queued -> replacing -> draining -> terminating -> terminated -> awaiting_replacement

Only a surge has `replacing`, and a repair may have `rebooting` before it. A retirement can drop out to
`failed`, and goes back to `idle` when nothing asks for it any more.

A phase gets the facts and the trigger that is due, if any. It returns the next step, or None if the Node is
not in that phase. `awaiting_replacement` outlasts the Node, so it plans the stored waits instead.
What only holds a start back is a blocker and not a phase, so that no forged record can skip it.
"""

from collections.abc import Callable

from cloudctl.controllers.retirement.facts import Retirement
from cloudctl.controllers.retirement.phases import (
    draining,
    failed,
    idle,
    queued,
    rebooting,
    replacing,
    terminated,
    terminating,
)
from cloudctl.controllers.retirement.step import Step
from cloudctl.controllers.retirement.triggers.trigger import Trigger

# The first that gives a step decides, so what cannot be undone comes first.
PHASES: tuple[Callable[[Retirement, Trigger | None], Step | None], ...] = (
    terminated.plan,
    terminating.plan,
    rebooting.plan,
    idle.plan,
    failed.plan,
    replacing.plan,
    draining.plan,
    queued.plan,
)
