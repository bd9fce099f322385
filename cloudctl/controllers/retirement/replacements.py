"""The slots that wait for a replacement. Their Nodes will be gone, so this is stored data in the state."""

import math
import threading
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

import msgspec
from msgspec.structs import replace

from cloudctl.controllers.retirement.condition import TERMINATED, TERMINATING, shows
from cloudctl.controllers.retirement.pools import Pool
from cloudctl.controllers.retirement.settings import RetirementConfig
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
    # The retired Node's control-plane roles, which a worker has none of. None if they were not stored.
    roles: tuple[str, ...] | None = None

    @property
    def may_be_control_plane(self) -> bool:
        return self.roles != ()


class Waits(Stored, frozen=True):
    waits: tuple[Wait, ...] = ()
    # The Nodes that have freed a slot already, with their creation times.
    used: dict[str, float] = {}  # noqa: RUF012
    # The UIDs of retiring Nodes whose wait is over. Without this, such a Node would get a new one.
    over: tuple[str, ...] = ()

    def plus(self, wait: Wait) -> "Waits":
        waits = (*(each for each in self.waits if each.uid != wait.uid), wait)
        return replace(self, waits=waits, over=tuple(uid for uid in self.over if uid != wait.uid))

    def completed_by(self, wait: Wait) -> "Waits":
        """For a retirement under way. It keeps the wait that it has, and one that is over stays so."""
        stored = next((each for each in self.waits if each.uid == wait.uid), None)
        return self if wait.uid in self.over else self.plus(replace(stored or wait, roles=wait.roles))

    def without(self, uids: Collection[str], replacement: Node | None = None) -> "Waits":
        waits = tuple(each for each in self.waits if each.uid not in uids)
        used = self.used | ({replacement.uid: replacement.created} if replacement else {})
        oldest = min((each.newest for each in waits), default=math.inf)
        used = {uid: created for uid, created in used.items() if created >= oldest}
        return Waits(waits=waits, used=used, over=tuple(dict.fromkeys((*self.over, *uids))))

    def with_over_only(self, uids: Collection[str]) -> "Waits":
        return replace(self, over=tuple(uid for uid in self.over if uid in uids))

    def in_force(self, settings: RetirementConfig) -> "Waits":
        if settings.wait_for_replacement:
            return self
        return replace(self, waits=tuple(each for each in self.waits if each.may_be_control_plane))


WAITS = Document("state", "replacements.json", Waits)


def new_wait(node: Node, instance_id: str, pool: str, nodes: Sequence[Node], now: float) -> Wait:
    newest = max(each.created for each in (node, *nodes))
    known = tuple(each.uid for each in nodes if each.created == newest)
    # So many at once are a fleet that was made in one go. Its replacements come in a later second.
    newest, known = (newest + 1, ()) if len(known) > MAX_KNOWN else (newest, known)
    return Wait(node.name, node.uid, instance_id, pool, now, newest, known, roles_of(node))


def roles_of(node: Node) -> tuple[str, ...]:
    return tuple(sorted(node.control_plane_roles))


def is_newcomer(node: Node, wait: Wait, waits: Waits) -> bool:
    return node.created >= wait.newest and node.uid not in wait.known and node.uid not in waits.used


def is_of_its_kind(node: Node, pool: Pool | None, wait: Wait, mixed_pools: Collection[str] = ()) -> bool:
    if wait.roles:
        # Each control-plane Node often has a group of its own, so the pool says nothing.
        return node.control_plane_roles.issuperset(wait.roles)
    if pool is None or str(pool) != wait.pool:
        return False
    if wait.roles is None:
        return node.is_control_plane or wait.pool not in mixed_pools
    return not node.is_control_plane


def awaited_among(waits: Waits, nodes: Sequence[Node], pools: Mapping[str, Pool]) -> set[str]:
    """The UIDs of the Nodes that would end a wait by turning Ready: one for each wait at most. Pure."""
    slow = sorted((node for node in nodes if not node.is_ready), key=lambda node: (node.created, node.name))
    awaited: set[str] = set()
    for wait in sorted(waits.waits, key=lambda each: each.since):
        new = (node for node in slow if is_newcomer(node, wait, waits) and node.uid not in awaited)
        if found := next((node for node in new if is_of_its_kind(node, pools.get(node.uid), wait)), None):
            awaited.add(found.uid)
    return awaited


def fleet_size(nodes: Iterable[Node], waits: Waits) -> int:
    """What a share is taken of. A Node and its replacement count as one, so a roll does not change it. Pure.

    If both counted, each wave of Nodes that never turn Ready would make room for another.
    """
    staying = {
        node.uid
        for node in nodes
        if not shows(node, TERMINATING, TERMINATED)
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
        self._last: Waits | None = None

    def read(self) -> Waits:
        """Raises UnreadableState or an ApiError."""
        # Waits that cannot be read are forgotten, so that each counts as new and is woken once they can.
        stored = None
        try:
            stored = self._store.read(WAITS) or Waits()
        finally:
            with self._lock:
                self._last = stored
        return stored

    def are_known(self) -> bool:
        """Whether the last read succeeded."""
        with self._lock:
            return self._last is not None

    def last_read(self) -> Waits:
        with self._lock:
            return self._last or Waits()

    def change(self, change: Callable[[Waits], Waits]) -> None:
        """Raises as `read` does, unless it is saved."""
        self._store.update(WAITS, lambda stored: change(stored or Waits()), self._gate)
        with self._lock:
            self._last = self._last and change(self._last)
