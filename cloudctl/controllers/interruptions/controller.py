"""Turns a Node's record into a drain, and ends its hooks. A key is an instance's ID."""

import threading
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import structlog

from cloudctl.controllers.interruptions.batch import InterruptionFacts, InterruptionPlan, plan_instance
from cloudctl.controllers.interruptions.burst import CordonBurst
from cloudctl.controllers.interruptions.decisions import decisions_of
from cloudctl.controllers.interruptions.hooks import left
from cloudctl.controllers.interruptions.hooks.completions import Completions
from cloudctl.controllers.interruptions.hooks.plan import HookPlan
from cloudctl.controllers.interruptions.intake.inbox import Inbox
from cloudctl.controllers.interruptions.nodes import attempt_all
from cloudctl.controllers.interruptions.outcomes import Outcomes
from cloudctl.controllers.interruptions.plan import BUSY_PERIOD, IDLE_PERIOD, InterruptedNodePlan
from cloudctl.controllers.interruptions.reader import InterruptionReader
from cloudctl.controllers.interruptions.record import InterruptionRecord, has_traces, record_on
from cloudctl.controllers.interruptions.wakes import OWNER, InterruptionSources
from cloudctl.controllers.interruptions.writer import InterruptionWriter
from cloudctl.controllers.spec import Dependencies
from cloudctl.model.decision import Decision
from cloudctl.model.notes import Notes
from cloudctl.model.problem import Problem, ProblemKind
from cloudctl.runtime.controller import Batching, Controller, HasNotes
from cloudctl.runtime.preview import Previewable, PreviewKeys
from cloudctl.runtime.queue import Priority, WorkQueue
from cloudctl.runtime.snapshot import LiveConfig, Snapshot
from cloudctl.runtime.sources import Source, Timer
from cloudctl.runtime.threads import chunks
from cloudctl.runtime.worker import After, Done, NextTick, Outcome, Retry

log = structlog.get_logger(controller="interruptions")


