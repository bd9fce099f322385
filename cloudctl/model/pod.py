"""The few fields of a pod that a drain reads, and of what a pod depends on."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from cloudctl.model.selector import Selector


class Workload(NamedTuple):
    """A pod's controller."""

    kind: str
    name: str
    uid: str = ""


@dataclass(frozen=True, slots=True)
class Pod:
    namespace: str
    name: str
    uid: str = ""
    node: str = ""
    labels: Mapping[str, str] = field(default_factory=dict, hash=False)
    workload: Workload | None = None
    finished: bool = False
    is_ready: bool = False
    trouble: str = ""  # why it has no Node, or why a container does not run
    # True for DaemonSet and mirror pods. They would come back if evicted, so a drain leaves them.
    belongs_to_node: bool = False
    # For a pod that is being deleted: when its grace period ends.
    gone_by: float | None = None
    grace_period: float = 30.0
    created: float = 0.0
    tolerates_cordon: bool = False
    is_critical: bool = False
    # NAMESPACE/NAME of its PersistentVolumeClaims. The ephemeral ones are deleted with it.
    claims: tuple[str, ...] = ()
    ephemeral_claims: tuple[str, ...] = ()
    disk_volumes: tuple[str, ...] = ()  # the kinds that keep files on the Node: emptyDir, hostPath
    opt_out: str = ""  # the annotation, if it has one
    is_safe_to_evict: bool = False  # by its own annotation

    @property
    def is_movable(self) -> bool:
        return not (self.finished or self.belongs_to_node)

    @property
    def owner(self) -> str:
        """NAMESPACE/KIND/NAME of its workload as people know it, or of itself if it has none."""
        kind, name, _ = self.workload or Workload("Pod", self.name)
        # A Deployment names each ReplicaSet after itself and this label.
        suffix = f"-{self.labels.get('pod-template-hash')}"
        if kind == "ReplicaSet" and "pod-template-hash" in self.labels and name.endswith(suffix):
            kind, name = "Deployment", name.removesuffix(suffix)
        return f"{self.namespace}/{kind}/{name}"

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"


class BoundVolume(NamedTuple):
    """A claim's PersistentVolume. Its name is empty if the claim is unbound or gone."""

    name: str = ""
    is_local: bool = False


class Attachment(NamedTuple):
    """A VolumeAttachment."""

    name: str
    uid: str
    node: str
    volume: str  # the PersistentVolume's name; empty for an inline volume


class Budget(NamedTuple):
    """A PodDisruptionBudget."""

    namespace: str
    name: str
    selector: Selector | None  # None selects no pod
    allowed: int = 0
    is_met: bool = True  # it has as many healthy pods as it wants

    def covers(self, pod: Pod) -> bool:
        return (
            pod.namespace == self.namespace
            and self.selector is not None
            and self.selector.matches(pod.labels)
        )
