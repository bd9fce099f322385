"""The one loop that turns a controller's outcomes into queue actions."""

import random
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, partial
from typing import TypeAlias

import structlog

from cloudctl.model.errors import CloudctlError, Conflict, WriteRefused
from cloudctl.runtime.memory import drop_frames
from cloudctl.runtime.queue import Priority, WorkQueue
from cloudctl.runtime.telemetry import Metrics
from cloudctl.runtime.threads import heartbeat

log = structlog.get_logger()

# Limits how often the parts of a batch that raises are run. It is enough to isolate two bad keys among 1,000.
# Keys that have no outcome by then are retried later.
MAX_TRIES = 40


@dataclass(frozen=True)
class Done:
    pass


@dataclass(frozen=True)
class After:
    """Look again after a delay. Waiting is not failing, so the backoff is reset."""

    delay: float
    priority: Priority | None = None  # by default, the key keeps the one that it has


@dataclass(frozen=True)
class NextTick:
    """Look again within `period`, together with the other keys that ask for it, so that they share calls."""

    period: float


@dataclass(frozen=True)
class Postpone:
    """The batch ended before this key's turn. It queues again at once, with its priority and backoff."""


@dataclass(frozen=True)
class Retry:
    """Try again with backoff, but within `at_most` seconds. With no error, nothing is logged."""

    error: Exception | None = None
    at_most: float | None = None

    def __post_init__(self) -> None:
        if isinstance(self.error, CloudctlError):
            drop_frames(self.error)


@dataclass(frozen=True)
class Drop:
    """Give up, and count it."""

    reason: str


Outcome: TypeAlias = Done | After | NextTick | Postpone | Retry | Drop


@dataclass
class Worker:
    queue: WorkQueue
    reconcile: Callable[[list[str]], Mapping[str, Outcome]]
    metrics: Metrics
    batch_size: int
    linger: float = 0.0
    only: Priority | None = None  # the priority that this worker is kept for
    bulk_batch_size: int | None = None
    # Postponed keys are read again. So while batches cannot get through their keys, they stay small.
    _has_postponed: bool = False

    def run(self) -> None:
        while not self.queue.closed:
            heartbeat()
            self.step(timeout=30.0)

    def step(self, timeout: float = 0.0) -> int:
        """Works through one batch, and returns its size."""
        bulk_limit = None if self._has_postponed else self.bulk_batch_size
        keys = self.queue.take(
            self.batch_size, linger=self.linger, timeout=timeout, only=self.only, bulk_limit=bulk_limit
        )
        if keys:
            try:
                outcomes = self._outcomes(keys)
                postponed = any(isinstance(each, Postpone) for each in outcomes.values())
                # A small batch of other work says nothing about a backlog that is still there.
                is_aside = len(keys) < self.batch_size and self._has_postponed and self.queue.depth() > 0
                self._has_postponed = postponed or is_aside
                self._settle(keys, outcomes)
            finally:
                self.queue.done(keys)
        return len(keys)

    def _outcomes(self, keys: list[str]) -> Mapping[str, Outcome]:
        """One key may be the cause of an unexpected exception, so the batch is halved until it is alone."""
        outcomes: dict[str, Outcome] = dict.fromkeys(keys, Retry())
        groups, tries = [keys], 0
        bug: tuple[list[str], Exception] | None = None
        while groups and tries < MAX_TRIES and not (bug and self.queue.closed):
            group, tries = groups.pop(), tries + 1
            try:
                outcomes.update(self.reconcile(group))
            except CloudctlError as error:
                outcomes.update(dict.fromkeys(group, Retry(error)))
            except Exception as error:
                if bug is None or len(group) < len(bug[0]):
                    bug = group, error
                if half := len(group) // 2:
                    # The tries can run out. Shuffling keeps the same keys from being left over each time.
                    group = random.sample(group, len(group))
                    groups += group[:half], group[half:]
        if bug:
            name = self.queue.name
            log.error("a reconcile failed unexpectedly", controller=name, keys=bug[0][:5], exc_info=bug[1])
        return outcomes

    def _settle(self, keys: list[str], outcomes: Mapping[str, Outcome]) -> None:
        failed: dict[tuple[type, str], list[tuple[str, Exception]]] = defaultdict(list)
        # Worked out once, so that all keys get the same tick.
        until_next_tick = cache(partial(self.queue.until_tick_after_taking, keys[0]))
        for key in keys:
            outcome = outcomes[key]
            if isinstance(outcome, Retry):
                error = outcome.error
                # A conflict only means "plan again", and a refused write is reported by whoever refused it.
                if error and not isinstance(error, Conflict | WriteRefused):
                    failed[type(error), getattr(error, "code", "")].append((key, error))
                    self.queue.back_off(key, outcome.at_most, str(error))
                else:
                    self.queue.back_off(key, outcome.at_most)
                continue
            if isinstance(outcome, Postpone):
                self.queue.add_after(key, 0.0)
                continue
            self.queue.forget(key)
            if isinstance(outcome, After):
                self.queue.add_after(key, outcome.delay, outcome.priority)
            elif isinstance(outcome, NextTick):
                self.queue.add_after(key, until_next_tick(outcome.period), Priority.BULK)
            elif isinstance(outcome, Drop):
                self.metrics.dropped.labels(self.queue.name, outcome.reason).inc()
        for alike in failed.values():
            key, error = alike[0]
            log.warning(
                "will try again", controller=self.queue.name, error=str(error), key=key, keys=len(alike)
            )
