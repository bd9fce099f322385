"""Stand-in kubelets. Each registers its instance's Node, and the Node's readiness follows the instance."""

import uuid
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial

from cloudctl.sandbox.autoscaling.group import GROUP_TAG
from cloudctl.sandbox.cluster import STRATEGIC_MERGE_PATCH, ClusterAdmin, Object
from cloudctl.sandbox.ec2 import Ec2Server
from cloudctl.sandbox.ec2.naming import INSTANCE
from cloudctl.sandbox.guests import Flaw, Member
from cloudctl.sandbox.objects import Write, ready_status, stamp

GROUP_LABEL = "sandbox.cloudctl/group"
IMAGE_LABEL = "sandbox.cloudctl/image"

_NODES = "/api/v1/nodes"
_RESOURCES = {"cpu": "2", "memory": "8Gi", "ephemeral-storage": "20Gi", "pods": "110"}
_HEALTHY = ("True", "KubeletReady", "kubelet is posting ready status")
_BROKEN = ("False", "KubeletNotReady", "container runtime network not ready")
_SILENT = ("Unknown", "NodeStatusUnknown", "Kubelet stopped posting node status.")
_BOOTED = "cloud-init: running the user data\nsystemd: Starting kubelet.service\n"
_JOINED = "kubelet: registered the node\n"
_NOT_JOINED = (
    "kubelet: failed to load /etc/kubernetes/kubelet.conf: no such file\nsystemd: kubelet.service failed\n"
)


@dataclass
class _Boot:
    id: str
    reboots: int  # the instance's count when it began
    done_at: float
    is_healthy: bool
    is_done: bool = False
    # A real kubelet registers once for each start, so a Node that is deleted under it stays away.
    registered: bool = False


@dataclass
class _Kubelet:
    member: Member
    provider_id: str
    flaw: Flaw
    labels: dict[str, str]
    addresses: list[Object]
    boot: _Boot | None = None  # while the instance runs

    @property
    def live_boot(self) -> _Boot | None:
        return self.boot if self.boot and self.boot.is_done and self.flaw != "never-joins" else None


