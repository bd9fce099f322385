"""The taints that Kubernetes' Node lifecycle controller derives from a Node's readiness and its cordon."""

from collections.abc import Iterable, Iterator
from functools import partial

from cloudctl.sandbox.cluster import ClusterAdmin, Object
from cloudctl.sandbox.objects import Write, now, ready_status

_CORDONED = "node.kubernetes.io/unschedulable"
_BY_READINESS = {"False": "node.kubernetes.io/not-ready", "Unknown": "node.kubernetes.io/unreachable"}
_DERIVED = (_CORDONED, *_BY_READINESS.values())


def taint_writes(cluster: ClusterAdmin, nodes: Iterable[Object]) -> Iterator[Write]:
    for node in nodes:
        present = node["spec"].get("taints", [])
        wanted = _wanted(node)
        kept = [each for each in present if each["key"] not in _DERIVED or _identity(each) in wanted]
        missing = wanted - set(map(_identity, kept))
        if missing or kept != present:
            added = [{"key": key, "effect": effect, "timeAdded": now()} for key, effect in sorted(missing)]
            # A patch replaces the whole list, so the version protects a taint that was added meanwhile.
            version = {"resourceVersion": node["metadata"]["resourceVersion"]}
            patch = {"metadata": version, "spec": {"taints": kept + added}}
            yield partial(cluster.patch_node, node["metadata"]["name"], patch)


def _wanted(node: Object) -> set[tuple[str, str]]:
    wanted = {(_CORDONED, "NoSchedule")} if node["spec"].get("unschedulable") else set()
    if key := _BY_READINESS.get(ready_status(node)):
        wanted |= {(key, "NoSchedule"), (key, "NoExecute")}
    return wanted


def _identity(taint: Object) -> tuple[str, str]:
    return taint["key"], taint["effect"]
