"""Reads what EC2 holds for every key of a tagger, and hands those that have drifted to the queue.

The audit writes nothing itself, so a read that hangs holds up neither a worker nor a key.
"""

import math
import random
import threading
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import structlog
from prometheus_client import Gauge

from cloudctl.aws.ec2 import MAX_FILTER_VALUES
from cloudctl.aws.inventory import PARALLEL_READS
from cloudctl.model.errors import ApiError
from cloudctl.model.notes import Notes
from cloudctl.model.problem import Problem, ProblemKind
from cloudctl.model.provider_id import Skip
from cloudctl.runtime.backoff import Backoff
from cloudctl.runtime.clock import Clock
from cloudctl.runtime.controller import HasNotes
from cloudctl.runtime.queue import Priority, WorkQueue
from cloudctl.runtime.snapshot import LiveConfig, Snapshot
from cloudctl.runtime.sources import Source
from cloudctl.runtime.telemetry import Metrics, SummedGauge
from cloudctl.runtime.threads import chunks, in_parallel, sleep_or_stop
from cloudctl.tags.engine import TagEngine
from cloudctl.tags.plan import TagPlan

log = structlog.get_logger()

# The first list covers all that the cluster names, but only an audit finds what was left while we were down.
FIRST_AUDIT_WITHIN = 60.0
FIRST_RETRY = 5.0
BUDGET_SHARE = 0.5
# A slow EC2 takes about a second for a chunk, so a large fleet has one more reader for this many chunks.
CHUNKS_PER_READER = 50


