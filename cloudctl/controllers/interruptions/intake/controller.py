"""Puts notices on their Nodes. A key is an instance's ID."""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import nullcontext
from functools import partial
from typing import NamedTuple, Protocol

from cloudctl.aws.sqs import Message, Sqs
from cloudctl.config.values import amount_of
from cloudctl.controllers.interruptions.burst import CordonBurst
from cloudctl.controllers.interruptions.hooks.calls import PERIOD
from cloudctl.controllers.interruptions.intake.inbox import Inbox
from cloudctl.controllers.interruptions.intake.plan import Cordon, IntakeFacts, IntakePlan, plan_intake
from cloudctl.controllers.interruptions.intake.receiving import RECEIVERS, Deleter, QueueHealth, Receiver
from cloudctl.controllers.interruptions.intake.sorter import MessageSorter
from cloudctl.controllers.interruptions.membership import Membership, MembershipReader
from cloudctl.controllers.interruptions.metrics import InterruptionMetrics
from cloudctl.controllers.interruptions.nodes import InterruptedNodes, attempt_all
from cloudctl.controllers.interruptions.notice import Notice
from cloudctl.controllers.interruptions.record import InterruptionRecord, has_traces, record_on
from cloudctl.controllers.spec import Dependencies
from cloudctl.kube.events import Reporter
from cloudctl.kube.node_cache import named_instance
from cloudctl.model.decision import Decision
from cloudctl.model.node import Node
from cloudctl.model.notes import Notes
from cloudctl.runtime.controller import Batching, Controller, HasNotes
from cloudctl.runtime.queue import WorkQueue
from cloudctl.runtime.snapshot import LiveConfig, Snapshot
from cloudctl.runtime.sources import Source, Timer, Wake, Watch
from cloudctl.runtime.worker import NextTick, Outcome

# How often the group is asked again about an instance that it shows as serving.
GROUP_PERIOD = 2.0
# How often a recommendation that waits for its turn is looked at.
TURN_PERIOD = 10.0


class Handover(Protocol):
    """What intake tells the part that drains."""

    def on_received(self, notice: Notice) -> None: ...

    def before_cordon(self, node: Node, record: InterruptionRecord) -> None: ...

    def on_cordoned(self, instance_id: str) -> None: ...

    def on_hook_without_node(self, instance_id: str) -> None: ...


class IntakeBatch(NamedTuple):
    facts: Mapping[str, IntakeFacts]
    room: int  # for more Nodes on a recommendation alone


