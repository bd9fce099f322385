"""Running pods, as a Deployment's are."""

from collections.abc import Iterable
from typing import NamedTuple

from benchmarks.nodes import Machine
from cloudctl.sandbox.cluster import ClusterAdmin

PODS = "/api/v1/namespaces/default/pods"

_OWNER = {
    "apiVersion": "apps/v1",
    "kind": "ReplicaSet",
    "name": "web",
    "uid": "00000000-0000-4000-8000-000000000000",
    "controller": True,
}


class Pod(NamedTuple):
    name: str
    node: str
    # No kubelet runs, so only a pod without a grace period is gone once it is evicted.
    grace_period: int = 0


def on(machines: Iterable[Machine], each: int, grace_period: int = 0) -> list[Pod]:
    return [
        Pod(f"web-{machine.ip.replace('.', '-')}-{number}", machine.name, grace_period)
        for machine in machines
        for number in range(each)
    ]


def create(cluster: ClusterAdmin, pod: Pod) -> None:
    """It is bound, and stays Pending."""
    spec = {
        "nodeName": pod.node,
        "terminationGracePeriodSeconds": pod.grace_period,
        "containers": [{"name": "web", "image": "registry.example/web:v1"}],
    }
    metadata = {"name": pod.name, "labels": {"app": "web"}, "ownerReferences": [_OWNER]}
    cluster.request("POST", PODS, {"metadata": metadata, "spec": spec})


def start(cluster: ClusterAdmin, pod: Pod) -> None:
    create(cluster, pod)
    status = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
    cluster.request("PATCH", f"{PODS}/{pod.name}/status", {"status": status})


def evict(cluster: ClusterAdmin, pod: Pod) -> None:
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod.name}}
    cluster.request("POST", f"{PODS}/{pod.name}/eviction", eviction)


def remove(cluster: ClusterAdmin, name: str) -> None:
    cluster.request("DELETE", f"{PODS}/{name}?gracePeriodSeconds=0")


def being_deleted(cluster: ClusterAdmin) -> dict[str, bool]:
    """For each pod, by its name."""
    found = (each["metadata"] for each in cluster.request("GET", PODS)["items"])
    return {each["name"]: "deletionTimestamp" in each for each in found}
