"""What is known of a draining Node. Only the leader knows it, and a successor finds it out again."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from cloudctl.model.node import Node
from cloudctl.model.pod import Attachment, BoundVolume, Budget, Pod


class Refusal(NamedTuple):
    why: str
    by_budget: bool = False


@dataclass(frozen=True)
class DrainProgress:
    pods: tuple[Pod, ...] | None = None  # None until they are listed
    # The UIDs of each workload's pods, as they were when we first asked to evict one.
    originals: Mapping[object, frozenset[str]] = field(default_factory=dict)
    evicted: frozenset[str] = frozenset()  # by UID; the watch may not show it yet
    refusals: Mapping[str, Refusal] = field(default_factory=dict)  # of each pod's last eviction, by UID
    moved: Mapping[str, str] = field(default_factory=dict)  # the owner of each pod that we removed, by UID
    # The rest is read only when a step needs it.
    volumes: Mapping[str, BoundVolume] = field(default_factory=dict)  # by claim
    budgets: Mapping[str, tuple[Budget, ...]] = field(default_factory=dict)  # by namespace
    # These three hold only while no pod has to leave.
    emptied_at: float | None = None
    attachments: tuple[Attachment, ...] | None = None
    is_confirmed: bool = False  # by an exact list
    error: str = ""  # of a read that is needed

    def has_come_back(self, pod: Pod) -> bool:
        """The scheduler can put such a successor right back on the Node, so evicting it would never end."""
        return pod.tolerates_cordon and pod.uid not in self.originals.get(_workload_of(pod), [pod.uid])

    def leaving(self, node: Node, now: float) -> list[Pod]:
        """The pods that must go before the Node counts as drained."""

        def waits_for_dead_kubelet(pod: Pod) -> bool:
            if pod.gone_by is None or node.is_ready:
                return False
            return not node.kubelet_reports or now > pod.gone_by

        movable = (pod for pod in self.pods or () if pod.is_movable)
        return [pod for pod in movable if not (self.has_come_back(pod) or waits_for_dead_kubelet(pod))]

    def with_pods(self, node: Node, pods: tuple[Pod, ...], now: float) -> "DrainProgress":
        here = {pod.uid for pod in pods if pod.gone_by is None and not pod.finished}
        refusals = {uid: each for uid, each in self.refusals.items() if uid in here}
        seen = replace(self, pods=pods, evicted=self.evicted & here, refusals=refusals)
        if seen.leaving(node, now):
            return replace(seen, emptied_at=None, attachments=None, is_confirmed=False, budgets={})
        return seen if seen.emptied_at is not None else replace(seen, emptied_at=now)

    def asking_for(self, pod: Pod) -> "DrainProgress":
        if (workload := _workload_of(pod)) in self.originals:
            return self
        uids = frozenset(each.uid for each in self.pods or () if _workload_of(each) == workload)
        return replace(self, originals={**self.originals, workload: uids})

    def after(self, pod: Pod, refusal: Refusal | None) -> "DrainProgress":
        """Once an eviction has been answered."""
        if refusal:
            return replace(self, refusals={**self.refusals, pod.uid: refusal})
        refusals = {uid: each for uid, each in self.refusals.items() if uid != pod.uid}
        moved = {**self.moved, pod.uid: pod.owner}
        return replace(self, evicted=self.evicted | {pod.uid}, refusals=refusals, moved=moved)


def _workload_of(pod: Pod) -> object:
    return pod.workload or str(pod)
