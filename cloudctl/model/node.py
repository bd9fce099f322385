"""The few fields of a Node that the controllers read."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import ClassVar, Literal, NamedTuple

IGNORE_ANNOTATION = "cloudctl/ignore"
ADDED_ANNOTATION = "cloudctl/added"
RETIREMENT_ANNOTATION = "cloudctl/retirement"
REQUEST_ANNOTATION = "cloudctl/request"
INTERRUPTION_ANNOTATION = "cloudctl/interruption"
PROVIDED_IP_ANNOTATION = "alpha.kubernetes.io/provided-node-ip"
RETIRE_LABEL = "node-restriction.kubernetes.io/cloudctl-retire"
RETIRE_MANAGER = "cloudctl-retire"  # the field manager of `cloudctl retire`
RETIRING_CONDITION = "Retiring"

_CONTROL_PLANE_LABELS = tuple(
    f"node-role.kubernetes.io/{role}" for role in ("control-plane", "master", "etcd")
)
# RKE1 spells the role without the hyphen.
_CONTROL_PLANE_LABELS += ("node-role.kubernetes.io/controlplane",)


def is_true(annotations: Mapping[str, str], key: str) -> bool:
    return annotations.get(key, "").strip().lower() == "true"


class Taint(NamedTuple):
    key: str
    effect: str
    value: str = ""
    time_added: str | None = None


class Address(NamedTuple):
    type: str
    address: str


ConditionKind = Literal["", "automatic", "refused", "stopped"]


class Condition(NamedTuple):
    status: str
    reason: str
    message: str
    # What the reason does not say: that no operator asked, that it is a refusal, or that a roll has stopped.
    kind: ConditionKind = ""

    def fields(self) -> dict[str, str]:
        """Those that Kubernetes has."""
        return {"status": self.status, "reason": self.reason, "message": self.message}


@dataclass(frozen=True, slots=True)
class Node:
    """Times are seconds since the epoch."""

    kind: ClassVar[str] = "Node"

    name: str
    uid: str
    resource_version: str = ""
    created: float = 0.0
    deleting: bool = False
    labels: Mapping[str, str] = field(default_factory=dict)
    annotations: Mapping[str, str] = field(default_factory=dict)
    provider_id: str = ""
    unschedulable: bool = False
    taints: tuple[Taint, ...] = ()
    addresses: tuple[Address, ...] = ()
    # The Ready condition's status: "True", "False", "Unknown", or "" if there is no such condition.
    ready: str = ""
    ready_changed: float | None = None
    not_ready_reason: str = ""  # the Ready condition's reason and message, while it is not True
    retiring: Condition | None = None
    conditions: tuple[tuple[str, str], ...] = ()  # the type and status of each but `Retiring`
    boot_id: str = ""  # to spare memory, only while it is not Ready or has a retirement's record
    label_has_asker: bool = False  # `cloudctl retire` was the last to write its label and its annotation

    @property
    def is_ready(self) -> bool:
        return self.ready == "True"

    @property
    def kubelet_reports(self) -> bool:
        """Only a living kubelet writes True or False; the control plane writes Unknown when it stops."""
        return self.ready in ("True", "False")

    @property
    def is_ignored(self) -> bool:
        return is_true(self.annotations, IGNORE_ANNOTATION)

    @property
    def is_control_plane(self) -> bool:
        return any(label in self.labels for label in _CONTROL_PLANE_LABELS)

    @property
    def control_plane_roles(self) -> set[str]:
        """etcd and the API servers can be on different Nodes, and each must keep its majority."""
        held = (label for label in _CONTROL_PLANE_LABELS if label in self.labels)
        return {"etcd" if label.endswith("/etcd") else "control-plane" for label in held}

    def has_taint(self, key: str) -> bool:
        return any(taint.key == key for taint in self.taints)

    def grace_left(self, grace_period: float, now: float) -> float:
        """Seconds until the Node turns old; zero once it has."""
        return max(0.0, self.created + grace_period - now)
