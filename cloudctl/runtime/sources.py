"""Whatever can wake a controller is a source. It puts keys on that controller's queue."""

import threading
from collections.abc import Callable, Iterable
from typing import Generic, NamedTuple

import structlog

from cloudctl.model.errors import ApiError
from cloudctl.runtime.cache import R
from cloudctl.runtime.informer import Informer
from cloudctl.runtime.queue import BACKOFF, Priority, WorkQueue
from cloudctl.runtime.snapshot import LiveConfig, Snapshot
from cloudctl.runtime.threads import sleep_or_stop

log = structlog.get_logger()


class Source:
    """A source overrides the methods that it needs. Shutdown does not wait for it."""

    name = "source"  # of its thread

    def is_ready(self) -> bool:
        """The controller starts once all its sources are ready, and the Nodes are listed."""
        return True

    def start(self) -> None:
        """Called once, before the workers start. It must not block."""

    def run(self, stop: threading.Event) -> None:
        """Runs on a thread of its own until `stop` is set. An exception ends the process."""

    def on_reload(self) -> None:
        """Called when the controller's settings have changed, and when a pause ends. It must not block."""

    def stop(self) -> None:
        """Called when leadership ends. `run` may still be running."""


class Wake(NamedTuple):
    key: str
    priority: Priority = Priority.LIVE


class Watch(Source, Generic[R]):
    """Follows a shared informer.

    `all_keys` gives the work that the cache shows, at the start and after a reload. `on_change` is given
    the old and the new object, and None for one that did not exist. A wake cuts a backoff short, so it
    should give a key only if a field that the controller reads has changed.
    """

    def __init__(
        self,
        queue: WorkQueue,
        live: LiveConfig,
        informer: Informer[R],
        all_keys: Callable[[Snapshot], Iterable[Wake]],
        on_change: Callable[[R | None, R | None, Snapshot], Iterable[Wake]],
    ) -> None:
        self._queue = queue
        self._live = live
        self._informer = informer
        self._all_keys = all_keys
        self._on_change = on_change

    def is_ready(self) -> bool:
        return self._informer.synced.is_set()

    def start(self) -> None:
        self._informer.subscribe(self._handle)
        self.queue_all()

    def on_reload(self) -> None:
        self.queue_all()

    def queue_all(self) -> None:
        wakes = list(self._all_keys(self._live.snapshot()))
        for priority in Priority:
            self._queue.add((each.key for each in wakes if each.priority == priority), priority)

    def _handle(self, old: R | None, new: R | None) -> None:
        try:
            for key, priority in self._on_change(old, new, self._live.snapshot()):
                self._queue.add_changed(key, priority)
        except Exception:
            # This runs on the informer's thread, where an exception ends the process. One bad object must not
            # do that each time it changes.
            changed = new or old
            log.exception(
                "a change was not handled", controller=self._queue.name, key=changed and changed.name
            )


class Timer(Source):
    """Queues what `keys` gives, at the start and then once a period. `keys` may make calls."""

    name = "timer"

    def __init__(
        self, queue: WorkQueue, live: LiveConfig, period: float, keys: Callable[[Snapshot], Iterable[str]]
    ) -> None:
        self._queue = queue
        self._live = live
        self._period = period
        self._keys = keys
        self._due = 0.0
        self._failures = 0

    def run(self, stop: threading.Event) -> None:
        while not sleep_or_stop(stop, self.poll()):
            pass

    def poll(self) -> float:
        """Fires if it is due. Returns how long to wait before the next poll."""
        at = self._live.snapshot()
        if at.monotonic >= self._due:
            try:
                self._queue.add(list(self._keys(at)))
                delay, self._failures = self._queue.until_next_tick(self._period), 0
            except Exception as error:
                # Raised further, a bug here would end the process, and every other controller with it.
                is_bug = not isinstance(error, ApiError)
                log.warning("will try again", controller=self._queue.name, error=str(error), exc_info=is_bug)
                delay, self._failures = BACKOFF.delay(self._failures), self._failures + 1
            at = self._live.snapshot()
            self._due = at.monotonic + delay
        return self._due - at.monotonic
