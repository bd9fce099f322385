"""Running pods, as a Deployment's are."""

from typing import NamedTuple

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


def start(cluster: ClusterAdmin, pod: Pod) -> None:
    spec = {
        "nodeName": pod.node,
        # No kubelet runs, so only a pod without a grace period is gone once it is evicted.
        "terminationGracePeriodSeconds": 0,
        "containers": [{"name": "web", "image": "registry.example/web:v1"}],
    }
    metadata = {"name": pod.name, "labels": {"app": "web"}, "ownerReferences": [_OWNER]}
    cluster.request("POST", PODS, {"metadata": metadata, "spec": spec})
    status = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
    cluster.request("PATCH", f"{PODS}/{pod.name}/status", {"status": status})


def evict(cluster: ClusterAdmin, pod: Pod) -> None:
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod.name}}
    cluster.request("POST", f"{PODS}/{pod.name}/eviction", eviction)
