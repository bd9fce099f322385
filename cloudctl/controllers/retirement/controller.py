"""The retirement controller. Its keys are Node names.

A retirement takes minutes, and the worker must not wait for it. So each pass takes at most one step, and
queues the Node again.
"""

from collections.abc import Mapping
from dataclasses import replace

from cloudctl.controllers.retirement.batch import KeyPlan, NextStep, RetirementBatch, plan_batch
from cloudctl.controllers.retirement.decisions import decisions_of
from cloudctl.controllers.retirement.journal import Journal
from cloudctl.controllers.retirement.notes import WAITING, Stages
from cloudctl.controllers.retirement.progress import Progress, ProgressByNode
from cloudctl.controllers.retirement.reader import RetirementReader
from cloudctl.controllers.retirement.slots import Slots, place_in_queue
from cloudctl.controllers.retirement.step import DRAIN, FAIL, TERMINATE, WITHDRAW, Step
from cloudctl.controllers.retirement.wait_writer import WaitWriter
from cloudctl.controllers.retirement.wakes import RetirementSources
from cloudctl.controllers.retirement.writer import OWNER, RetirementWriter
from cloudctl.drain.drainer import Drainer
from cloudctl.kube.node_cache import NodeCache
from cloudctl.model.decision import Decision
from cloudctl.model.errors import ApiError, CloudctlError, Conflict, UnreadableState
from cloudctl.model.node import Node
from cloudctl.model.notes import Notes
from cloudctl.runtime.clock import Clock
from cloudctl.runtime.controller import Batching, Controller, HasNotes
from cloudctl.runtime.preview import Previewable, PreviewKeys
from cloudctl.runtime.queue import WorkQueue
from cloudctl.runtime.snapshot import LiveConfig, Snapshot
from cloudctl.runtime.sources import Source
from cloudctl.runtime.worker import After, NextTick, Outcome, Retry

# An operation under way is looked at this often, or each pollPeriod if that is shorter.
BUSY_PERIOD = 5.0
# A group's hooks begin within moments of the call.
AFTER_TERMINATE = 2.0


