"""The interruptions controller. `wakes.py` explains its two kinds of key.

A drain takes minutes, and the worker must not wait for it. So each pass takes one step, and queues the key
again.
"""

import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from typing import NamedTuple, TypeAlias

import structlog

from cloudctl.controllers.interruptions.batch import (
    HookPlan,
    InterruptionFacts,
    InterruptionPlan,
    plan_instance,
)
from cloudctl.controllers.interruptions.burst import CordonBurst
from cloudctl.controllers.interruptions.decisions import decisions_of
from cloudctl.controllers.interruptions.hooks import Hooks
from cloudctl.controllers.interruptions.inbox import Inbox, PendingNotice
from cloudctl.controllers.interruptions.intake import IntakePlan, plan_intake
from cloudctl.controllers.interruptions.nodes import InterruptedNodes, NodeChanged
from cloudctl.controllers.interruptions.plan import BLOCKED_PERIOD, IDLE_PERIOD
from cloudctl.controllers.interruptions.reader import InterruptionReader
from cloudctl.controllers.interruptions.record import has_traces
from cloudctl.controllers.interruptions.steps import InterruptionWriter
from cloudctl.controllers.interruptions.wakes import INTAKE, InterruptionSources
from cloudctl.drain.plan import DrainMemory
from cloudctl.kube.node_cache import NodeCache
from cloudctl.model.decision import Decision
from cloudctl.model.errors import ApiError, WriteRefused
from cloudctl.model.node import Node
from cloudctl.model.notes import Notes
from cloudctl.runtime.clock import Clock
from cloudctl.runtime.controller import Batching, Controller, HasNotes
from cloudctl.runtime.preview import Previewable, PreviewKeys
from cloudctl.runtime.queue import Priority, WorkQueue
from cloudctl.runtime.snapshot import LiveConfig, Snapshot
from cloudctl.runtime.sources import Source
from cloudctl.runtime.threads import chunks, in_parallel
from cloudctl.runtime.worker import After, Done, NextTick, Outcome, Postpone, Retry

log = structlog.get_logger(controller="interruptions")

# Each look at a drain lists its pods and repeats its refused evictions. So many drains share this rate.
REQUESTS_PER_SECOND = 50
# With more drains than this, those lists come from the API server's cache.
FEW_DRAINS = 10


class IntakeFacts(NamedTuple):
    held: Sequence[PendingNotice]
    claimants: Sequence[Node]


class PlannedIntake(NamedTuple):
    held: Sequence[PendingNotice]
    plan: IntakePlan


Seen: TypeAlias = Mapping[str, IntakeFacts | InterruptionFacts]
Plan: TypeAlias = PlannedIntake | InterruptionPlan


