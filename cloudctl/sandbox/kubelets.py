"""Stand-in kubelets. Each registers its instance's Node, and the Node's readiness follows the instance."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from cloudctl.sandbox.cluster import STRATEGIC_MERGE_PATCH, ClusterAdmin, Object
from cloudctl.sandbox.ec2.naming import INSTANCE
from cloudctl.sandbox.ec2.world import World
from cloudctl.sandbox.objects import Write, condition, now, ready_status

_NODES = "/api/v1/nodes"
_RESOURCES = {"cpu": "2", "memory": "8Gi", "ephemeral-storage": "20Gi", "pods": "110"}
_HEALTHY = ("True", "KubeletReady", "kubelet is posting ready status")
_BROKEN = ("False", "KubeletNotReady", "container runtime network not ready")
_SILENT = ("Unknown", "NodeStatusUnknown", "Kubelet stopped posting node status.")


class Member(NamedTuple):
    """An instance, and the name of its Node."""

    name: str
    instance: str


@dataclass
class _Kubelet:
    member: Member
    provider_id: str
    never_ready: bool
    labels: dict[str, str]
    addresses: list[Object]
    running: bool = False
    # A real kubelet registers once for each start, so a Node that is deleted under it stays away.
    registered: bool = False


class Kubelets:
    """Every instance with the cluster's tag has one.

    Ready is written only when an instance starts or stops, so a condition that is set by hand stays.
    """

    def __init__(self, cluster: ClusterAdmin, ec2: World, cluster_name: str) -> None:
        self.never_ready = False  # for the instances that are launched from now on
        self._cluster = cluster
        self._ec2 = ec2
        self.cluster_tag = f"kubernetes.io/cluster/{cluster_name}"
        self._kubelets: dict[str, _Kubelet] = {}  # by instance ID, under EC2's lock

    def launch(
        self,
        count: int = 1,
        *,
        labels: Mapping[str, str] = {},
        tags: Mapping[str, str] = {},
        zone: str | None = None,
        never_ready: bool = False,
    ) -> list[Member]:
        with self._ec2.lock:
            ids = self._ec2.launch(count, tags={self.cluster_tag: "owned", **tags}, zone=zone)
            return [self._install(each, labels, never_ready).member for each in ids]

    def members(self) -> list[Member]:
        """Oldest first, and those that have ended too."""
        with self._ec2.lock:
            return [each.member for each in self._kubelets.values()]

    def follow_instances(self) -> frozenset[Member]:
        """Starts and stops kubelets as their instances have. Returns those that run."""
        with self._ec2.lock:
            backend = self._ec2.backend
            instances = filter(None, map(backend.instance, backend.ids(INSTANCE)))
            running = [each.id for each in instances if each.state == "running"]
            for each in running:
                if each not in self._kubelets and self.cluster_tag in backend.tags(each):
                    self._install(each, {}, never_ready=False)
            for instance, kubelet in self._kubelets.items():
                kubelet.running = instance in running
                kubelet.registered &= kubelet.running
            return frozenset(each.member for each in self._kubelets.values() if each.running)

    def own(self, nodes: Mapping[str, Object]) -> dict[str, Object]:
        """The Nodes that a kubelet here stands behind. One that was made by hand has none."""
        with self._ec2.lock:
            known = {(each.member.name, each.provider_id) for each in self._kubelets.values()}
        return {name: node for name, node in nodes.items() if (name, node["spec"].get("providerID")) in known}

    def writes(self, nodes: Mapping[str, Object]) -> Iterator[tuple[str, Write]]:
        """Each with the name of its Node."""
        with self._ec2.lock:
            kubelets = list(self._kubelets.values())
        for kubelet in kubelets:
            node = nodes.get(kubelet.member.name)
            if node and node["spec"].get("providerID") != kubelet.provider_id:
                continue  # the address was reused, and another instance's Node has the name
            if kubelet.running and not kubelet.registered:
                yield kubelet.member.name, partial(self._register, kubelet, node)
            elif node and not kubelet.running and ready_status(node) != "Unknown":
                yield kubelet.member.name, partial(self._report, node, *_SILENT)

    def _install(self, instance: str, labels: Mapping[str, str], never_ready: bool) -> _Kubelet:
        facts = self._ec2.describe(instance)
        name = facts["private_dns_name"]
        usual = {
            "kubernetes.io/hostname": name,
            "kubernetes.io/os": "linux",
            "kubernetes.io/arch": "amd64",
            "node.kubernetes.io/instance-type": facts["instance_type"],
            "topology.kubernetes.io/region": self._ec2.region,
            "topology.kubernetes.io/zone": facts["zone"],
            "topology.k8s.aws/zone-id": facts["zone_id"],
        }
        addresses = {"InternalIP": facts["private_ip"], "InternalDNS": name, "Hostname": name}
        kubelet = self._kubelets[instance] = _Kubelet(
            Member(name, instance),
            self._ec2.provider_id(instance),
            never_ready or self.never_ready,
            usual | dict(labels),
            [{"type": kind, "address": address} for kind, address in addresses.items() if address],
        )
        return kubelet

    def _register(self, kubelet: _Kubelet, node: Object | None) -> None:
        health = _BROKEN if kubelet.never_ready else _HEALTHY
        if node:
            self._report(node, *health)
        else:
            status = {
                "conditions": [_ready(*health)],
                "addresses": kubelet.addresses,
                "capacity": _RESOURCES,
                "allocatable": _RESOURCES,
            }
            metadata = {"name": kubelet.member.name, "labels": kubelet.labels}
            spec = {"providerID": kubelet.provider_id}
            self._cluster.request("POST", _NODES, {"metadata": metadata, "spec": spec, "status": status})
        kubelet.registered = True

    def _report(self, node: Object, status: str, reason: str, message: str) -> None:
        patch = {"status": {"conditions": [_ready(status, reason, message)]}}
        self._cluster.request(
            "PATCH", f"{_NODES}/{node['metadata']['name']}/status", patch, STRATEGIC_MERGE_PATCH
        )


def _ready(status: str, reason: str, message: str) -> Object:
    return condition("Ready", status, reason) | {"message": message, "lastHeartbeatTime": now()}
