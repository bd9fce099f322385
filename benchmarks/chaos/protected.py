"""Pods that a retirement must not evict, of each kind that the manual lists."""

import itertools
import time
from collections.abc import Iterable
from functools import partial

from benchmarks.chaos.ledger import Ledger, Machine
from benchmarks.chaos.outbox import Outbox
from benchmarks.chaos.pods import PODS
from benchmarks.support.storage import ScratchStorage
from cloudctl.sandbox.cluster import ClusterAdmin, Object

KINDS = ("bare", "local-volume", "opted-out")
OPT_OUTS = {
    "cloudctl/do-not-retire": "true",
    "karpenter.sh/do-not-disrupt": "true",
    "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
}


class ProtectedPods:
    def __init__(self, cluster: ClusterAdmin, ledger: Ledger, outbox: Outbox) -> None:
        self._cluster, self._ledger, self._outbox = cluster, ledger, outbox
        self._storage = ScratchStorage(cluster)
        self._numbers = itertools.count()

    def add(self, kind: str, machine: Machine, opt_out: str) -> str:
        """Returns the pod's name. No StatefulSet controller runs, so an owner need not exist."""
        name = f"{kind}-{next(self._numbers)}"
        owner = {"apiVersion": "apps/v1", "kind": "StatefulSet", "name": kind, "uid": name}
        metadata: Object = {"name": name}
        spec: Object = {"nodeName": machine.node, "containers": [{"name": "main", "image": "none"}]}
        if kind != "bare":
            metadata["ownerReferences"] = [owner | {"controller": True}]
        if kind == "opted-out":
            metadata["annotations"] = {opt_out: OPT_OUTS[opt_out]}
        if kind == "local-volume":
            spec["volumes"] = [{"name": "data", "persistentVolumeClaim": {"claimName": name}}]
            self._outbox.send(partial(self._storage.add_claim, f"default/{name}", name))
            self._outbox.send(partial(self._add_local_volume, name, machine.node))
        self._ledger.protected[name] = time.time(), float("inf")
        self._outbox.send(partial(self._cluster.request, "POST", PODS, {"metadata": metadata, "spec": spec}))
        return name

    def remove(self, names: Iterable[str]) -> None:
        for name in names:
            self._lift(name)
            self._outbox.send(partial(self._cluster.request, "DELETE", f"{PODS}/{name}?gracePeriodSeconds=0"))
            self._outbox.send(partial(self._storage.delete_claim, f"default/{name}"))
            self._outbox.send(partial(self._storage.delete_volume, name))

    def opt_out(self, name: str, key: str) -> None:
        """For a pod that runs already, at a time when no drain of its Node can begin."""
        self._ledger.protected[name] = time.time(), float("inf")
        self._annotate(name, {key: OPT_OUTS[key]})

    def opt_in(self, name: str, key: str) -> None:
        self._lift(name)
        self._annotate(name, {key: None})

    def _lift(self, name: str) -> None:
        self._ledger.protected[name] = self._ledger.protected[name][0], time.time()

    def _annotate(self, name: str, annotations: Object) -> None:
        patch = {"metadata": {"annotations": annotations}}
        self._outbox.send(partial(self._cluster.request, "PATCH", f"{PODS}/{name}", patch))

    def _add_local_volume(self, name: str, node: str) -> None:
        claim = self._cluster.request("GET", f"/api/v1/namespaces/default/persistentvolumeclaims/{name}")
        here = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": [node]}]}
        affinity = {"required": {"nodeSelectorTerms": [here]}}
        self._storage.add_volume(name, "", claim, csi=None, local={"path": "/data"}, nodeAffinity=affinity)
