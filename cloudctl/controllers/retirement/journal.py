"""Tells of what was done: in Events, in the history and in the metrics."""

from cloudctl.controllers.retirement.facts import Retirement
from cloudctl.controllers.retirement.metrics import RetirementMetrics
from cloudctl.controllers.retirement.notes import TO_FORCE
from cloudctl.controllers.retirement.operation import Operation
from cloudctl.controllers.retirement.phases.awaiting_replacement import WaitPlan
from cloudctl.controllers.retirement.progress import Progress
from cloudctl.controllers.retirement.step import FAIL, FINISH, WITHDRAW, Action, Step
from cloudctl.controllers.retirement.triggers.unfinished import FAILED_REPLACEMENT
from cloudctl.controllers.retirement.waits import Wait
from cloudctl.kube.events import Reporter
from cloudctl.model.node import Node
from cloudctl.state.history import History

_RUNS_ON = "the Node was deleted before its instance was terminated, so the instance runs on"


def _cause(operation: Operation | None) -> str:
    """A kubelet can put any JSON there."""
    return operation.cause if operation and isinstance(operation.cause, str) else ""


class Journal:
    def __init__(self, reporter: Reporter, history: History, metrics: RetirementMetrics) -> None:
        self._reporter = reporter
        self._history = history
        self._metrics = metrics
        for action in (FINISH, FAIL, WITHDRAW):
            metrics.ended.labels(action.outcome)
            metrics.duration.labels(action.outcome)

    def step_taken(self, it: Retirement, node: Node, step: Step) -> None:
        """`node` is as it was just before the step's last write."""
        if step.is_refusal:
            self._reporter.say(node, "RetirementRefused", step.reason, warning=True)
        if step.protected_by:
            self._reporter.say(node, "RetirementBlocked", f"{step.protected_by}. {TO_FORCE}", warning=True)
        if not (action := step.action):
            return
        if action.event:
            message = step.reason if it.instance_id in step.reason else f"{it.instance_id}: {step.reason}"
            self._reporter.say(
                node, action.event, message, warning=action.is_warning, occasion=node.resource_version
            )
        # A kubelet can forge the traces of a retirement again and again, to push all else out of the history.
        if action.history and (action is not WITHDRAW or it.slot == "held"):
            state_reason = it.instance.state_reason if it.instance and it.instance.is_ending else ""
            self._add(it, action.history, step.reason, step.save, state_reason)
        if it.progress.operation and action.outcome:
            self._count(it.progress.operation, action, it.at.now)

    def called(self, it: Retirement, reason: str) -> None:
        self._add(it, "terminate", reason)

    def node_deleted(self, deleted: Progress, operation: Operation, runs_on: bool, now: float) -> None:
        """The Node can be deleted before we see that its instance is gone, which ends the operation."""
        node = deleted.node
        action = FINISH if operation.was_called else WITHDRAW
        reason = _RUNS_ON if runs_on else "the Node is gone"
        self._reporter.say(node, action.event, f"{operation.instance_id}: {reason}", warning=runs_on)
        self._history.add(
            node, operation.instance_id, action.history, reason, pool=deleted.pool, cause=_cause(operation)
        )
        self._count(operation, action, now)

    def runs_on(self, wait: Wait) -> None:
        """For a Node whose deletion did not tell that."""
        self._add_of_wait(wait, WITHDRAW.history, _RUNS_ON)

    def wait_changed(self, planned: WaitPlan) -> None:
        """The problem can hold console output, so only the reason is told."""
        wait = planned.wait
        node = Node(wait.node, wait.uid)
        if planned.replacement:
            self._add_of_wait(wait, "replaced", f"{planned.replacement.name} has replaced it")
        if planned.edits.get("is_stalled") or planned.stop:
            why = (
                f"the roll has stopped: {planned.stop.why}"
                if planned.stop
                else f"timed out: {planned.reason}"
            )
            self._reporter.say(node, "ReplacementFailed", why, warning=True, occasion=str(wait.timed_from))
            self._add_of_wait(wait, "replacement-failed", why)
        if planned.is_over and planned.is_undone and wait.is_exiting:
            size = "has its size back" if wait.is_dropped else "is one larger than before"
            why = f"the instance has left Standby, so Auto Scaling group {wait.roll} {size}"
            self._add_of_wait(wait, WITHDRAW.history, why)

    def discarded(self, wait: Wait) -> None:
        why = f"it never joined to replace {wait.node}, and its group would now launch something else"
        self._history.add(
            Node("", ""), wait.discard, "terminate", why, pool=wait.pool, cause=FAILED_REPLACEMENT
        )

    def hook_completed(self, it: Retirement, hook: str) -> None:
        why = f"the Node is drained, so hook {hook} is completed"
        self._reporter.say(it.node, "LifecycleHookCompleted", f"{it.instance_id}: {why}")
        self._add(it, "hook-completed", why)

    def _add(
        self, it: Retirement, action: str, reason: str, saved: Operation | None = None, state_reason: str = ""
    ) -> None:
        pool = it.progress.pool or (it.wait.pool if it.wait else str(it.pool or ""))
        cause = _cause(saved or it.operation or it.progress.operation) or (it.wait.cause if it.wait else "")
        self._history.add(it.node, it.instance_id, action, reason, "", state_reason, pool=pool, cause=cause)

    def _add_of_wait(self, wait: Wait, action: str, reason: str) -> None:
        node = Node(wait.node, wait.uid)
        self._history.add(node, wait.instance_id, action, reason, pool=wait.pool, cause=wait.cause)

    def _count(self, operation: Operation, action: Action, now: float) -> None:
        self._metrics.ended.labels(action.outcome).inc()
        self._metrics.duration.labels(action.outcome).observe(max(0.0, now - operation.started))