class Kubelets:
    """Every instance with the cluster's tag has one.

    Ready is written only when an instance boots or stops, so a condition that is set by hand stays.
    """

    def __init__(self, cluster: ClusterAdmin, ec2: Ec2Server, cluster_name: str) -> None:
        # Both hold for the boots that are seen to begin from now on. The time goes by Auto Scaling's clock.
        self.boot_time = 0.0
        self.reboot_heals = True
        self.ec2 = ec2
        self.cluster_tag = f"kubernetes.io/cluster/{cluster_name}"
        self._cluster = cluster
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
        with self.ec2.lock:
            ids = self.ec2.launch(count, tags={self.cluster_tag: "owned", **tags}, zone=zone)
            for each in ids:
                self.ec2.guests[each].labels = dict(labels)
            return [self._install(each, "never-ready" if never_ready else "").member for each in ids]

    def members(self) -> list[Member]:
        """Oldest first, and those that have ended too."""
        with self.ec2.lock:
            return [each.member for each in self._kubelets.values()]

    def follow_instances(self) -> frozenset[str]:
        """Starts and stops kubelets as their instances have. Returns the boot IDs of those that run."""
        with self.ec2.lock:
            backend = self.ec2.backend
            instances = filter(None, map(backend.instance, backend.ids(INSTANCE)))
            running = dict.fromkeys(each.id for each in instances if each.state == "running")
            for each in running:
                if each not in self._kubelets and self.cluster_tag in backend.tags(each):
                    self._install(each)
            for instance, kubelet in self._kubelets.items():
                kubelet.boot = self._follow_boot(kubelet) if instance in running else None
            return frozenset(each.live_boot.id for each in self._kubelets.values() if each.live_boot)

    def barren(self) -> set[str]:
        """The names of the Nodes on which no pod starts."""
        with self.ec2.lock:
            return {each.member.name for each in self._kubelets.values() if each.flaw == "pods-never-start"}

    def own(self, nodes: Mapping[str, Object]) -> dict[str, Object]:
        """The Nodes that a kubelet here stands behind. One that was made by hand has none."""
        with self.ec2.lock:
            known = {(each.member.name, each.provider_id) for each in self._kubelets.values()}
        return {name: node for name, node in nodes.items() if (name, node["spec"].get("providerID")) in known}

    def writes(self, nodes: Mapping[str, Object]) -> Iterator[tuple[str, Write]]:
        """Each with the name of its Node."""
        with self.ec2.lock:
            kubelets = list(self._kubelets.values())
        for kubelet in kubelets:
            node = nodes.get(kubelet.member.name)
            if node and node["spec"].get("providerID") != kubelet.provider_id:
                continue  # the address was reused, and another instance's Node has the name
            boot = kubelet.live_boot
            if boot and not boot.registered:
                yield kubelet.member.name, partial(self._register, kubelet, boot, node)
            elif node and not boot and ready_status(node) != "Unknown":
                yield (
                    kubelet.member.name,
                    partial(self._report, node, {"conditions": [self._ready(*_SILENT)]}),
                )

    def _follow_boot(self, kubelet: _Kubelet) -> _Boot:
        guest, boot, now = (
            self.ec2.guests[kubelet.member.instance],
            kubelet.boot,
            self.ec2.autoscaling.clock(),
        )
        if not boot or boot.reboots != guest.reboots:
            is_healthy = kubelet.flaw != "never-ready" and (not boot or self.reboot_heals)
            boot = _Boot(str(uuid.uuid4()), guest.reboots, now + self.boot_time, is_healthy)
        if not boot.is_done and now >= boot.done_at:
            boot.is_done = True
            guest.console += _BOOTED + (_NOT_JOINED if kubelet.flaw == "never-joins" else _JOINED)
        return boot

    def _install(self, instance: str, flaw: Flaw = "") -> _Kubelet:
        facts = self.ec2.describe(instance)
        name = facts["private_dns_name"]
        usual = {
            "kubernetes.io/hostname": name,
            "kubernetes.io/os": "linux",
            "kubernetes.io/arch": "amd64",
            "node.kubernetes.io/instance-type": facts["instance_type"],
            "topology.kubernetes.io/region": self.ec2.region,
            "topology.kubernetes.io/zone": facts["zone"],
            "topology.k8s.aws/zone-id": facts["zone_id"],
        }
        if group := self.ec2.tags(instance).get(GROUP_TAG):
            usual[GROUP_LABEL] = group
        if image := self.ec2.images.get(facts["image"]):
            usual[IMAGE_LABEL], flaw = image
        addresses = {"InternalIP": facts["private_ip"], "InternalDNS": name, "Hostname": name}
        kubelet = self._kubelets[instance] = _Kubelet(
            Member(name, instance),
            self.ec2.provider_id(instance),
            flaw,
            usual | self.ec2.guests[instance].labels,
            [{"type": kind, "address": address} for kind, address in addresses.items() if address],
        )
        return kubelet

    def _register(self, kubelet: _Kubelet, boot: _Boot, node: Object | None) -> None:
        health = _HEALTHY if boot.is_healthy else _BROKEN
        status: Object = {"conditions": [self._ready(*health)], "nodeInfo": {"bootID": boot.id}}
        if node:
            self._report(node, status)
        else:
            status |= {"addresses": kubelet.addresses, "capacity": _RESOURCES, "allocatable": _RESOURCES}
            metadata = {"name": kubelet.member.name, "labels": kubelet.labels}
            spec = {"providerID": kubelet.provider_id}
            self._cluster.request("POST", _NODES, {"metadata": metadata, "spec": spec, "status": status})
        boot.registered = True

    def _report(self, node: Object, status: Object) -> None:
        path = f"{_NODES}/{node['metadata']['name']}/status"
        self._cluster.request("PATCH", path, {"status": status}, STRATEGIC_MERGE_PATCH)

    def _ready(self, status: str, reason: str, message: str) -> Object:
        times = dict.fromkeys(("lastHeartbeatTime", "lastTransitionTime"), stamp(self.ec2.now()))
        return {"type": "Ready", "status": status, "reason": reason, "message": message, **times}
