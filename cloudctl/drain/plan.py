"""The next step of a drain. Pure."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from cloudctl.model.node import Node
from cloudctl.model.pod import Pod
from cloudctl.model.timestamps import format_time

# A kubelet reports the volumes that it has unmounted within 10 s.
UNMOUNT_REPORT_DELAY = 12.0


class EvictionRefusal(NamedTuple):
    why: str
    by_budget: bool = False


@dataclass(frozen=True)
class DrainMemory:
    """What one leader remembers of a drain. A successor manages without it."""

    pods_at_start: frozenset[str] | None = None  # by UID
    # Why each pod's last eviction was refused, by UID.
    refusals: Mapping[str, EvictionRefusal] = field(default_factory=dict)
    emptied_at: float | None = None


class Drain(NamedTuple):
    started: float
    load_balancer_delay: float
    volume_timeout: float
    memory: DrainMemory = DrainMemory()


class OldDrainStep(NamedTuple):
    memory: DrainMemory
    waits_for: str = ""  # empty once the Node is drained
    pods: tuple[Pod, ...] = ()  # that must go first
    evict: tuple[Pod, ...] = ()
    look_again_in: float | None = None


def blocking_pods(node: Node, pods: Sequence[Pod], drain: Drain, now: float) -> list[Pod]:
    """The pods that must go before the Node counts as drained."""
    at_start = drain.memory.pods_at_start

    def came_back(pod: Pod) -> bool:
        # The scheduler can put the successor of such a pod right back here, so evicting it would never end.
        is_late = pod.created > drain.started if at_start is None else pod.uid not in at_start
        return pod.tolerates_cordon and is_late

    def waits_for_dead_kubelet(pod: Pod) -> bool:
        return (
            pod.gone_by is not None and not node.is_ready and (not node.kubelet_reports or now > pod.gone_by)
        )

    stays = (
        pod
        for pod in pods
        if pod.finished or pod.belongs_to_node or came_back(pod) or waits_for_dead_kubelet(pod)
    )
    return sorted(set(pods).difference(stays), key=str)


def next_step(node: Node, pods: Sequence[Pod], drain: Drain, now: float) -> OldDrainStep:
    blocking, memory = blocking_pods(node, pods, drain, now), drain.memory
    if (delay_left := drain.started + drain.load_balancer_delay - now) > 0 and drain.load_balancer_delay:
        return OldDrainStep(
            memory, f"the load balancers, until {format_time(now + delay_left)}", look_again_in=delay_left
        )
    if memory.pods_at_start is None:
        memory = replace(memory, pods_at_start=frozenset(pod.uid for pod in blocking))
    if blocking:
        # The other pods may need the critical ones, such as DNS, in order to stop cleanly.
        wave = [pod for pod in blocking if not pod.is_critical] or blocking
        evict = tuple(pod for pod in wave if pod.gone_by is None)
        return OldDrainStep(
            replace(memory, emptied_at=None), _describe_wait(wave, memory.refusals), tuple(wave), evict
        )
    memory = replace(memory, emptied_at=now if memory.emptied_at is None else memory.emptied_at)
    waited = now - (memory.emptied_at or 0.0)
    if waited < drain.volume_timeout and (volumes := _volumes_to_detach(node, pods, waited)):
        return OldDrainStep(
            memory, f"volume {_some(volumes)} to detach", look_again_in=drain.volume_timeout - waited
        )
    return OldDrainStep(memory)


def _describe_wait(pods: Sequence[Pod], refusals: Mapping[str, EvictionRefusal]) -> str:
    """A pod whose eviction was refused is what someone must see to, so it is named first, with the cause."""
    in_order = sorted(pods, key=lambda pod: pod.uid not in refusals)
    names = _some([str(pod) for pod in in_order])
    cause = refusals[in_order[0].uid].why if in_order[0].uid in refusals else ""
    return f"pod {names}" + (
        f" ({in_order[0]}: {cause})" if cause and pods[1:] else f" ({cause})" if cause else ""
    )


def _volumes_to_detach(node: Node, pods: Sequence[Pod], waited: float) -> list[str]:
    """A volume that is attached when its instance is terminated can keep its pod waiting elsewhere.

    The Node's status does not say whose each volume is, and reading claims would take more rights. So we go
    by what is still mounted, and by how many claims the pods that stay have.
    """
    if not node.kubelet_reports:
        return []  # nothing will unmount them
    staying = {claim for pod in pods if not pod.finished for claim in pod.claims}
    attached = node.volumes_attached
    unmounted = [each for each in attached if each not in node.volumes_in_use]
    may_be_theirs = len(attached) <= len(staying) and waited >= UNMOUNT_REPORT_DELAY
    return [each.rpartition("^")[2] for each in unmounted or ([] if may_be_theirs else attached)]


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")
