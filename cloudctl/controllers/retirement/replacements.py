"""The slots that wait for a replacement. Their Nodes will be gone, so this is stored data in the state."""

import math
import threading
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

import msgspec

from cloudctl.model.node import Node
from cloudctl.runtime.gate import WriteGate
from cloudctl.state.documents import Document, Stored
from cloudctl.state.status import Seconds
from cloudctl.state.store import StateStore

MAX_KNOWN = 20


class Wait(msgspec.Struct, rename="camel", frozen=True):
    node: str
    uid: str
    instance_id: str
    pool: str
    since: Seconds
    # The creation time of the newest Node when the retirement began. A replacement is no older.
    newest: float
    # Creation times count whole seconds, so the UIDs of the Nodes that had that very time are kept too.
    known: tuple[str, ...] = ()


class Waits(Stored, frozen=True):
    waits: tuple[Wait, ...] = ()
    # The Nodes that have freed a slot already, with their creation times.
    used: dict[str, float] = {}  # noqa: RUF012

    def plus(self, wait: Wait) -> "Waits":
        return Waits(waits=(*(each for each in self.waits if each.uid != wait.uid), wait), used=self.used)

    def without(self, uids: Collection[str], replacement: Node | None = None) -> "Waits":
        waits = tuple(each for each in self.waits if each.uid not in uids)
        used = self.used | ({replacement.uid: replacement.created} if replacement else {})
        oldest = min((each.newest for each in waits), default=math.inf)
        return Waits(waits=waits, used={uid: created for uid, created in used.items() if created >= oldest})


WAITS = Document("state", "replacements.json", Waits)


class Outlook(NamedTuple):
    wait: Wait
    replacement: Node | None
    not_ready: Sequence[str]  # new Nodes of its pool

    @property
    def reason(self) -> str:
        if self.replacement:
            return f"{self.replacement.name} has replaced it"
        new = f"{self.not_ready[0]} has joined, but is not Ready" if self.not_ready else "none has joined"
        return f"its slot is held until a new Node of {self.wait.pool} is Ready; {new}"


def new_wait(node: Node, instance_id: str, pool: str, nodes: Sequence[Node], now: float) -> Wait:
    newest = max(each.created for each in (node, *nodes))
    known = tuple(each.uid for each in nodes if each.created == newest)
    # So many at once are a fleet that was made in one go. Its replacements come in a later second.
    newest, known = (newest + 1, ()) if len(known) > MAX_KNOWN else (newest, known)
    return Wait(node.name, node.uid, instance_id, pool, now, newest, known)


def is_newcomer(node: Node, wait: Wait, waits: Waits) -> bool:
    return node.created >= wait.newest and node.uid not in wait.known and node.uid not in waits.used


def outlooks(waits: Waits, newcomers: Sequence[Node], pools: Mapping[str, str]) -> list[Outlook]:
    """The oldest wait gets the oldest replacement, and each replaces one. `pools` is by Node UID. Pure."""
    free, result = sorted(newcomers, key=lambda node: (node.created, node.name)), []
    in_order = sorted(waits.waits, key=lambda each: (each.since, each.node))
    for number, wait in enumerate(in_order):
        new = [node for node in free if pools.get(node.uid) == wait.pool and is_newcomer(node, wait, waits)]
        slow = [node for node in new if not node.is_ready]
        # A later wait cannot use a slow Node that joined before it. If this one took that wait's replacement,
        # the slow Node would free no slot, and one would be held for ever.
        later = [
            each
            for each in in_order[number + 1 :]
            if slow and each.pool == wait.pool and not is_newcomer(slow[0], each, waits)
        ]
        usable = (node for node in new if node.is_ready and not node.deleting)
        replacement = next(
            (node for node in usable if not any(is_newcomer(node, each, waits) for each in later)), None
        )
        free = [node for node in free if node is not replacement]
        result.append(Outlook(wait, replacement, [node.name for node in slow]))
    return result


def fleet_size(nodes: Iterable[Node], waits: Waits) -> int:
    """What a share is taken of. A Node and its replacement count as one, so a roll does not change it. Pure.

    If both counted, each wave of Nodes that never turn Ready would make room for another.
    """
    staying = {
        node.uid
        for node in nodes
        if not (node.retiring and node.retiring.reason in ("Terminating", "Terminated"))
        and not any(is_newcomer(node, each, waits) for each in waits.waits)
    }
    return len(staying.union(each.uid for each in waits.waits))


class Replacements:
    """`retire --continue` edits what is stored, so that is read afresh for each batch.

    A wait is never kept in memory alone. It would end with its leader, whose own pod a roll evicts.
    """

    def __init__(self, store: StateStore, gate: WriteGate) -> None:
        self._store = store
        self._gate = gate
        self._lock = threading.Lock()
        self._last = Waits()

    def read(self) -> Waits:
        """Raises UnreadableState or an ApiError."""
        # Waits that cannot be read are forgotten, so that each counts as new and is woken once they can.
        stored = Waits()
        try:
            stored = self._store.read(WAITS) or stored
        finally:
            with self._lock:
                self._last = stored
        return stored

    def last_read(self) -> Waits:
        with self._lock:
            return self._last

    def change(self, change: Callable[[Waits], Waits]) -> None:
        """Raises as `read` does, unless it is saved."""
        self._store.update(WAITS, lambda stored: change(stored or Waits()), self._gate)
        with self._lock:
            self._last = change(self._last)
