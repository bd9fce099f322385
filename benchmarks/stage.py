"""A real API server, the stand-in EC2, and a fleet that is in both."""

import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TypeVar

from benchmarks.cloud import Cloud
from benchmarks.contender import Daemon, Settings, run_daemon
from benchmarks.nodes import Machine, node
from benchmarks.support.audit import ApiRequest, AuditedControlPlane
from benchmarks.volumes import Disk
from cloudctl.sandbox.cluster import ClusterAdmin, ClusterError
from cloudctl.sandbox.control_plane import DAEMON_USER
from cloudctl.state.documents import PART_LABEL, Installation
from cloudctl.state.rights import state_access

T = TypeVar("T")

NODES = "/api/v1/nodes"
WRITERS = 8
_LEASE = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/cloudctl"
_STATE = f"/api/v1/namespaces/kube-system/configmaps?labelSelector={PART_LABEL}"
_STATE_NAMES = {each.name for each in state_access(Installation("kube-system", "cloudctl"))}
_READS = ("get", "list", "watch")


def in_parallel(work: Callable[[T], object], items: Iterable[T]) -> None:
    with ThreadPoolExecutor(WRITERS) as pool:
        for _ in pool.map(work, items):
            pass


class Stage:
    def __init__(self, plane: AuditedControlPlane, cloud: Cloud, size: int, ready: bool = True) -> None:
        self.plane = plane
        self.cloud = cloud
        self.cluster = ClusterAdmin(plane)
        self.fleet = cloud.machines(size)
        self.disks: list[Disk] = []
        self.register(self.fleet, ready=ready)
        self._run_began = 0.0
        self.program: Path | None = None  # a release's command, in place of this checkout

    def register(self, machines: Iterable[Machine], *, ready: bool = True, initialized: bool = True) -> None:
        def create(machine: Machine) -> None:
            self.cluster.request("POST", NODES, node(machine, ready=ready, initialized=initialized))

        in_parallel(create, machines)

    def unregister(self, machines: Iterable[Machine]) -> None:
        in_parallel(lambda machine: self._delete(f"{NODES}/{machine.name}"), machines)

    def begin_run(self) -> None:
        self._delete(_LEASE)  # or the next daemon would wait for the last one's to run out
        self._delete(_STATE)  # or it would inherit the last one's history and count of deletions
        self.cloud.begin_run()
        self._run_began = time.time()

    def daemon(self, settings: Settings) -> AbstractContextManager[Daemon]:
        self.begin_run()
        return run_daemon(self.cloud, self.plane.daemon_kubeconfig, settings, self.program)

    def api_writes(self) -> list[ApiRequest]:
        """What the contender has tried to write in this run, its Lease and its state apart."""
        return [
            request for request in self._writes() if request.resource != "leases" and not is_state(request)
        ]

    def state_writes(self) -> list[ApiRequest]:
        return list(filter(is_state, self._writes()))

    def api_requests(self) -> list[ApiRequest]:
        """All that the contender has asked in this run."""
        return [each for each in self.plane.requests(DAEMON_USER) if each.received >= self._run_began]

    def _writes(self) -> list[ApiRequest]:
        return [request for request in self.api_requests() if request.verb not in _READS]

    def nodes_written(self, verb: str) -> set[str]:
        return {
            request.name
            for request in self.api_writes()
            if (request.verb, request.resource, request.subresource, request.code) == (verb, "nodes", "", 200)
        }

    def _delete(self, path: str) -> None:
        try:
            self.cluster.request("DELETE", path)
        except ClusterError as error:
            if error.status != 404:
                raise


def is_state(request: ApiRequest) -> bool:
    return request.resource == "configmaps" and request.name in _STATE_NAMES
