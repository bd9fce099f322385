"""Whether a new Node can take the place of an old one. Pure."""

from collections.abc import Iterable, Sequence

from cloudctl.controllers.retirement.waits import Wait
from cloudctl.model.node import Node
from cloudctl.model.pod import Pod

_BAD_CONDITIONS = ("MemoryPressure", "DiskPressure", "PIDPressure", "NetworkUnavailable")


def repelling_taints(node: Node) -> tuple[str, ...]:
    return tuple(f"{each.key}:{each.effect}" for each in node.taints if each.effect != "PreferNoSchedule")


def ready_daemon_sets(pods: Iterable[Pod]) -> tuple[str, ...]:
    return tuple(sorted({name for pod in pods if pod.is_ready and (name := _daemon_set_of(pod))}))


def flaw_of(node: Node, wait: Wait, pods: Sequence[Pod] | None) -> str:
    """As in "the Node ...", or empty if it is usable. `pods` is None if they have not been read."""
    if not node.is_ready:
        return "is not Ready"
    if node.deleting or node.unschedulable:
        return "is being deleted" if node.deleting else "is cordoned"
    for kind in _BAD_CONDITIONS:
        if (kind, "True") in node.conditions:
            return f"has the condition {kind}"
    for taint in repelling_taints(node):
        if wait.taints is not None and taint not in wait.taints:
            return f"has the taint {taint}, which {wait.node} did not have"
    if pods is None:
        return "has pods that cannot be listed" if wait.daemon_sets else ""
    for pod in pods:
        if _daemon_set_of(pod) in wait.daemon_sets and not pod.is_ready:
            return f"has pod {pod}, which is not Ready" + (f" ({pod.trouble})" if pod.trouble else "")
    return ""


def _daemon_set_of(pod: Pod) -> str:
    is_daemon = pod.workload and pod.workload.kind == "DaemonSet"
    return f"{pod.namespace}/{pod.workload.name}" if pod.workload and is_daemon else ""
