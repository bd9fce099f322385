"""The decisions that changed a Node's life, and the pauses. This is stored data."""

import threading
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import accumulate

import msgspec

from cloudctl.model.errors import UnreadableState
from cloudctl.model.node import Node
from cloudctl.model.pool import Pool, labelled_pool
from cloudctl.model.timestamps import format_time
from cloudctl.runtime.gate import open_gate
from cloudctl.runtime.snapshot import LiveConfig
from cloudctl.state.documents import Document, Stored, clipped
from cloudctl.state.pause_changes import PauseChange, PauseMark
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
    # It is saved with the entries, so that a new leader neither repeats a pause nor misses one.
    pause: PauseMark | None = None


HISTORY = Document("history", "history.json", Entries)


class History:
    """Entries wait here, so that no decision waits for its record and many share a write."""

    def __init__(self, live: LiveConfig) -> None:
        self._live = live
        # It must not block. The Node is as the decision saw it.
        self.on_add: Callable[[Entry, Node], None] = lambda entry, node: None
        self._lock = threading.Lock()
        self._waiting: deque[Entry] = deque(maxlen=MAX_ENTRIES)
        self._unsaved_mark: PauseMark | None = None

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
        group: str = "",
        cause: str = "",
        by: str = "",
    ) -> None:
        """Without `pool`, it is the one that the Node's labels name, or else its Auto Scaling `group`."""
        at = self._live.snapshot()
        labelled = labelled_pool(node, at.config.retirement.pool_label)
        pool = pool or str(labelled or (group and Pool("", group)))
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
            clipped(cause, 30),
            clipped(by, 100),
        )
        with self._lock:
            self._waiting.append(entry)
        self.on_add(entry, node)

    def add_pause(self, change: PauseChange) -> None:
        """It has the time at which it happened, which may have been while nobody led."""
        time, reason = format_time(change.mark.time, micro=True), clipped(change.reason, 700)
        entry = Entry(time, "", "", change.action, reason, by=clipped(change.by, 100))
        with self._lock:
            self._waiting.append(entry)
            self._unsaved_mark = change.mark
        self.on_add(entry, Node("", ""))

    def pause_mark(self, store: StateStore) -> PauseMark | None:
        """Raises an ApiError."""
        if mark := self._unsaved_mark:
            return mark
        with suppress(UnreadableState):  # the store reports it
            return stored.pause if (stored := store.read(HISTORY)) else None
        return None

    def save(self, store: StateStore) -> None:
        """If that raises, the entries go on waiting."""
        with self._lock:
            saving, mark = list(self._waiting), self._unsaved_mark

        def with_these(stored: Entries | None) -> Entries:
            stored = stored or Entries()
            # A write can land and yet seem to fail, so an entry may be there already.
            entries = dict.fromkeys((*stored.entries, *saving))
            return Entries(entries=_newest(entries), pause=mark or stored.pause)

        # An append overwrites nothing, so even a process that has just lost the Lease may make one.
        if saving:
            store.update(HISTORY, with_these, open_gate)
            with self._lock:
                saved = set(saving)
                self._waiting = deque((each for each in self._waiting if each not in saved), MAX_ENTRIES)
                if self._unsaved_mark is mark:
                    self._unsaved_mark = None


def _newest(entries: Iterable[Entry]) -> tuple[Entry, ...]:
    kept = list(entries)[-MAX_ENTRIES:]
    sizes = accumulate(len(msgspec.json.encode(each)) + 1 for each in reversed(kept))
    return tuple(kept[-sum(size <= MAX_BYTES for size in sizes) :])
