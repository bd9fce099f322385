"""Tells how each interruption has ended, once: in the history, an Event and a metric."""

from collections.abc import Collection
from typing import NamedTuple

from prometheus_client import Counter

from cloudctl.controllers.interruptions.record import DrainOutcome, InterruptionRecord
from cloudctl.drain.progress import DrainProgress
from cloudctl.drain.steps import DrainStep
from cloudctl.kube.events import Reporter
from cloudctl.model.node import Node
from cloudctl.state.history import History

PODS_NAMED = 20


class DrainReport(NamedTuple):
    outcome: DrainOutcome
    text: str
    moved: Collection[str] = ()  # the owner of each pod that the drain removed


def report_of(step: DrainStep, progress: DrainProgress, end: str) -> DrainReport:
    return _outcome(step, end)._replace(moved=tuple(progress.moved.values()))


def _outcome(step: DrainStep, end: str) -> DrainReport:
    """`end` says what has ended a drain that still waits. The pods come last, since a text may be cut."""
    if step.is_drained:
        return DrainReport("drained", "drained")
    if not step.pods:
        return DrainReport("drained", f"every pod had left when {end}, with a wait for {step.waits_for}")
    count = f"{len(step.pods):,} pods" if step.pods[1:] else "1 pod"
    names = ", ".join(map(str, step.pods[:PODS_NAMED])) + (", ..." if step.pods[PODS_NAMED:] else "")
    why = f" ({step.refusal})" if step.refusal else ""
    return DrainReport("incomplete", f"{end} with {count} left{why}: {names}")


class Outcomes:
    """A kubelet can write records again and again, to push all else out of the history. So only those count
    that this leader wrote, or found when it took over.
    """

    def __init__(self, reporter: Reporter, history: History, counter: Counter) -> None:
        self._reporter = reporter
        self._history = history
        self._counter = counter
        self._told: dict[
            str, tuple[float, DrainOutcome | None]
        ] = {}  # by the Node's UID, with the cordon's time

    def expect(self, node: Node, cordoned_at: float) -> None:
        """The record keeps times to the millisecond."""
        if node.uid not in self._told or abs(self._told[node.uid][0] - cordoned_at) > 0.01:
            self._told[node.uid] = cordoned_at, None

    def forget(self, node: Node) -> bool:
        """True if its interruption counted."""
        return self._told.pop(node.uid, None) is not None

    def tell(self, node: Node, record: InterruptionRecord, report: DrainReport) -> DrainOutcome:
        """Returns the outcome to store, which is the first that was told."""
        cordoned_at, told = self._told.get(node.uid, (None, None))
        if told:
            return told
        is_drained, instance_id = report.outcome == "drained", record.instance_id
        reason = "InterruptionDrained" if is_drained else "InterruptionIncomplete"
        message, occasion = f"{instance_id}: {report.text}", str(record.cordoned_at)
        self._reporter.say(node, reason, message, warning=not is_drained, occasion=occasion)
        if cordoned_at is not None:
            self._told[node.uid] = cordoned_at, report.outcome
            kind = record.lead(record.cordoned_at).kind
            self._history.add(
                node, instance_id, f"interruption-{report.outcome}", report.text, kind, moved=report.moved
            )
            self._counter.labels(report.outcome).inc()
        return report.outcome
