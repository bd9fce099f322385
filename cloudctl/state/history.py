"""The decisions that changed a Node's life."""

import threading
from collections import deque
from collections.abc import Callable, Iterable
from itertools import accumulate

import msgspec

from cloudctl.model.node import Node
from cloudctl.model.pool import labelled_pool
from cloudctl.model.timestamps import format_time
from cloudctl.runtime.gate import open_gate
from cloudctl.runtime.snapshot import LiveConfig
from cloudctl.state.documents import Document, Stored, clipped
from cloudctl.state.store import StateStore

MAX_ENTRIES = 2000
# A ConfigMap holds 1 MiB. No entry is over 1,000 bytes, so at least 1,000 are kept.
MAX_BYTES = 1_000_000


class Entry(msgspec.Struct, rename="camel", frozen=True, omit_defaults=True):
    time: str
    node: str
    instance_id: str
    action: str
    reason: str
    uid: str = ""
    evidence: str = ""
    state_reason: str = ""
    pool: str = ""
    cause: str = ""  # of the trigger, in a retirement's entries
    by: str = ""  # who asked


class Entries(Stored, frozen=True):
    entries: tuple[Entry, ...] = ()  # oldest first


HISTORY = Document("history", "history.json", Entries)


class History:
    """Entries wait here, so that no decision waits for its record and many share a write."""

    def __init__(self, live: LiveConfig) -> None:
        self._live = live
        # It must not block. The Node is as the decision saw it.
        self.on_add: Callable[[Entry, Node], None] = lambda entry, node: None
        self._lock = threading.Lock()
        self._waiting: deque[Entry] = deque(maxlen=MAX_ENTRIES)

    def add(
        self,
        node: Node,
        instance_id: str,
        action: str,
        reason: str,
        evidence: str = "",
        state_reason: str = "",
        *,
        pool: str = "",
        cause: str = "",
        by: str = "",
    ) -> None:
        """Without `pool`, it is the one that the Node's labels name."""
        at = self._live.snapshot()
        pool = pool or str(labelled_pool(node, at.config.retirement.pool_label) or "")
        entry = Entry(
            format_time(at.now, micro=True),
            node.name,
            instance_id,
            action,
            clipped(reason, 330),
            node.uid,
            evidence,
            clipped(state_reason, 160),
            clipped(pool, 130),
            cause,
            clipped(by, 100),
        )
        with self._lock:
            self._waiting.append(entry)
        self.on_add(entry, node)

    def save(self, store: StateStore) -> None:
        """If that raises, the entries go on waiting."""
        with self._lock:
            saving = list(self._waiting)

        def with_these(stored: Entries | None) -> Entries:
            # A write can land and yet seem to fail, so an entry may be there already.
            return Entries(entries=_newest(dict.fromkeys((*(stored.entries if stored else ()), *saving))))

        # An append overwrites nothing, so even a process that has just lost the Lease may make one.
        if saving:
            store.update(HISTORY, with_these, open_gate)
            with self._lock:
                saved = set(saving)
                self._waiting = deque((each for each in self._waiting if each not in saved), MAX_ENTRIES)


def _newest(entries: Iterable[Entry]) -> tuple[Entry, ...]:
    kept = list(entries)[-MAX_ENTRIES:]
    sizes = accumulate(len(msgspec.json.encode(each)) + 1 for each in reversed(kept))
    return tuple(kept[-sum(size <= MAX_BYTES for size in sizes) :])
