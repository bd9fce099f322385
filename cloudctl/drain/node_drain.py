"""One Node's drain: which calls it needs now, and what their answers add to its progress."""

import math
import threading
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from cloudctl.drain.attachment_watch import AttachmentWatch
from cloudctl.drain.call_queue import DrainCall
from cloudctl.drain.lookups import Lookups
from cloudctl.drain.pod_watch import PodWatch
from cloudctl.drain.policy import DrainPolicy
from cloudctl.drain.progress import DrainProgress
from cloudctl.drain.protection import claims_to_judge, protections
from cloudctl.drain.refusals import Refusals
from cloudctl.drain.steps import DrainStage, DrainStep, next_step
from cloudctl.kube.events import Reporter
from cloudctl.kube.pods import PodApi
from cloudctl.kube.transport import Transport
from cloudctl.model.errors import ApiError, Throttled, WriteRefused
from cloudctl.model.node import Node
from cloudctl.model.pod import Pod
from cloudctl.runtime.gate import Gates
from cloudctl.runtime.informer import in_order
from cloudctl.runtime.snapshot import LiveConfig, Snapshot

# kubectl also tries a refused eviction again after 5 s.
RETRY_PERIOD = 5.0
# A drain is urgent from this long before its deadline, until this long after.
URGENT_BEFORE, URGENT_AFTER = 150.0, 60.0


class DrainOwner(NamedTuple):
    wake: Callable[[Node], None]
    reporter: Reporter


class DrainTools(NamedTuple):
    """What all drains share."""

    lock: threading.RLock
    transport: Transport
    live: LiveConfig
    gates: Gates
    owners: Mapping[str, DrainOwner]
    pods: PodWatch
    attachments: AttachmentWatch
    lookups: Lookups
    refusals: Refusals
    shared_retry_period: Callable[[], float]


