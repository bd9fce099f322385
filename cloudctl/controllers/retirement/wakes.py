"""What wakes retirement, apart from its own polls."""

import math
import threading
from collections.abc import Iterable, Iterator
from contextlib import suppress

from cloudctl.controllers.hints import Hints
from cloudctl.controllers.retirement.plan import has_traces
from cloudctl.controllers.retirement.reader import FactReader
from cloudctl.controllers.retirement.replacements import Replacements
from cloudctl.controllers.retirement.slots import Slots, needs_slot
from cloudctl.controllers.retirement.triggers import is_requested
from cloudctl.controllers.retirement.watchlist import Watchlist
from cloudctl.kube.informers import Informers
from cloudctl.model.errors import ApiError, UnreadableState
from cloudctl.model.node import RETIRE_LABEL, Node
from cloudctl.model.provider_id import Skip
from cloudctl.runtime.queue import Priority, WorkQueue
from cloudctl.runtime.snapshot import LiveConfig, Snapshot
from cloudctl.runtime.sources import Source, Timer, Wake, Watch

STATUS_CHECK_PERIOD = 60.0
# Watching pods would take a right that polling does not. So while pods stop, they are listed this often.
DRAIN_PERIOD = 1.0
# However many Health events come, they lead to one scan in this time.
HINT_PERIOD = 1.0
# More Nodes than this seldom get a slot at once, and the rest have their polls.
WAITERS_WOKEN = 200


class Wakes:
    def __init__(
        self,
        informers: Informers,
        reader: FactReader,
        watchlist: Watchlist,
        slots: Slots,
        replacements: Replacements,
        hints: Hints,
    ) -> None:
        self._informer = informers.nodes
        self._nodes = informers.node_cache
        self._reader = reader
        self._watchlist = watchlist
        self._slots = slots
        self._replacements = replacements
        self._read_waits_at = -math.inf
        self._awaited: set[str] = set()
        self.slot_freed = threading.Event()
        self._has_health_news = threading.Event()
        hints.subscribe("health", lambda node: self._has_health_news.set())

    def sources(self, queue: WorkQueue, live: LiveConfig) -> list[Source]:
        config = live.snapshot().config
        settings = config.retirement
        timers = (
            (True, min(DRAIN_PERIOD, settings.poll_period), self._can_move_on),
            (settings.scheduled_events, settings.poll_period, self.scan_events),
            (settings.scheduled_events and config.interruptions.enabled, HINT_PERIOD, self._scan_on_news),
            (settings.status_checks_after, STATUS_CHECK_PERIOD, self.scan_status_checks),
        )
        watch = Watch(queue, live, self._informer, self._all_keys, self._on_change)
        return [watch, *(Timer(queue, live, period, keys) for is_on, period, keys in timers if is_on)]

    def scan_events(self, at: Snapshot) -> list[str]:
        return self._names(self._reader.scan_events()) if at.config.retirement.enabled else []

    def _scan_on_news(self, at: Snapshot) -> list[str]:
        if not self._has_health_news.is_set():
            return []
        self._has_health_news.clear()
        return self.scan_events(at)

    def scan_status_checks(self, at: Snapshot) -> list[str]:
        return self._names(self._reader.scan_status_checks(at.now)) if at.config.retirement.enabled else []

    def _names(self, instance_ids: Iterable[str]) -> list[str]:
        return [node.name for each in instance_ids for node in self._nodes.claiming(each)]

    def _can_move_on(self, at: Snapshot) -> Iterator[str]:
        """The keys that could take a step before their next poll."""
        settings, known = at.config.retirement, self._slots.all()
        if not settings.enabled:
            return
        if not self._replacements.are_known() and at.monotonic >= self._read_waits_at:
            self._read_waits_at = at.monotonic + settings.poll_period
            with suppress(ApiError, UnreadableState):
                self._replacements.read()
        # The waits of an earlier leader, and those that were unreadable, may have no Node to lead us to them.
        before, self._awaited = self._awaited, {each.node for each in self._replacements.last_read().waits}
        yield from self._awaited - before
        for name, progress in known.items():
            if progress.stopping and not at.pause and not progress.stopping <= self._reader.pods_on(name):
                yield name
        if self.slot_freed.is_set():
            self.slot_freed.clear()
            waiters = (each.node for each in known.values() if each.waits_for_slot)
            yield from (
                each.name
                for each in sorted(waiters, key=lambda node: (not is_requested(node), node.name))[
                    :WAITERS_WOKEN
                ]
            )

    def _all_keys(self, at: Snapshot) -> Iterator[Wake]:
        # A slot's holder may have been deleted while the controller was switched off.
        names = [*self._slots.all(), *(each.node for each in self._replacements.last_read().waits)]
        for node in self._nodes.all():
            self._watchlist.note_node(node, at.now)
            names += [node.name] if any(self._concern(node, at)) else []
        return (Wake(name, Priority.BULK) for name in names)

    def _on_change(self, old: Node | None, new: Node | None, at: Snapshot) -> Iterator[Wake]:
        if new:
            self._watchlist.note_node(new, at.now, just_changed=old is not None)
        elif old:
            self._watchlist.forget(old)
        before, after = self._concern(old, at), self._concern(new, at)
        # Our own writes leave traces on a Node, and must not wake it. So the traces count only if they alone
        # make the Node start or stop being of concern.
        if (node := new or old) and (before[1:], any(before)) != (after[1:], any(after)):
            yield Wake(node.name)
        if new and new.is_ready and not (old and old.is_ready):
            yield from (Wake(each.node) for each in self._replacements.last_read().waits)

    def _concern(self, node: Node | None, at: Snapshot) -> tuple[object, ...]:
        """Whether it has traces of a retirement, and then all else of it that matters."""
        if node is None:
            return False, None, (), None
        if isinstance(named := at.scope.instance_of(node), Skip):
            return needs_slot(node), None, (), None
        traces = has_traces(node, named.instance_id)
        causes = tuple(each.why for each in self._watchlist.triggers(node, named.instance_id, at))
        awaited = (
            (node.volumes_attached, node.volumes_in_use, node.ready)
            if traces and node.unschedulable
            else None
        )
        return traces, (node.labels[RETIRE_LABEL],) if is_requested(node) else None, causes, awaited
