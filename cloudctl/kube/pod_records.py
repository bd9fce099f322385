"""Turns the API server's pods into slim records."""

import msgspec

from cloudctl.kube.decoding import Wire
from cloudctl.kube.metadata import seconds
from cloudctl.model.node import is_true
from cloudctl.model.opt_outs import SAFE_TO_EVICT, pod_opt_out
from cloudctl.model.pod import Pod, Workload
from cloudctl.runtime.memory import shared


class _Owner(Wire):
    kind: str = ""
    name: str = ""
    uid: str = ""
    controller: bool = False


class _PodMeta(Wire):
    namespace: str = ""
    name: str = ""
    uid: str = ""
    resource_version: str = ""
    creation_timestamp: str | None = None
    deletion_timestamp: str | None = None
    labels: dict[str, str] | None = None
    annotations: dict[str, str] | None = None
    owner_references: tuple[_Owner, ...] = ()


class _PodCondition(Wire):
    type: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""


class _ContainerState(Wire):
    waiting: _PodCondition | None = None


class _ContainerStatus(Wire):
    state: _ContainerState = msgspec.field(default_factory=_ContainerState)


class _PodStatus(Wire):
    phase: str = ""
    conditions: tuple[_PodCondition, ...] = ()
    init_container_statuses: tuple[_ContainerStatus, ...] = ()
    container_statuses: tuple[_ContainerStatus, ...] = ()

    @property
    def trouble(self) -> str:
        for each in self.conditions:
            if (each.type, each.status) == ("PodScheduled", "False"):
                return (each.message or each.reason)[:200]
        states = (each.state.waiting for each in (*self.init_container_statuses, *self.container_statuses))
        return next((each.reason[:200] for each in states if each), "")


class _Toleration(Wire):
    key: str = ""
    operator: str = "Equal"
    value: str = ""
    effect: str = ""

    @property
    def covers_cordon(self) -> bool:
        """An empty key or effect stands for any, and the cordon's taint has no value."""
        is_named = self.key in ("", "node.kubernetes.io/unschedulable") and self.effect in ("", "NoSchedule")
        return is_named and (self.operator == "Exists" or not self.value)


class _ClaimSource(Wire):
    claim_name: str = ""


class _Volume(Wire):
    name: str = ""
    persistent_volume_claim: _ClaimSource | None = None
    ephemeral: Wire | None = None
    empty_dir: Wire | None = None
    host_path: Wire | None = None


class _PodSpec(Wire):
    node_name: str = ""
    priority_class_name: str = ""
    termination_grace_period_seconds: int = 30
    tolerations: tuple[_Toleration, ...] = ()
    volumes: tuple[_Volume, ...] = ()


class WirePod(Wire):
    metadata: _PodMeta
    spec: _PodSpec = msgspec.field(default_factory=_PodSpec)
    status: _PodStatus = msgspec.field(default_factory=_PodStatus)

    def slim(self) -> Pod:
        metadata, spec, status = self.metadata, self.spec, self.status
        namespace, annotations = metadata.namespace, metadata.annotations or {}
        owners = (
            Workload(each.kind, each.name, each.uid) for each in metadata.owner_references if each.controller
        )
        workload = shared(next(owners, None))
        claims = (each.persistent_volume_claim for each in spec.volumes)
        on_disk = {
            "emptyDir": any(each.empty_dir for each in spec.volumes),
            "hostPath": any(each.host_path for each in spec.volumes),
        }
        return Pod(
            namespace=shared(namespace),
            name=metadata.name,
            uid=metadata.uid,
            node=shared(spec.node_name),
            labels={shared(key): shared(value) for key, value in (metadata.labels or {}).items()},
            workload=workload,
            finished=status.phase in ("Succeeded", "Failed"),
            is_ready=any((each.type, each.status) == ("Ready", "True") for each in status.conditions),
            trouble=status.trouble,
            belongs_to_node="kubernetes.io/config.mirror" in annotations
            or (workload is not None and workload.kind == "DaemonSet"),
            gone_by=seconds(metadata.deletion_timestamp),
            grace_period=spec.termination_grace_period_seconds,
            created=seconds(metadata.creation_timestamp) or 0.0,
            tolerates_cordon=any(each.covers_cordon for each in spec.tolerations),
            is_critical=spec.priority_class_name in ("system-node-critical", "system-cluster-critical"),
            claims=tuple(f"{namespace}/{each.claim_name}" for each in claims if each),
            ephemeral_claims=tuple(
                f"{namespace}/{metadata.name}-{each.name}" for each in spec.volumes if each.ephemeral
            ),
            disk_volumes=tuple(kind for kind, has in on_disk.items() if has),
            opt_out=pod_opt_out(annotations),
            is_safe_to_evict=is_true(annotations, SAFE_TO_EVICT),
        )
