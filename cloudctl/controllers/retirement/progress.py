"""What a leader remembers of each retirement. A successor manages without it."""

import math
import threading
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from cloudctl.controllers.retirement.operation import Operation
from cloudctl.controllers.retirement.stall import Stall
from cloudctl.controllers.retirement.step import COMPLETE_HOOKS, FAIL, Step
from cloudctl.model.node import Node
from cloudctl.runtime.backoff import Backoff

AFTER_FAILURE = Backoff(first=5.0, limit=600.0)


class Objection(NamedTuple):
    """What a read just before the start has found."""

    why: str
    is_refusal: bool
    until: float  # on the monotonic clock


@dataclass(frozen=True)
class Progress:
    node: Node
    operation: Operation | None = None  # kept so that it can be reported if the Node is deleted
    pool: str = ""  # likewise, and since a terminated instance loses the tag of its group
    moved: Mapping[str, str] = field(default_factory=dict)  # as in `DrainProgress`, which ends sooner
    failures: int = 0
    last_failure: str = ""
    retry_at: float = 0.0  # on the monotonic clock
    # EC2 has said "terminated", which is final whatever a lagging read says later.
    seen_terminated: bool = False
    # No pod was protected at the last look, which stands until this time on the monotonic clock.
    unprotected_until: float | None = None
    objection: Objection | None = None
    completed_hooks: bool = False
    stall: Stall = field(default_factory=Stall)
    stuck_since: float | None = None  # no pass since then has taken a step

    @property
    def may_drain(self) -> bool:
        return self.operation is not None and self.operation.step == "Draining"

    def stalled(self, why: str, now: float) -> "Progress":
        return replace(self, stall=self.stall.after(why, now), stuck_since=None)

    def stuck(self, why: str, now: float) -> "Progress":
        return replace(self.stalled(why, now), stuck_since=self.stuck_since or now)

    def before(self, step: Step, operation: Operation | None, now: float) -> "Progress":
        """What holds whether or not the step is taken."""
        start = replace(self, stall=Stall(), unprotected_until=-math.inf) if step.begins else self
        return replace(
            start.stalled(step.stalled_by, now),
            # The step may yet fail, so only `after` ends this.
            stuck_since=self.stuck_since or (now if step.is_stuck else None),
            operation=operation,
            # The history has them since the terminate call, and the operation may be forgotten here.
            moved={} if self.operation and self.operation.was_called else self.moved,
            seen_terminated=self.seen_terminated or step.is_gone,
        )

    def after(self, done: Step, monotonic: float) -> "Progress":
        has_ended = done.action is not None and done.action.outcome
        progress = replace(self, operation=None if has_ended else done.save or self.operation)
        if has_ended:
            progress = replace(progress, moved={})
        if not done.is_stuck:
            progress = replace(progress, stuck_since=None)
        if done.action is COMPLETE_HOOKS:
            return replace(progress, completed_hooks=True)
        if done.action is FAIL:
            retry_at = monotonic + AFTER_FAILURE.delay(self.failures)
            return replace(progress, retry_at=retry_at, failures=self.failures + 1, last_failure=done.reason)
        return progress


class ProgressByNode:
    """By name. The worker changes it, and the timers read it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._progress: dict[str, Progress] = {}

    def get(self, name: str) -> Progress | None:
        with self._lock:
            return self._progress.get(name)

    def all(self) -> Mapping[str, Progress]:
        with self._lock:
            return dict(self._progress)

    def put(self, name: str, progress: Progress | None) -> None:
        with self._lock:
            if progress:
                self._progress[name] = progress
            else:
                self._progress.pop(name, None)
