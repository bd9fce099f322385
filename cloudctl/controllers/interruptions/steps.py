"""Makes the writes. After a crash between any two, the message or the Node still says what is left to do."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import structlog

from cloudctl.controllers.interruptions.batch import InterruptionPlan
from cloudctl.controllers.interruptions.hooks import Hooks
from cloudctl.controllers.interruptions.inbox import Inbox, PendingNotice
from cloudctl.controllers.interruptions.intake import IntakePlan
from cloudctl.controllers.interruptions.metrics import InterruptionMetrics
from cloudctl.controllers.interruptions.nodes import InterruptedNodes
from cloudctl.controllers.interruptions.plan import InterruptedNodePlan
from cloudctl.drain.evictions import try_eviction
from cloudctl.drain.plan import DrainMemory, EvictionRefusal
from cloudctl.kube.events import Reporter
from cloudctl.kube.pods import PodApi
from cloudctl.kube.transport import Transport
from cloudctl.model import added
from cloudctl.model.errors import ApiError, WriteRefused
from cloudctl.model.node import ADDED_ANNOTATION, Node
from cloudctl.model.pod import Pod
from cloudctl.runtime.gate import Gates
from cloudctl.runtime.threads import in_parallel
from cloudctl.state.history import History

log = structlog.get_logger(controller="interruptions")


class InterruptionWriter:
    def __init__(
        self,
        nodes: InterruptedNodes,
        transport: Transport,
        gates: Gates,
        inbox: Inbox,
        hooks: Hooks,
        reporter: Reporter,
        history: History,
        metrics: InterruptionMetrics,
    ) -> None:
        self._nodes = nodes
        self._server_now = transport.server_now
        # AWS takes the instance whether or not we are paused, so only `pause --all` stops its drain.
        self._pods, self._pausable_pods = PodApi(transport, gates.write), PodApi(transport, gates.destroy)
        self._inbox = inbox
        self._hooks = hooks
        self._reporter = reporter
        self._history = history
        self._metrics = metrics

    def take_in(self, plan: IntakePlan, held: Sequence[PendingNotice]) -> None:
        """The messages are let go only once their notices are on every Node."""
        for node, record, news in plan.cordons:
            self._nodes.save(node, record)
            if news == record.entries:
                self._metrics.cordon_delay.observe(self._server_now() - min(each.time for each in news))
            for entry in news:
                self._history.add(node, plan.instance_id, "interruption", str(entry), entry.kind)
        for node in plan.report_on:
            message = f"{plan.instance_id}: AWS says that this Spot instance is likely to be interrupted"
            self._reporter.say(node, "RebalanceRecommended", message, warning=True)
        self._inbox.settle((each, fate) for each, fate in zip(held, plan.fates, strict=True) if fate)

    def move_pods(self, plans: Sequence[InterruptedNodePlan]) -> dict[str, DrainMemory]:
        """The pods of all the Nodes share the threads. Returns each drain's memory, by Node name."""
        moves = [(plan, pod) for plan in plans for pod in (*plan.delete, *plan.evict)]
        refusals: dict[str, dict[str, EvictionRefusal]] = {plan.node.name: {} for plan in plans}
        for (plan, pod), cause in zip(moves, in_parallel(self._move_pod, moves), strict=True):
            if cause:
                refusals[plan.node.name][pod.uid] = cause
        return {plan.node.name: replace(plan.memory, refusals=refusals[plan.node.name]) for plan in plans}

    def _move_pod(self, move: tuple[InterruptedNodePlan, Pod]) -> EvictionRefusal | None:
        plan, pod = move
        node, refusals = plan.node, plan.memory.refusals
        try:
            if pod not in plan.delete:
                api = self._pausable_pods if plan.is_optional else self._pods
                # An Event for each pod would double the writes of a burst, so only refusals get one.
                return try_eviction(api, node, pod, self._reporter, refusals, announce=False)
            if self._pods.delete(pod):
                message = f"deleted pod {pod} in time for the deadline, though {refusals[pod.uid].why}"
                self._reporter.say(node, "PodDeleted", message, warning=True, occasion=pod.uid)
        except WriteRefused:
            return refusals.get(pod.uid)
        except ApiError as error:
            self._reporter.say(node, "EvictionBlocked", f"pod {pod}: {error}", warning=True, occasion=pod.uid)
            return refusals.get(pod.uid, EvictionRefusal(str(error)))
        return None

    def follow_up(self, instance_id: str, plan: InterruptionPlan, is_known: bool) -> None:
        """All but the evictions. `is_known` says that the record is surely no kubelet's."""
        over = {each.hook: each for each in plan.hooks if each.fate}
        subject = plan.nodes[0].node if plan.nodes else None
        for each in plan.hooks:
            if each.complete:
                on_completed = partial(self._completed, subject, instance_id, each.reason)
                self._hooks.complete(instance_id, each.hook, on_completed, has_node=bool(plan.nodes))
            elif subject and each.fate == "not_ours":
                self._reporter.say(
                    subject, "LifecycleHookLeft", f"{instance_id}: {each.reason}", warning=True
                )
        if not plan.nodes:
            held = self._inbox.of(instance_id)
            fates = ((each, over[hook].fate) for each in held if (hook := each.notice.hook) in over and hook)
            self._inbox.settle((each, fate) for each, fate in fates if fate)
        for planned in plan.nodes:
            node, record = planned.node, planned.record
            if planned.release:
                self._nodes.save(node, None)
                undone = "took off what the notice put on the Node"
                if not added.can_record(node):
                    undone = f"any cordon stays, since the annotation {ADDED_ANNOTATION} cannot be read"
                message = f"{instance_id}: {planned.reason}; {undone}"
                self._reporter.say(node, "InterruptionEnded", message, occasion=node.resource_version)
                # A kubelet can write records again and again, to push all else out of the history.
                if is_known:
                    self._history.add(node, instance_id, "interruption-ended", planned.reason)
            elif record:
                entries = tuple(
                    each._replace(hook_ended=True) if each.hook in over else each for each in record.entries
                )
                if planned.cordon or entries != record.entries:
                    self._nodes.save(node, record._replace(entries=entries))

    def announce(self, instance_id: str, plan: InterruptedNodePlan) -> None:
        """Events follow from the Node, so that they cost a burst's cordons no time and survive a crash."""
        if plan.is_doubtful:
            self._reporter.say(plan.node, "InterruptionRecordUnusable", plan.reason, warning=True)
        elif plan.record and not plan.release:
            for entry in plan.record.entries:
                self._reporter.say(
                    plan.node, "InterruptionNotice", f"{instance_id}: {entry}; cordoned", warning=True
                )
            if plan.is_drained:
                occasion = str(plan.record.cordoned_at)
                self._reporter.say(
                    plan.node, "InterruptionDrained", f"{instance_id}: drained", occasion=occasion
                )

    def _completed(self, node: Node | None, instance_id: str, reason: str) -> None:
        self._history.add(node or Node("", ""), instance_id, "hook-completed", reason)
        if node:
            self._reporter.say(node, "LifecycleHookCompleted", f"{instance_id}: {reason}")
        else:
            log.info("LifecycleHookCompleted", instance=instance_id, detail=reason)
