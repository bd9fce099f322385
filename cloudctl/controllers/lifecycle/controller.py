"""The lifecycle controller. Its keys are Node names, and it polls EC2 for Nodes that are not Ready."""

from collections.abc import Iterator, Mapping
from typing import get_args

import structlog

from cloudctl.controllers import foreign
from cloudctl.controllers.hints import Hints
from cloudctl.controllers.lifecycle.cap import DeletionCap
from cloudctl.controllers.lifecycle.foreign_scan import PERIOD, ForeignNodeScan
from cloudctl.controllers.lifecycle.memory import Confirmations, HeldNodes
from cloudctl.controllers.lifecycle.metrics import LifecycleMetrics
from cloudctl.controllers.lifecycle.other_deleters import EksCheck
from cloudctl.controllers.lifecycle.plan import (
    BatchEvidence,
    Evidence,
    Hold,
    NodePlan,
    plan_batch,
    plan_ready,
)
from cloudctl.controllers.lifecycle.reader import EvidenceReader
from cloudctl.controllers.lifecycle.settings import LifecycleConfig
from cloudctl.kube.events import DELETING_NODE, EventRecorder
from cloudctl.kube.informers import Informers
from cloudctl.kube.nodes import NodeApi
from cloudctl.kube.transport import Transport
from cloudctl.model.decision import Change, Decision
from cloudctl.model.durations import format_duration
from cloudctl.model.errors import ApiError, Conflict, NotFound, Unavailable, UnreadableState
from cloudctl.model.node import Node, Taint
from cloudctl.model.notes import Notes
from cloudctl.model.problem import Problem, ProblemKind
from cloudctl.model.scope import Scope, same_metadata
from cloudctl.runtime.clock import Clock
from cloudctl.runtime.controller import Batching, Controller, HasNotes
from cloudctl.runtime.outcomes import write_nodes
from cloudctl.runtime.preview import Previewable, PreviewKeys
from cloudctl.runtime.queue import Priority, WorkQueue
from cloudctl.runtime.snapshot import LiveConfig, Snapshot
from cloudctl.runtime.sources import Source, Timer, Wake, Watch
from cloudctl.runtime.worker import Done, NextTick, Outcome, Retry
from cloudctl.state.history import History

log = structlog.get_logger(controller="lifecycle")

# However long EC2 has been failing, it is asked again this soon.
ERROR_RETRY_LIMIT = 30.0

# These guards suggest that the account or the region is wrong, or that EC2 is.
_DOUBTS: tuple[Hold, ...] = ("wrong_account", "no_ready_nodes", "cap")


