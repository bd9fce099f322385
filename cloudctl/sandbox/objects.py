"""Reads and builds the parts of Nodes and pods that the stand-ins share."""

import time
from collections.abc import Callable
from datetime import UTC, datetime

from cloudctl.sandbox.cluster import Object

# One change to the cluster. A stand-in yields these, so that one that fails does not hold up the rest.
Write = Callable[[], object]


def ready_status(node_or_pod: Object) -> str:
    conditions = node_or_pod.get("status", {}).get("conditions") or ()
    return next((each["status"] for each in conditions if each["type"] == "Ready"), "Unknown")


def is_being_deleted(item: Object) -> bool:
    return "deletionTimestamp" in item["metadata"]


def condition(kind: str, status: str, reason: str | None = None) -> Object:
    return {"type": kind, "status": status, "reason": reason, "lastTransitionTime": now()}


def now() -> str:
    return stamp(time.time())


def stamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
