"""Turns the API server's Nodes into slim records."""

from typing import Any

import msgspec

from cloudctl.kube.decoding import Wire, decode
from cloudctl.kube.metadata import ObjectMeta, seconds
from cloudctl.model.condition_kind import read_kind
from cloudctl.model.node import (
    REQUEST_ANNOTATION,
    RETIRE_LABEL,
    RETIRE_MANAGER,
    RETIREMENT_ANNOTATION,
    RETIRING_CONDITION,
    Address,
    Condition,
    Node,
    Taint,
)
from cloudctl.runtime.memory import shared


class _Taint(Wire):
    key: str = ""
    effect: str = ""
    value: str = ""
    time_added: str | None = None


class _NodeSpec(Wire):
    provider_id: str = msgspec.field(name="providerID", default="")
    unschedulable: bool = False
    taints: tuple[_Taint, ...] = ()


class _Condition(Wire):
    type: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""
    last_transition_time: str | None = None


class _Address(Wire):
    type: str = ""
    address: str = ""


class _NodeInfo(Wire):
    boot_id: str = msgspec.field(name="bootID", default="")


class _NodeStatus(Wire):
    node_info: _NodeInfo = msgspec.field(default_factory=_NodeInfo)
    conditions: tuple[_Condition, ...] = ()
    addresses: tuple[_Address, ...] = ()


class _ManagedFields(Wire):
    manager: str = ""
    fields_v1: dict[str, Any] = {}  # noqa: RUF012


class _NodeMeta(ObjectMeta):
    # It is much of a Node's size and is seldom needed, so it is left undecoded.
    managed_fields: msgspec.Raw = msgspec.Raw(b"[]")

    def label_has_asker(self) -> bool:
        """The API server notes who last changed each field."""
        if not (RETIRE_LABEL in self.labels and REQUEST_ANNOTATION in self.annotations):
            return False
        managers = decode(self.managed_fields, list[_ManagedFields])
        owned = (each.fields_v1.get("f:metadata", {}) for each in managers if each.manager == RETIRE_MANAGER)
        return any(
            f"f:{RETIRE_LABEL}" in each.get("f:labels", ())
            and f"f:{REQUEST_ANNOTATION}" in each.get("f:annotations", ())
            for each in owned
        )


class WireNode(Wire):
    metadata: _NodeMeta
    spec: _NodeSpec = msgspec.field(default_factory=_NodeSpec)
    status: _NodeStatus = msgspec.field(default_factory=_NodeStatus)

    def slim(self) -> Node:
        metadata = self.metadata
        conditions = {condition.type: condition for condition in self.status.conditions}
        ready = conditions.get("Ready") or _Condition()
        retiring = conditions.pop(RETIRING_CONDITION, None)
        may_reboot = ready.status != "True" or RETIREMENT_ANNOTATION in metadata.annotations
        return Node(
            name=shared(metadata.name),  # a label and two addresses usually repeat it
            uid=metadata.uid,
            resource_version=metadata.resource_version,
            created=seconds(metadata.creation_timestamp) or 0.0,
            deleting=metadata.deletion_timestamp is not None,
            labels=metadata.slim_labels(),
            annotations=metadata.slim_annotations(),
            provider_id=self.spec.provider_id,
            unschedulable=self.spec.unschedulable,
            taints=tuple(Taint(t.key, t.effect, t.value, t.time_added) for t in self.spec.taints),
            addresses=tuple(
                Address(shared(each.type), shared(each.address)) for each in self.status.addresses
            ),
            ready=shared(ready.status),
            ready_changed=seconds(ready.last_transition_time),
            not_ready_reason=""
            if ready.status == "True"
            else ": ".join(filter(None, (ready.reason, ready.message)))[:400],
            conditions=shared(tuple((kind, each.status) for kind, each in conditions.items())),
            boot_id=self.status.node_info.boot_id if may_reboot else "",
            label_has_asker=metadata.label_has_asker(),
            retiring=Condition(
                retiring.status,
                retiring.reason,
                retiring.message,
                read_kind(metadata.annotations, retiring.reason),
            )
            if retiring
            else None,
        )
