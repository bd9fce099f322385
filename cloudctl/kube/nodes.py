"""Reads and writes one Node. Every write is guarded by the UID or the resourceVersion that was planned on."""

from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import quote

from cloudctl.kube.decoding import decode, items
from cloudctl.kube.node_records import WireNode
from cloudctl.kube.transport import MERGE_PATCH, STRATEGIC_PATCH, Transport
from cloudctl.model.condition_kind import kind_edits
from cloudctl.model.errors import NotFound
from cloudctl.model.node import (
    REQUEST_ANNOTATION,
    RETIRE_LABEL,
    RETIRE_MANAGER,
    RETIRING_CONDITION,
    Address,
    Condition,
    Node,
    Taint,
)
from cloudctl.model.text import printable
from cloudctl.model.timestamps import format_time
from cloudctl.runtime.gate import Gates

NODES = "/api/v1/nodes"

Edits = Mapping[str, str | None]  # None removes the key


class NodeApi:
    def __init__(self, transport: Transport, gates: Gates, installation: str = "") -> None:
        self.installation = installation  # the name that our records on Nodes bear
        self._transport = transport
        self._gates = gates

    def get(self, name: str) -> Node | None:
        try:
            return decode(self._transport.get(_path(name)), WireNode).slim()
        except NotFound:
            return None

    def matching(self, selector: str) -> list[Node]:
        return [each.slim() for each in items(self._transport, NODES, WireNode, {"labelSelector": selector})]

    def set_labels(self, node: Node, labels: Edits) -> Node:
        return self._patch(node, "", MERGE_PATCH, {"metadata": {"uid": node.uid, "labels": dict(labels)}})

    def set_request(self, node: Node, label: str | None, asker: str | None) -> None:
        """Writes the operator's label and the annotation that goes with it. None removes."""
        edits = {"labels": {RETIRE_LABEL: label}, "annotations": {REQUEST_ANNOTATION: asker}}
        self._transport.send(
            "PATCH",
            _path(node.name),
            query={"fieldManager": RETIRE_MANAGER},
            body={"metadata": {"uid": node.uid, **edits}},
            content_type=MERGE_PATCH,
            gate=self._gates.write,
        )

    def update(
        self,
        node: Node,
        *,
        labels: Mapping[str, str | None] = {},
        annotations: Mapping[str, str | None] = {},
        taints: Sequence[Taint] | None = None,
        unschedulable: bool | None = None,
        provider_id: str | None = None,
        disrupts: bool = False,
    ) -> Node:
        """Fails with Conflict if the Node has changed at all, since `taints` replaces the whole list."""
        spec = {
            "taints": None if taints is None else [_wire_taint(taint) for taint in taints],
            "unschedulable": unschedulable,
            "providerID": provider_id,
        }
        patch = {
            "metadata": _unchanged(node, labels=labels, annotations=annotations),
            "spec": {field: value for field, value in spec.items() if value is not None},
        }
        return self._patch(node, "", MERGE_PATCH, patch, disrupts)

    def set_addresses(self, node: Node, addresses: Sequence[Address]) -> Node:
        # A strategic merge would collapse two addresses of one type.
        patch = {
            "metadata": _unchanged(node),
            "status": {"addresses": [each._asdict() for each in addresses]},
        }
        return self._patch(node, "/status", MERGE_PATCH, patch)

    def set_retiring(
        self, node: Node, condition: Condition | None, annotations: Edits, now: float, disrupts: bool = False
    ) -> Node:
        wire: dict[str, str] = {"$patch": "delete"}
        if condition:
            condition = condition._replace(message=printable(condition.message))
            # A caller compares the message as it was before this, so it may see a change where there is none.
            if condition == node.retiring and not annotations:
                return node
            wire = {**condition.fields(), "lastHeartbeatTime": format_time(now)}
            if node.retiring is None or node.retiring[:2] != condition[:2]:
                wire["lastTransitionTime"] = format_time(now)
        _, reason, _, kind = condition or Condition("", "", "")
        annotations = {**annotations, **kind_edits(node.annotations, reason, kind, self.installation)}
        # A merge patch would erase the other conditions.
        patch = {
            "metadata": _unchanged(node, annotations=annotations),
            "status": {"conditions": [{"type": RETIRING_CONDITION, **wire}]},
        }
        return self._patch(node, "/status", STRATEGIC_PATCH, patch, disrupts)

    def delete(self, node: Node) -> None:
        """Fails with Conflict if the Node has turned Ready, been replaced or changed in any other way."""
        options = {"preconditions": {"uid": node.uid, "resourceVersion": node.resource_version}}
        self._transport.send("DELETE", _path(node.name), body=options, gate=self._gates.destroy)

    def _patch(
        self, node: Node, subresource: str, content_type: str, patch: object, disrupts: bool = False
    ) -> Node:
        gate = self._gates.destroy if disrupts else self._gates.write
        answer = self._transport.send(
            "PATCH", _path(node.name) + subresource, body=patch, content_type=content_type, gate=gate
        )
        return decode(answer, WireNode).slim()


def _path(name: str) -> str:
    return f"{NODES}/{quote(name, safe='')}"


def _unchanged(node: Node, **edits: Edits) -> dict[str, Any]:
    guard = {"uid": node.uid, "resourceVersion": node.resource_version}
    return {**guard, **{field: dict(values) for field, values in edits.items() if values}}


def _wire_taint(taint: Taint) -> dict[str, str]:
    fields = {"key": taint.key, "effect": taint.effect, "value": taint.value, "timeAdded": taint.time_added}
    return {name: value for name, value in fields.items() if value}