class InterruptionsController(Controller[Seen, Plan], Previewable, HasNotes):
    # Small, so that a new drain waits for few others.
    batching = Batching(size=50, linger=0.005, new_size=100)

    def __init__(
        self,
        cache: NodeCache,
        nodes: InterruptedNodes,
        inbox: Inbox,
        hooks: Hooks,
        wakes: InterruptionSources,
        reader: InterruptionReader,
        steps: InterruptionWriter,
        clock: Clock,
    ) -> None:
        self._cache = cache
        self._nodes = nodes
        self._inbox = inbox
        self._hooks = hooks
        self._wakes = wakes
        self._reader = reader
        self._steps = steps
        self._burst = CordonBurst(clock)
        self._lock = threading.Lock()
        # These are by instance ID. The first two then go by Node name.
        self._drains: dict[str, Mapping[str, DrainMemory]] = {}
        self._reasons: dict[str, Mapping[str, str]] = {}
        self._stuck: dict[str, str] = {}  # why a hook waits for a Node that is not drained
        self._known: set[str] = set()  # those whose record this leader wrote, or found when it took over

    def sources(self, queue: WorkQueue, live: LiveConfig) -> list[Source]:
        self._queue = queue
        return self._wakes.sources(queue, live)

    def start(self, at: Snapshot) -> None:
        inherited = at.scope.covered(filter(has_traces, self._cache.all()))
        self._known.update(named.instance_id for _, named in inherited)

    def notes(self) -> Notes:
        with self._lock:
            reasons = {name: why for each in self._reasons.values() for name, why in each.items()}
            stuck = sorted(self._stuck.values())
        more = f" ({len(stuck) - 1:,} more instances wait likewise)" if len(stuck) > 1 else ""
        problems = [*self._hooks.problems(), *(first + more for first in stuck[:1])]
        return Notes(interrupted=reasons, problems=problems)

    def observe(self, keys: list[str], at: Snapshot) -> Seen:
        seen: dict[str, IntakeFacts | InterruptionFacts] = {
            key: IntakeFacts(self._inbox.of(instance_id), self._nodes.claiming(instance_id))
            for key in keys
            if (instance_id := key.removeprefix(INTAKE)) != key
        }
        if instance_ids := [key for key in keys if key not in seen]:
            self._burst.wait()
            with self._lock:
                drains = {each: self._drains.get(each, {}) for each in instance_ids}
                is_burst = max(len(drains), len(self._drains)) > FEW_DRAINS
            seen |= self._reader.read(drains, at, is_burst)
        return seen

    def plan(self, seen: Seen, at: Snapshot) -> dict[str, Plan]:
        plans: dict[str, Plan] = {}
        for key, facts in seen.items():
            if isinstance(facts, InterruptionFacts):
                plans[key] = plan_instance(facts, at)
                continue
            instance_id, notices = key.removeprefix(INTAKE), [each.notice for each in facts.held]
            planned = plan_intake(
                instance_id, notices, facts.claimants, at.scope, at.config.interruptions, at.now
            )
            plans[key] = PlannedIntake(facts.held, planned)
        return plans

    def record(self, keys: list[str], plans: Mapping[str, Plan], at: Snapshot) -> dict[str, Outcome]:
        instances = {key: each for key, each in plans.items() if isinstance(each, InterruptionPlan)}
        if not at.config.interruptions.enabled:
            self._forget(keys)
        if not instances:
            return {}
        for key, plan in instances.items():
            self._note_stuck(key, [each for each in plan.hooks if each.is_stuck])
        with self._lock:
            for key, plan in instances.items():
                if plan.nodes:
                    self._reasons[key] = {each.node.name: each.reason for each in plan.nodes}
                    self._drains[key] = {each.node.name: each.memory for each in plan.nodes}
                else:
                    self._reasons.pop(key, None)
                    self._drains.pop(key, None)
                    self._known.discard(key)
            requests = sum(
                1 + len(each.refusals) for drains in self._drains.values() for each in drains.values()
            )
        return {key: _next_look(plan, requests / REQUESTS_PER_SECOND) for key, plan in instances.items()}

    def _forget(self, keys: list[str]) -> None:
        """What still holds is queued again, and read from the Nodes, once the controller is back on."""
        with self._lock:
            for key in keys:
                for memory in (self._reasons, self._drains, self._stuck):
                    memory.pop(key, None)
                if not any(map(has_traces, self._cache.claiming(key))):
                    self._known.discard(key)

    def _note_stuck(self, instance_id: str, hooks: Sequence[HookPlan]) -> None:
        for each in hooks:
            self._hooks.withdraw(instance_id, each.hook)
        with self._lock:
            before = self._stuck.pop(instance_id, None)
            if hooks:
                self._stuck[instance_id] = hooks[0].reason
        if hooks and hooks[0].reason != before:
            log.warning("left as it is", instance=instance_id, detail=hooks[0].reason)

    def apply(self, plans: Mapping[str, Plan], at: Snapshot) -> dict[str, Outcome]:
        intakes = {key: each for key, each in plans.items() if isinstance(each, PlannedIntake)}
        outcomes = _attempt_all({key: partial(self._take_in, each) for key, each in intakes.items()})
        # The watch does this too, but it may be down.
        moving_on = (each.plan for key, each in intakes.items() if key not in outcomes)
        self._queue.add(each.instance_id for each in moving_on if each.cordons or None in each.fates)

        instances = {key: each for key, each in plans.items() if isinstance(each, InterruptionPlan)}
        nodes = [(key, each) for key, plan in instances.items() for each in plan.nodes]
        moved = self._steps.move_pods([each for _, each in nodes if each.evict or each.delete])
        for key, each in nodes:
            self._steps.announce(key, each)
            if each.node.name in moved:
                with self._lock:
                    self._drains[key] = {**self._drains[key], each.node.name: moved[each.node.name]}
        return outcomes | _attempt_all(
            {
                key: partial(self._steps.follow_up, key, plan, key in self._known)
                for key, plan in instances.items()
                if plan.hooks or any(each.cordon or each.release for each in plan.nodes)
            }
        )

    def _take_in(self, intake: PlannedIntake) -> None:
        with self._burst.cordoning() if intake.plan.cordons else nullcontext():
            self._steps.take_in(intake.plan, intake.held)
        if intake.plan.cordons:
            self._known.add(intake.plan.instance_id)

    def keys_to_preview(self, at: Snapshot) -> PreviewKeys:
        nodes = [node for node in self._cache.all() if at.only_about in (None, node.name)]
        ids = dict.fromkeys(named.instance_id for _, named in at.scope.covered(nodes))
        return PreviewKeys(chunks(ids, 1000), at.scope.left_out(nodes))

    def describe(self, key: str, plan: Plan, at: Snapshot) -> list[Decision]:
        if isinstance(plan, PlannedIntake):
            return []  # whoever only describes has received no message
        decided = list(decisions_of(key, plan))
        others = {node.name for node in self._cache.claiming(key) if at.scope.covers(node)}
        others -= {each.about for each in decided}
        return decided + [Decision(name, "the Node has no interruption notice") for name in sorted(others)]


def _next_look(plan: InterruptionPlan, round_time: float) -> Outcome:
    """`round_time` is how long one look at every drain should take."""
    if plan.error:
        return Retry(plan.error, at_most=BLOCKED_PERIOD)
    delays = [each.look_again_in for each in plan.nodes if each.look_again_in is not None]
    delays += (IDLE_PERIOD if each.complete else BLOCKED_PERIOD for each in plan.hooks if not each.fate)
    if not delays:
        return Done()
    if min(delays) >= IDLE_PERIOD:
        return NextTick(IDLE_PERIOD)
    slowest = BLOCKED_PERIOD if any(each.is_urgent for each in plan.nodes) else IDLE_PERIOD
    # A new drain must not queue behind the repeated looks at old ones.
    return After(max(min(delays), min(round_time, slowest)), Priority.BULK)


def _attempt_all(writes: Mapping[str, Callable[[], None]]) -> dict[str, Outcome]:
    """Makes them side by side. Returns what to do with each key whose write failed."""

    def attempt(write: Callable[[], None]) -> Outcome | None:
        try:
            write()
        except NodeChanged:
            return Postpone()
        except (ApiError, WriteRefused) as error:
            return Retry(error, at_most=BLOCKED_PERIOD)
        return None

    failures = zip(writes, in_parallel(attempt, list(writes.values())), strict=True)
    return {key: outcome for key, outcome in failures if outcome is not None}
