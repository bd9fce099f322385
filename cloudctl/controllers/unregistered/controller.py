"""The controller for instances with no Node. It has one key, which stands for a scan of them all."""

import threading
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import structlog

from cloudctl.controllers.unregistered.metrics import UnregisteredMetrics
from cloudctl.controllers.unregistered.plan import InstancePlan, ScanEvidence, ScanPlan, plan_scan
from cloudctl.controllers.unregistered.reader import ScanReader
from cloudctl.controllers.unregistered.terminator import InstanceTerminator
from cloudctl.controllers.unregistered.witness import Witness
from cloudctl.model.decision import Change, Decision
from cloudctl.model.errors import ApiError, UnreadableState
from cloudctl.model.notes import InstanceNote, Notes
from cloudctl.model.timestamps import format_time
from cloudctl.runtime.controller import Controller, HasNotes
from cloudctl.runtime.preview import Previewable, PreviewKeys
from cloudctl.runtime.queue import WorkQueue
from cloudctl.runtime.snapshot import LiveConfig, Snapshot
from cloudctl.runtime.sources import Source, Timer
from cloudctl.runtime.worker import Outcome, Retry

log = structlog.get_logger(controller="unregistered")

SCAN = "the scan"


class _ScanTimer(Timer):
    def on_reload(self) -> None:
        self._queue.add([SCAN])


class UnregisteredController(Controller[ScanEvidence, ScanPlan], Previewable, HasNotes):
    def __init__(
        self,
        reader: ScanReader,
        witness: Witness,
        terminator: InstanceTerminator,
        metrics: UnregisteredMetrics,
    ) -> None:
        self._reader = reader
        self._witness = witness
        self._terminator = terminator
        self._gauge = metrics.instances
        self._lock = threading.Lock()
        self._is_stopped = False
        self._notes = Notes()
        self._exported: set[str] = set()

    def sources(self, queue: WorkQueue, live: LiveConfig) -> list[Source]:
        return [_ScanTimer(queue, live, live.snapshot().config.unregistered.scan_period, lambda at: [SCAN])]

    def start(self, at: Snapshot) -> None:
        self._witness.start()

    def stop(self) -> None:
        self._is_stopped = True
        self._publish(None)

    def notes(self) -> Notes:
        return self._notes

    def observe(self, keys: list[str], at: Snapshot) -> ScanEvidence:
        try:
            return self._reader.scan(at)
        except ApiError as error:
            return ScanEvidence(error=error)

    def plan(self, seen: ScanEvidence, at: Snapshot) -> dict[str, ScanPlan]:
        return {SCAN: plan_scan(seen, at)}

    def record(self, keys: list[str], plans: Mapping[str, ScanPlan], at: Snapshot) -> dict[str, Outcome]:
        if not (plan := plans.get(SCAN)):
            self._publish(None)
            return {}
        if plan.seen.error:  # which says nothing about the instances, so the last report stands
            return {SCAN: Retry(plan.seen.error)}
        known = {each.instance_id for each in self._notes.unregistered}
        for each in (each for each in plan.instances if each.instance.id not in known):
            log.warning("no Node", instance=each.instance.id, group=each.group, reason=each.reason)
        for problem in (each for each in plan.problems if each not in self._notes.problems):
            log.error("terminations held", reason=problem.text)
        self._publish(Notes(unregistered=list(map(_note, plan.instances)), problems=plan.problems))
        return {}

    def _publish(self, notes: Notes | None) -> None:
        """With None, the metric has no sample."""
        with self._lock:
            counts: Counter[str] = Counter()
            if notes is not None and not self._is_stopped:  # a batch can outlast the term
                counts = Counter({"": 0})
                counts.update(each.group for each in notes.unregistered)
            for group in self._exported - counts.keys():
                self._gauge.remove(group)
            for group, number in counts.items():
                self._gauge.labels(group).set(number)
            self._notes, self._exported = notes or Notes(), set(counts)

    def apply(self, plans: Mapping[str, ScanPlan], at: Snapshot) -> dict[str, Outcome]:
        if not (plan := plans.get(SCAN)):
            return {}
        if not plan.seen.are_streaks_saved:
            self._terminator.save_streaks(plan.seen.streaks)
        outcomes: dict[str, Outcome] = {}
        for instance_id in (each.instance.id for each in plan.doomed):
            try:
                self._terminator.terminate(instance_id, at)
            except (ApiError, UnreadableState) as error:  # one group's refusal must not hold up another
                outcomes[SCAN] = Retry(error)
            else:
                rest = [each for each in self._notes.unregistered if each.instance_id != instance_id]
                self._publish(self._notes._replace(unregistered=rest))
        return outcomes

    def keys_to_preview(self, at: Snapshot) -> PreviewKeys:
        return PreviewKeys([[SCAN]])

    def describe(self, key: str, plan: ScanPlan, at: Snapshot) -> Sequence[Decision]:
        if plan.seen.error:
            return [Decision("", f"cannot look for instances with no Node: {plan.seen.error}", unknown=True)]
        return [*map(_decision, plan.instances), *_excuse(plan.seen.excused, at.only_about)]


def _note(planned: InstancePlan) -> InstanceNote:
    return InstanceNote(
        planned.instance.id, planned.group, planned.instance.launched, planned.reason, *planned.past
    )


def _decision(planned: InstancePlan) -> Decision:
    instance, reason = planned.instance, planned.reason
    details = {
        "instanceId": instance.id,
        "group": planned.group or None,
        "since": format_time(instance.launched),
    }
    if not planned.guards:
        return Decision("", reason, "terminate", (Change("-", "instance", instance.id),), details=details)
    guards = [{"guard": each.name, "reason": each.reason} for each in planned.guards]
    return Decision("", reason, skipped=True, details={**details, "guards": guards})


def _excuse(excused: Mapping[str, str], instance_id: str | None) -> Iterator[Decision]:
    if instance_id and (why := excused.get(instance_id)):
        yield Decision("", f"it is not reported, since {why}", details={"instanceId": instance_id})
