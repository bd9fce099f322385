"""What `cloudctl status` says of retirement."""

import threading
from collections import Counter
from collections.abc import Collection, Mapping
from functools import partial
from typing import NamedTuple

from cloudctl.controllers.retirement.batch import KeyPlan
from cloudctl.controllers.retirement.condition import FAILED, QUEUED, REPLACING, TERMINATED, TERMINATING
from cloudctl.controllers.retirement.facts import Retirement
from cloudctl.controllers.retirement.metrics import PHASES, RetirementMetrics
from cloudctl.controllers.retirement.progress import Progress
from cloudctl.controllers.retirement.slots import Slots
from cloudctl.controllers.retirement.step import Step
from cloudctl.controllers.retirement.triggers.trigger import AGE
from cloudctl.model.durations import format_duration
from cloudctl.model.node import RETIREMENT_ANNOTATION
from cloudctl.model.notes import Notes, RollNote
from cloudctl.model.pause import time_paused
from cloudctl.model.problem import Problem, ProblemKind

# These stages have no condition on the Node.
WAITING, STOPPED = "Waiting", "Stopped"
EARLIER_FAILURE = "under an earlier leader, for the reason that cloudctl history gives"
TO_FORCE = "To retire the Node all the same: cloudctl retire NODE --force"


class Stage(NamedTuple):
    name: str
    why: str
    pool: str = ""
    stall: Problem | None = None
    protected_by: str = ""
    failure: str = ""  # of the last operation, until one gets further
    is_due: bool = True
    is_held: bool = False
    is_blocked: bool = False
    blocked_since: float | None = None


