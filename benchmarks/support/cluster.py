"""An admin's client for a control plane that many tests or benchmarks use in turn."""

from urllib.parse import urlencode

from cloudctl.sandbox.cluster import ClusterAdmin, Object
from cloudctl.sandbox.objects import now

_NODES = "/api/v1/nodes"
_DEFAULT = "/api/v1/namespaces/default"


class ScratchCluster(ClusterAdmin):
    def heartbeat(self, name: str) -> Object:
        """A status update that changes only the Ready condition's heartbeat time (it counts in seconds)."""
        return self._patch_condition(name, {"type": "Ready", "lastHeartbeatTime": now()})

    def delete_node(self, name: str) -> None:
        self.request("DELETE", f"{_NODES}/{name}")

    def service_account_token(self, namespace: str, name: str) -> str:
        path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{name}/token"
        return str(self.request("POST", path, {"spec": {"expirationSeconds": 86400}})["status"]["token"])

    def clear(self) -> None:
        """Removes what a test leaves behind, so that the next can use the same control plane."""
        for collection in (_NODES, f"{_DEFAULT}/pods"):
            deleted = self.request("DELETE", f"{collection}?gracePeriodSeconds=0")
            for item in deleted.get("items") or ():
                if item["metadata"].get("finalizers"):
                    path = f"{collection}/{item['metadata']['name']}"
                    self._unless_gone("PATCH", path, {"metadata": {"finalizers": None}})
        self.request("DELETE", "/apis/policy/v1/namespaces/default/poddisruptionbudgets")
        query = urlencode({"labelSelector": "!apiserver.kubernetes.io/identity"})
        for namespace in ("kube-system", "default"):
            self.request("DELETE", f"/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases?{query}")
        for item in self._list("/api/v1/configmaps?labelSelector=cloudctl/state"):
            self._unless_gone(
                "DELETE", "/api/v1/namespaces/{namespace}/configmaps/{name}".format_map(item["metadata"])
            )
        self.request("DELETE", f"{_DEFAULT}/events")
