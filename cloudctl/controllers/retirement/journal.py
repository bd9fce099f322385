"""Tells of what was done: in Events, in the history and in the metrics."""

from cloudctl.controllers.retirement.facts import Retirement
from cloudctl.controllers.retirement.metrics import RetirementMetrics
from cloudctl.controllers.retirement.notes import TO_FORCE
from cloudctl.controllers.retirement.operation import Operation
from cloudctl.controllers.retirement.phases.awaiting_replacement import WaitPlan
from cloudctl.controllers.retirement.step import FAIL, FINISH, WITHDRAW, Action, Step
from cloudctl.controllers.retirement.waits import Wait
from cloudctl.kube.events import Reporter
from cloudctl.model.node import Node
from cloudctl.state.history import History

_RUNS_ON = "the Node was deleted before its instance was terminated, so the instance runs on"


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
            self._history.add(node, it.instance_id, action.history, step.reason, state_reason=state_reason)
        if it.progress.operation and action.outcome:
            self._count(it.progress.operation, action, it.at.now)

    def called(self, it: Retirement, reason: str) -> None:
        self._history.add(it.node, it.instance_id, "terminate", reason)

    def node_deleted(self, node: Node, operation: Operation, runs_on: bool, now: float) -> None:
        """The Node can be deleted before we see that its instance is gone, which ends the operation."""
        action = FINISH if operation.was_called else WITHDRAW
        reason = _RUNS_ON if runs_on else "the Node is gone"
        self._reporter.say(node, action.event, f"{operation.instance_id}: {reason}", warning=runs_on)
        self._history.add(node, operation.instance_id, action.history, reason)
        self._count(operation, action, now)

    def runs_on(self, wait: Wait) -> None:
        """For a Node whose deletion did not tell that."""
        self._history.add(Node(wait.node, wait.uid), wait.instance_id, WITHDRAW.history, _RUNS_ON)

    def wait_changed(self, planned: WaitPlan) -> None:
        """The problem can hold console output, so only the reason is told."""
        wait = planned.wait
        node = Node(wait.node, wait.uid)
        if planned.replacement:
            self._history.add(
                node, wait.instance_id, "replaced", f"{planned.replacement.name} has replaced it"
            )
        if planned.edits.get("is_stalled") or planned.stop:
            why = (
                f"the roll has stopped: {planned.stop.why}"
                if planned.stop
                else f"timed out: {planned.reason}"
            )
            self._reporter.say(node, "ReplacementFailed", why, warning=True, occasion=str(wait.timed_from))
            self._history.add(node, wait.instance_id, "replacement-failed", why)
        if planned.is_over and planned.is_undone and wait.is_exiting:
            size = "has its size back" if wait.is_dropped else "is one larger than before"
            why = f"the instance has left Standby, so Auto Scaling group {wait.roll} {size}"
            self._history.add(node, wait.instance_id, WITHDRAW.history, why)

    def discarded(self, wait: Wait) -> None:
        why = f"it never joined to replace {wait.node}, and its group would now launch something else"
        self._history.add(Node("", ""), wait.discard, "terminate", why)

    def hook_completed(self, it: Retirement, hook: str) -> None:
        why = f"the Node is drained, so hook {hook} is completed"
        self._reporter.say(it.node, "LifecycleHookCompleted", f"{it.instance_id}: {why}")
        self._history.add(it.node, it.instance_id, "hook-completed", why)

    def _count(self, operation: Operation, action: Action, now: float) -> None:
        self._metrics.ended.labels(action.outcome).inc()
        self._metrics.duration.labels(action.outcome).observe(max(0.0, now - operation.started))