def stage_of(it: Retirement, step: Step, progress: Progress) -> Stage | None:
    if not (step.condition or step.waits_unseen or step.error):
        return None
    name, pool = step.condition.reason if step.condition else WAITING, progress.pool or str(it.pool or "")
    why = step.condition.message if step.condition and name == FAILED else step.reason
    # A new operation follows each failure within moments, and most often meets the same end.
    operation = step.save or it.operation
    failure = progress.last_failure or (EARLIER_FAILURE if operation and operation.is_retry else "")
    is_retried = failure and name not in (TERMINATING, TERMINATED) and step.is_asked_for
    return Stage(
        name,
        why,
        pool,
        Problem(ProblemKind.ROLL_STALLED, step.stopped_by, "stopped", pool=pool) if step.stopped_by else None,
        step.protected_by,
        why if name == FAILED else f"{failure}. It is being tried again" if is_retried else "",
        step.is_asked_for,
        step.is_held,
        bool(step.blocked_by),
    )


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

    def show_error(self, name: str, phase: str, why: str) -> None:
        before = self._own.get(name, Stage(phase, why))
        self._put(self._own, name, before._replace(name=phase, why=why))

    def show_step(self, it: Retirement, step: Step, progress: Progress) -> None:
        name, stage, now = it.node.name, stage_of(it, step, progress), it.at.now
        limit, stuck_since = it.settings.replacement_timeout, progress.stuck_since or now
        stuck_for = now - stuck_since - time_paused(it.at.paused_times, stuck_since, now)
        if stage and it.operation and stuck_for > limit:
            text = f"{name} has stood still for over {format_duration(limit)}: {progress.stall.why}"
            stage = stage._replace(stall=Problem(ProblemKind.ROLL_STALLED, text, node=name, pool=stage.pool))
        # While any other retirement moves, this one may well be waiting for that.
        if stage and step.blocked_by and not (self._slots.holders() or it.roll.under_way):
            before = self._own.get(name)
            stage = stage._replace(blocked_since=(since := (before and before.blocked_since) or now))
            if now > since + limit:
                text = f"{name} could not begin to retire within {format_duration(limit)}: {step.blocked_by}"
                stage = stage._replace(stall=Problem(ProblemKind.ROLL_STALLED, text, pool=stage.pool))
        self._put(self._own, name, stage)

    def show_plan(self, name: str, planned: KeyPlan) -> bool:
        """Returns whether the key has stopped waiting for a replacement."""
        if planned.stranded:
            why = (
                f"{planned.stranded}, and keeps its slot while it is half retired. Undo that, or uncordon it "
                f"and remove its annotation {RETIREMENT_ANNOTATION}"
            )
            self._put(self._own, name, Stage(STOPPED, why))
        elif planned.next:
            self.show_step(planned.next.facts, planned.next.step, planned.next.facts.progress)
        else:
            self._put(self._own, name, None)
        # With maxAge, every Node's time is coming.
        coming = planned.coming if planned.coming and planned.coming.cause != AGE else None
        awaited = Stage(WAITING, coming.forecast, is_due=False) if coming else None
        if wait := next((each for each in planned.waits if not each.is_over), None):
            is_stranded = planned.stranded and wait.wait.standby_at is not None
            left = f"{wait.wait.instance_id} is left in Standby: {planned.stranded}" if is_stranded else ""
            text, pool = wait.problem or left, wait.wait.pool
            detail = f"{wait.reason[:1].upper()}{wait.reason[1:]}." if wait.wait.is_stalled else ""
            stall = Problem(ProblemKind.ROLL_STALLED, text, "", name, pool, detail, wait.evidence)
            awaited = Stage(REPLACING, wait.reason, pool, stall if text else None)
        before = self._put(self._awaited, name, awaited)
        return before is not None and before.name == REPLACING and not wait

    def clear(self) -> None:
        with self._lock:
            self._own, self._awaited = {}, {}

    def notes(self) -> Notes:
        holders = self._slots.holders()
        with self._lock:
            own = dict(sorted(self._own.items(), key=lambda each: (each[0] not in holders, each[0])))
        problems = []
        for name, each in own.items():
            about = partial(Problem, node=name, pool=each.pool)
            if each.failure:
                problems.append(about(ProblemKind.RETIREMENT_FAILED, f"{name} has failed: {each.failure}"))
            if each.protected_by and name in holders:
                text = f"{name} keeps its slot, but {each.protected_by}. {TO_FORCE}"
                problems.append(about(ProblemKind.RETIREMENT_BLOCKED, text))
            if each.name == STOPPED and self._slots.has_waiters():
                problems.append(about(ProblemKind.RETIREMENT_BLOCKED, f"{name} holds others up: {each.why}"))
        shown = self._shown()
        lines = {name: f"{each.name}: {each.why}" for name, each in shown.items()}
        return Notes(retiring=lines, rolls=_rolls(shown, holders), problems=[*problems, *self._stalls()])

    def _shown(self) -> dict[str, Stage]:
        """The list may be cut short, so whatever holds a slot comes first."""
        holders = self._slots.holders()
        with self._lock:
            own = dict(sorted(self._own.items()))
            awaited = {name: each for name, each in sorted(self._awaited.items()) if name not in holders}
        shown = {name: each for name, each in own.items() if name in holders}
        shown |= {name: each for name, each in awaited.items() if each.is_due}
        return shown | {name: each for name, each in (own | awaited).items() if name not in shown}

    def _stalls(self) -> list[Problem]:
        """The Nodes of a pool can all have the same."""
        with self._lock:
            stalls = sorted(
                filter(None, (each.stall for each in (*self._own.values(), *self._awaited.values())))
            )
        return list({each.key: each for each in reversed(stalls)}.values())[::-1]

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


def _rolls(shown: Mapping[str, Stage], holders: Collection[str]) -> dict[str, RollNote]:
    by_pool: dict[str, dict[str, Stage]] = {}
    for name, each in shown.items():
        if name in holders or each.is_held or each.name in (QUEUED, REPLACING):
            by_pool.setdefault(each.pool, {})[name] = each
    rolls = {}
    for pool, stages in by_pool.items():
        held = {name: each for name, each in stages.items() if each.is_held and name not in holders}
        first = min(held, key=lambda name: bool(stages[name].protected_by), default="")
        rolls[pool] = RollNote(
            stages.keys(),
            len(stages) - len(held),
            len(held),
            sum(each.is_blocked for each in held.values()),
            sum(bool(each.protected_by) for each in held.values()),
            first,
            first and held[first].why,
        )
    return rolls