def audit_order(keys: Sequence[str], attempt: int, chunk_size: int) -> list[list[str]]:
    """With n chunks, each comes first once in n attempts. Then they are dealt anew, so that a key
    which spoils its chunk has other company."""
    ids = sorted(keys)
    count = -(-len(ids) // chunk_size)
    deal, turn = divmod(attempt, max(count, 1))
    random.Random(deal).shuffle(ids)
    dealt = chunks(ids, chunk_size)
    return dealt[turn:] + dealt[:turn]


class Auditable(Protocol):
    """What the audit needs of a tagger."""

    def audit_period(self, at: Snapshot) -> float: ...

    def is_enabled(self, at: Snapshot) -> bool: ...

    def is_idle(self, at: Snapshot) -> bool: ...

    def caches_are_current(self) -> bool: ...

    def keys_in_cluster(self, at: Snapshot) -> Sequence[str]: ...

    def observe(self, keys: list[str], at: Snapshot) -> Any: ...

    def plan(self, seen: Any, at: Snapshot) -> Mapping[str, TagPlan | Skip]: ...

    def search_for_markers(self, at: Snapshot) -> None:
        """Called first in a pass, to find resources with our marker that the cluster does not lead to."""
        return

    def orphans(self, accounted_for: Collection[str], at: Snapshot) -> Sequence[str]:
        """The keys of what that search found, apart from these resources."""
        return ()


class AuditMetrics(NamedTuple):
    attempt: Gauge
    last_success: Gauge
    missing_tags: SummedGauge

    @classmethod
    def of(cls, metrics: Metrics, prefix: str) -> "AuditMetrics":
        return cls(
            metrics.gauge(f"{prefix}_attempt", "Audit passes failed since the last whole one."),
            metrics.gauge(
                f"{prefix}_last_success_timestamp_seconds", "When the last whole audit pass ended."
            ),
            metrics.summed_gauge(
                "cloudctl_resources_missing_tags",
                "Resources on which a wanted tag was not right at the last whole audit pass.",
                "kind",
            ),
        )


@dataclass
class _Findings:
    seen: set[str] = field(default_factory=set)
    lacking: Counter[str] = field(default_factory=Counter)  # by kind
    trouble: str = ""  # what went wrong last
    is_late: bool = False


class Audit(Source, HasNotes):
    name = "audit"

    def __init__(
        self,
        queue: WorkQueue,
        live: LiveConfig,
        tagger: Auditable,
        engine: TagEngine,
        metrics: AuditMetrics,
        clock: Clock,
    ) -> None:
        self._queue = queue
        self._live = live
        self._tagger = tagger
        self._engine = engine
        self._metrics = metrics
        self._clock = clock
        self.chunk_size = MAX_FILTER_VALUES
        self.attempt = 0
        self._due = 0.0
        self._notes = Notes()
        self._lock = threading.Lock()
        self._times_switched_off = 0
        self._asked = threading.Event()
        self._refusals_cleared = clock.monotonic()
        self._schedule(min(FIRST_AUDIT_WITHIN, tagger.audit_period(live.snapshot())))

    def on_reload(self) -> None:
        if not self._tagger.is_enabled(self._live.snapshot()):
            with self._lock:
                self._times_switched_off += 1
                self.attempt, self._notes = 0, Notes()
                self._clear_gauges()
        # Only an audit finds orphans, and a kind that has left `resources`.
        self._asked.set()

    def run(self, stop: threading.Event) -> None:
        while not sleep_or_stop(stop, min(1.0, self._tagger.audit_period(self._live.snapshot()) / 4)):
            if self.is_due() and self.may_start():
                self.step()

    def may_start(self) -> bool:
        """A backlog goes first, for up to a period."""
        at = self._live.snapshot()
        is_overdue = at.monotonic >= self._due + self._tagger.audit_period(at)
        # With a stale cache, new Nodes' instances would look like orphans.
        return (is_overdue or self._queue.backlog() < self.chunk_size) and self._tagger.caches_are_current()

    def is_due(self) -> bool:
        return self._asked.is_set() or self._clock.monotonic() >= self._due

    def step(self) -> bool:
        """One pass. True if it was complete."""
        self._asked.clear()
        times_switched_off, at = self._times_switched_off, self._live.snapshot()
        period = self._tagger.audit_period(at)
        # Refused tags get one more try each period. A failed pass is repeated sooner, and must not add tries.
        if self.attempt == 0 or at.monotonic >= self._refusals_cleared + period:
            self._engine.forget_refusals()
            self._refusals_cleared = at.monotonic
        found = _Findings()
        if not self._tagger.is_idle(at):
            self._pass(found, period * BUDGET_SHARE, at)
        with self._lock:
            # A tagger that is off skips every key, so a pass of that time proves nothing.
            if self._tagger.is_enabled(at) and times_switched_off == self._times_switched_off:
                self._conclude(found, period, at)
            else:
                self._schedule(period)
        if self._queue.closed:
            self.stop()  # leadership ended during this pass
        return not found.trouble

    def _conclude(self, found: _Findings, period: float, at: Snapshot) -> None:
        if found.trouble:
            self._schedule(Backoff(FIRST_RETRY, period / 2).delay(self.attempt))
            self.attempt += 1
            log.warning(
                "an audit pass is incomplete",
                controller=self._queue.name,
                attempt=self.attempt,
                reason=found.trouble,
            )
        else:
            self._schedule(period)
            self.attempt = 0
            self._engine.forget_all_but(found.seen, at.monotonic)
            self._metrics.last_success.set(self._clock.now())
            self._metrics.missing_tags.set(self._queue.name, found.lacking)
        self._metrics.attempt.set(self.attempt)
        # One failed pass is tried again within seconds, so only a second is a problem.
        problem = Problem(ProblemKind.KEEPS_FAILING, f"the audit keeps failing: {found.trouble}", "audit")
        problems = [problem] if self.attempt > 1 else []
        self._notes = Notes(problems=problems, last_audit=self._notes.last_audit if found.trouble else at.now)

    def notes(self) -> Notes:
        return self._notes

    def stop(self) -> None:
        """A former leader's figures would soon be wrong, so it exports those of a standby."""
        self._clear_gauges()

    def _clear_gauges(self) -> None:
        self._metrics.attempt.set(0)
        self._metrics.last_success.set(0)
        self._metrics.missing_tags.set(self._queue.name, {})

    def _schedule(self, delay: float) -> None:
        self._due = self._clock.monotonic() + delay * random.uniform(0.9, 1.0)

    def _pass(self, found: _Findings, budget: float, at: Snapshot) -> None:
        """It goes on past a failure."""
        try:
            self._tagger.search_for_markers(at)
        except ApiError as error:
            found.trouble = str(error)
        search_worked = not found.trouble
        # A search that always hangs must not starve every chunk, so the budget is counted from here.
        deadline = self._clock.monotonic() + budget
        self._check(self._tagger.keys_in_cluster(at), deadline, found)
        try:
            orphans = self._tagger.orphans(found.seen, at) if search_worked else []
        except ApiError as error:
            found.trouble = str(error)
            return
        # Nor must a chunk that always hangs starve the orphans, so they get time even past the deadline.
        self._check(orphans, max(deadline, self._clock.monotonic() + budget / 2), found)

    def _check(self, keys: Sequence[str], deadline: float, found: _Findings) -> None:
        dealt = audit_order(keys, self.attempt, self.chunk_size)
        readers = min(PARALLEL_READS, math.ceil(len(dealt) / CHUNKS_PER_READER))
        for part in in_parallel(lambda chunk: self._check_chunk(chunk, deadline), dealt, readers):
            found.seen |= part.seen
            found.lacking.update(part.lacking)
            found.trouble = part.trouble or found.trouble or ("it ran out of time" if part.is_late else "")

    def _check_chunk(self, chunk: list[str], deadline: float) -> _Findings:
        if self._clock.monotonic() >= deadline or self._queue.closed:
            return _Findings(is_late=True)
        at = self._live.snapshot()
        try:
            planned = self._tagger.plan(self._tagger.observe(chunk, at), at)
        except ApiError as error:
            return _Findings(trouble=str(error))
        except Exception as error:
            # One key may be the cause. A worker finds it, reports it and serves the others.
            self._queue.add(chunk, Priority.BULK)
            return _Findings(trouble=repr(error))
        found, plans = _Findings(), [each for each in planned.values() if isinstance(each, TagPlan)]
        for plan in plans:
            self._engine.take_note(plan, at)
            found.trouble = str(plan.error or found.trouble)
            for each in plan.resources:
                found.seen.add(each.resource.id)
                found.lacking[each.resource.kind] += not each.wanted.items() <= each.resource.tags.items()
        self._queue.add((plan.key for plan in plans if plan.changes), Priority.BULK)
        return found
