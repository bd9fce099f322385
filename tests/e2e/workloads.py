"""The pods that the test drains."""

from cloudctl.sandbox.cluster import ClusterAdmin, Object
from tests.e2e.images import BASE_IMAGE

_BUDGETS = "/apis/policy/v1/namespaces/default/poddisruptionbudgets"


def deploy(api: ClusterAdmin, name: str, replicas: int, **pod_spec: object) -> None:
    labels = {"app": name}
    container = {"name": name, "image": BASE_IMAGE, "imagePullPolicy": "Never"}
    # There is no pod network. As a container's first process, `sleep` ignores SIGTERM.
    common = {"containers": [container], "hostNetwork": True, "terminationGracePeriodSeconds": 2}
    spec = {
        "replicas": replicas,
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": common | pod_spec},
    }
    api.request(
        "POST", "/apis/apps/v1/namespaces/default/deployments", {"metadata": {"name": name}, "spec": spec}
    )


def add_budget(api: ClusterAdmin, name: str, min_available: int) -> None:
    spec = {"minAvailable": min_available, "selector": {"matchLabels": {"app": name}}}
    api.request("POST", _BUDGETS, {"metadata": {"name": name}, "spec": spec})


def serving(api: ClusterAdmin, name: str) -> list[Object]:
    """The Deployment's pods that are Ready and not being deleted."""
    pods = api.request("GET", "/api/v1/namespaces/default/pods")["items"]
    return [
        pod
        for pod in pods
        if pod["metadata"]["labels"]["app"] == name
        and "deletionTimestamp" not in pod["metadata"]
        and any((c["type"], c["status"]) == ("Ready", "True") for c in pod["status"].get("conditions", []))
    ]


def hosts(api: ClusterAdmin, name: str) -> list[str]:
    return [pod["spec"]["nodeName"] for pod in serving(api, name)]
