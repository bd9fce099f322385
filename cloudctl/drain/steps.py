"""The next step of a drain. Pure. The Drainer and the Node's owners both go by it."""

from collections.abc import Collection, Iterator, Sequence
from enum import Enum, auto
from typing import NamedTuple

from cloudctl.drain.policy import DrainPolicy
from cloudctl.drain.progress import DrainProgress
from cloudctl.drain.protection import Protection, claims_to_judge, protections, summary
from cloudctl.model.node import Node
from cloudctl.model.pod import Budget, Pod
from cloudctl.model.timestamps import format_time

# A pod must be told to stop this long before its grace period would reach the deadline.
MARGIN = 10.0


class DrainStage(Enum):
    """What a drain waits for, in order."""

    CORDON = auto()
    LOAD_BALANCERS = auto()
    LIST = auto()
    PODS = auto()
    VOLUMES = auto()
    BUDGETS = auto()
    CONFIRMATION = auto()
    NOTHING = auto()


class DrainStep(NamedTuple):
    stage: DrainStage
    waits_for: str = ""  # empty once the Node is drained
    pods: tuple[Pod, ...] = ()  # that would be lost if the instance ended now
    evict: tuple[Pod, ...] = ()
    delete: tuple[Pod, ...] = ()
    protected: tuple[Protection, ...] = ()
    # What must be read: the volumes of these claims, and the budgets in these namespaces.
    claims: Collection[str] = ()
    namespaces: Collection[str] = ()
    changes_at: float | None = None  # by time alone
    is_reading: bool = False  # it waits for nothing but a read
    refusal: str = ""  # why one of the pods could not be evicted

    @property
    def is_drained(self) -> bool:
        return self.stage is DrainStage.NOTHING


def next_step(node: Node, progress: DrainProgress, policy: DrainPolicy, now: float) -> DrainStep:
    leaving = tuple(sorted(progress.leaving(node, now), key=str))
    if not node.unschedulable:
        return DrainStep(DrainStage.CORDON, "the cordon", leaving)
    if now < policy.evict_from:
        until = f"the load balancers, until {format_time(policy.evict_from)}"
        return DrainStep(DrainStage.LOAD_BALANCERS, until, leaving, changes_at=policy.evict_from)
    if progress.pods is None:
        return _reading(DrainStage.LIST, "the list of its pods", progress)
    return (
        _await_pods(node, leaving, progress, policy, now)
        or _await_volumes(node, progress, policy, now)
        or _await_budgets(progress)
        or _await_confirmation(progress, policy)
        or DrainStep(DrainStage.NOTHING)
    )


def _await_pods(
    node: Node, leaving: Sequence[Pod], progress: DrainProgress, policy: DrainPolicy, now: float
) -> DrainStep | None:
    pods = progress.pods or ()
    unread = claims_to_judge(pods) - progress.volumes.keys() if policy.spares_protected else set()
    protected = protections(node, pods, progress.volumes) if policy.spares_protected else []
    if not (leaving or unread or protected):
        return None
    spared = {each.pod for each in protected}
    running = [
        pod
        for pod in leaving
        if pod.gone_by is None and pod.uid not in progress.evicted
        if spared.isdisjoint((pod, None)) and unread.isdisjoint(pod.claims) and now < policy.evict_until
    ]
    # The other pods may need the critical ones, such as DNS, in order to stop cleanly.
    wave = [pod for pod in leaving if not pod.is_critical] or leaving
    last_chances = {
        pod.uid: policy.deadline - pod.grace_period - MARGIN for pod in running if policy.is_taken
    }
    due = {uid for uid, when in last_chances.items() if now >= when}
    by_budget = {uid for uid, each in progress.refusals.items() if each.by_budget}
    deleted = due & by_budget if policy.deletes_at_deadline else set()
    evicted = due.union(pod.uid for pod in wave) - deleted
    if protected:
        waits_for = f"what is protected: {summary(protected)}"
    elif unread and (progress.error or not leaving):
        waits_for = _reading(DrainStage.PODS, "the pods' volumes", progress).waits_for
    else:
        waits_for = _describe(wave, progress)
    return DrainStep(
        DrainStage.PODS,
        waits_for,
        tuple(leaving),
        tuple(pod for pod in running if pod.uid in evicted),
        tuple(pod for pod in running if pod.uid in deleted),
        tuple(protected),
        claims=unread,
        changes_at=min((when for when in last_chances.values() if when > now), default=None),
        refusal=next((progress.refusals[pod.uid].why for pod in leaving if pod.uid in progress.refusals), ""),
    )


