"""What `cloudctl status` says of retirement."""

import threading
from typing import NamedTuple

from cloudctl.controllers.retirement.batch import KeyPlan
from cloudctl.controllers.retirement.condition import FAILED
from cloudctl.controllers.retirement.slots import Slots
from cloudctl.controllers.retirement.step import Step
from cloudctl.model.durations import format_duration
from cloudctl.model.node import RETIREMENT_ANNOTATION
from cloudctl.model.notes import Notes

# These stages have no condition on the Node.
WAITING, REPLACING, STOPPED = "Waiting", "Replacing", "Stopped"
# A replacement usually joins within minutes, so a longer wait is a problem.
REPLACEMENT_OVERDUE = 900.0
TO_FORCE = "To retire the Node all the same: cloudctl retire NODE --force"


class Stage(NamedTuple):
    name: str
    why: str
    is_overdue: bool = False
    protected_by: str = ""


def stage_of(step: Step) -> Stage | None:
    if step.condition is None:
        return Stage(WAITING, step.reason) if step.waits_unseen or step.error else None
    _, name, message, _ = step.condition
    return Stage(name, message if name == FAILED else step.reason, protected_by=step.protected_by)


class Stages:
    """By Node name. The worker changes it, and the thread that publishes the status reads it."""

    def __init__(self, slots: Slots) -> None:
        self._slots = slots
        self._lock = threading.Lock()
        self._own: dict[str, Stage] = {}
        # A replacement or a trigger. It is shown while the Node itself has no slot.
        self._awaited: dict[str, Stage] = {}

    def show(self, name: str, stage: Stage | None) -> None:
        self._put(self._own, name, stage)

    def show_plan(self, name: str, planned: KeyPlan, now: float) -> bool:
        """Returns whether the key has stopped waiting for a replacement."""
        own = stage_of(planned.next.step) if planned.next else None
        if planned.stranded:
            own = Stage(
                STOPPED,
                f"{planned.stranded}, and keeps its slot while it is half retired. Undo that, or uncordon it "
                f"and remove its annotation {RETIREMENT_ANNOTATION}",
            )
        self.show(name, own)
        awaited = Stage(WAITING, planned.coming.forecast) if planned.coming else None
        if wait := next((each for each in planned.waits if not each.replacement), None):
            awaited = Stage(REPLACING, wait.reason, now > wait.wait.since + REPLACEMENT_OVERDUE)
        before = self._put(self._awaited, name, awaited)
        return before is not None and before.name == REPLACING and not wait

    def notes(self) -> Notes:
        holders = self._slots.holders()
        with self._lock:
            own = dict(sorted(self._own.items(), key=lambda each: (each[0] not in holders, each[0])))
            awaited = {name: each for name, each in sorted(self._awaited.items()) if name not in holders}
        # The list may be cut short, so whatever holds a slot comes first.
        shown = {name: each for name, each in own.items() if name in holders} | awaited
        shown |= {name: each for name, each in own.items() if name not in awaited}
        problems = [f"{name} has failed: {each.why}" for name, each in own.items() if each.name == FAILED]
        problems += (
            f"{name} is cordoned and keeps its slot, but {each.protected_by}. {TO_FORCE}"
            for name, each in own.items()
            if each.protected_by and name in holders
        )
        if self._slots.has_waiters():
            problems += (
                f"{name} holds others up: {each.why}" for name, each in own.items() if each.name == STOPPED
            )
        problems += (
            f"{name} has not been replaced within {format_duration(REPLACEMENT_OVERDUE)}. To go on without: "
            "cloudctl retire --continue"
            for name, each in awaited.items()
            if each.is_overdue
        )
        lines = {name: f"{each.name}: {each.why}" for name, each in shown.items()}
        return Notes(retiring=lines, problems=problems[:5])

    def _put(self, stages: dict[str, Stage], name: str, stage: Stage | None) -> Stage | None:
        with self._lock:
            before = stages.pop(name, None)
            if stage:
                stages[name] = stage
        return before
