"""What becomes of a pod once it is bound. No container runs: only the pod's status changes."""

import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import partial

from cloudctl.sandbox.cluster import STRATEGIC_MERGE_PATCH, ClusterAdmin, Object
from cloudctl.sandbox.objects import Write, condition, is_being_deleted, now, ready_status

# On a pod: how many seconds it takes to exit once it is deleted. Its grace period cuts that short.
STOP_SECONDS = "sandbox.cloudctl/stop-seconds"

_ENDED = ("Succeeded", "Failed")


class PodRunner:
    def __init__(self, cluster: ClusterAdmin, clock: Callable[[], float] = time.monotonic) -> None:
        self._cluster, self._clock = cluster, clock
        self._stopping_since: dict[str, float] = {}  # by UID

    @property
    def waiting(self) -> bool:
        """Whether time alone will bring a write."""
        return bool(self._stopping_since)

    def writes(
        self,
        pods: Sequence[Object],
        all_nodes: Collection[str],
        own_nodes: Mapping[str, Object],
        barren: Collection[str] = (),
    ) -> Iterator[Write]:
        """No container starts on the Nodes named in `barren`."""
        earlier, self._stopping_since = self._stopping_since, {}
        for pod in pods:
            name = pod["spec"].get("nodeName")
            if not name or pod["metadata"].get("deletionGracePeriodSeconds") == 0:
                continue  # the scheduler's turn, or a finalizer's
            if name not in all_nodes:
                yield partial(self._remove, pod, "Failed")
            if name not in own_nodes:
                continue
            health = ready_status(own_nodes[name])
            if is_being_deleted(pod) and health != "Unknown" and self._has_stopped(pod, earlier):
                yield partial(self._remove, pod, "Succeeded")
            elif health != "True":
                if ready_status(pod) == "True":
                    yield partial(self._set_status, pod, {"conditions": [condition("Ready", "False")]})
            elif ready_status(pod) != "True" and not is_being_deleted(pod) and not _has_ended(pod):
                if name not in barren:
                    yield partial(self._set_status, pod, _running(pod))
                elif not pod["status"].get("containerStatuses"):
                    yield partial(self._set_status, pod, _stuck(pod))

    def _has_stopped(self, pod: Object, earlier: Mapping[str, float]) -> bool:
        metadata = pod["metadata"]
        since = self._stopping_since[metadata["uid"]] = earlier.get(metadata["uid"], self._clock())
        asked = metadata.get("annotations", {}).get(STOP_SECONDS, "")
        seconds: int = min(int(asked) if asked.isdecimal() else 0, metadata["deletionGracePeriodSeconds"])
        return self._clock() >= since + seconds

    def _remove(self, pod: Object, phase: str) -> None:
        if not _has_ended(pod):
            self._set_status(pod, {"phase": phase, "conditions": [condition("Ready", "False")]})
        # A StatefulSet reuses names, so the UID keeps the pod's successor safe.
        options = {"gracePeriodSeconds": 0, "preconditions": {"uid": pod["metadata"]["uid"]}}
        self._cluster.request("DELETE", _path(pod), options)

    def _set_status(self, pod: Object, status: Object) -> None:
        patch = {"metadata": {"resourceVersion": pod["metadata"]["resourceVersion"]}, "status": status}
        self._cluster.request("PATCH", f"{_path(pod)}/status", patch, STRATEGIC_MERGE_PATCH)


def _path(pod: Object) -> str:
    return "/api/v1/namespaces/{namespace}/pods/{name}".format_map(pod["metadata"])


def _has_ended(pod: Object) -> bool:
    return pod["status"].get("phase") in _ENDED


def _stuck(pod: Object) -> Object:
    waiting = {"reason": "CreateContainerError", "message": "the container runtime cannot create containers"}
    unstarted = {"ready": False, "started": False, "restartCount": 0, "state": {"waiting": waiting}}
    return {
        "conditions": [
            condition(kind, "False", "ContainersNotReady") for kind in ("ContainersReady", "Ready")
        ],
        "containerStatuses": _containers(pod, unstarted),
    }


def _containers(pod: Object, status: Object) -> list[Object]:
    return [
        {"name": each["name"], "image": each["image"], "imageID": "", **status}
        for each in pod["spec"]["containers"]
    ]


def _running(pod: Object) -> Object:
    started = {"ready": True, "started": True, "restartCount": 0, "state": {"running": {"startedAt": now()}}}
    return {
        "phase": "Running",
        "startTime": pod["status"].get("startTime") or now(),
        "conditions": [condition(kind, "True") for kind in ("Initialized", "ContainersReady", "Ready")],
        "containerStatuses": _containers(pod, started),
    }
