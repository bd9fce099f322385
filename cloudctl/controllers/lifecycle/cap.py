"""`maxMissingDeletions`: how many Nodes may be deleted on "not found" within a sliding window."""

import math
import threading
from collections import Counter
from collections.abc import Iterable
from typing import Annotated

import msgspec

from cloudctl.controllers.lifecycle.settings import LifecycleConfig
from cloudctl.model.node import Node
from cloudctl.runtime.gate import WriteGate
from cloudctl.state.documents import Document, Stored
from cloudctl.state.store import StateStore

CAP_WINDOW = 600.0


class Deletions(Stored, frozen=True):
    """This is stored data: how many there were in each second. The window bounds its size."""

    counts: tuple[tuple[int, Annotated[int, msgspec.Meta(ge=0)]], ...] = ()


DELETIONS = Document("state", "deletions.json", Deletions)


class DeletionCap:
    """Times are by the API server's clock, which every leader shares."""

    def __init__(self, settings: LifecycleConfig, store: StateStore, gate: WriteGate) -> None:
        self._settings = settings
        self._store = store
        self._gate = gate
        self._lock = threading.Lock()
        self._spent: dict[str, float] = {}  # by Node UID
        self._inherited: Counter[int] | None = None  # earlier leaders' deletions, once they are read

    def left(self, fleet: Iterable[Node], now: float) -> int:
        """Raises UnreadableState or an ApiError if the earlier leaders' count cannot be read."""
        inherited = self._read() if self._inherited is None else self._inherited
        uids = {node.uid for node in fleet}
        with self._lock:
            self._spent = {uid: at for uid, at in self._spent.items() if at > now - CAP_WINDOW}
            self._inherited = Counter({at: n for at, n in inherited.items() if abs(now - at) < CAP_WINDOW})
            earlier = self._inherited.total()
            # The limit can be a share of the fleet. Each deletion would then shrink it, so the deleted Nodes
            # still count as part of the fleet.
            limit = self._settings.missing_deletion_limit(len(uids.union(self._spent)) + earlier)
            return limit - len(self._spent) - earlier

    def has_counted(self, node: Node) -> bool:
        """Whether the Node's deletion is already counted, as after a delete that got no answer."""
        with self._lock:
            return node.uid in self._spent

    def spend(self, node: Node, now: float) -> None:
        with self._lock:
            self._spent[node.uid] = now

    def refund(self, node: Node) -> None:
        with self._lock:
            self._spent.pop(node.uid, None)

    def save(self) -> None:
        """Call it after `left` and before the deletes, so that no crash loses their count. It may raise."""
        with self._lock:
            counts = Counter(map(math.ceil, self._spent.values())) + Counter(self._inherited)
        self._store.update(DELETIONS, lambda _: Deletions(counts=tuple(sorted(counts.items()))), self._gate)

    def _read(self) -> Counter[int]:
        return Counter(dict((self._store.read(DELETIONS) or Deletions()).counts))