class RetirementController(Controller[RetirementBatch, KeyPlan], Previewable, HasNotes):
    # A surge takes many passes, and each waits this long for other keys.
    batching = Batching(linger=0.05)

    def __init__(
        self,
        nodes: NodeCache,
        sources: RetirementSources,
        reader: RetirementReader,
        writer: RetirementWriter,
        waits: WaitWriter,
        drainer: Drainer,
        journal: Journal,
        slots: Slots,
        progress: ProgressByNode,
        stages: Stages,
        clock: Clock,
    ) -> None:
        self._nodes = nodes
        self._sources = sources
        self._reader = reader
        self._writer = writer
        self._drainer = drainer
        self._journal = journal
        self._slots = slots
        self._progress = progress
        self._stages = stages
        self._waits = waits
        self._clock = clock

    def start(self, at: Snapshot) -> None:
        for node, operation in self._slots.inherit(self._nodes.all(), at):
            self._progress.put(node.name, Progress(node, operation))

    def sources(self, queue: WorkQueue, live: LiveConfig) -> list[Source]:
        self._drainer.register(OWNER, lambda node: queue.add([node.name]))
        return self._sources.all(queue, live)

    def observe(self, keys: list[str], at: Snapshot) -> RetirementBatch:
        return self._reader.read(keys, self._progress.all(), self._slots.holders(), at)

    def plan(self, seen: RetirementBatch, at: Snapshot) -> dict[str, KeyPlan]:
        return plan_batch(seen, at)

    def record(self, keys: list[str], plans: Mapping[str, KeyPlan], at: Snapshot) -> dict[str, Outcome]:
        period = at.config.retirement.poll_period
        outcomes: dict[str, Outcome] = {}
        holders = self._slots.holders()
        for key in keys:
            planned = plans[key] if key in plans else self._while_off(key, holders.get(key), at)
            it, step, _ = planned.next or (None, None, None)
            self._progress.put(key, planned.progress)
            if not (planned.holder and planned.progress and planned.progress.may_drain):
                self._drainer.stop(key, OWNER)
            elif not (step and step.policy):
                self._drainer.hold(key, OWNER)
            self._slots.set(
                key, planned.holder, place_in_queue(it) if it and step and step.waits_for_slot else None
            )
            if self._stages.show_plan(key, planned):
                self._slots.note_wait_ended()  # perhaps by `retire --continue`
            if step and step.error:
                outcomes[key] = Retry(step.error, at_most=period)
            elif planned.waits or step or planned.stranded or planned.shielded:
                outcomes[key] = NextTick(
                    min(BUSY_PERIOD, period) if planned.waits or planned.shielded else period
                )
            elif planned.coming:
                outcomes[key] = After(planned.coming.due - at.now)
        return outcomes

    def _while_off(self, key: str, holder: Node | None, at: Snapshot) -> KeyPlan:
        """Nothing keeps the memory up to date then. But a half-drained Node still has its slot."""
        if not (holder and (progress := self._progress.get(key))):
            return KeyPlan()
        return KeyPlan(progress=progress.stalled("retirement was switched off", at.now), holder=holder)

    def apply(self, plans: Mapping[str, KeyPlan], at: Snapshot) -> dict[str, Outcome]:
        self._waits.save_given_up()
        for planned in plans.values():
            if planned.deleted and (operation := planned.deleted.operation):
                runs_on = planned.deleted.node.uid in planned.running_on
                self._journal.node_deleted(planned.deleted, operation, runs_on, at.now)
        outcomes: dict[str, Outcome] = {}
        times_freed = self._slots.times_freed
        for key, planned in plans.items():
            try:
                planned = self._settle_waits(planned)
                if not planned.next or planned.next.step.error:
                    continue
                if planned.next.step.waits_for_slot and self._slots.times_freed > times_freed:
                    outcomes[key] = After(0.0)  # it was planned before that slot came free
                else:
                    outcomes[key] = self._take(
                        planned.next, has_waits=bool(planned.waits or planned.shielded)
                    )
            except (ApiError, UnreadableState) as error:
                self._note_failed_step(key, error, at)
                outcomes[key] = Retry(error, at_most=at.config.retirement.poll_period)
        return outcomes

    def _settle_waits(self, planned: KeyPlan) -> KeyPlan:
        for each in planned.waits:
            self._waits.apply(each)
            if each.is_over or "is_stalled" in each.edits:
                self._slots.note_wait_ended()
            if each.is_over and each.wait.uid in planned.running_on and not planned.deleted:
                self._journal.runs_on(each.wait)
        if not (planned.shielded and planned.unshields):
            return planned
        node = self._waits.shield(planned.shielded, False)
        step = planned.next and planned.next._replace(facts=replace(planned.next.facts, node=node))
        return planned._replace(next=step, shielded=None)

    def _take(self, planned: NextStep, has_waits: bool) -> Outcome:
        it, step, stores_wait = planned
        done = self._writer.take(it, step, stores_wait)
        name, progress = it.node.name, it.progress.after(done, self._clock.monotonic())
        self._progress.put(name, None if done.action is WITHDRAW else progress)
        self._stages.show_step(it, done, progress)
        if done.begins or not progress.may_drain:
            self._drainer.stop(name, OWNER)
        if done.action and done.action.frees_slot:
            self._slots.set(name)
        return self._next_look(done, progress, it.settings.poll_period, has_waits or stores_wait)

    def _next_look(self, done: Step, progress: Progress, period: float, has_waits: bool) -> Outcome:
        if done.begins or done.action is DRAIN or (done.action in (WITHDRAW, FAIL) and has_waits):
            return After(0.0)
        if done.action is TERMINATE:
            return NextTick(min(AFTER_TERMINATE, period))
        if (backoff_left := progress.retry_at - self._clock.monotonic()) > 0:
            return After(min(backoff_left, period))
        period = min(BUSY_PERIOD, period) if progress.operation or has_waits else period
        return NextTick(period)

    def _note_failed_step(self, key: str, error: CloudctlError, at: Snapshot) -> None:
        """Else `status` would show the step as taken. A conflict is settled by the very next pass."""
        if (progress := self._progress.get(key)) and not isinstance(error, Conflict):
            why = f"its next step failed: {error}"
            self._progress.put(key, progress.stuck(why, at.now))
            self._stages.show_error(key, progress.operation.step if progress.operation else WAITING, why)

    def describe(self, key: str, plan: KeyPlan, at: Snapshot) -> list[Decision]:
        return decisions_of(key, plan)

    def keys_to_preview(self, at: Snapshot) -> PreviewKeys:
        # The Nodes share the slots, so all are planned, and in one batch.
        return PreviewKeys([self._sources.scan_once(at)], at.scope.left_out(self._nodes.all()))

    def stop(self) -> None:
        self._stages.clear()

    def notes(self) -> Notes:
        return self._stages.notes()
