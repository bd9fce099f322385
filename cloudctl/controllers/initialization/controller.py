"""The initialization controller. Its keys are Node names.

A new Node takes two writes: first its addresses, and then its providerID, labels and taints.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import structlog

from cloudctl.aws.ec2 import Ec2
from cloudctl.controllers import name_reuse
from cloudctl.controllers.initialization.finder import find_instances
from cloudctl.controllers.initialization.plan import (
    LAYER_LABEL,
    UNINITIALIZED,
    Found,
    InitPlan,
    plan,
    skip_reason,
)
from cloudctl.controllers.initialization.topology import TopologyReader
from cloudctl.kube.events import EventRecorder
from cloudctl.kube.informers import Informers
from cloudctl.kube.nodes import NodeApi
from cloudctl.model.decision import Change, Decision
from cloudctl.model.instance import Instance, Unknown
from cloudctl.model.node import PROVIDED_IP_ANNOTATION, Node
from cloudctl.model.scope import IGNORED, NOT_SELECTED
from cloudctl.runtime.clock import Clock
from cloudctl.runtime.controller import Batching, Controller
from cloudctl.runtime.outcomes import retry_while_young, write_nodes
from cloudctl.runtime.preview import Previewable, PreviewKeys
from cloudctl.runtime.queue import Priority, WorkQueue
from cloudctl.runtime.snapshot import LiveConfig, Snapshot
from cloudctl.runtime.sources import Source, Wake, Watch
from cloudctl.runtime.threads import chunks
from cloudctl.runtime.worker import NextTick, Outcome, Retry

log = structlog.get_logger(controller="initialization")

# A Node that cannot be initialized runs no pods, so a repair must be noticed soon.
BLOCKED_RETRY_LIMIT = 60.0


class _Located(NamedTuple):
    node: Node
    found: Found
    topology: tuple[str, ...] | Unknown


class _Planned(NamedTuple):
    node: Node
    plan: InitPlan


class InitializationController(Controller[list[_Located], _Planned], Previewable):
    batching = Batching(size=200, new_size=200)  # a new Node must not wait for a refresh of the fleet

    def __init__(
        self, informers: Informers, node_api: NodeApi, events: EventRecorder, ec2: Ec2, clock: Clock
    ) -> None:
        self._informer = informers.nodes
        self._nodes = informers.node_cache
        self._node_api = node_api
        self._events = events
        self._ec2 = ec2
        self._topology = TopologyReader(ec2, clock)

    def sources(self, queue: WorkQueue, live: LiveConfig) -> list[Source]:
        return [Watch(queue, live, self._informer, self._all_keys, self._on_change)]

    def _all_keys(self, at: Snapshot) -> Iterator[Wake]:
        for node in self._nodes.all():
            if self._admit(node, at):
                yield Wake(node.name, Priority.NEW if node.has_taint(UNINITIALIZED) else Priority.BULK)

    def _on_change(self, old: Node | None, new: Node | None, at: Snapshot) -> Iterator[Wake]:
        if new is None or not self._admit(new, at):
            return
        is_new = new.has_taint(UNINITIALIZED)
        if (
            old is None
            or skip_reason(old, at.scope)
            or (is_new and (not old.has_taint(UNINITIALIZED) or old.provider_id != new.provider_id))
            or old.annotations.get(PROVIDED_IP_ANNOTATION) != new.annotations.get(PROVIDED_IP_ANNOTATION)
        ):
            yield Wake(new.name, Priority.NEW if is_new else Priority.LIVE)

    def _admit(self, node: Node, at: Snapshot) -> bool:
        """Whether the Node is ours. A new one with a bad providerID stays tainted, so it gets an Event."""
        skip = skip_reason(node, at.scope)
        is_stuck = skip not in (None, IGNORED, NOT_SELECTED) and node.has_taint(UNINITIALIZED)
        # The watch goes on while the controller is off, and then the taint may be another's to lift.
        if skip and is_stuck and at.config.initialization.enabled:
            self._warn(node, "NodeNotInitialized", f"{skip.reason}, so the uninitialized taint stays")
        return skip is None

    def observe(self, keys: list[str], at: Snapshot) -> list[_Located]:
        nodes = [node for key in keys if (node := self._nodes.get(key)) and not skip_reason(node, at.scope)]
        found = find_instances(self._ec2, nodes, at.scope)
        lacking = {
            node.name: instance
            for node in nodes
            if isinstance(instance := found[node.name], Instance)
            and node.has_taint(UNINITIALIZED)
            and LAYER_LABEL.format(1) not in node.labels
        }
        topology = self._topology.read(list(lacking.values()))
        layers = {name: topology.get(instance.id, ()) for name, instance in lacking.items()}
        return [_Located(node, found[node.name], layers.get(node.name, ())) for node in nodes]

    def plan(self, seen: list[_Located], at: Snapshot) -> dict[str, _Planned]:
        return {
            node.name: _Planned(node, plan(node, found, topology, at.scope, at.config.initialization, at.now))
            for node, found, topology in seen
        }

    def record(self, keys: list[str], plans: Mapping[str, _Planned], at: Snapshot) -> dict[str, Outcome]:
        return {key: self._record(node, planned, at) for key, (node, planned) in plans.items()}

    def _record(self, node: Node, planned: InitPlan, at: Snapshot) -> Outcome:
        is_new = node.has_taint(UNINITIALIZED)
        if planned.verdict == "wait":
            return retry_while_young(node.grace_left(at.scope.grace_period, at.now))
        if planned.verdict == "unknown":
            return Retry(planned.error, at_most=BLOCKED_RETRY_LIMIT if is_new else None)
        if planned.verdict == "outlived":
            self._warn(node, name_reuse.EVENT_REASON, planned.reason)
        if planned.verdict == "blocked":
            self._warn(node, "NodeNotInitialized" if is_new else "AddressesNotRefreshed", planned.reason)
            if is_new:
                return Retry(at_most=BLOCKED_RETRY_LIMIT)
        return NextTick(at.config.initialization.refresh_period)

    def _warn(self, node: Node, reason: str, message: str) -> None:
        if self._events.record(node, reason, message, warning=True):
            log.warning("left as it is", node=node.name, reason=message)

    def apply(self, plans: Mapping[str, _Planned], at: Snapshot) -> dict[str, Outcome]:
        return write_nodes(self._write, {key: each for key, each in plans.items() if each.plan.writes})

    def _write(self, each: _Planned) -> None:
        node, planned = each
        if planned.addresses:
            node = self._node_api.set_addresses(node, planned.addresses)
        if planned.verdict == "refresh":
            log.info(
                "addresses refreshed", node=node.name, addresses=[each.address for each in node.addresses]
            )
            return
        taints = [taint for taint in node.taints if taint.key != UNINITIALIZED]
        self._node_api.update(node, labels=planned.labels, provider_id=planned.provider_id, taints=taints)
        log.info("initialized", node=node.name, instance=planned.instance_id)

    def keys_to_preview(self, at: Snapshot) -> PreviewKeys:
        nodes = [node for node in self._nodes.all() if at.only_about in (None, node.name)]
        left_out = {node.name: skip for node in nodes if (skip := skip_reason(node, at.scope))}
        names = (node.name for node in nodes if node.name not in left_out)
        return PreviewKeys(chunks(names, self.batching.size), left_out)

    def describe(self, key: str, plan: _Planned, at: Snapshot) -> list[Decision]:
        node, planned = plan
        details: dict[str, object] = {"instanceId": planned.instance_id} if planned.instance_id else {}
        if not planned.writes:
            skipped, unknown = planned.verdict != "settled", planned.verdict == "unknown"
            return [Decision(key, planned.reason, skipped=skipped, unknown=unknown, details=details)]
        changes = [Change("+", "providerID", planned.provider_id)] if planned.provider_id else []
        changes += (
            Change("~" if label in node.labels else "+", f"label {label}", value=repr(value))
            for label, value in planned.labels.items()
        )
        if planned.addresses:
            shown = ", ".join(dict.fromkeys(each.address for each in planned.addresses))
            changes.append(Change("~", "addresses", shown))
            details["addresses"] = [each._asdict() for each in planned.addresses]
        after = None
        if planned.verdict == "initialize":
            changes.append(Change("-", f"taint {UNINITIALIZED}"))
            provider_id = planned.provider_id or node.provider_id
            details |= {"labels": dict(planned.labels), "providerID": provider_id}
            after = replace(node, labels={**node.labels, **planned.labels}, provider_id=provider_id)
        return [
            Decision(key, planned.reason, planned.verdict, tuple(changes), details=details, node_after=after)
        ]
