"""An admin's client for a control plane that many tests or benchmarks use in turn."""

import json

from benchmarks.support.etcd import Etcd
from cloudctl.sandbox.cluster import ClusterAdmin, Object
from cloudctl.sandbox.control_plane import ControlPlane
from cloudctl.sandbox.objects import now, stamp

_NODES = "/api/v1/nodes"
# Ranges of etcd's keys, where Nodes are called minions. "0" is the character after "/", and "." after "-".
_LEFT_BEHIND = (
    ("/registry/minions/", "/registry/minions0"),
    *((f"/registry/{kind}/", f"/registry/{kind}0") for kind in ("volumeattachments", "persistentvolumes")),
    *(
        (f"/registry/{kind}/default/", f"/registry/{kind}/default0")
        for kind in ("pods", "poddisruptionbudgets", "events", "leases", "persistentvolumeclaims")
    ),
    # All but the API server's own.
    ("/registry/leases/kube-system/", "/registry/leases/kube-system/apiserver-"),
    ("/registry/leases/kube-system/apiserver.", "/registry/leases/kube-system0"),
    ("/registry/configmaps/", "/registry/configmaps/kube-system/extension-apiserver-"),
    ("/registry/configmaps/kube-system/extension-apiserver.", "/registry/configmaps/kube-system/kube-"),
    ("/registry/configmaps/kube-system/kube.", "/registry/configmaps0"),
)


class ScratchCluster(ClusterAdmin):
    def __init__(self, control_plane: ControlPlane) -> None:
        super().__init__(control_plane)
        self._etcd = Etcd(control_plane)

    def heartbeat(self, name: str) -> Object:
        """A status update that changes only the Ready condition's heartbeat time (it counts in seconds)."""
        return self._patch_condition(name, {"type": "Ready", "lastHeartbeatTime": now()})

    def delete_node(self, name: str) -> None:
        self.request("DELETE", f"{_NODES}/{name}")

    def backdate_node(self, name: str, created: float) -> None:
        """The API server lets nobody set a creation time, but it reads any JSON that etcd holds."""
        node = self.request("GET", f"{_NODES}/{name}")
        node["metadata"] |= {"creationTimestamp": stamp(created), "resourceVersion": ""}
        self._etcd.put({f"/registry/minions/{name}": json.dumps(node)})

    def service_account_token(self, namespace: str, name: str) -> str:
        path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{name}/token"
        return str(self.request("POST", path, {"spec": {"expirationSeconds": 86400}})["status"]["token"])

    def clear(self) -> None:
        """Removes what a test leaves behind, so that the next can use the same control plane."""
        self._etcd.delete(_LEFT_BEHIND)
