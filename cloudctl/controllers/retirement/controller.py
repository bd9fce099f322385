"""The retirement controller. Its keys are Node names.

A retirement takes minutes, and the worker must not wait for it. So each pass takes at most one step, and
queues the Node again.
"""

import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace

from cloudctl.controllers.hints import Hints
from cloudctl.controllers.retirement.batch import STRANDED, BatchFacts, Idle, KeyPlan, Turn, plan_batch
from cloudctl.controllers.retirement.breaker_watch import BreakerReader, BreakerWatch
from cloudctl.controllers.retirement.decisions import decisions_of
from cloudctl.controllers.retirement.metrics import RetirementMetrics
from cloudctl.controllers.retirement.operation import Operation
from cloudctl.controllers.retirement.plan import Action, has_traces, waiting_for_trigger
from cloudctl.controllers.retirement.reader import FactReader
from cloudctl.controllers.retirement.replacements import Outlook, Replacements, Waits, new_wait
from cloudctl.controllers.retirement.slots import Progress, Slots
from cloudctl.controllers.retirement.steps import Steps
from cloudctl.controllers.retirement.triggers import is_requested
from cloudctl.controllers.retirement.wakes import Wakes
from cloudctl.controllers.retirement.watchlist import Watchlist
from cloudctl.kube.informers import Informers
from cloudctl.model.decision import Decision
from cloudctl.model.durations import format_duration
from cloudctl.model.errors import ApiError, CloudctlError, Conflict, Denied, Unauthenticated, UnreadableState
from cloudctl.model.node import Node
from cloudctl.model.notes import Notes
from cloudctl.model.provider_id import Skip
from cloudctl.runtime.backoff import Backoff
from cloudctl.runtime.clock import Clock
from cloudctl.runtime.controller import Controller, HasNotes
from cloudctl.runtime.preview import Previewable, PreviewKeys
from cloudctl.runtime.queue import WorkQueue
from cloudctl.runtime.snapshot import LiveConfig, Snapshot
from cloudctl.runtime.sources import Source
from cloudctl.runtime.worker import After, NextTick, Outcome, Retry
from cloudctl.state.history import History

AFTER_FAILURE = Backoff(first=5.0, limit=600.0)
# An operation under way is looked at this often, or each pollPeriod if that is shorter. kubectl also tries a
# refused eviction again after 5 s.
BUSY_PERIOD = 5.0
# A replacement usually joins within minutes, so `status` calls a longer wait a problem.
REPLACEMENT_OVERDUE = 900.0
_HISTORY_ACTIONS = {
    "begin": "retirement-started",
    "finish": "retired",
    "fail": "retirement-failed",
    "withdraw": "retirement-cancelled",
}
_ENDINGS = {"finish": "succeeded", "fail": "failed", "withdraw": "cancelled"}


