"""What both taggers do with their plans: write them, report them, and remember what EC2 did."""

import threading
from collections.abc import Collection, Mapping
from itertools import product
from typing import NamedTuple

import structlog
from prometheus_client import Counter
from structlog.typing import FilteringBoundLogger

from cloudctl.aws.ec2 import MAX_FILTER_VALUES, Ec2
from cloudctl.kube.events import EventRecorder, log_fields
from cloudctl.model.provider_id import Skip
from cloudctl.model.tag_rules import MARKER_PREFIX
from cloudctl.runtime.clock import Clock
from cloudctl.runtime.controller import Batching
from cloudctl.runtime.rate_limit import Pace
from cloudctl.runtime.snapshot import Snapshot
from cloudctl.runtime.telemetry import Metrics
from cloudctl.runtime.worker import After, Drop, Outcome, Retry
from cloudctl.tags.batcher import TagEdit
from cloudctl.tags.known_tags import KnownTagsMemory
from cloudctl.tags.outcome import outcome_of
from cloudctl.tags.plan import TagPlan, WriteHistory
from cloudctl.tags.recent_writes import RecentWrites, is_held_after_takeover
from cloudctl.tags.resource_plan import Refusals, ResourcePlan, TagProblem, tag_not_written
from cloudctl.tags.writer import WriteResults, write_tags

BATCHING = Batching(
    # Writes have a lower rate limit than reads, so two reads share a write.
    size=2 * MAX_FILTER_VALUES,
    # A turn can take five calls, so this holds one key to 20 calls in any 20 s.
    pace=Pace(burst=3, period=12.0),
    # A new resource's first tags must not wait for a batch of changes.
    new_size=MAX_FILTER_VALUES,
)

# An Event is kept for an hour, so a fight that goes on is reported again that often.
REPORT_PERIOD = 3600.0
_IGNORE_TAGS = "If Terraform manages it, add {} to the provider's ignore_tags"


def repair_counter(metrics: Metrics) -> Counter:
    return metrics.counter(
        "cloudctl_tag_repairs_total", "Tags written again after others changed them.", "key"
    )


class TaggerNames(NamedTuple):
    """The names that tell one tagger from the other."""

    controller: str
    section: str  # its attribute in the config
    owner: str  # the object whose age counts
    resource: str

    @property
    def drop_reason(self) -> str:
        return f"{self.resource}_not_found"