class IntakeController(Controller[IntakeBatch, IntakePlan], HasNotes):
    batching = Batching(size=100, linger=0.005)

    def __init__(
        self,
        given: Dependencies,
        sqs: Sqs,
        inbox: Inbox,
        nodes: InterruptedNodes,
        memberships: MembershipReader,
        burst: CordonBurst,
        metrics: InterruptionMetrics,
        handover: Handover,
    ) -> None:
        self._informer = given.informers.nodes
        self._clock, self._history, self._server_now = given.clock, given.history, given.transport.server_now
        self._reporter = Reporter(given.events, "interruptions")
        self._sqs = sqs
        self._inbox = inbox
        self._nodes = nodes
        self._memberships = memberships
        self._burst = burst
        self._metrics = metrics
        self._handover = handover
        # The credentials may have been another account's at the start, and a deleted notice never returns.
        _, queue_account, _ = given.config.interruptions.queue
        accounts = {given.account, queue_account}
        self._sorter = MessageSorter(inbox, given.informers.node_cache, given.hints, self._reporter, accounts)

    def sources(self, queue: WorkQueue, live: LiveConfig) -> list[Source]:
        def on_messages(messages: list[Message]) -> None:
            at = live.snapshot()
            notices = [self._sorter.sort(each, at, self._forget_earlier) for each in messages]
            queue.add(each.instance_id for each in notices if each)

        health, backlog = QueueHealth(self._metrics.queue_failing), threading.Event()
        return [
            Watch(queue, live, self._informer, self._all_keys, self._on_change),
            Timer(queue, live, PERIOD, self._memberships.read),
            Deleter(self._sqs, self._inbox, health, self._clock),
            *(
                Receiver(self._sqs, self._inbox, on_messages, health, backlog, self._clock, number == 0)
                for number in range(RECEIVERS)
            ),
        ]

    def notes(self) -> Notes:
        return Notes(problems=self._sorter.problems(self._clock.monotonic()))

    def observe(self, keys: list[str], at: Snapshot) -> IntakeBatch:
        held = {key: IntakeFacts(self._inbox.of(key), self._nodes.claiming(key)) for key in keys}
        questions = {
            key: hooks
            for key, facts in held.items()
            if (hooks := [each.notice.hook for each in facts.held if each.notice.hook])
            if any(map(at.scope.covers, facts.claimants))
        }
        answers = self._memberships.latest(questions, GROUP_PERIOD / 2, at)
        facts = {key: each._replace(membership=answers.get(key, Membership())) for key, each in held.items()}
        kinds = {pending.notice.kind for each in held.values() for pending in each.held}
        needs_room = "rebalance" in kinds and at.config.interruptions.rebalance != "report"
        return IntakeBatch(facts, self._room_for_rebalancing(at) if needs_room else 0)

    def plan(self, seen: IntakeBatch, at: Snapshot) -> dict[str, IntakePlan]:
        plans, room = {}, seen.room
        for key, facts in seen.facts.items():
            plans[key] = plan_intake(key, facts, room, at.scope, at.config.interruptions, at.now)
            room -= plans[key].room_taken
        return plans

    def record(self, keys: list[str], plans: Mapping[str, IntakePlan], at: Snapshot) -> dict[str, Outcome]:
        outcomes: dict[str, Outcome] = {}
        for key, plan in plans.items():
            if None in plan.fates and not plan.facts.claimants:
                self._handover.on_hook_without_node(key)
            elif None in plan.fates:
                self._inbox.mark_ours(key)  # its Node may have joined since
                outcomes[key] = NextTick(GROUP_PERIOD)
            elif "deferred" in plan.fates:
                outcomes[key] = NextTick(TURN_PERIOD)
        return outcomes

    def apply(self, plans: Mapping[str, IntakePlan], at: Snapshot) -> dict[str, Outcome]:
        writes: dict[str, Callable[[], None]] = {
            key: partial(self._take_in, key, plan, at) for key, plan in plans.items() if plan.cordons
        }
        for key in plans.keys() - writes.keys():
            self._take_in(key, plans[key], at)
        return attempt_all(writes)

    def describe(self, key: str, plan: IntakePlan, at: Snapshot) -> list[Decision]:
        return []  # whoever only describes has received no message

    def _take_in(self, instance_id: str, plan: IntakePlan, at: Snapshot) -> None:
        """The messages are let go only once their notices are on every Node."""
        with self._burst.cordoning() if plan.cordons else nullcontext():
            for cordon in plan.cordons:
                self._cordon(cordon, at)
        for node, why in plan.reports:
            message = f"{instance_id}: AWS says that this Spot instance is likely to be interrupted"
            message += f"; {why}" if why else ""
            self._reporter.say(node, "RebalanceRecommended", message, warning=True)
        fates = zip(plan.facts.held, plan.fates, strict=True)
        self._inbox.settle((each, fate) for each, fate in fates if fate)

    def _cordon(self, cordon: Cordon, at: Snapshot) -> None:
        node, record, news = cordon
        self._handover.before_cordon(node, record)
        self._nodes.save(node, record, at)
        if news == record.entries:
            self._metrics.cordon_delay.observe(self._server_now() - min(each.time for each in news))
        for entry in news:
            self._history.add(node, record.instance_id, "interruption", str(entry), entry.kind)
        self._handover.on_cordoned(record.instance_id)

    def _room_for_rebalancing(self, at: Snapshot) -> int:
        ours = at.scope.covered(self._nodes.all())
        records = (record_on(node, named.instance_id) for node, named in ours if has_traces(node))
        held = sum(isinstance(each, InterruptionRecord) and each.is_rebalancing(at.now) for each in records)
        return amount_of(at.config.interruptions.max_rebalancing, len(ours)) - held

    def _forget_earlier(self, notice: Notice) -> None:
        if notice.hook:
            self._memberships.forget(notice.instance_id)
        self._handover.on_received(notice)

    def _all_keys(self, at: Snapshot) -> Iterator[Wake]:
        return (Wake(each.notice.instance_id) for each in self._inbox.all())

    def _on_change(self, old: Node | None, new: Node | None, at: Snapshot) -> Iterator[Wake]:
        has_joined = new and not (old and old.provider_id)
        if new and has_joined and (instance_id := named_instance(new)) and self._inbox.recall(instance_id):
            yield Wake(instance_id)
