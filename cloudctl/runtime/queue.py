"""A work queue of keys, with delays, backoff, batches and priorities."""

import heapq
import math
import threading
from collections.abc import Iterable
from enum import IntEnum
from itertools import islice

from cloudctl.runtime.backoff import Backoff
from cloudctl.runtime.clock import Clock
from cloudctl.runtime.rate_limit import KeyPacer, Pace
from cloudctl.runtime.telemetry import Metrics

BACKOFF = Backoff(first=0.5, limit=300.0)
LASTING = 3
PACE = Pace(burst=5, period=2.0)


class Priority(IntEnum):
    NEW = 0  # an object that has just appeared, and waits to be served for the first time
    LIVE = 1  # something has just changed
    BULK = 2  # the first list, audits and periodic checks


class WorkQueue:
    """Hands keys to workers, by these rules:

    - A key is queued at most once, and only one worker holds it at a time.
    - A key that is added while a worker holds it gets one more turn afterwards.
    - Taking a key cancels its delayed add, because that turn decides anew when it should come back.
    - If a key is added with several priorities before its turn, the most urgent one counts.
    """

    def __init__(self, name: str, clock: Clock, metrics: Metrics, pace: Pace = PACE) -> None:
        self.name = name
        self._clock = clock
        self._pacer = KeyPacer(pace)
        self._paced: set[str] = set()  # keys whose next turn counts against their pace
        self._changed = threading.Condition()
        self._closed = False
        self._passed_over: set[Priority] = set()
        self._ready: dict[Priority, dict[str, float]] = {each: {} for each in Priority}  # key: ready since
        # Keys that a worker holds. None of them is in `_ready`.
        self._processing: dict[str, tuple[float, Priority]] = {}
        # Keys that were added while a worker held them. Each is in `_processing` too.
        self._dirty: dict[str, tuple[float, Priority]] = {}
        self._delayed: dict[str, tuple[float, Priority]] = {}
        self._due: list[tuple[float, str]] = []  # a heap; entries that `_delayed` does not match are stale
        self._failures: dict[str, int] = {}
        self._errors: dict[str, str] = {}  # the latest, for keys that have failed `LASTING` times running

        self._adds = metrics.queue_adds.labels(name)
        self._retries = metrics.queue_retries.labels(name)
        self._latency = metrics.queue_latency.labels(name)
        self._work_duration = metrics.work_duration.labels(name)
        # Computed at each scrape, so that they stay true while every worker is stuck.
        metrics.queue_depth.labels(name).set_function(self.depth)
        metrics.longest_running.labels(name).set_function(self._longest_running)

    @property
    def closed(self) -> bool:
        return self._closed

    def add(self, keys: Iterable[str], priority: Priority = Priority.LIVE) -> None:
        with self._changed:
            now = self._clock.monotonic()
            for key in keys:
                self._make_ready(key, now, priority)
            self._changed.notify_all()

    def add_changed(self, key: str, priority: Priority = Priority.LIVE) -> None:
        """Adds a key whose object has changed. If it keeps changing, its turns are limited to the pace."""
        with self._changed:
            self._paced.add(key)
            if delay := self._pacer.delay(key, self._clock.monotonic()):
                self.add_after(key, delay, priority)
            else:
                self.add([key], priority)

    def add_after(self, key: str, delay: float, priority: Priority | None = None) -> None:
        """Adds the key after a delay. If it already has a delayed add, the earlier time counts.

        With no `priority`, a key that a worker holds keeps the priority that it was taken with.
        """
        with self._changed:
            if self._closed:
                return
            if priority is None:
                priority = self._processing[key][1] if key in self._processing else Priority.BULK
            due = self._clock.monotonic() + delay
            earlier_due, earlier_priority = self._delayed.get(key, (math.inf, priority))
            self._delayed[key] = (min(due, earlier_due), min(priority, earlier_priority))
            if due < earlier_due:
                heapq.heappush(self._due, (due, key))
                self._changed.notify_all()

    def until_next_tick(self, period: float) -> float:
        """The delay until the clock is next at a multiple of `period`."""
        return period - self._clock.monotonic() % period

    def until_tick_after_taking(self, key: str, period: float) -> float:
        """A tick that passed while the key was held is due at once, unless it was held for a period."""
        with self._changed:
            taken = self._processing[key][0]
        held = self._clock.monotonic() - taken
        return max(0.0, period - taken % period - held) if held < period else self.until_next_tick(period)

    def back_off(self, key: str, at_most: float | None = None, error: str = "") -> None:
        """Adds a held key again after a delay. The delay doubles each time, until `forget` resets it."""
        with self._changed:
            failures = self._failures.get(key, 0)
            self._failures[key] = failures + 1
            self._errors.pop(key, None)
            if error and failures + 1 >= LASTING:
                self._errors[key] = error
            self._retries.inc()
            delay = BACKOFF.delay(failures)
            self.add_after(key, delay if at_most is None else min(delay, at_most))

    def forget(self, key: str) -> None:
        with self._changed:
            self._failures.pop(key, None)
            self._errors.pop(key, None)

    def lasting_errors(self) -> dict[str, str]:
        with self._changed:
            return dict(self._errors)

    def take(
        self,
        limit: int,
        *,
        linger: float = 0,
        timeout: float = 0,
        only: Priority | None = None,
        bulk_limit: int | None = None,
    ) -> list[str]:
        """Up to `limit` keys of one priority, or none after `timeout`. Each must be given to `done`.

        Once a key is ready, this waits up to `linger` for more keys to fill the batch. The most urgent keys
        go first. A steady trickle of those would starve the rest, so a priority that was passed over goes
        next. Once `limit` bulk keys are ready, up to `bulk_limit` are taken.
        """
        with self._changed:
            in_turn = sorted(Priority, key=lambda each: (each not in self._passed_over, each))
            priorities = in_turn if only is None else [only]
            if not self._wait_for(1, priorities, timeout):
                return []
            # The wait for more keys is deliberate, so it does not count as dequeue latency.
            free_at = self._clock.monotonic()
            self._wait_for(limit, priorities, linger)
            priority = next((each for each in priorities if self._ready[each]), None)
            if priority is None:
                return []
            if only is None:
                self._passed_over = {each for each in Priority if each > priority and self._ready[each]}
            now = self._clock.monotonic()
            most, ready = limit, len(self._ready[priority])
            if bulk_limit and priority == Priority.BULK:
                # The last two batches are of one size, so that two workers end together.
                most = math.ceil(ready / 2) if bulk_limit < ready < 2 * bulk_limit else bulk_limit
            keys = list(islice(self._ready[priority], most))
            for key in keys:
                self._latency.observe(max(0.0, free_at - self._ready[priority].pop(key)))
                self._processing[key] = (now, priority)
                self._delayed.pop(key, None)
                if key in self._paced:
                    self._paced.remove(key)
                    self._pacer.count_turn(key, now)
            return keys

    def done(self, keys: Iterable[str]) -> None:
        with self._changed:
            now = self._clock.monotonic()
            for key in keys:
                self._work_duration.observe(now - self._processing.pop(key)[0])
                if again := self._dirty.pop(key, None):
                    self._ready[again[1]][key] = again[0]
            self._changed.notify_all()

    def close(self) -> None:
        """Hands out no more keys and drops those that wait. The next leader finds them in its first list."""
        with self._changed:
            self._closed = True
            for waiting in self._ready.values():
                waiting.clear()
            self._dirty.clear()
            self._delayed.clear()
            self._due.clear()
            self._changed.notify_all()

    def depth(self) -> int:
        with self._changed:
            self._promote_due()
            return sum(map(len, self._ready.values())) + len(self._dirty)

    def backlog(self) -> int:
        """The keys that wait, and those that workers hold."""
        with self._changed:
            return self.depth() + len(self._processing)

    def _longest_running(self) -> float:
        with self._changed:
            now = self._clock.monotonic()
            return max((now - taken for taken, _ in self._processing.values()), default=0.0)

    def _make_ready(self, key: str, since: float, priority: Priority) -> None:
        if self._closed:
            return
        if key in self._delayed:
            priority = min(priority, self._delayed[key][1])
        waits_at = next((each for each in Priority if key in self._ready[each]), None)
        if key in self._dirty:
            first_added, earlier_priority = self._dirty[key]
            self._dirty[key] = (first_added, min(priority, earlier_priority))
        elif waits_at is not None:
            if priority < waits_at:
                self._ready[priority][key] = self._ready[waits_at].pop(key)
        else:
            self._adds.inc()
            if key in self._processing:
                self._dirty[key] = (since, priority)
            else:
                self._ready[priority][key] = since

    def _promote_due(self) -> None:
        now = self._clock.monotonic()
        while self._due and self._due[0][0] <= now:
            due, key = heapq.heappop(self._due)
            if key in self._delayed and self._delayed[key][0] == due:
                self._make_ready(key, due, self._delayed.pop(key)[1])
                self._changed.notify_all()

    def _wait_for(self, count: int, priorities: list[Priority], timeout: float) -> bool:
        deadline = self._clock.monotonic() + timeout
        while not self._closed:
            self._promote_due()
            if any(len(self._ready[each]) >= count for each in priorities):
                return True
            now = self._clock.monotonic()
            if now >= deadline:
                break
            self._changed.wait(min(deadline, self._due[0][0] if self._due else deadline) - now)
        return False
