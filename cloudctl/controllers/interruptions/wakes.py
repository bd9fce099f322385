"""What wakes the part that drains: the watch of Nodes, intake, the Drainer, and the calls on hooks."""

import threading
from collections.abc import Iterator

from cloudctl.controllers.interruptions.hooks.calls import PERIOD, EndedHooks, WaitingHook
from cloudctl.controllers.interruptions.hooks.completions import Completions
from cloudctl.controllers.interruptions.hooks.heartbeats import Heartbeats
from cloudctl.controllers.interruptions.intake.inbox import Inbox, PendingNotice
from cloudctl.controllers.interruptions.nodes import InterruptedNodes
from cloudctl.controllers.interruptions.notice import Notice
from cloudctl.controllers.interruptions.outcomes import Outcomes
from cloudctl.controllers.interruptions.reader import InterruptionReader
from cloudctl.controllers.interruptions.record import InterruptionRecord, has_traces, record_on
from cloudctl.controllers.spec import Dependencies
from cloudctl.kube.node_cache import named_instance
from cloudctl.model.node import INTERRUPTION_ANNOTATION, Node
from cloudctl.runtime.queue import Priority, WorkQueue
from cloudctl.runtime.snapshot import LiveConfig, Snapshot
from cloudctl.runtime.sources import Source, Timer, Wake, Watch

OWNER = "interruptions"


class InterruptionSources:
    """It is intake's `Handover`."""

    def __init__(
        self,
        given: Dependencies,
        nodes: InterruptedNodes,
        inbox: Inbox,
        reader: InterruptionReader,
        ended: EndedHooks,
        heartbeats: Heartbeats,
        completions: Completions,
        outcomes: Outcomes,
    ) -> None:
        self._informers, self._hints, self._drainer = given.informers, given.hints, given.drainer
        self._nodes = nodes
        self._inbox = inbox
        self._reader = reader
        self._ended = ended
        self._heartbeats = heartbeats
        self._completions = completions
        self._outcomes = outcomes
        self._following = threading.Lock()

    def sources(self, queue: WorkQueue, live: LiveConfig) -> list[Source]:
        self._queue, self._live = queue, live
        self._drainer.register(OWNER, self._on_progress)
        self._hints.subscribe("state_change", self._on_state_change)
        return [
            Watch(queue, live, self._informers.nodes, self._all_keys, self._on_change),
            *self._reader.timers(queue, live),
            *self._heartbeats.sources(queue, live),
            Timer(queue, live, PERIOD, self._completions.send),
        ]

    def on_received(self, notice: Notice) -> None:
        """An instance that lives on can be scaled in again, with the same hook."""
        if notice.hook:
            self._ended.forget(WaitingHook(notice.instance_id, notice.hook))
            self._reader.forget_group(notice.instance_id)
            self._reader.forget_state(notice.instance_id)

    def before_cordon(self, node: Node, record: InterruptionRecord) -> None:
        self._outcomes.expect(node, record.cordoned_at)

    def on_cordoned(self, instance_id: str) -> None:
        """The watch does this too, but it may be down."""
        self._follow_hooks(instance_id, self._live.snapshot())
        self._queue.add([instance_id], Priority.NEW)

    def on_hook_without_node(self, instance_id: str) -> None:
        self._queue.add([instance_id], Priority.BULK)

    def _on_progress(self, node: Node) -> None:
        self._queue.add(filter(None, [named_instance(node)]))

    def _on_state_change(self, node: Node) -> None:
        if has_traces(node) and (instance_id := named_instance(node)):
            self._reader.forget_state(instance_id)
            self._queue.add([instance_id])

    def _all_keys(self, at: Snapshot) -> Iterator[Wake]:
        for _, (instance_id, _) in at.scope.covered(filter(has_traces, self._informers.node_cache.all())):
            self._follow_hooks(instance_id, at)
            yield Wake(instance_id)

    def _on_change(self, old: Node | None, new: Node | None, at: Snapshot) -> Iterator[Wake]:
        node = new or old
        has_joined = new and not (old and old.provider_id)
        if not (node and (has_joined or has_traces(node) or (old and has_traces(old)))):
            return
        if has_joined:
            # Whatever its providerID says, it could be one of these instances.
            yield from map(Wake, self._completions.with_no_node())
        if (instance_id := named_instance(node)) is None:
            return
        if has_joined:
            self._completions.withdraw(instance_id)
        if old and not new and at.scope.covers(old) and not self._nodes.claiming(instance_id):
            self._take_over_hooks(old, instance_id, at)
        if _concern(old, at) != _concern(new, at):
            if old and new and old.ready_changed != new.ready_changed:
                self._reader.forget_state(instance_id)
            self._follow_hooks(instance_id, at)
            yield Wake(instance_id)

    def _take_over_hooks(self, deleted: Node, instance_id: str, at: Snapshot) -> None:
        """They would be left to time out, so they go on as those of an instance with no Node."""
        record = record_on(deleted, instance_id)
        if isinstance(record, InterruptionRecord) and not self._inbox.is_full:
            self._reader.forget_state(instance_id)
            for hook in record.waiting_hooks(at.config.interruptions):
                notice = Notice("scale_in", instance_id, at.now, hook=hook)
                self._inbox.put(PendingNotice(notice, None, at.now, is_ours=True))

    def _follow_hooks(self, instance_id: str, at: Snapshot) -> None:
        """Heartbeats follow from the cache, so a new leader sends them before it has drained anything."""
        with self._following:
            claimants = self._nodes.claiming(instance_id)
            records = (record_on(node, instance_id) for node in claimants if at.scope.covers(node))
            deadlines = {
                hook: deadline
                for each in records
                if isinstance(each, InterruptionRecord)
                for hook, deadline in each.waiting_hooks(at.config.interruptions).items()
            }
            self._heartbeats.keep_waiting(instance_id, deadlines)
            if claimants:
                self._completions.withdraw(instance_id, but=deadlines)


def _concern(node: Node | None, at: Snapshot) -> object:
    if node is None or not (has_traces(node) and at.scope.covers(node)):
        return None
    return node.annotations.get(INTERRUPTION_ANNOTATION), node.unschedulable, node.ready, node.ready_changed
