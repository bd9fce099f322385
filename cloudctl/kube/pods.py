"""Lists pods and evicts them."""

from collections.abc import Mapping

from cloudctl.kube.decoding import pages
from cloudctl.kube.pod_records import WirePod
from cloudctl.kube.transport import Transport
from cloudctl.model.errors import Conflict, NotFound
from cloudctl.model.pod import Pod
from cloudctl.runtime.gate import WriteGate
from cloudctl.runtime.informer import RecordPage

PODS = "/api/v1/pods"
_FROM_CACHE = {"resourceVersion": "0"}


class PodApi:
    def __init__(self, transport: Transport, gate: WriteGate) -> None:
        self._transport = transport
        self._gate = gate

    def on_node(self, name: str, *, cached: bool = False) -> list[Pod]:
        return self.list_on_node(name, cached=cached).records

    def list_on_node(self, name: str, *, cached: bool = False) -> RecordPage[Pod]:
        """The server's cache is indexed by Node, but may lag. An exact list can read all pods in etcd."""
        return self._list(PODS, {"fieldSelector": f"spec.nodeName={name}"} | (_FROM_CACHE if cached else {}))

    def pending(self, namespace: str) -> list[Pod]:
        query = {"fieldSelector": "status.phase=Pending", **_FROM_CACHE}
        return self._list(f"/api/v1/namespaces/{namespace}/pods", query).records

    def labelled(self, namespace: str, selector: str) -> list[Pod]:
        return self._list(f"/api/v1/namespaces/{namespace}/pods", {"labelSelector": selector}).records

    def _list(self, path: str, query: Mapping[str, str]) -> RecordPage[Pod]:
        records: list[Pod] = []
        for page in pages(self._transport, path, WirePod, query):
            records += (each.slim() for each in page.items or ())
        return RecordPage(records, page.metadata.resource_version)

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
