"""Deployments and disruption budgets in the default namespace. Each selects pods by `app`, its own name."""

from collections.abc import Iterable, Mapping, Sequence

from cloudctl.sandbox.cluster import ClusterAdmin, ClusterError, Object
from cloudctl.sandbox.objects import is_being_deleted, ready_status
from cloudctl.sandbox.pod_runner import STOP_SECONDS

_DEFAULT = "/api/v1/namespaces/default"
_APPS = "/apis/apps/v1/namespaces/default"
_BUDGETS = "/apis/policy/v1/namespaces/default/poddisruptionbudgets"
# Owners come before what they own.
_KINDS = (
    ("/apis/apps/v1", "deployments"),
    ("/apis/apps/v1", "statefulsets"),
    ("/apis/apps/v1", "daemonsets"),
    ("/apis/apps/v1", "replicasets"),
    ("/apis/apps/v1", "controllerrevisions"),
    ("/apis/policy/v1", "poddisruptionbudgets"),
    ("/api/v1", "pods"),
)


def count_ready(pods: Iterable[Object], app: str) -> int:
    """As a budget counts them: a pod that is being deleted is not healthy, even while it is Ready."""
    return sum(
        ready_status(pod) == "True" and not is_being_deleted(pod)
        for pod in pods
        if pod["metadata"]["namespace"] == "default" and pod["metadata"].get("labels", {}).get("app") == app
    )


class Workloads:
    def __init__(self, cluster: ClusterAdmin) -> None:
        self._cluster = cluster

    def add_deployment(
        self,
        name: str,
        replicas: int = 1,
        *,
        tolerations: Sequence[Mapping[str, object]] = (),
        priority_class: str = "",
        node_selector: Mapping[str, str] = {},
        annotations: Mapping[str, str] = {},
        stop_seconds: int = 0,
        cpu: str = "",
        **pod_spec: object,
    ) -> None:
        """`annotations` go on the pods, and `pod_spec` replaces fields of their spec."""
        self.add_service_account()
        template = {
            "metadata": {
                "labels": {"app": name},
                "annotations": {STOP_SECONDS: str(stop_seconds), **annotations},
            },
            "spec": {
                "containers": [
                    {"name": "main", "image": "none", "resources": {"requests": {"cpu": cpu} if cpu else {}}}
                ],
                "tolerations": [dict(each) for each in tolerations],
                "priorityClassName": priority_class,
                "nodeSelector": dict(node_selector),
                **pod_spec,
            },
        }
        spec = {"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template}
        self._cluster.request("POST", f"{_APPS}/deployments", {"metadata": {"name": name}, "spec": spec})

    def add_budget(
        self, name: str, *, min_available: int | str | None = None, max_unavailable: int | str | None = None
    ) -> None:
        limits = {"minAvailable": min_available, "maxUnavailable": max_unavailable}
        spec = {"selector": {"matchLabels": {"app": name}}, **limits}
        self._cluster.request("POST", _BUDGETS, {"metadata": {"name": name}, "spec": spec})

    def budget_status(self, name: str) -> Object:
        return dict(self._cluster.request("GET", f"{_BUDGETS}/{name}")["status"])

    def pods(self, name: str, node: str | None = None) -> list[Object]:
        pods = self._cluster.request("GET", f"{_DEFAULT}/pods?labelSelector=app%3D{name}")["items"]
        return [pod for pod in pods if node is None or pod["spec"].get("nodeName") == node]

    def ready(self, name: str) -> int:
        return count_ready(self.pods(name), name)

    def clear(self) -> None:
        """Removes the workloads of every namespace. Their controllers must have been stopped."""
        for api, kind in _KINDS:
            items = self._cluster.request("GET", f"{api}/{kind}")["items"]
            for namespace in {each["metadata"]["namespace"] for each in items}:
                self._cluster.request("DELETE", f"{api}/namespaces/{namespace}/{kind}?gracePeriodSeconds=0")

    def add_service_account(self) -> None:
        # Admission refuses pods until it exists, and their ReplicaSet would back off.
        try:
            self._cluster.request("POST", f"{_DEFAULT}/serviceaccounts", {"metadata": {"name": "default"}})
        except ClusterError as error:
            if error.status != 409:
                raise
