"""Lists a Node's pods and evicts them."""

from cloudctl.kube.decoding import Wire, items
from cloudctl.kube.transport import Transport
from cloudctl.model.errors import Conflict, NotFound
from cloudctl.model.node import DO_NOT_RETIRE_ANNOTATION, is_true
from cloudctl.model.pod import Pod
from cloudctl.model.timestamps import parse_time
from cloudctl.runtime.gate import WriteGate


class _Owner(Wire):
    kind: str = ""
    controller: bool = False


class _PodMeta(Wire):
    namespace: str
    name: str
    uid: str
    creation_timestamp: str | None = None
    deletion_timestamp: str | None = None
    annotations: dict[str, str] | None = None
    owner_references: tuple[_Owner, ...] = ()


class _PodStatus(Wire):
    phase: str = ""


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


class _PodSpec(Wire):
    priority_class_name: str = ""
    termination_grace_period_seconds: int = 30
    tolerations: tuple[_Toleration, ...] = ()
    volumes: tuple[_Volume, ...] = ()


class _WirePod(Wire):
    metadata: _PodMeta
    spec: _PodSpec
    status: _PodStatus

    def slim(self) -> Pod:
        metadata = self.metadata
        is_mirror = "kubernetes.io/config.mirror" in (metadata.annotations or {})
        is_daemon = any(owner.controller and owner.kind == "DaemonSet" for owner in metadata.owner_references)
        claims = (
            each.persistent_volume_claim.claim_name
            if each.persistent_volume_claim
            else f"{metadata.name}-{each.name}"
            for each in self.spec.volumes
            if each.persistent_volume_claim or each.ephemeral is not None
        )
        return Pod(
            created=parse_time(metadata.creation_timestamp) if metadata.creation_timestamp else 0.0,
            tolerates_cordon=any(each.covers_cordon for each in self.spec.tolerations),
            grace_period=self.spec.termination_grace_period_seconds,
            is_critical=self.spec.priority_class_name in ("system-node-critical", "system-cluster-critical"),
            claims=tuple(f"{metadata.namespace}/{each}" for each in claims),
            forbids_retirement=is_true(metadata.annotations or {}, DO_NOT_RETIRE_ANNOTATION),
            namespace=metadata.namespace,
            name=metadata.name,
            uid=metadata.uid,
            finished=self.status.phase in ("Succeeded", "Failed"),
            belongs_to_node=is_mirror or is_daemon,
            gone_by=parse_time(metadata.deletion_timestamp) if metadata.deletion_timestamp else None,
        )


class PodApi:
    def __init__(self, transport: Transport, gate: WriteGate) -> None:
        self._transport = transport
        self._gate = gate

    def on_node(self, name: str, *, cached: bool = False) -> list[Pod]:
        """The server's cache is indexed by Node, but may lag. An exact list can read all pods in etcd."""
        query = {"fieldSelector": f"spec.nodeName={name}"} | ({"resourceVersion": "0"} if cached else {})
        return [pod.slim() for pod in items(self._transport, "/api/v1/pods", _WirePod, query)]

    def evict(self, pod: Pod) -> bool:
        """Raises Throttled while a disruption budget blocks it. False if the pod is gone or replaced."""
        eviction = {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"namespace": pod.namespace, "name": pod.name},
            "deleteOptions": {"preconditions": {"uid": pod.uid}},
        }
        return self._send("POST", pod, "/eviction", eviction)

    def delete(self, pod: Pod) -> bool:
        """Goes past any budget, and gives the pod its own grace period. False as for `evict`."""
        return self._send("DELETE", pod, "", {"preconditions": {"uid": pod.uid}})

    def _send(self, method: str, pod: Pod, subresource: str, body: object) -> bool:
        path = f"/api/v1/namespaces/{pod.namespace}/pods/{pod.name}{subresource}"
        try:
            self._transport.send(method, path, body=body, gate=self._gate)
        except (NotFound, Conflict):
            return False
        return True
