"""What `cloudctl status` says of retirement."""

import threading
from collections import Counter
from functools import partial
from typing import NamedTuple

from cloudctl.controllers.retirement.batch import KeyPlan
from cloudctl.controllers.retirement.condition import FAILED, REPLACING
from cloudctl.controllers.retirement.metrics import PHASES, RetirementMetrics
from cloudctl.controllers.retirement.slots import Slots
from cloudctl.controllers.retirement.step import Step
from cloudctl.controllers.retirement.triggers.trigger import AGE
from cloudctl.model.node import RETIREMENT_ANNOTATION
from cloudctl.model.notes import Notes

# These stages have no condition on the Node.
WAITING, STOPPED = "Waiting", "Stopped"
TO_FORCE = "To retire the Node all the same: cloudctl retire NODE --force"


class Stage(NamedTuple):
    name: str
    why: str
    problem: str = ""
    protected_by: str = ""
    is_due: bool = True


def stage_of(step: Step) -> Stage | None:
    if step.condition is None:
        name, why = WAITING, step.reason
    else:
        name, why = (
            step.condition.reason,
            step.condition.message if step.condition.reason == FAILED else step.reason,
        )
    is_shown = step.condition is not None or step.waits_unseen or step.error
    return Stage(name, why, step.stopped_by, step.protected_by, step.is_asked_for) if is_shown else None


class Stages:
    """By Node name. The worker changes it, and the status and the metrics read it."""

    def __init__(self, slots: Slots, metrics: RetirementMetrics) -> None:
        self._slots = slots
        self._lock = threading.Lock()
        self._own: dict[str, Stage] = {}
        # A replacement or a trigger. It is shown while the Node itself has no slot.
        self._awaited: dict[str, Stage] = {}
        for phase in PHASES:
            metrics.phases.labels(phase).set_function(partial(self._count, phase))
        metrics.stalled.set_function(lambda: len(self._stalls()))

    def show(self, name: str, stage: Stage | None) -> None:
        self._put(self._own, name, stage)

    def show_plan(self, name: str, planned: KeyPlan) -> bool:
        """Returns whether the key has stopped waiting for a replacement."""
        own = stage_of(planned.next.step) if planned.next else None
        if planned.stranded:
            own = Stage(
                STOPPED,
                f"{planned.stranded}, and keeps its slot while it is half retired. Undo that, or uncordon it "
                f"and remove its annotation {RETIREMENT_ANNOTATION}",
            )
        self.show(name, own)
        # With maxAge, every Node's time is coming.
        coming = planned.coming if planned.coming and planned.coming.cause != AGE else None
        awaited = Stage(WAITING, coming.forecast, is_due=False) if coming else None
        if wait := next((each for each in planned.waits if not each.is_over), None):
            is_stranded = planned.stranded and wait.wait.standby_at is not None
            left = f"{wait.wait.instance_id} is left in Standby: {planned.stranded}" if is_stranded else ""
            awaited = Stage(REPLACING, wait.reason, wait.problem or left)
        before = self._put(self._awaited, name, awaited)
        return before is not None and before.name == REPLACING and not wait

    def clear(self) -> None:
        with self._lock:
            self._own, self._awaited = {}, {}

    def notes(self) -> Notes:
        holders = self._slots.holders()
        with self._lock:
            own = dict(sorted(self._own.items(), key=lambda each: (each[0] not in holders, each[0])))
        problems = [f"{name} has failed: {each.why}" for name, each in own.items() if each.name == FAILED]
        problems += (
            f"{name} keeps its slot, but {each.protected_by}. {TO_FORCE}"
            for name, each in own.items()
            if each.protected_by and name in holders
        )
        if self._slots.has_waiters():
            problems += (
                f"{name} holds others up: {each.why}" for name, each in own.items() if each.name == STOPPED
            )
        lines = {name: f"{each.name}: {each.why}" for name, each in self._shown().items()}
        return Notes(retiring=lines, problems=[*problems[:5], *self._stalls()[:5]])

    def _shown(self) -> dict[str, Stage]:
        """The list may be cut short, so whatever holds a slot comes first."""
        holders = self._slots.holders()
        with self._lock:
            own = dict(sorted(self._own.items()))
            awaited = {name: each for name, each in sorted(self._awaited.items()) if name not in holders}
        shown = {name: each for name, each in own.items() if name in holders}
        shown |= {name: each for name, each in awaited.items() if each.is_due}
        return shown | {name: each for name, each in (own | awaited).items() if name not in shown}

    def _stalls(self) -> list[str]:
        with self._lock:
            return sorted({each.problem for each in (*self._own.values(), *self._awaited.values())} - {""})

    def _count(self, phase: str) -> int:
        holders = self._slots.holders()
        with self._lock:
            names = {
                name: each.name.lower() for name, each in self._own.items() if each.is_due or name in holders
            }
            names |= {
                name: "awaiting_replacement"
                for name, each in self._awaited.items()
                if each.is_due and name not in holders
            }
        counts = Counter(names.values())
        return counts[phase] + (counts[WAITING.lower()] if phase == "queued" else 0)

    def _put(self, stages: dict[str, Stage], name: str, stage: Stage | None) -> Stage | None:
        with self._lock:
            before = stages.pop(name, None)
            if stage:
                stages[name] = stage
        return before