class InterruptionsController(
    Controller[Mapping[str, InterruptionFacts], InterruptionPlan], Previewable, HasNotes
):
    # Small, so that a new drain waits for few writes.
    batching = Batching(size=50, linger=0.005)

    def __init__(
        self,
        given: Dependencies,
        intake: Controller[Any, Any],
        burst: CordonBurst,
        inbox: Inbox,
        wakes: InterruptionSources,
        reader: InterruptionReader,
        writer: InterruptionWriter,
        completions: Completions,
        left_hooks: left.LeftHooks,
        outcomes: Outcomes,
    ) -> None:
        self.intake = intake
        self._cache, self._drainer = given.informers.node_cache, given.drainer
        self._burst = burst
        self._inbox = inbox
        self._wakes = wakes
        self._reader = reader
        self._writer = writer
        self._completions = completions
        self._left_hooks = left_hooks
        self._outcomes = outcomes
        self._lock = threading.Lock()
        # These two are by instance ID.
        self._last_plans: dict[str, Sequence[InterruptedNodePlan]] = {}
        self._stuck: dict[str, str] = {}  # why a hook waits for a Node that is not drained
        self._under_way: set[str] = set()  # the UIDs of the Nodes that the Drainer has from us

    def sources(self, queue: WorkQueue, live: LiveConfig) -> list[Source]:
        return [*self._wakes.sources(queue, live), Timer(queue, live, left.PERIOD, self._left_hooks.review)]

    def start(self, at: Snapshot) -> None:
        for node, (instance_id, _) in at.scope.covered(filter(has_traces, self._cache.all())):
            record = record_on(node, instance_id)
            self._outcomes.expect(node, record.cordoned_at if isinstance(record, InterruptionRecord) else 0.0)

    def notes(self) -> Notes:
        with self._lock:
            reasons = {each.node.name: each.reason for plans in self._last_plans.values() for each in plans}
            stuck = sorted(self._stuck.values())
        more = f" ({len(stuck) - 1:,} more instances wait likewise)" if len(stuck) > 1 else ""
        others = self._left_hooks.notes()
        waiting = [Problem(ProblemKind.HOOK, first + more, "stuck") for first in stuck[:1]]
        problems = [*self._completions.problems(), *waiting, *others.problems]
        return Notes(interrupted={**reasons, **others.interrupted}, problems=problems)

    def observe(self, keys: list[str], at: Snapshot) -> Mapping[str, InterruptionFacts]:
        self._burst.wait()
        last_seen = {key: [each.node for each in self._last_plans.get(key, ())] for key in keys}
        return self._reader.read(last_seen, self._under_way, at)

    def plan(self, seen: Mapping[str, InterruptionFacts], at: Snapshot) -> dict[str, InterruptionPlan]:
        return {key: plan_instance(facts, at) for key, facts in seen.items()}

    def record(
        self, keys: list[str], plans: Mapping[str, InterruptionPlan], at: Snapshot
    ) -> dict[str, Outcome]:
        """While the controller is off no key has a plan, so all is let go. The Nodes keep the rest."""
        for key in keys:
            plan = plans.get(key, InterruptionPlan((), (), ()))
            self._record_drains(key, plan.nodes)
            self._record_hooks(key, plan, at)
        return {key: _next_look(plan) for key, plan in plans.items()}

    def apply(self, plans: Mapping[str, InterruptionPlan], at: Snapshot) -> dict[str, Outcome]:
        if self._drainer.has_backlog():
            plans = {key: _without_good_news(plan) for key, plan in plans.items()}
        for key, plan in plans.items():
            for each in plan.nodes:
                if each.policy:
                    self._drainer.start(each.node, OWNER, each.policy)
                    self._under_way.add(each.node.uid)
            self._writer.announce(key, plan)
        return attempt_all(
            {
                key: partial(self._writer.save, key, plan, at)
                for key, plan in plans.items()
                if any(each.cordon or each.release or each.report or plan.hooks for each in plan.nodes)
            }
        )

    def keys_to_preview(self, at: Snapshot) -> PreviewKeys:
        nodes = [node for node in self._cache.all() if at.only_about in (None, node.name)]
        ids = dict.fromkeys(named.instance_id for _, named in at.scope.covered(nodes))
        return PreviewKeys(chunks(ids, 1000), at.scope.left_out(nodes))

    def describe(self, key: str, plan: InterruptionPlan, at: Snapshot) -> list[Decision]:
        decided = list(decisions_of(key, plan))
        others = {node.name for node in self._cache.claiming(key) if at.scope.covers(node)}
        others -= {each.about for each in decided}
        return decided + [Decision(name, "the Node has no interruption notice") for name in sorted(others)]

    def _record_drains(self, instance_id: str, plans: Sequence[InterruptedNodePlan]) -> None:
        with self._lock:
            before = self._last_plans.pop(instance_id, ())
            if plans:
                self._last_plans[instance_id] = plans
        draining = {each.node.uid for each in plans if each.policy}
        for node in (each.node for each in before if each.node.uid not in draining):
            self._under_way.discard(node.uid)
            self._drainer.stop(node.name, OWNER)

    def _record_hooks(self, instance_id: str, plan: InterruptionPlan, at: Snapshot) -> None:
        still_let_go = [each.hook for each in plan.hooks if not (each.fate or each.is_stuck)]
        self._completions.withdraw(instance_id, but=still_let_go)
        if not plan.nodes and any(each.needs_heartbeats for each in plan.hooks):
            self._inbox.mark_ours(instance_id)
        for hook in (hook for each in plan.nodes for hook in each.others_hooks):
            self._left_hooks.add(instance_id, hook, True, at)
        for hook in (each.hook for each in plan.hooks if each.fate == "left"):
            self._left_hooks.add(instance_id, hook, False, at)
        self._note_stuck(instance_id, next((each for each in plan.hooks if each.is_stuck), None))

    def _note_stuck(self, instance_id: str, plan: HookPlan | None) -> None:
        with self._lock:
            before = self._stuck.pop(instance_id, None)
            if plan:
                self._stuck[instance_id] = plan.reason
        if plan and plan.reason != before:
            log.warning("left as it is", instance=instance_id, detail=plan.reason)


def _without_good_news(plan: InterruptionPlan) -> InterruptionPlan:
    """Evictions have a deadline, so the writes that say "drained" are left to a look after them."""
    is_good = all(each.report and each.report.outcome == "drained" for each in plan.nodes)
    if plan.hooks or not is_good:
        return plan
    return plan._replace(nodes=[replace(each, report=None) for each in plan.nodes])


def _next_look(plan: InterruptionPlan) -> Outcome:
    """The Drainer and the watch wake a key too. These looks are for what only time or AWS can change."""
    if plan.error:
        return Retry(plan.error, at_most=BUSY_PERIOD)
    periods = [each.period for each in plan.nodes if each.period]
    periods += (IDLE_PERIOD if each.complete else BUSY_PERIOD for each in plan.hooks if not each.fate)
    if not periods:
        return Done()
    changes = [each.changes_in for each in plan.nodes if each.changes_in and each.changes_in < min(periods)]
    return After(min(changes), Priority.LIVE) if changes else NextTick(min(periods))
