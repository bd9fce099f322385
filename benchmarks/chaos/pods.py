"""Deployments with budgets, under the real scheduler and controllers. The run plays their kubelets."""

import threading
from contextlib import ExitStack, suppress
from typing import Self

from benchmarks.chaos import settings
from benchmarks.chaos.mirror import Mirror
from benchmarks.support.workloads import Workloads, count_ready
from cloudctl.sandbox.cluster import ClusterAdmin, ClusterError
from cloudctl.sandbox.control_plane import ControlPlane
from cloudctl.sandbox.node_taints import taint_writes
from cloudctl.sandbox.pod_runner import PodRunner
from cloudctl.sandbox.workload_controllers import WorkloadControllers

PODS = "/api/v1/namespaces/default/pods"
# Replicas, the budget's minimum, the group that runs them, and the seconds that a pod takes to stop.
# Nothing may ever evict the last one.
DEPLOYMENTS = {
    "web": (8, 7, settings.WORKERS, 0),
    "db": (3, 2, settings.WORKERS, 1),
    "single": (1, 1, settings.PINNED, 0),
}


class Pods:
    def __init__(self, plane: ControlPlane, nodes: Mirror, pods: Mirror) -> None:
        self._cluster, self._nodes, self._pods = ClusterAdmin(plane), nodes, pods
        self._controllers = WorkloadControllers(plane, ("deployment", "replicaset", "disruption"))
        self._closed = threading.Event()
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        self._stack.enter_context(self._controllers)
        self._stack.callback(self._closed.set)
        threading.Thread(target=self._run, name="pods", daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def deploy(self) -> None:
        workloads = Workloads(self._cluster)
        for name, (replicas, minimum, group, stop_seconds) in DEPLOYMENTS.items():
            selector = {settings.GROUP_LABEL: group}
            workloads.add_deployment(name, replicas, node_selector=selector, stop_seconds=stop_seconds)
            workloads.add_budget(name, min_available=minimum)

    def unsettled(self) -> list[str]:
        self._controllers.check()
        return [
            f"{name} has {ready} of its {replicas} pods Ready"
            for name, (replicas, *_) in DEPLOYMENTS.items()
            if (ready := count_ready(self._pods.items.values(), name)) < replicas
        ]

    def _run(self) -> None:
        runner = PodRunner(self._cluster)
        while not self._closed.wait(0.1):
            pods, nodes = list(self._pods.items.values()), self._nodes.items
            hosts = {name: node for name, node in nodes.items() if node["status"].get("allocatable")}
            for write in (*taint_writes(self._cluster, hosts.values()), *runner.writes(pods, nodes, hosts)):
                with suppress(ClusterError):  # the next pass plans again
                    write()