class LifecycleController(Controller[BatchEvidence, NodePlan], Previewable, HasNotes):
    batching = Batching(size=2000, linger=0.2)

    def __init__(
        self,
        settings: LifecycleConfig,
        informers: Informers,
        reader: EvidenceReader,
        scan: ForeignNodeScan,
        transport: Transport,
        node_api: NodeApi,
        events: EventRecorder,
        history: History,
        hints: Hints,
        cap: DeletionCap,
        metrics: LifecycleMetrics,
        clock: Clock,
    ) -> None:
        self._informer = informers.nodes
        self._nodes = informers.node_cache
        self._reader = reader
        self._scan = scan
        self._transport = transport
        self._node_api = node_api
        self._events = events
        self._metrics = metrics
        self._confirmations = Confirmations(settings, clock)
        self._cap = cap
        self._history = history
        self._hints = hints
        self._holds = HeldNodes(metrics.held)
        for evidence in get_args(Evidence):
            metrics.deleted.labels(evidence)

    def sources(self, queue: WorkQueue, live: LiveConfig) -> list[Source]:
        self._hints.subscribe("state_change", lambda node: queue.add_changed(node.name))
        return [
            Watch(queue, live, self._informer, self._all_keys, self._on_change),
            Timer(queue, live, PERIOD, self._scan.step),
            EksCheck(queue, live, self._transport),
        ]

    def start(self, at: Snapshot) -> None:
        self._scan.start(at)

    def _all_keys(self, at: Snapshot) -> Iterator[Wake]:
        return (Wake(node.name, Priority.BULK) for node in self._nodes.all() if _concern(node, at.scope))

    def _on_change(self, old: Node | None, new: Node | None, at: Snapshot) -> Iterator[Wake]:
        if (
            old
            and new
            and old.is_ready
            and new.is_ready
            and old.taints == new.taints
            and same_metadata(old, new)
        ):
            return
        self._scan.on_change(old, new, at)
        node = new or old
        if node and _concern(old, at.scope) != _concern(new, at.scope):
            yield Wake(node.name)

    def notes(self) -> Notes:
        doubts = [
            Problem(ProblemKind.DELETIONS_HELD, reason, hold)
            for hold in _DOUBTS
            for reason in sorted(set(self._holds.reasons(hold).values()))
        ]
        return Notes(held=self._holds.reasons(), problems=[*doubts, *self._scan.problems()])

    def stop(self) -> None:
        self._holds.close()

    def observe(self, keys: list[str], at: Snapshot) -> BatchEvidence:
        nodes = [node for key in keys if (node := self._nodes.get(key))]
        return self._reader.read(nodes, self._confirmations, self._cap, at)

    def plan(self, seen: BatchEvidence, at: Snapshot) -> dict[str, NodePlan]:
        return plan_batch(seen, at.scope, at.config.lifecycle, at.now, is_paused=at.pause is not None)

    def record(self, keys: list[str], plans: Mapping[str, NodePlan], at: Snapshot) -> dict[str, Outcome]:
        period = at.config.lifecycle.monitor_period
        outcomes: dict[str, Outcome] = {}
        for key in set(keys).difference(plans):
            self._confirmations.reset(key)
        for key, (node, _, plan, _) in plans.items():
            if plan.confirms:
                self._confirmations.note_missing(node)
            else:
                self._confirmations.reset(key)
            if plan.delete == "not_found":
                self._cap.spend(node, at.now)
            if plan.error:
                outcomes[key] = Retry(plan.error, at_most=max(ERROR_RETRY_LIMIT, period))
            elif not node.is_ready or plan.edits:
                # If someone puts a taint back while the watch is down, the cache shows no change and nothing
                # wakes us. So a Ready Node that we edit is also checked once more.
                outcomes[key] = NextTick(period)
        self._report_holds(keys, plans)
        return outcomes

    def _report_holds(self, keys: list[str], plans: Mapping[str, NodePlan]) -> None:
        doubted_account = "wrong_account" in self._holds
        # An error says nothing about the instance, so the Node's hold stays as it was.
        answered = {
            key: (plan.held, plan.reason) if plan.held else None
            for key, (_, _, plan, _) in plans.items()
            if not plan.error
        }
        self._holds.update(dict.fromkeys(set(keys).difference(plans)) | answered)
        for node, instance_id, plan, _ in (each for each in plans.values() if each.plan.held):
            is_news = self._events.record(
                node, "NodeDeletionHeld", f"{instance_id}: {plan.reason}", warning=True
            )
            if is_news and plan.held != "wrong_account":
                log.warning("deletion held", node=node.name, instance=instance_id, reason=plan.reason)
        doubt = next((each.plan for each in plans.values() if each.plan.held == "wrong_account"), None)
        if doubt and not doubted_account:
            log.error("deletions held", reason=doubt.reason)
        elif doubted_account and "wrong_account" not in self._holds:
            log.info("deletions are no longer held for the account and region")

    def apply(self, plans: Mapping[str, NodePlan], at: Snapshot) -> dict[str, Outcome]:
        acting = {key: each for key, each in plans.items() if each.plan.edits or each.plan.delete}
        deleted: dict[str, Outcome] = {key: Done() for key, each in acting.items() if each.plan.delete}
        capped = [key for key, each in acting.items() if each.plan.delete == "not_found"]
        try:
            if capped:
                self._cap.save()
        except (ApiError, UnreadableState) as error:
            deleted |= dict.fromkeys(capped, Retry(error, at_most=ERROR_RETRY_LIMIT))
            acting = {key: each for key, each in acting.items() if each.plan.delete != "not_found"}
        return deleted | write_nodes(self._write, acting)

    def _write(self, planned: NodePlan) -> None:
        node, instance_id, plan, _ = planned
        if plan.edits:
            taints = [*(taint for taint in node.taints if taint not in plan.remove), *plan.add]
            evicts = any(each.effect == "NoExecute" for each in plan.add)
            node = self._node_api.update(node, taints=taints, annotations=plan.annotations, disrupts=evicts)
            for reason, action, verb, changed in (
                ("NodeTainted", "taint", "tainted", plan.add),
                ("NodeUntainted", "untaint", "untainted", plan.remove),
            ):
                if keys := ", ".join(taint.key for taint in changed):
                    message = f"{instance_id}: {plan.reason}; {verb} {keys}"
                    self._events.record(node, reason, message, occasion=node.resource_version)
                    why = f"{plan.reason}; {verb} {keys}"
                    self._history.add(
                        node, instance_id, action, why, plan.evidence, plan.state_reason, group=plan.group
                    )
                    log.info(verb, node=node.name, instance=instance_id, taints=keys, reason=plan.reason)
            if foreign.ANNOTATION in plan.annotations:
                self._report_mark(planned)
        if plan.delete:
            self._delete(planned._replace(node=node), plan.delete)

    def _report_mark(self, planned: NodePlan) -> None:
        node, instance_id, plan, _ = planned
        if plan.annotations[foreign.ANNOTATION] is None:
            log.info("no longer foreign", node=node.name, instance=instance_id)
            return
        self._events.record(node, "ForeignInstance", f"{instance_id}: {plan.reason}", warning=True)
        log.warning("marked as foreign", node=node.name, instance=instance_id, reason=plan.reason)

    def _delete(self, planned: NodePlan, evidence: Evidence) -> None:
        node, instance_id, plan, counted = planned
        try:
            self._node_api.delete(node)
        except ApiError as error:
            if not (counted or isinstance(error, Unavailable)):
                self._cap.refund(node)
            if not isinstance(error, Conflict | NotFound):
                message = f"{instance_id}: {plan.reason}, but: {error}"
                self._events.record(node, "DeletingNodeFailed", message, warning=True)
            raise
        self._metrics.deleted.labels(evidence).inc()
        self._history.add(
            node, instance_id, "delete", plan.reason, evidence, plan.state_reason, group=plan.group
        )
        self._events.record(node, DELETING_NODE, f"{instance_id}: {plan.reason}; deleted the Node")
        log.info("deleted", node=node.name, instance=instance_id, evidence=evidence, reason=plan.reason)

    def keys_to_preview(self, at: Snapshot) -> PreviewKeys:
        self._scan.step(at)
        # The Nodes share the cap on deletions, so all are planned, and in one batch.
        nodes = self._nodes.all()
        return PreviewKeys([[node.name for node in nodes]], at.scope.left_out(nodes))

    def describe(self, key: str, plan: NodePlan, at: Snapshot) -> list[Decision]:
        node, instance_id, planned, _ = plan
        reason = planned.reason
        details: dict[str, object] = {"instanceId": instance_id}
        details |= {
            name: value for name, value in (("evidence", planned.delete), ("held", planned.held)) if value
        }
        if planned.guards:
            details["guards"] = [{"guard": each.name, "reason": each.reason} for each in planned.guards]
        wait = at.config.lifecycle.confirm_period
        if at.is_preview and planned.delete == "not_found" and wait:
            details["waitSeconds"] = wait
            reason = (
                "the Node's kubelet is silent, and EC2 does not know its instance; "
                f"the daemon first waits for that to last {format_duration(wait)} (confirmPeriod)"
            )
        edit = "taint" if planned.add else "untaint" if planned.edits else None
        changes = [
            *(Change("+", _shown(each)) for each in planned.add),
            *(Change("-", _shown(each)) for each in planned.remove),
            *([Change("-", "Node")] if planned.delete else []),
        ]
        if foreign.ANNOTATION in planned.annotations:
            marks = planned.annotations[foreign.ANNOTATION] is not None
            edit = edit if changes else "mark" if marks else "unmark"
            changes.append(Change("+" if marks else "-", f"annotation {foreign.ANNOTATION}"))
        action = "delete" if planned.delete else edit
        skipped = not action and (not node.is_ready or foreign.is_marked(node))
        unknown = planned.error is not None
        return [Decision(key, reason, action, tuple(changes), skipped, unknown, details)]


def _concern(node: Node | None, scope: Scope) -> object:
    """The parts of the Node that matter here, or None if it needs no check. A change wakes the controller."""
    if node is None or not scope.covers(node):
        return None
    if not node.is_ready:
        return node.ready, node.deleting, foreign.is_marked(node)
    reasons = plan_ready(node).edits, foreign.is_marked(node)
    return reasons if any(reasons) else None


def _shown(taint: Taint) -> str:
    return f"taint {taint.key}{'=' * bool(taint.value)}{taint.value}:{taint.effect}"
