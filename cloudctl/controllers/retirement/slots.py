"""Who holds the `maxConcurrent` slots.

Counting them from the Node cache would be wrong: it lags behind our own writes, and it shows records that
kubelets may have forged. So the leader counts them in memory. A stored wait for a replacement holds one too.
"""

import threading
from collections.abc import Collection, Iterable, Mapping

from cloudctl.controllers.retirement.facts import Retirement, Slot
from cloudctl.controllers.retirement.operation import Operation, saved_operation
from cloudctl.controllers.retirement.step import Step
from cloudctl.controllers.retirement.triggers.operator import is_requested
from cloudctl.drain import cordon
from cloudctl.kube.node_cache import named_instance
from cloudctl.model.node import RETIREMENT_ANNOTATION, Node
from cloudctl.runtime.snapshot import Snapshot

# More Nodes than this seldom get a slot at once, and the rest have their polls.
WAITERS_WOKEN = 200


def needs_slot(node: Node) -> bool:
    """Whether the Node still needs its slot: it has an operation in progress, or our cordon.

    A failed Node keeps its cordon. If it gave up its slot, one lasting fault would cordon every Node in turn.
    """
    return RETIREMENT_ANNOTATION in node.annotations or (
        node.unschedulable and cordon.is_held_by(node, cordon.RETIREMENT)
    )


def holds_slot_for(it: Retirement, step: Step) -> bool:
    """A write may land and yet seem to fail, so a slot is taken before the step, and freed only after it."""
    if it.slot == "held":
        return not (step.is_gone and not it.operation)
    keeps_record = it.operation and not step.error and not (step.action and step.action.erases_record)
    return step.begins or bool(keeps_record and it.slot == "free")


Place = tuple[bool, float, str]


def place_in_queue(it: Retirement) -> Place:
    """Operators' requests go first, then repairs and maintenance, and then a roll's oldest Nodes."""
    is_in_roll = all(each.is_roll for each in it.triggers if each.due <= it.at.now)
    return not is_requested(it.node), it.node.created if is_in_roll else 0.0, it.node.name


class SlotCount:
    """The slots while one batch is planned. Both `holders` and `awaited` are Nodes' UIDs."""

    def __init__(self, limit: int, holders: Iterable[str], awaited: Collection[str]) -> None:
        self._limit = limit
        self._holders = set(holders)
        self._awaited = awaited

    def is_holder(self, node: Node) -> bool:
        return node.uid in self._holders

    def slot_of(self, node: Node, but_for: Collection[str] = ()) -> Slot:
        """The slots of `but_for` do not count against this Node."""
        # A holder is read from the API server, so if it looks back in service it really is.
        if self.is_holder(node) and needs_slot(node):
            return "held"
        return (
            "free" if len(self._holders.union(self._awaited) - {node.uid, *but_for}) < self._limit else "none"
        )

    def set(self, node: Node, holds: bool) -> None:
        (self._holders.add if holds else self._holders.discard)(node.uid)


class Slots:
    """By Node name. The worker changes it, and the timers and the status read it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders: dict[str, Node] = {}
        self._waiters: dict[str, Place] = {}
        self.times_freed = 0
        self._woken_after = 0

    def inherit(self, nodes: Iterable[Node], at: Snapshot) -> list[tuple[Node, Operation | None]]:
        """Takes over what an earlier leader left, and returns those Nodes with their operations.

        A Node that has left the scope is still out of service. But one outside the selector may be another
        installation's, so there the record must name ours.
        """
        inherited = []
        for node in filter(needs_slot, nodes):
            if instance_id := named_instance(node):
                saved = saved_operation(node, instance_id)
                operation = saved if isinstance(saved, Operation) else None
                if at.scope.selects(node) or (operation and operation.by == at.config.name):
                    self.set(node.name, holder=node)
                    inherited.append((node, operation if at.scope.covers(node) else None))
        return inherited

    def set(self, name: str, holder: Node | None = None, place: Place | None = None) -> None:
        """With neither, the Node of this name has nothing to do with the slots."""
        with self._lock:
            self.times_freed += name in self._holders and not holder
            self._holders.pop(name, None)
            self._waiters.pop(name, None)
            if holder:
                self._holders[name] = holder
            if place:
                self._waiters[name] = place

    def note_wait_ended(self) -> None:
        with self._lock:
            self.times_freed += 1

    def holders(self) -> Mapping[str, Node]:
        with self._lock:
            return dict(self._holders)

    def has_waiters(self) -> bool:
        with self._lock:
            return bool(self._waiters)

    def waiters_to_wake(self) -> list[str]:
        """The first in the queue, if a slot has come free since the last call."""
        with self._lock:
            is_news, self._woken_after = self.times_freed > self._woken_after, self.times_freed
            waiters = list(self._waiters.values()) if is_news else []
        return [name for _, _, name in sorted(waiters)[:WAITERS_WOKEN]]
