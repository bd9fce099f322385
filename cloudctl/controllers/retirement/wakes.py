"""What wakes retirement, apart from its own polls."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress

from cloudctl.controllers.retirement.autoscaler import is_shielded
from cloudctl.controllers.retirement.full_size import FullSize
from cloudctl.controllers.retirement.operation import has_traces
from cloudctl.controllers.retirement.progress import ProgressByNode
from cloudctl.controllers.retirement.replacements import Replacements
from cloudctl.controllers.retirement.scans import Scans
from cloudctl.controllers.retirement.slots import Slots, needs_slot
from cloudctl.controllers.retirement.triggers.operator import is_requested
from cloudctl.controllers.retirement.watchlist import Watchlist
from cloudctl.controllers.spec import Dependencies
from cloudctl.model.errors import ApiError, Denied, UnreadableState
from cloudctl.model.node import RETIRE_LABEL, Node
from cloudctl.model.opt_outs import node_opt_out
from cloudctl.model.provider_id import Skip
from cloudctl.runtime.queue import Priority, WorkQueue
from cloudctl.runtime.snapshot import LiveConfig, Snapshot
from cloudctl.runtime.sources import Source, Timer, Wake, Watch

SLOT_PERIOD = 0.5


def _standing(node: Node) -> object:
    """What makes a Node usable as a replacement, or None if it plainly is not."""
    return (node.taints, node.conditions) if node.is_ready and not node.unschedulable else None


class RetirementSources:
    def __init__(
        self,
        given: Dependencies,
        watchlist: Watchlist,
        slots: Slots,
        progress: ProgressByNode,
        replacements: Replacements,
        breakers: Callable[[WorkQueue, LiveConfig], Source],
        full_size: FullSize,
    ) -> None:
        self._full_size = full_size
        self._informer = given.informers.nodes
        self._nodes = given.informers.node_cache
        self._scans = Scans(given, watchlist)
        self._watchlist = watchlist
        self._slots = slots
        self._progress = progress
        self._replacements = replacements
        self._breakers = breakers
        self._read_waits_at = -math.inf
        self._awaited: set[str] = set()

    def all(self, queue: WorkQueue, live: LiveConfig) -> list[Source]:
        poll_period = live.snapshot().config.retirement.poll_period
        return [
            Watch(queue, live, self._informer, self._all_keys, self._on_change),
            Timer(queue, live, min(SLOT_PERIOD, poll_period), self._can_move_on),
            Timer(queue, live, poll_period, self._full_size.note),
            *self._scans.sources(queue, live),
            self._breakers(queue, live),
        ]

    def scan_once(self, at: Snapshot) -> list[str]:
        """For a preview, which has no sources. Returns every key."""
        settings, nodes = at.config.retirement, self._nodes.all()
        for node in nodes:
            self._watchlist.note_node(node, at.now)
        self._scans.once(at)
        names = [node.name for node in nodes if at.scope.covers(node)]
        with suppress(Denied, UnreadableState):  # the plan says so
            names += (each.node for each in self._replacements.read().in_force(settings).waits)
        return list(dict.fromkeys(names))

    def _can_move_on(self, at: Snapshot) -> Iterator[str]:
        """The keys that could take a step before their next poll."""
        settings = at.config.retirement
        if not settings.enabled:
            return
        if not self._replacements.are_known() and at.monotonic >= self._read_waits_at:
            self._read_waits_at = at.monotonic + settings.poll_period
            with suppress(ApiError, UnreadableState):
                self._replacements.read()
        # The waits of an earlier leader, and those that were unreadable, may have no Node to lead us to them.
        waits = self._replacements.last_read().waits
        discards = (node.name for each in waits for node in self._nodes.claiming(each.discard))
        awaited = {each.node for each in waits}.union(discards)
        before, self._awaited = self._awaited, awaited
        yield from self._awaited - before
        yield from self._slots.waiters_to_wake()

    def _all_keys(self, at: Snapshot) -> Iterator[Wake]:
        # A slot's holder may have been deleted while the controller was switched off.
        names = [*self._progress.all(), *(each.node for each in self._replacements.last_read().waits)]
        for node in sorted(self._nodes.all(), key=lambda node: node.created):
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
        if new and _standing(new) not in (None, old and _standing(old)):
            yield from (Wake(each.node) for each in self._replacements.last_read().waits)

    def _concern(self, node: Node | None, at: Snapshot) -> tuple[object, ...]:
        """Whether it has traces of a retirement, and then all else of it that matters."""
        if node is None:
            return False, None, (), None
        if isinstance(named := at.scope.instance_of(node), Skip):
            return needs_slot(node), None, (), None
        traces = has_traces(node) or is_shielded(node)
        causes = tuple(each.why for each in self._watchlist.triggers(node, named.instance_id, at))
        awaited = node_opt_out(node.annotations) or None if causes else None
        return traces, (node.labels[RETIRE_LABEL],) if is_requested(node) else None, causes, awaited
