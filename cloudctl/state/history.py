"""The decisions that changed a Node's life, and the pauses. This is stored data."""

import threading
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from itertools import chain, repeat

import msgspec
from msgspec.structs import replace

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
# A ConfigMap holds 1 MiB. An entry can give up its workloads, and then has at most its share of that.
MIN_ENTRIES, MAX_BYTES = 1000, 1_000_000
MAX_WORKLOADS = 30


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
    forced: bool = False
    # How many pods a drain moved, by NAMESPACE/KIND/NAME of their workload, and how many of other workloads.
    workloads: dict[str, int] = {}
    other_pods: int = 0

    def __hash__(self) -> int:
        return hash((self.time, self.node, self.instance_id, self.action))


class Entries(Stored, frozen=True):
    entries: tuple[Entry, ...] = ()  # oldest first
    # It is saved with the entries, so that a new leader neither repeats a pause nor misses one.
    pause: PauseMark | None = None
    pushed_out: bool = False  # older entries have been

    @property
    def lacks_older(self) -> bool:
        """Version 0.2.0 did not note that."""
        return self.pushed_out or len(self.entries) >= MAX_ENTRIES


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
        forced: bool = False,
        moved: Collection[str] = (),
    ) -> None:
        """Without `pool`, it is the one that the Node's labels name, or else its Auto Scaling `group`.

        `moved` has the owner of each pod that a drain removed.
        """
        at = self._live.snapshot()
        labelled = labelled_pool(node, at.config.retirement.pool_label)
        pool = pool or str(labelled or (group and Pool("", group)))
        workloads = dict(Counter(clipped(each, 130) for each in sorted(moved)).most_common(MAX_WORKLOADS))
        entry = Entry(
            format_time(at.now, micro=True),
            node.name,
            instance_id,
            action,
            clipped(reason, 450),
            node.uid,
            evidence,
            clipped(state_reason, 160),
            clipped(pool, 130),
            clipped(cause, 30),
            clipped(by, 200),
            forced,
            workloads,
            len(moved) - sum(workloads.values()),
        )
        entry = _fitted(entry)
        with self._lock:
            self._waiting.append(entry)
        self.on_add(entry, node)

    def add_pause(self, change: PauseChange) -> None:
        """It has the time at which it happened, which may have been while nobody led."""
        time, reason = format_time(change.mark.time, micro=True), clipped(change.reason, 700)
        entry = _fitted(Entry(time, "", "", change.action, reason, by=clipped(change.by, 200)))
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
            kept = _newest(entries)
            pushed_out = stored.pushed_out or len(kept) < len(entries)
            return Entries(entries=kept, pause=mark or stored.pause, pushed_out=pushed_out)

        # An append overwrites nothing, so even a process that has just lost the Lease may make one.
        if saving:
            store.update(HISTORY, with_these, open_gate)
            with self._lock:
                saved = set(saving)
                self._waiting = deque((each for each in self._waiting if each not in saved), MAX_ENTRIES)
                if self._unsaved_mark is mark:
                    self._unsaved_mark = None


def _size(entry: Entry) -> int:
    return len(msgspec.json.encode(entry)) + 1  # with its comma


def _bare(entry: Entry) -> Entry:
    return replace(entry, workloads={}, other_pods=entry.other_pods + sum(entry.workloads.values()))


def _fitted(entry: Entry) -> Entry:
    """Its texts can each be at their limit, but not all at once."""
    while _size(_bare(entry)) > MAX_BYTES // MIN_ENTRIES:
        texts = {name: getattr(entry, name) for name in ("reason", "state_reason", "pool", "by")}
        size, name = max((len(msgspec.json.encode(text)), name) for name, text in texts.items())
        if size < 40:  # only a name that Kubernetes would refuse leaves so little room
            break
        entry = replace(entry, **{name: clipped(texts[name], size * 4 // 5)})
    return entry


def _newest(entries: Iterable[Entry]) -> tuple[Entry, ...]:
    """The oldest of the last MIN_ENTRIES lose their workloads before any of them is pushed out."""
    newest_first = list(entries)[-MAX_ENTRIES:][::-1]
    reserved = [_size(_bare(each)) for each in newest_first[:MIN_ENTRIES]]
    room, kept = MAX_BYTES - sum(reserved), []
    for entry, share in zip(newest_first, chain(reserved, repeat(0)), strict=False):
        if (more := _size(entry) - share) <= room:
            room -= more
            kept.append(entry)
        elif share:
            kept.append(_bare(entry))
        else:
            break
    return tuple(reversed(kept))
