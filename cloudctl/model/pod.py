"""The few fields of a pod that a drain reads."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Pod:
    namespace: str
    name: str
    uid: str = ""
    finished: bool = False
    # True for DaemonSet and mirror pods. They would come back if evicted, so a drain leaves them.
    belongs_to_node: bool = False
    # For a pod that is being deleted: when its grace period ends.
    gone_by: float | None = None
    grace_period: float = 30.0
    created: float = 0.0
    tolerates_cordon: bool = False
    is_critical: bool = False
    claims: tuple[str, ...] = ()  # NAMESPACE/NAME of each PersistentVolumeClaim
    forbids_retirement: bool = False

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"
