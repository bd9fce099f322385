"""An admin's client for the local API server. It plays the kubelet, which the sandbox does not run."""

import json
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import Any
from urllib.parse import urlencode

import urllib3

from cloudctl.model.errors import CloudctlError
from cloudctl.sandbox.control_plane import ControlPlane

Object = dict[str, Any]

MERGE_PATCH = "application/merge-patch+json"
STRATEGIC_MERGE_PATCH = "application/strategic-merge-patch+json"

_NODES = "/api/v1/nodes"
_DEFAULT = "/api/v1/namespaces/default"
_READY_REASONS = {"True": "KubeletReady", "False": "KubeletNotReady", "Unknown": "NodeStatusUnknown"}


class ClusterError(CloudctlError):
    """The API server refused a request. `status` is its HTTP status, or 0 if it did not answer."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class ClusterAdmin:
    def __init__(self, control_plane: ControlPlane) -> None:
        self._url = control_plane.url
        self._authorization = f"Bearer {control_plane.admin_token}"
        self._http = urllib3.PoolManager(
            maxsize=16,
            ca_certs=str(control_plane.certificate),
            retries=False,
            timeout=urllib3.Timeout(connect=10, read=120),
        )

    def request(self, method: str, path: str, body: object = None, content_type: str | None = None) -> Object:
        """One request. A PATCH is a merge patch unless `content_type` says otherwise."""
        headers = {
            "Authorization": self._authorization,
            "Accept": "application/json",
            "Content-Type": content_type or (MERGE_PATCH if method == "PATCH" else "application/json"),
        }
        data = None if body is None else json.dumps(body).encode()
        try:
            response = self._http.request(method, self._url + path, body=data, headers=headers)
        except urllib3.exceptions.HTTPError as error:
            raise ClusterError(f"{method} {path}: {error}", 0) from error
        try:
            answer: Object = json.loads(response.data)
        except ValueError:
            answer = {"message": response.data.decode(errors="replace")}
        if response.status >= 300:
            raise ClusterError(f"{method} {path}: {response.status} {answer.get('message')}", response.status)
        return answer

    def add_node(
        self,
        name: str,
        provider_id: str = "",
        *,
        ready: str | None = "True",
        labels: Mapping[str, str] | None = None,
        annotations: Mapping[str, str] | None = None,
        taints: Iterable[Mapping[str, str]] | None = None,
        finalizers: Iterable[str] | None = None,
        addresses: Iterable[Mapping[str, str]] | None = None,
    ) -> Object:
        """Registers a Node. Admission adds the not-ready taint, and no controller here takes it off."""
        node = {
            "apiVersion": "v1",
            "kind": "Node",
            "metadata": {
                "name": name,
                "labels": dict(labels or {}),
                "annotations": dict(annotations or {}),
                "finalizers": list(finalizers or ()),
            },
            "spec": {"providerID": provider_id, "taints": [dict(taint) for taint in taints or ()]},
            "status": {
                "conditions": [] if ready is None else [_ready_condition(ready)],
                "addresses": [dict(address) for address in addresses or ()],
            },
        }
        return self.request("POST", _NODES, node)

    def node(self, name: str) -> Object | None:
        return self._unless_gone("GET", f"{_NODES}/{name}")

    def nodes(self) -> list[Object]:
        return self._list(_NODES)

    def set_ready(self, name: str, status: str) -> Object:
        return self._patch_condition(name, _ready_condition(status))

    def patch_node(self, name: str, merge_patch: Mapping[str, Any], subresource: str = "") -> Object:
        return self.request("PATCH", f"{_NODES}/{name}/{subresource}".rstrip("/"), dict(merge_patch))

    def taints(self, name: str) -> list[str]:
        return [taint["key"] for taint in self.request("GET", f"{_NODES}/{name}")["spec"].get("taints", [])]

    def events(self, node_name: str | None = None) -> list[Object]:
        """The Events of the default namespace, which is where those about Nodes go."""
        if node_name is None:
            return self._list(f"{_DEFAULT}/events")
        query = urlencode({"fieldSelector": f"involvedObject.kind=Node,involvedObject.name={node_name}"})
        return self._list(f"{_DEFAULT}/events?{query}")

    def _list(self, path: str) -> list[Object]:
        return list(self.request("GET", path)["items"])

    def _unless_gone(self, method: str, path: str, body: object = None) -> Object | None:
        try:
            return self.request(method, path, body)
        except ClusterError as error:
            if error.status == 404:
                return None
            raise

    def _patch_condition(self, name: str, condition: Object) -> Object:
        patch = {"status": {"conditions": [condition]}}
        return self.request("PATCH", f"{_NODES}/{name}/status", patch, STRATEGIC_MERGE_PATCH)


def _ready_condition(status: str) -> Object:
    now = _now()
    return {
        "type": "Ready",
        "status": status,
        "reason": _READY_REASONS[status],
        "lastHeartbeatTime": now,
        "lastTransitionTime": now,
    }


def _now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
