"""A control plane with an audit log: the API server's own account of who asked for what."""

import json
import threading
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from cloudctl.sandbox.control_plane import ADMIN_USER, ControlPlane

_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived"],
    "rules": [{"level": "None", "users": [ADMIN_USER, "system:apiserver"]}, {"level": "Metadata"}],
}


@dataclass(frozen=True)
class ApiRequest:
    verb: str
    resource: str
    subresource: str
    name: str
    namespace: str
    user: str
    code: int
    received: float
    answered: float = 0.0
    is_dry_run: bool = False


class AuditedControlPlane(ControlPlane):
    def __init__(self) -> None:
        super().__init__()
        self._lock = threading.Lock()
        self._offset = 0
        # By audit ID, since a watch is logged when it starts and again when it ends.
        self._requests: dict[str, ApiRequest] = {}

    def requests(self, user: str | None = None) -> list[ApiRequest]:
        """Every request answered so far, except the admin's and the API server's own.

        The server logs a request as it finishes, which can be an instant after the client has its answer.
        """
        with self._lock, (self.directory / "audit.log").open("rb") as log:
            log.seek(self._offset)
            for line in log:
                if not line.endswith(b"\n"):
                    break  # still being written
                self._offset += len(line)
                event = json.loads(line)
                self._requests.setdefault(event["auditID"], _request(event))
            return [request for request in self._requests.values() if user in (None, request.user)]

    def _write_files(self) -> None:
        super()._write_files()
        (self.directory / "audit-policy.json").write_text(json.dumps(_POLICY))
        (self.directory / "audit.log").touch()

    def _api_server_command(self) -> list[str]:
        return [
            *super()._api_server_command(),
            f"--audit-policy-file={self.directory / 'audit-policy.json'}",
            f"--audit-log-path={self.directory / 'audit.log'}",
            "--audit-log-maxsize=100000",  # megabytes: a rotation would lose the reader's place
        ]


def _request(event: dict[str, Any]) -> ApiRequest:
    target = event.get("objectRef", {})
    return ApiRequest(
        verb=event["verb"],
        resource=target.get("resource", ""),
        subresource=target.get("subresource", ""),
        name=target.get("name", ""),
        namespace=target.get("namespace", ""),
        user=event["user"].get("username", ""),
        code=event.get("responseStatus", {}).get("code", 0),
        received=datetime.fromisoformat(event["requestReceivedTimestamp"]).timestamp(),
        answered=datetime.fromisoformat(event["stageTimestamp"]).timestamp(),
        is_dry_run="dryRun=All" in event["requestURI"],
    )
