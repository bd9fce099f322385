"""Whether the pods that a drain moved have started again elsewhere.

A workload's unready pods are counted before the drain and after it. So one that was broken before holds no
roll back, and neither does a pod that gets no successor.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

from msgspec.structs import replace

from cloudctl.controllers.retirement.waits import MovedWorkload
from cloudctl.kube.pods import PodApi
from cloudctl.model.pod import Pod

_HASH_LABEL = "pod-template-hash"
_UID_START = 8

Unready = Mapping[tuple[str, str], Sequence[Pod]]  # by namespace and `MovedWorkload.uid`


def moved_workloads(api: PodApi, pods: Iterable[Pod]) -> tuple[MovedWorkload, ...]:
    """Those of these pods, as they are before the drain."""
    found = {
        MovedWorkload(*_key(pod), pod.labels.get(_HASH_LABEL, ""), 0): None
        for pod in pods
        if pod.workload and pod.is_movable and pod.is_ready and pod.gone_by is None
    }
    unready = read_unready(api, found)
    return tuple(replace(each, unready=len(unready.get((each.namespace, each.uid), ()))) for each in found)


def read_unready(api: PodApi, workloads: Collection[MovedWorkload]) -> Unready:
    """At most two lists for a namespace. Most pods are Deployments', which their hash singles out."""
    hashes: dict[str, set[str]] = defaultdict(set)
    for each in workloads:
        hashes[each.namespace].add(each.template_hash)
    unready = defaultdict(list)
    for namespace, values in hashes.items():
        selectors = [f"!{_HASH_LABEL}"] if "" in values else []
        selectors += [f"{_HASH_LABEL} in ({','.join(sorted(values - {''}))})"] if values - {""} else []
        for pod in (pod for selector in selectors for pod in api.labelled(namespace, selector)):
            if not (pod.is_ready or pod.finished or pod.gone_by is not None):
                unready[_key(pod)].append(pod)
    return unready


def stuck_successors(workloads: Iterable[MovedWorkload], unready: Unready) -> list[Pod]:
    """Pure. Of a workload that had unready pods before, the newest are named."""

    def newer(workload: MovedWorkload) -> list[Pod]:
        pods = sorted(unready.get((workload.namespace, workload.uid), ()), key=lambda pod: pod.created)
        return pods[workload.unready :]

    return sorted((pod for each in workloads for pod in newer(each)), key=str)


def _key(pod: Pod) -> tuple[str, str]:
    return pod.namespace, pod.workload.uid[:_UID_START] if pod.workload else ""
