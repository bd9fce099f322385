"""What a drain would destroy for good, and what else would be lost. Pure."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from cloudctl.model.node import Node
from cloudctl.model.opt_outs import node_opt_out
from cloudctl.model.pod import BoundVolume, Pod


class Protection(NamedTuple):
    pod: Pod | None  # None for the Node's own opt-out
    why: str

    def __str__(self) -> str:
        return f"{f'pod {self.pod}' if self.pod else 'the Node'} {self.why}"


def claims_to_judge(pods: Iterable[Pod]) -> set[str]:
    """`protections` needs the volumes of these."""
    return {claim for pod in pods if pod.is_movable and not pod.is_safe_to_evict for claim in pod.claims}


def protections(node: Node, pods: Iterable[Pod], volumes: Mapping[str, BoundVolume]) -> list[Protection]:
    """A drain that is not forced leaves these alone."""
    own = [
        Protection(None, f"has the annotation {each}") for each in [node_opt_out(node.annotations)] if each
    ]
    return own + [Protection(pod, why) for pod in pods if pod.is_movable and (why := _why(pod, volumes))]


def _why(pod: Pod, volumes: Mapping[str, BoundVolume]) -> str:
    is_stopping = pod.gone_by is not None
    if pod.opt_out and not is_stopping:
        return f"has the annotation {pod.opt_out}"
    if pod.is_safe_to_evict:
        return ""
    # Kubernetes deletes the pods of a dead Node, but their data is still on its disks.
    for volume in filter(None, map(volumes.get, pod.claims)):
        if volume.is_local:
            return f"keeps its data on this Node, in PersistentVolume {volume.name}"
    return "" if pod.workload or is_stopping else "has no controller, so nothing would recreate it"


def losses(pods: Iterable[Pod], volumes: Mapping[str, BoundVolume]) -> Iterator[str]:
    """What a drain gives up though nothing protects it."""
    for pod in pods:
        if not pod.is_movable or pod.gone_by is not None or _why(pod, volumes):
            continue
        if not pod.workload:
            yield f"pod {pod} has no controller"
        elif pod.workload.kind == "Job":
            yield f"pod {pod} loses its work for Job {pod.workload.name}"
        if pod.disk_volumes:
            yield f"pod {pod} loses its files in {' and '.join(pod.disk_volumes)}"
        for volume in filter(None, map(volumes.get, pod.claims)):
            if volume.is_local:
                yield f"pod {pod} loses PersistentVolume {volume.name}"


def summary(found: Sequence[Protection]) -> str:
    return str(found[0]) + (f" (and {len(found) - 1:,} more are protected)" if found[1:] else "")