def _describe(pods: Sequence[Pod], progress: DrainProgress) -> str:
    """A pod whose eviction was refused is what someone must see to, so it is named first, with the cause."""
    first, *others = sorted(pods, key=lambda pod: pod.uid not in progress.refusals)
    names = some([str(pod) for pod in (first, *others)])
    if refusal := progress.refusals.get(first.uid):
        return f"pod {names} ({first}: {refusal.why})" if others else f"pod {names} ({refusal.why})"
    return f"pod {names}"


def _await_volumes(node: Node, progress: DrainProgress, policy: DrainPolicy, now: float) -> DrainStep | None:
    """A volume that is attached when its instance is terminated can keep its pod waiting elsewhere."""
    until = max(now if progress.emptied_at is None else progress.emptied_at, policy.evict_from)
    until += policy.volume_timeout
    if now >= until or not node.kubelet_reports:  # with no kubelet, nothing will unmount them
        return None
    if progress.attachments is None:
        return _reading(DrainStage.VOLUMES, "the VolumeAttachments", progress)._replace(changes_at=until)
    pods = (pod for pod in progress.pods or () if not pod.finished)
    staying = {claim for pod in pods for claim in (*pod.claims, *pod.ephemeral_claims)}
    kept = {progress.volumes[claim].name for claim in staying if claim in progress.volumes} - {""}
    if not (
        names := sorted(each.volume or each.name for each in progress.attachments if each.volume not in kept)
    ):
        return None
    unread = staying - progress.volumes.keys()
    return DrainStep(DrainStage.VOLUMES, f"volume {some(names)} to detach", claims=unread, changes_at=until)


def _await_budgets(progress: DrainProgress) -> DrainStep | None:
    """A pod that has come back ends with the instance, so that needs its budget's consent."""
    pods = [pod for pod in progress.pods or () if pod.is_movable and pod.gone_by is None]
    namespaces = {pod.namespace for pod in pods}
    if namespaces - progress.budgets.keys():
        return _reading(DrainStage.BUDGETS, "the disruption budgets", progress)._replace(
            namespaces=namespaces
        )
    budgets = (budget for each in sorted(namespaces) for budget in progress.budgets[each])
    for budget, held in _held(pods, budgets):
        why = f"it came back, and the disruption budget {budget.name} does not allow its end"
        waits_for = f"pod {some(sorted(map(str, held)))} ({why})"
        return DrainStep(DrainStage.BUDGETS, waits_for, tuple(held), namespaces=namespaces, refusal=why)
    return None


def _held(pods: Sequence[Pod], budgets: Iterator[Budget]) -> Iterator[tuple[Budget, list[Pod]]]:
    """They all end at once, so they are counted together. As in an eviction, an unready pod may be free."""
    for budget in budgets:
        counted = [pod for pod in pods if budget.covers(pod) and (pod.is_ready or not budget.is_met)]
        if len(counted) > budget.allowed:
            yield budget, counted


def _await_confirmation(progress: DrainProgress, policy: DrainPolicy) -> DrainStep | None:
    if policy.confirms and not progress.is_confirmed:
        return _reading(DrainStage.CONFIRMATION, "an exact list of its pods", progress)
    return None


def _reading(stage: DrainStage, what: str, progress: DrainProgress) -> DrainStep:
    waits_for = f"{what}, which cannot be read: {progress.error}" if progress.error else f"{what} to be read"
    return DrainStep(stage, waits_for, is_reading=True)


def some(names: Sequence[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")