class TagEngine:
    """The workers and the audit share it."""

    def __init__(
        self,
        tagger: TaggerNames,
        ec2: Ec2,
        events: EventRecorder,
        metrics: Metrics,
        clock: Clock,
        took_over_at: float,
    ) -> None:
        self._tagger = tagger
        self._ec2 = ec2
        self._events = events
        self._took_over_at = took_over_at
        self._log = structlog.get_logger(controller=tagger.controller)
        self._clock = clock
        self._started = clock.monotonic()
        self._repairs = repair_counter(metrics)
        self._recent = RecentWrites(clock)
        self._known = KnownTagsMemory(clock)
        self._lock = threading.Lock()
        self._refusals: dict[str, Refusals] = {}  # by resource; an entry is replaced, never changed

    def history(self, resource_ids: Collection[str], at: Snapshot) -> WriteHistory:
        with self._lock:
            refusals = {each: self._refusals[each] for each in resource_ids if each in self._refusals}
        is_held = is_held_after_takeover(self._took_over_at, at.edited_at(self._tagger.section), at.monotonic)
        last_writes = self._recent.of(resource_ids, at.monotonic)
        return WriteHistory(refusals, last_writes, is_held, self._known.of(resource_ids))

    def forget_refusals(self) -> None:
        with self._lock:
            self._refusals.clear()

    def forget_all_but(self, resource_ids: Collection[str], audit_began: float) -> None:
        self._known.forget_all_but(resource_ids, audit_began)

    def record(self, plans: Mapping[str, TagPlan | Skip], at: Snapshot) -> dict[str, Outcome]:
        # A series that began at 1 would hide the first repair from `increase()`.
        for key in getattr(at.config, self._tagger.section).wanted_keys:
            self._repairs.labels(key)
        outcomes: dict[str, Outcome] = {}
        no_writes = WriteResults()
        for key, plan in plans.items():
            if isinstance(plan, TagPlan) and plan.is_stale:
                outcomes[key] = After(1.0)
            elif isinstance(plan, TagPlan):
                self.take_note(plan, at)
                outcomes[key] = self._outcome(plan, no_writes)
        return outcomes

    def take_note(self, plan: TagPlan, at: Snapshot) -> None:
        """Remembers the tags that are right, and reports what is left as it is."""
        if not plan.is_stale:
            self._known.note_read(plan.resources, at.monotonic)
        if plan.left_for:
            # That Node need not be ours, so it gets no Event.
            self._log.info("left as it is", node=plan.left_for, resource=plan.key, reason=plan.reason)
        for problem in plan.problems:
            self._report(plan, problem)

    def apply(self, plans: Mapping[str, TagPlan]) -> tuple[WriteResults, dict[str, Outcome]]:
        plan_of = {each.resource.id: plan for plan in plans.values() for each in plan.resources}
        changing = [each for plan in plans.values() for each in plan.resources if each.changes]

        log = self._log.bind()  # or each line would look the configuration up again

        def on_landed(written: ResourcePlan, edit: TagEdit) -> None:
            _log_write(log, plan_of[written.resource.id], written, edit)

        results = write_tags(self._ec2, changing, self._recent, on_landed)
        written_at = self._clock.monotonic()
        for each in changing:
            resource = each.resource
            self._report_repairs(plan_of[resource.id], each, results)
            if resource.id in results.failures or resource.id in results.rejected:
                self._known.note_failed(each)
            else:
                self._known.note_written(each, written_at)
            for key, error in results.rejected.get(resource.id, {}).items():
                rule = f"EC2 refused it with {error.code}"
                with self._lock:
                    self._refusals[resource.id] = {
                        **self._refusals.get(resource.id, {}),
                        (key, each.write[key]): rule,
                    }
                self._report(plan_of[resource.id], tag_not_written(resource, key, rule), error=str(error))
        return results, {key: self._outcome(plan, results) for key, plan in plans.items()}

    def _report_repairs(self, plan: TagPlan, written: ResourcePlan, results: WriteResults) -> None:
        resource, found = written.resource, []
        if (
            written.lost_marker
            and resource.id not in results.failures
            and written.marker_after(written.write)
        ):
            fix = _IGNORE_TAGS.format(f"the key prefix {MARKER_PREFIX}")
            message = f"someone removed the ownership marker from {resource.id}, and it was put back. {fix}"
            found.append(TagProblem("MarkerRemoved", message))
        for key in (each for each in written.repairs if each in results.written[resource.id]):
            self._repairs.labels(key).inc()
            if any(key in known.repaired for known in self._known.of([resource.id]).values()):
                message = f"another tool keeps changing tag {key!r} on {resource.id}, and it was put back"
                found.append(TagProblem("TagContested", f"{message}. {_IGNORE_TAGS.format('the key')}"))
        period = str((self._clock.monotonic() - self._started) // REPORT_PERIOD)
        for (reason, message), owner in product(found, plan.owners):
            if self._events.record(owner, reason, message, warning=True, occasion=period):
                self._log.warning(reason, **log_fields(owner), detail=message)

    def _outcome(self, plan: TagPlan, results: WriteResults) -> Outcome:
        tagger = self._tagger
        outcome = outcome_of(plan, results, tagger.drop_reason)
        if isinstance(outcome, Drop):
            message = (
                f"EC2 does not know an old {tagger.owner}'s {tagger.resource}; dropped until the next audit"
            )
            self._log.info(message, **log_fields(plan.owners[0]), **{tagger.resource: plan.key})
        elif isinstance(outcome, Retry) and outcome.error is None:
            self._log.debug(
                "not in EC2 yet; requeued", **log_fields(plan.owners[0]), **{tagger.resource: plan.key}
            )
        return outcome

    def _report(self, plan: TagPlan, problem: TagProblem, **details: str) -> None:
        for owner in plan.owners:
            if self._events.record(owner, problem.reason, problem.message, warning=True):
                self._log.warning("left as it is", **log_fields(owner), reason=problem.message, **details)


def _log_write(log: FilteringBoundLogger, plan: TagPlan, written: ResourcePlan, edit: TagEdit) -> None:
    resource = written.resource
    owner: Mapping[str, str | None] = log_fields(plan.owners[0]) if plan.owners else {"node": None}
    new = {key: value for key, value in edit.write if key in written.write}
    replaced = {key: resource.tags[key] for key in new if key in resource.tags}
    for message, details in (
        ("tagged", {"set": new, "replaced": replaced}),
        ("untagged", {"removed": [key for key in edit.remove if key in written.remove]}),
        ("adopted", {"markers": [key for key in edit.remove if key in written.adopted]}),
    ):
        if shown := {name: value for name, value in details.items() if value}:
            log.info(message, **owner, resource=resource.id, **shown)


def to_apply(plans: Mapping[str, TagPlan | Skip]) -> dict[str, TagPlan]:
    return {
        key: each
        for key, each in plans.items()
        if isinstance(each, TagPlan) and each.changes and not each.is_stale
    }
