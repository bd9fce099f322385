"""What wakes the controller, and with which key.

An instance has two keys. `notices/ID` puts its new notices on its Node, and has a worker of its own. `ID` is
for all that follows, which is slower.
"""

import threading
from collections.abc import Collection, Iterator

from cloudctl.aws.sqs import Message, Sqs
from cloudctl.controllers.hints import Hints
from cloudctl.controllers.interruptions.hooks import Hooks
from cloudctl.controllers.interruptions.inbox import Inbox
from cloudctl.controllers.interruptions.instances import InstanceReader
from cloudctl.controllers.interruptions.messages import Origin, decode
from cloudctl.controllers.interruptions.notice import Discard, Hint, Notice
from cloudctl.controllers.interruptions.reading import RECEIVERS, Deleter, QueueHealth, Receiver
from cloudctl.controllers.interruptions.record import InterruptionRecord, has_traces, record_on
from cloudctl.kube.informers import Informers
from cloudctl.kube.node_cache import named_instance
from cloudctl.model.node import INTERRUPTION_ANNOTATION, Node
from cloudctl.runtime.clock import Clock
from cloudctl.runtime.queue import Priority, WorkQueue
from cloudctl.runtime.snapshot import LiveConfig, Snapshot
from cloudctl.runtime.sources import Source, Timer, Wake, Watch

INTAKE = "notices/"
TIMER_PERIOD = 0.5


class InterruptionSources:
    def __init__(
        self,
        informers: Informers,
        sqs: Sqs,
        inbox: Inbox,
        health: QueueHealth,
        hooks: Hooks,
        instances: InstanceReader,
        hints: Hints,
        accounts: Collection[str],
        clock: Clock,
    ) -> None:
        self._informer = informers.nodes
        self._nodes = informers.node_cache
        self._sqs = sqs
        self._inbox = inbox
        self._health = health
        self._hooks = hooks
        self._instances = instances
        self._hints = hints
        self._accounts = accounts
        self._clock = clock

    def sources(self, queue: WorkQueue, live: LiveConfig) -> list[Source]:
        def on_messages(messages: list[Message]) -> None:
            at = live.snapshot()
            for key, priority in (wake for each in messages for wake in self._on_message(each, at)):
                queue.add([key], priority)

        backlog = threading.Event()
        return [
            Watch(queue, live, self._informer, self._all_keys, self._on_change),
            Timer(queue, live, TIMER_PERIOD, self._instances.read),
            Timer(queue, live, TIMER_PERIOD, self._hooks.send),
            Deleter(self._sqs, self._inbox, self._health, self._clock),
            *(
                Receiver(self._sqs, self._inbox, on_messages, self._health, backlog, self._clock, number == 0)
                for number in range(RECEIVERS)
            ),
        ]

    def _on_message(self, message: Message, at: Snapshot) -> Iterator[Wake]:
        decoded = decode(message.body, Origin(self._accounts, at.scope.region))
        if isinstance(decoded, Discard):
            self._inbox.finish(message, decoded.kind, decoded.fate, reason=decoded.why)
        elif isinstance(decoded, Hint):
            claimants = (node for each in decoded.instance_ids for node in self._nodes.claiming(each))
            ours = at.scope.covered(claimants)
            for node, (instance_id, _) in ours:
                self._hints.publish(decoded.kind, node)
                if has_traces(node):
                    self._instances.forget(instance_id)
                    yield Wake(instance_id)
            self._inbox.finish(message, decoded.kind, "passed_on" if ours else "not_ours")
        else:
            self._inbox.put(decoded, message)
            yield Wake(INTAKE + decoded.instance_id, Priority.NEW)

    def _all_keys(self, at: Snapshot) -> Iterator[Wake]:
        yield from (Wake(INTAKE + each, Priority.NEW) for each in self._inbox.instance_ids())
        for _, (instance_id, _) in at.scope.covered(filter(has_traces, self._nodes.all())):
            self._follow_hooks(instance_id, at)
            yield Wake(instance_id)

    def _on_change(self, old: Node | None, new: Node | None, at: Snapshot) -> Iterator[Wake]:
        node = new or old
        has_joined = new and not (old and old.provider_id)
        if not (node and (has_joined or has_traces(node) or (old and has_traces(old)))):
            return
        if has_joined:
            # Whatever its providerID says, it could be one of these instances.
            yield from map(Wake, self._hooks.completing_with_no_node())
        if (instance_id := named_instance(node)) is None:
            return
        if has_joined and self._inbox.recall(instance_id):
            yield Wake(INTAKE + instance_id, Priority.NEW)
        if (
            old
            and not new
            and at.scope.covers(old)
            and isinstance(record := record_on(old, instance_id), InterruptionRecord)
        ):
            # Its hooks would be left to time out, so they go on as those of an instance with no Node.
            for each in record.entries if not self._nodes.claiming(instance_id) else ():
                if each.waiting_hook and not self._inbox.is_full:
                    self._instances.forget(instance_id)
                    self._inbox.put(Notice(each.kind, instance_id, each.time, each.deadline, each.hook), None)
        if _concern(old, at) != _concern(new, at):
            if old and new and old.ready_changed != new.ready_changed:
                self._instances.forget(instance_id)
            self._follow_hooks(instance_id, at)
            yield Wake(instance_id)

    def _follow_hooks(self, instance_id: str, at: Snapshot) -> None:
        """Heartbeats follow from the cache, so a new leader sends them before it has drained anything."""
        records = (
            record_on(node, instance_id)
            for node in self._nodes.claiming(instance_id)
            if at.scope.covers(node)
        )
        entries = (
            entry for each in records if isinstance(each, InterruptionRecord) for entry in each.entries
        )
        deadlines = {hook: each.deadline for each in entries if (hook := each.waiting_hook)}
        self._hooks.keep_waiting(instance_id, deadlines)


def _concern(node: Node | None, at: Snapshot) -> object:
    if node is None or not (has_traces(node) and at.scope.covers(node)):
        return None
    annotation = node.annotations.get(INTERRUPTION_ANNOTATION)
    return annotation, node.unschedulable, node.ready_changed, node.volumes_attached, node.volumes_in_use
