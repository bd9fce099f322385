"""Keeps a cache in step with the API server by list and watch, and reports each difference."""

import math
import threading
from collections.abc import Callable, Iterator
from typing import Generic, Literal, NamedTuple, Protocol

import structlog

from cloudctl.model.errors import ApiError, Expired
from cloudctl.runtime.backoff import Backoff
from cloudctl.runtime.cache import Cache, R
from cloudctl.runtime.clock import Clock
from cloudctl.runtime.memory import return_freed_memory
from cloudctl.runtime.threads import heartbeat, sleep_or_stop

log = structlog.get_logger()

BACKOFF = Backoff(first=0.5, limit=15.0)
# Restarting a watch that ends at once would be a busy loop. So one that ends sooner than this, with no
# progress, counts as a failure and gets a backoff.
SHORTEST_HEALTHY_WATCH = 1.0
# A healthy watch of a busy cluster is less than this far behind.
CATCH_UP = 0.25


def in_order(position: str) -> tuple[int, str]:
    """A key to compare positions by. They are decimal numbers with no leading zero."""
    return len(position), position


class WatchEvent(NamedTuple, Generic[R]):
    kind: Literal["put", "delete", "bookmark"]
    record: R | None
    position: str


class RecordPage(NamedTuple, Generic[R]):
    records: list[R]
    position: str  # to watch from, once the list is complete


class ListWatch(Protocol[R]):
    """Reads one kind of object from the server. `list` and `watch` raise ApiError if they fail."""

    def list(self) -> Iterator[RecordPage[R]]:
        """Every record, in at least one page."""

    def watch(self, position: str) -> Iterator[WatchEvent[R]]:
        """The changes after `position`, until the server ends the watch.

        The first event is a bookmark, which shows that the watch is connected. Raises Expired if the position
        is too old.
        """

    def probe(self, position: str) -> str:
        """The position that a second watch, which lasts a second, gets to from this one."""

    def interrupt(self) -> None:
        """Ends the watch, from another thread."""


class Informer(Generic[R]):
    """Calls each subscriber with `(old, new)` after the cache has changed, on the informer's own thread.

    The first list is not reported: whoever waits for `synced` reads it from the cache. A record replaced
    under the same name is reported as a deletion and then an addition.
    """

    def __init__(self, list_watch: ListWatch[R], cache: Cache[R], clock: Clock) -> None:
        self.cache = cache
        self._list_watch = list_watch
        self._handlers: list[Callable[[R | None, R | None], None]] = []
        self._clock = clock
        self._position: str | None = None
        self._failures = 0
        self._stop = threading.Event()
        self.synced = threading.Event()
        # Why the cache may be out of date; empty while it is current.
        self.problem = "the first list is not complete"
        # A second list hides what came and went before it. This is on the monotonic clock.
        self.unbroken_since = -math.inf

    def subscribe(self, handler: Callable[[R | None, R | None], None]) -> None:
        self._handlers.append(handler)

    def run(self) -> None:
        while not sleep_or_stop(self._stop, self.step()):
            pass

    def stop(self) -> None:
        self._stop.set()
        self._list_watch.interrupt()

    def is_current(self) -> bool:
        """A watch that has died looks like a quiet one for over a minute. This takes a second to find out."""
        position = self._position
        if self.problem or position is None:
            return False
        try:
            latest = self._list_watch.probe(position)
        except ApiError:
            return False
        if not self._has_reached(latest):
            self._clock.sleep(CATCH_UP)
        return self._has_reached(latest)

    def _has_reached(self, position: str) -> bool:
        ours = self._position
        return ours is not None and in_order(ours) >= in_order(position)

    def step(self) -> float:
        """One list or one watch. Returns how long to wait before the next."""
        started = self._clock.monotonic()
        try:
            if self._position is None:
                self.relist()
                self.unbroken_since = self._clock.monotonic()
                return_freed_memory()
                return 0.0
            if self._watch(self._position) or self._clock.monotonic() - started >= SHORTEST_HEALTHY_WATCH:
                self._failures = 0
                return 0.0
        except Expired as error:
            log.info("the watch is out of date; listing again", detail=str(error))
            self._position, self.unbroken_since = None, math.inf
            self.problem = str(error)
        except ApiError as error:
            if not self._stop.is_set():
                log.warning("cannot follow the API server; waiting", error=str(error))
            self.problem = str(error)
            if self._clock.monotonic() - started > 2 * BACKOFF.limit:
                self._failures = 0
        self._failures += 1
        return BACKOFF.jittered(self._failures - 1)

    def relist(self) -> None:
        records: list[R] = []
        for page in self._list_watch.list():
            # Keeping the records that have not changed spares a second copy of the cache.
            records += (
                old if (old := self.cache.get(new.name)) and old == new else new for new in page.records
            )
        before = {record.name: record for record in self.cache.all()}
        # An instance may have moved to a new Node. If the records changed one by one, a worker could see that
        # instance with no Node at all.
        self.cache.replace(records)
        self._position = page.position
        if self.synced.is_set():
            for record in records:
                self._report(before.pop(record.name, None), record)
            for gone in before.values():
                self._on_change(gone, None)
        self._connected()
        self.synced.set()

    def _watch(self, position: str) -> bool:
        for kind, record, reached in self._list_watch.watch(position):
            heartbeat()
            self._connected()
            if record is not None:
                old = self.cache.get(record.name)
                if kind == "put":
                    self.cache.put(record)
                    self._report(old, record)
                else:
                    self.cache.remove(record.name)
                    self._on_change(record, None)
            self._position = reached
        return self._position != position

    def _on_change(self, old: R | None, new: R | None) -> None:
        for handler in self._handlers:
            handler(old, new)

    def _connected(self) -> None:
        if self.problem and self._failures:
            log.info("following the API server again")
        self.problem = ""

    def _report(self, old: R | None, new: R) -> None:
        if old is not None and old.uid != new.uid:
            self._on_change(old, None)
            old = None
        if old != new:
            self._on_change(old, new)
