"""Reads the API server's audit log: its own account of who asked for what."""

import json
import threading
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any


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


def audit_policy(admin: str) -> dict[str, Any]:
    return {
        "apiVersion": "audit.k8s.io/v1",
        "kind": "Policy",
        "omitStages": ["RequestReceived"],
        "rules": [{"level": "None", "users": [admin, "system:apiserver"]}, {"level": "Metadata"}],
    }


class AuditLog:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock = threading.Lock()
        self._offset = 0
        # By audit ID, since a watch is logged when it starts and again when it ends.
        self._requests: dict[str, ApiRequest] = {}

    def read(self) -> list[ApiRequest]:
        with self._lock, self.path.open("rb") as log:
            log.seek(self._offset)
            for line in log:
                if not line.endswith(b"\n"):
                    break  # still being written
                self._offset += len(line)
                event = json.loads(line)
                self._requests.setdefault(event["auditID"], _request(event))
            return list(self._requests.values())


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
