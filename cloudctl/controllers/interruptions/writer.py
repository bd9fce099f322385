"""Makes the writes. After a crash between any two, the message or the Node still says what is left to do."""

from functools import partial

import structlog

from cloudctl.controllers.interruptions.batch import InterruptionPlan
from cloudctl.controllers.interruptions.hooks.calls import WaitingHook
from cloudctl.controllers.interruptions.hooks.completions import Completions
from cloudctl.controllers.interruptions.intake.inbox import Inbox
from cloudctl.controllers.interruptions.nodes import InterruptedNodes
from cloudctl.controllers.interruptions.outcomes import Outcomes
from cloudctl.controllers.interruptions.plan import InterruptedNodePlan
from cloudctl.controllers.interruptions.record import InterruptionRecord
from cloudctl.kube.events import Reporter
from cloudctl.model import added
from cloudctl.model.node import ADDED_ANNOTATION, Node
from cloudctl.runtime.snapshot import Snapshot
from cloudctl.state.history import History

log = structlog.get_logger(controller="interruptions")


class InterruptionWriter:
    def __init__(
        self,
        nodes: InterruptedNodes,
        inbox: Inbox,
        completions: Completions,
        outcomes: Outcomes,
        reporter: Reporter,
        history: History,
    ) -> None:
        self._nodes = nodes
        self._inbox = inbox
        self._completions = completions
        self._outcomes = outcomes
        self._reporter = reporter
        self._history = history

    def announce(self, instance_id: str, plan: InterruptionPlan) -> None:
        """All that waits for no call. Events follow from the Node, so they cost a burst's cordons no time."""
        for each in plan.nodes:
            if each.is_doubtful:
                self._reporter.say(each.node, "InterruptionRecordUnusable", each.reason, warning=True)
            for entry in each.record.entries if each.record and not each.release else ():
                message = f"{instance_id}: {entry}; cordoned"
                self._reporter.say(each.node, "InterruptionNotice", message, warning=True)
            if each.record and each.report:
                self._outcomes.tell(each.node, each.record, each.report)
        for facts, report in plan.deleted:
            if report and isinstance(facts.record, InterruptionRecord):
                self._outcomes.tell(facts.node, facts.record, report)
            self._outcomes.forget(facts.node)
        self._follow_hooks(instance_id, plan)

    def save(self, instance_id: str, plan: InterruptionPlan, at: Snapshot) -> None:
        over = {each.hook for each in plan.hooks if each.fate}
        for each in plan.nodes:
            if each.release:
                self._release(instance_id, each, at)
            elif record := each.record:
                entries = (
                    one._replace(hook_ended=True) if one.hook in over else one for one in record.entries
                )
                outcome = (
                    self._outcomes.tell(each.node, record, each.report) if each.report else record.outcome
                )
                changed = record._replace(entries=tuple(entries), outcome=outcome)
                if each.cordon or changed != record:
                    self._nodes.save(each.node, changed, at)

    def _release(self, instance_id: str, plan: InterruptedNodePlan, at: Snapshot) -> None:
        node = plan.node
        self._nodes.save(node, None, at)
        undone = "took off what the notice put on the Node"
        if not added.can_record(node):
            undone = f"any cordon stays, since the annotation {ADDED_ANNOTATION} cannot be read"
        message = f"{instance_id}: {plan.reason}; {undone}"
        self._reporter.say(node, "InterruptionEnded", message, occasion=node.resource_version)
        if self._outcomes.forget(node):
            self._history.add(node, instance_id, "interruption-ended", plan.reason)

    def _follow_hooks(self, instance_id: str, plan: InterruptionPlan) -> None:
        node = plan.nodes[0].node if plan.nodes else None
        for each in plan.hooks:
            if each.complete:
                on_completed = partial(self._completed, node, instance_id, each.reason)
                self._completions.request(WaitingHook(instance_id, each.hook), on_completed, bool(node))
            elif node and each.fate == "not_ours":
                self._reporter.say(node, "LifecycleHookLeft", f"{instance_id}: {each.reason}", warning=True)
        if not node:
            fates = {each.hook: each.fate for each in plan.hooks if each.fate}
            held = self._inbox.of(instance_id) if fates else ()
            self._inbox.settle(
                (each, fates[hook]) for each in held if (hook := each.notice.hook) in fates and hook
            )

    def _completed(self, node: Node | None, instance_id: str, reason: str) -> None:
        self._history.add(node or Node("", ""), instance_id, "hook-completed", reason)
        if node:
            self._reporter.say(node, "LifecycleHookCompleted", f"{instance_id}: {reason}")
        else:
            log.info("LifecycleHookCompleted", instance=instance_id, detail=reason)