class RetirementController(Controller[BatchFacts, KeyPlan], Previewable, HasNotes):
    def __init__(
        self,
        informers: Informers,
        reader: FactReader,
        watchlist: Watchlist,
        replacements: Replacements,
        breakers: BreakerReader,
        steps: Steps,
        history: History,
        hints: Hints,
        metrics: RetirementMetrics,
        clock: Clock,
    ) -> None:
        self._nodes = informers.node_cache
        self._reader = reader
        self._watchlist = watchlist
        self._replacements = replacements
        self._breakers = breakers
        self._steps = steps
        self._history = history
        self._metrics = metrics
        self._clock = clock
        self._slots = Slots()
        self._wakes = Wakes(informers, reader, watchlist, self._slots, replacements, hints)
        self._lock = threading.Lock()
        # For `status`, by Node name: what a key with no retirement under way waits for, and whether too long.
        self._waiting: dict[str, tuple[str, bool]] = {}
        for ending in _ENDINGS.values():
            metrics.ended.labels(ending)
            metrics.duration.labels(ending)

    def start(self, at: Snapshot) -> None:
        self._slots.inherit(self._nodes.all(), at.scope, at.config.name)

    def sources(self, queue: WorkQueue, live: LiveConfig) -> list[Source]:
        return [
            *self._wakes.sources(queue, live),
            BreakerWatch(queue, live, self._breakers, self._metrics.breakers),
        ]

    def notes(self) -> Notes:
        # The list may be cut short, so whatever holds a slot comes first.
        known = sorted(self._slots.all().items(), key=lambda each: (not each[1].holds_slot, each[0]))
        stages = {name: progress.stage for name, progress in known if progress.stage}
        holding = {name for name, progress in known if progress.holds_slot}
        with self._lock:
            waiting = {name: each for name, each in sorted(self._waiting.items()) if name not in holding}
        lines = {name: f"{stage}: {why}" for name, (stage, why) in stages.items()}
        lines = (
            {name: lines[name] for name in lines if name in holding}
            | {name: why for name, (why, _) in waiting.items()}
            | {name: line for name, line in lines.items() if name not in waiting}
        )
        problems = [f"{name} has failed: {why}" for name, (stage, why) in stages.items() if stage == "Failed"]
        if any(progress.waits_for_slot for _, progress in known):
            problems += (
                f"{name} holds others up: {why}" for name, (stage, why) in stages.items() if stage == STRANDED
            )
        problems += (
            f"{name} has not been replaced within {format_duration(REPLACEMENT_OVERDUE)}. To go on without: "
            "cloudctl retire --continue"
            for name, (_, is_overdue) in waiting.items()
            if is_overdue
        )
        return Notes(retiring=lines, problems=problems[:5])

    def observe(self, keys: list[str], at: Snapshot) -> BatchFacts:
        progress = dict(self._slots.all())
        due: list[Node] = []
        idle: dict[str, Idle] = {}
        deleted: dict[str, Progress] = {}
        for key in keys:
            node = self._nodes.get(key)
            if key in progress and (node is None or node.uid != progress[key].node.uid):
                deleted[key] = progress.pop(key)
            if node is None:
                idle[key] = Idle(None)
                continue
            if isinstance(named := at.scope.instance_of(node), Skip):
                idle[key] = Idle(node, out_of_scope=named.reason)
                continue
            triggers = self._watchlist.triggers(node, named.instance_id, at)
            first = min(triggers, key=lambda each: each.due, default=None)
            is_involved = has_traces(node, named.instance_id) or (
                key in progress and progress[key].holds_slot
            )
            if is_involved or is_requested(node) or (first and first.due <= at.now):
                due.append(node)
            else:
                idle[key] = Idle(node, first)
        holders = {name for name, each in progress.items() if each.holds_slot}
        fleet = self._reader.fleet(at, any_is_due=bool(due))
        return BatchFacts(list(self._reader.read(due, holders, at)), idle, progress, deleted, fleet)

    def plan(self, seen: BatchFacts, at: Snapshot) -> dict[str, KeyPlan]:
        return plan_batch(seen, at)

    def record(self, keys: list[str], plans: Mapping[str, KeyPlan], at: Snapshot) -> dict[str, Outcome]:
        period = at.config.retirement.poll_period
        holders = self._holders()
        outcomes: dict[str, Outcome] = {}
        self._forget([key for key in keys if key not in plans], at)
        for key, planned in plans.items():
            turn = planned.turn
            self._slots.put(key, turn.progress if turn else planned.stranded)
            self._note_waiting(key, planned, at)
            if turn and turn.plan.error:
                outcomes[key] = Retry(turn.plan.error, at_most=period)
            elif planned.waits or turn or planned.stranded:
                outcomes[key] = NextTick(min(BUSY_PERIOD, period) if planned.waits else period)
            elif planned.coming:
                outcomes[key] = After(planned.coming.due - at.now)
        if holders - self._holders():
            self._wakes.slot_freed.set()
        return outcomes

    def _forget(self, keys: list[str], at: Snapshot) -> None:
        """While retirement is off, nothing keeps these up to date. A half-drained Node still has its slot."""
        known = self._slots.all()
        for key in keys:
            with self._lock:
                self._waiting.pop(key, None)
            if (progress := known.get(key)) and progress.holds_slot:
                stall = progress.stall.after("retirement was switched off", at.now)
                self._slots.put(key, replace(progress, stage=None, stall=stall))
            else:
                self._slots.put(key, None)

    def _holders(self) -> set[str]:
        return {name for name, each in self._slots.all().items() if each.holds_slot}

    def _note_waiting(self, key: str, planned: KeyPlan, at: Snapshot) -> None:
        with self._lock:
            before = self._waiting.pop(key, None)
            if outlook := next((each for each in planned.waits if not each.replacement), None):
                self._waiting[key] = (
                    f"Replacing: {outlook.reason}",
                    at.now > outlook.wait.since + REPLACEMENT_OVERDUE,
                )
            elif before:
                self._wakes.slot_freed.set()  # perhaps by `retire --continue`
            if planned.coming and not outlook:
                self._waiting[key] = f"Waiting: {waiting_for_trigger(planned.coming)}", False

    def apply(self, plans: Mapping[str, KeyPlan], at: Snapshot) -> dict[str, Outcome]:
        for planned in plans.values():
            if planned.deleted and (operation := planned.deleted.operation):
                self._on_deletion(planned.deleted.node, operation, at)
        outcomes: dict[str, Outcome] = {}
        slot_freed = False
        for key, planned in plans.items():
            turn = planned.turn
            try:
                for outlook in (*planned.abandoned, *(each for each in planned.waits if each.replacement)):
                    self._end_wait(outlook)
                    slot_freed = True
                if turn and turn.plan.waits_for_slot and slot_freed:
                    outcomes[key] = After(0.0)  # it was planned before that slot came free
                elif turn and not turn.plan.error:
                    progress, outcomes[key] = self._take(turn, at, has_waits=bool(planned.waits))
                    slot_freed |= turn.progress.holds_slot and not (progress and progress.holds_slot)
            except (ApiError, UnreadableState) as error:
                self._note_failed_step(key, error, at)
                outcomes[key] = Retry(error, at_most=at.config.retirement.poll_period)
        if slot_freed:
            self._wakes.slot_freed.set()
        return outcomes

    def _note_failed_step(self, key: str, error: CloudctlError, at: Snapshot) -> None:
        """Else `status` would show the step as taken. A conflict is settled by the very next pass."""
        if (progress := self._slots.all().get(key)) and not isinstance(error, Conflict):
            why = f"its next step failed: {error}"
            stage = (progress.operation.step if progress.operation else "Waiting", why)
            self._slots.put(key, replace(progress, stage=stage, stall=progress.stall.after(why, at.now)))

    def _on_deletion(self, node: Node, operation: Operation, at: Snapshot) -> None:
        """Lifecycle can delete the Node before we see that its instance is gone, which ends the operation."""
        ending: Action = "finish" if operation.was_called else "withdraw"
        self._steps.report_deletion(node, operation.instance_id, ending)
        self._count(operation, _ENDINGS[ending], at)
        self._history.add(node, operation.instance_id, _HISTORY_ACTIONS[ending], "the Node is gone")

    def _end_wait(self, outlook: Outlook) -> None:
        wait = outlook.wait
        self._change_waits(lambda waits: waits.without([wait.uid], outlook.replacement))
        if outlook.replacement:
            self._history.add(Node(wait.node, wait.uid), wait.instance_id, "replaced", outlook.reason)

    def _store_wait(self, turn: Turn, pool: str, at: Snapshot) -> None:
        """It is saved before the step, so that no crash can leave a retirement that waits for nothing."""
        nodes, operation = self._nodes.all(), turn.progress.operation
        if operation:
            # A Node that has joined since the start may be the replacement.
            nodes = [each for each in nodes if each.created <= operation.started]
        wait = new_wait(turn.node, turn.instance_id, pool, nodes, at.now)
        begins = turn.plan.action == "begin" and not turn.held_slot
        self._change_waits(lambda waits: waits.plus(wait) if begins else waits.completed_by(wait))

    def _change_waits(self, change: Callable[[Waits], Waits]) -> None:
        existing = {node.uid for node in self._nodes.all()}
        self._replacements.change(lambda waits: change(waits).with_over_only(existing))

    def _take(self, turn: Turn, at: Snapshot, has_waits: bool) -> tuple[Progress | None, Outcome]:
        node, instance_id, _, progress, awaited_pool, _ = turn
        if awaited_pool is not None:
            self._store_wait(turn, awaited_pool, at)
            has_waits = True

        def on_call(operation: Operation, reason: str) -> None:
            self._slots.put(node.name, replace(turn.progress, operation=operation))
            self._history.add(node, instance_id, "terminate", reason)

        done = self._steps.take(turn, at, on_call)
        # A kubelet can forge the traces of a retirement again and again, to push all else out of the history.
        is_news = done.action != "withdraw" or turn.held_slot
        if is_news and (action := _HISTORY_ACTIONS.get(done.action or "")):
            self._history.add(node, instance_id, action, done.reason, state_reason=progress.state_reason)
        progress = replace(progress, operation=done.save or progress.operation, stage=done.stage)
        if (step := done.drain) and done.action == "evict":
            evicted = {pod.uid for pod in step.evict}.difference(step.memory.refusals)
            progress = replace(progress, drain=step.memory, stopping=progress.stopping | evicted)
        if progress.operation and (ending := _ENDINGS.get(done.action or "")):
            self._count(progress.operation, ending, at)
            progress = replace(progress, operation=None)
        if done.action == "fail":
            retry_at = self._clock.monotonic() + AFTER_FAILURE.delay(progress.failures)
            progress = replace(progress, retry_at=retry_at, failures=progress.failures + 1)
        elif done.action == "finish":
            progress = replace(progress, holds_slot=False)
        kept = None if done.action == "withdraw" else progress
        self._slots.put(node.name, kept)

        period = at.config.retirement.poll_period
        if done.action == "begin" or (done.action == "withdraw" and has_waits):
            return kept, After(0.0)
        if (backoff_left := progress.retry_at - self._clock.monotonic()) > 0:
            return kept, After(min(backoff_left, period))
        period = min(BUSY_PERIOD, period) if progress.operation or has_waits else period
        wait_left = done.drain.look_again_in if done.drain else None
        return kept, After(wait_left) if wait_left is not None and wait_left < period else NextTick(period)

    def _count(self, operation: Operation, ending: str, at: Snapshot) -> None:
        self._metrics.ended.labels(ending).inc()
        self._metrics.duration.labels(ending).observe(max(0.0, at.now - operation.started))

    def keys_to_preview(self, at: Snapshot) -> PreviewKeys:
        settings, nodes = at.config.retirement, self._nodes.all()
        for node in nodes:
            self._watchlist.note_node(node, at.now)
        # `explain` works without credentials, and says that EC2 was not asked.
        with suppress(*[Unauthenticated] if at.only_about else ()):
            if settings.scheduled_events:
                self._wakes.scan_events(at)
            if settings.status_checks_after:
                self._wakes.scan_status_checks(at)
        names = [node.name for node in nodes if at.scope.covers(node)]
        with suppress(Denied, UnreadableState):  # the plan says so
            names += (each.node for each in self._replacements.read().in_force(settings).waits)
        # The Nodes share the slots, so all are planned, and in one batch.
        return PreviewKeys([list(dict.fromkeys(names))], at.scope.left_out(nodes))

    def describe(self, key: str, plan: KeyPlan, at: Snapshot) -> list[Decision]:
        return decisions_of(key, plan)
