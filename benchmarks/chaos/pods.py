"""Deployments with budgets, under the real scheduler and controllers. The sandbox's kubelets run them."""

import threading
from contextlib import ExitStack, suppress
from typing import Self

from benchmarks.chaos import settings
from benchmarks.chaos.mirror import Mirror
from benchmarks.chaos.pools import KUBELET_TAG
from benchmarks.support.workloads import Workloads, count_ready
from cloudctl.sandbox.cluster import ClusterAdmin, ClusterError
from cloudctl.sandbox.control_plane import ControlPlane
from cloudctl.sandbox.ec2 import Ec2Server
from cloudctl.sandbox.kubelets import GROUP_LABEL, Kubelets
from cloudctl.sandbox.node_taints import taint_writes
from cloudctl.sandbox.pod_runner import PodRunner
from cloudctl.sandbox.workload_controllers import WorkloadControllers

PODS = "/api/v1/namespaces/default/pods"
BOOT_SECONDS = 1.5
# Replicas, the budget's minimum, the group that runs them, a pod's CPU, and its seconds to stop.
# A Node has two CPUs, so the workers have room for one more pod and api for none. Nothing may evict `single`.
DEPLOYMENTS = {
    "web": (8, 7, settings.WORKERS, "900m", 0),
    "db": (3, 2, settings.WORKERS, "900m", 1),
    "api": (2, 1, settings.API, "1500m", 0),
    "single": (1, 1, settings.PINNED, "", 0),
}


class Pods:
    def __init__(self, plane: ControlPlane, ec2: Ec2Server, nodes: Mirror, pods: Mirror) -> None:
        self._cluster, self._nodes, self._pods = ClusterAdmin(plane), nodes, pods
        self._controllers = WorkloadControllers(plane, ("deployment", "replicaset", "disruption"))
        self._kubelets = Kubelets(self._cluster, ec2, settings.CLUSTER)
        self._kubelets.cluster_tag, self._kubelets.boot_time = KUBELET_TAG, BOOT_SECONDS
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
        for name, (replicas, minimum, group, cpu, stop_seconds) in DEPLOYMENTS.items():
            selector = {GROUP_LABEL: group}
            workloads.add_deployment(
                name, replicas, node_selector=selector, cpu=cpu, stop_seconds=stop_seconds
            )
            workloads.add_budget(name, min_available=minimum)

    def lack_room(self) -> bool:
        """Whether a pod waits for a worker."""
        return any(
            not pod["spec"].get("nodeName") and pod["spec"]["nodeSelector"] == {GROUP_LABEL: settings.WORKERS}
            for pod in self._pods.items.values()
        )

    def unsettled(self) -> list[str]:
        self._controllers.check()
        return [
            f"{name} has {ready} of its {replicas} pods Ready"
            for name, (replicas, *_) in DEPLOYMENTS.items()
            if (ready := count_ready(self._pods.items.values(), name)) < replicas
        ]

    def _run(self) -> None:
        """As the sandbox's reactor does, but from the watches, since its lists would cost too much here."""
        runner, kubelets = PodRunner(self._cluster), self._kubelets
        while not self._closed.wait(0.15):
            kubelets.ec2.autoscaling.step()
            kubelets.follow_instances()
            pods, nodes = list(self._pods.items.values()), self._nodes.items
            hosts = kubelets.own(nodes)
            for write in (
                *(write for _, write in kubelets.writes(nodes)),
                *taint_writes(self._cluster, hosts.values()),
                *runner.writes(pods, nodes, hosts, kubelets.barren()),
            ):
                with suppress(ClusterError):  # the next pass plans again
                    write()