class NodeDrain:
    """Its public methods are called with the lock held, and the calls that it plans without."""

    def __init__(self, node: Node, tools: DrainTools) -> None:
        self.node = node
        self.policies: dict[str, DrainPolicy | None] = {}  # by owner; None while it holds the drain
        self.progress = DrainProgress()
        self.is_deleted = False
        self.deadline, self.is_urgent = math.inf, False
        self.plan_at = -math.inf  # on the monotonic clock, as is the next
        self.retry_at: dict[str, float] = {}  # by the call's key
        self._tools = tools
        self._errors: dict[str, str] = {}  # of the reads that are still needed, by key
        self._told: dict[str, object] = {}  # what each owner was last woken for

    def note(self, node: Node) -> None:
        """The owner's Node and the cache's can each be the newer."""
        if in_order(node.resource_version) >= in_order(self.node.resource_version):
            self.node = node
            if not node.unschedulable:  # whatever lands now has not slipped past the cordon
                self.progress = replace(self.progress, originals={})

    def plan(self, at: Snapshot) -> list[DrainCall]:
        """Returns the calls that are due."""
        node, tools = self.node, self._tools
        if (pods := tools.pods.pods(node.name)) is not None:
            self.progress = self.progress.with_pods(node, pods, at.now)
        if self.progress.emptied_at is not None and (attached := tools.attachments.of(node.name)) is not None:
            self.progress = replace(self.progress, attachments=attached)
        policies = self._in_force(at)
        steps = {owner: next_step(node, self.progress, each, at.now) for owner, each in policies.items()}
        deadlines = [each.deadline for each in policies.values()]
        self.deadline = min(deadlines, default=math.inf)
        self.is_urgent = any(-URGENT_AFTER < each - at.now < URGENT_BEFORE for each in deadlines)
        calls = [*self._reads(steps), *self._moves(steps)]
        self.retry_at = {each.key: self.retry_at[each.key] for each in calls if each.is_repeat}
        self._note_errors({key: error for key, error in self._errors.items() if key in self.retry_at})
        changes = (each.changes_at - at.now + at.monotonic for each in steps.values() if each.changes_at)
        coming = (*changes, *self.retry_at.values(), at.monotonic + RETRY_PERIOD)
        self.plan_at = min(each for each in coming if each > at.monotonic)
        self._tell(steps)
        return [each for each in calls if self.retry_at.get(each.key, -math.inf) <= at.monotonic]

    def _in_force(self, at: Snapshot) -> dict[str, DrainPolicy]:
        """An owner may be busy or stuck, so whatever stops a drain is looked at here too."""

        def holds(owner: str, policy: DrainPolicy) -> bool:
            is_paused = at.pause is not None and (at.pause.stops_all or not policy.is_taken)
            is_withdrawn = policy.requested_by and policy.requested_by not in self.node.labels.items()
            is_erased = policy.recorded_in and policy.recorded_in not in self.node.annotations
            is_ours = getattr(at.config, owner).enabled and at.for_controller(owner).scope.covers(self.node)
            return is_ours and not (is_paused or is_withdrawn or is_erased or self.is_deleted)

        return {owner: policy for owner, policy in self.policies.items() if policy and holds(owner, policy)}

    def _tell(self, steps: Mapping[str, DrainStep]) -> None:
        """An owner's pass takes calls, so it is not woken for each pod that goes."""
        causes = {each.why for each in self.progress.refusals.values()}, self.progress.error
        before, self._told = self._told, {}
        for owner, step in steps.items():
            self._told[owner] = (
                step.stage,
                step.protected,
                causes,
                step.stage is DrainStage.PODS or step.waits_for,
            )
            if self._told[owner] != before.get(owner):
                self._tools.owners[owner].wake(self.node)

    def _call(self, key: str, send: Callable[[str], None]) -> DrainCall:
        return DrainCall(self.node.name, key, partial(send, key), key in self.retry_at)

    def _put_off(self, key: str) -> None:
        with self._tools.lock:
            period = RETRY_PERIOD if self.is_urgent else self._tools.shared_retry_period()
            self.retry_at[key] = self._tools.live.snapshot().monotonic + period

    def _reads(self, steps: Mapping[str, DrainStep]) -> Iterator[DrainCall]:
        node, tools, stages = self.node, self._tools, {each.stage for each in steps.values()}
        claims = {claim for each in steps.values() for claim in each.claims}
        namespaces = {namespace for each in steps.values() for namespace in each.namespaces}

        def pods(exact: bool = False) -> dict[str, Any]:
            tools.pods.list(node.name, exact)
            return {"is_confirmed": True} if exact else {}

        def attachments() -> dict[str, Any]:
            return {"attachments": tools.attachments.list(node.name)}

        def volumes() -> dict[str, Any]:
            return {"volumes": {**self.progress.volumes, **tools.lookups.volumes(node, claims)}}

        def budgets() -> dict[str, Any]:
            self._put_off("budgets")  # nothing tells us when one opens
            return {"budgets": tools.lookups.budgets(namespaces)}

        lacks_attachments = DrainStage.VOLUMES in stages and tools.attachments.of(node.name) is None
        for key, is_needed, read in (
            ("pods", bool(steps) and tools.pods.needs_list(node.name), pods),
            ("confirmation", DrainStage.CONFIRMATION in stages, partial(pods, exact=True)),
            ("attachments", lacks_attachments, attachments),
            ("volumes", bool(claims), volumes),
            ("budgets", bool(namespaces), budgets),
        ):
            if is_needed:
                yield self._call(key, partial(self._read, read))

    def _read(self, read: Callable[[], dict[str, Any]], key: str) -> None:
        """`read` gives fields of the progress."""
        try:
            found, error = read(), ""
        except ApiError as failure:
            found, error = {}, str(failure)[:300]
            self._put_off(key)
        with self._tools.lock:
            self.progress = replace(self.progress, **found)
            self._note_errors({**self._errors, key: error})
            # No owner may see a confirmation without the pods that it found.
            if (pods := self._tools.pods.pods(self.node.name)) is not None:
                self.progress = self.progress.with_pods(self.node, pods, self._tools.transport.server_now())

    def _note_errors(self, errors: dict[str, str]) -> None:
        self._errors = errors
        if (first := next(filter(None, errors.values()), "")) != self.progress.error:
            self.progress = replace(self.progress, error=first)

    def _moves(self, steps: Mapping[str, DrainStep]) -> Iterator[DrainCall]:
        wanted: dict[tuple[str, bool], tuple[Pod, list[str]]] = {}
        for owner, step in steps.items():
            for deletes, pods in ((True, step.delete), (False, step.evict)):
                for pod in pods:
                    wanted.setdefault((pod.uid, deletes), (pod, []))[1].append(owner)
        for (uid, deletes), (pod, owners) in wanted.items():
            yield self._call(f"delete {uid}" if deletes else uid, partial(self._move, pod, deletes, owners))

    def _gate(self, pod: Pod, owners: list[str]) -> None:
        gates = self._tools.gates
        with self._tools.lock:
            policies = (
                each for by, each in self._in_force(self._tools.live.snapshot()).items() if by in owners
            )
            wanted = [
                each for each in policies if not (each.spares_protected and self._may_be_protected(pod))
            ]
            if not (wanted and self.node.unschedulable):
                raise WriteRefused("the drain has been stopped")
            (gates.write if any(each.is_taken for each in wanted) else gates.destroy)()
            self.progress = self.progress.asking_for(pod)

    def _may_be_protected(self, pod: Pod) -> bool:
        """A call may have waited since its plan, while the pod, the Node or the policy changed."""
        latest = [each for each in self._tools.pods.pods(self.node.name) or () if each.uid == pod.uid]
        volumes = self.progress.volumes
        return bool(claims_to_judge(latest) - volumes.keys() or protections(self.node, latest, volumes))

    def _move(self, pod: Pod, deletes: bool, owners: list[str], key: str) -> None:
        tools, earlier = self._tools, self.progress.refusals.get(pod.uid)
        api = PodApi(tools.transport, partial(self._gate, pod, owners))
        announces = any(each and each.announces_evictions for each in map(self.policies.get, owners))
        say = partial(tools.owners[owners[0]].reporter.say, self.node, occasion=pod.uid)
        try:
            is_done = api.delete(pod) if deletes else api.evict(pod)
        except WriteRefused:
            is_done = False
        except ApiError as error:
            if isinstance(error, Throttled) and tools.transport.is_held():
                return  # that is about every request, and the queue waits it out
            is_done, refusal = False, tools.refusals.of(pod, error)
            if deletes or not earlier:
                say("EvictionBlocked", f"pod {pod}: {refusal.why}", warning=True)
            with tools.lock:
                self.progress = self.progress if deletes else self.progress.after(pod, refusal)
        if not is_done:
            self._put_off(key)
            return
        with tools.lock:
            self.progress = self.progress.after(pod, None)
        if deletes and earlier:
            say(
                "PodDeleted",
                f"deleted pod {pod} in time for the deadline, though {earlier.why}",
                warning=True,
            )
        elif announces:
            say("PodEvicted", f"evicted pod {pod}")
