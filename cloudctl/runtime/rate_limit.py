"""Token buckets: one for all calls of a kind, and one for each key of a queue."""

import threading
from collections import OrderedDict
from typing import NamedTuple

from cloudctl.runtime.clock import Clock
from cloudctl.runtime.gate import WriteGate, open_gate
from cloudctl.runtime.threads import heartbeat


class RateLimiter:
    """Gives tokens in the order they are asked for, so one thread's backlog cannot starve another thread."""

    def __init__(self, per_second: float, burst: int, clock: Clock) -> None:
        self._per_second = per_second
        self._burst = burst
        self._clock = clock
        self._lock = threading.Lock()
        self._tokens = float(burst)  # below zero while tokens are promised to waiters
        self._counted_at = clock.monotonic()

    def wait(self, gate: WriteGate = open_gate) -> None:
        """Waits for one token. Raises WriteRefused if the gate closes meanwhile."""
        gate()
        with self._lock:
            self._refill()
            self._tokens -= 1
            remaining = -self._tokens / self._per_second
        while remaining > 0:
            self._clock.sleep(min(remaining, 1.0))
            remaining -= 1.0
            heartbeat()
            gate()

    def take_at_once(self) -> None:
        """Later waiters make up for it, but for at most half a burst, so a flood cannot starve them."""
        with self._lock:
            self._refill()
            if self._tokens > -self._burst / 2:
                self._tokens -= 1

    def _refill(self) -> None:
        now = self._clock.monotonic()
        self._tokens = min(self._burst, self._tokens + (now - self._counted_at) * self._per_second)
        self._counted_at = now


class Pace(NamedTuple):
    """`burst` turns at once, and after that one each `period`."""

    burst: int
    period: float


class KeyPacer:
    """Holds each key to a pace. It has no lock, so its owner must hold one."""

    def __init__(self, pace: Pace) -> None:
        self._pace = pace
        # When each key's bucket will be full again. A full one is forgotten.
        self._full_at: OrderedDict[str, float] = OrderedDict()

    def delay(self, key: str, now: float) -> float:
        """How long until the key may have another turn."""
        return max(0.0, self._full_at.get(key, now) - (self._pace.burst - 1) * self._pace.period - now)

    def count_turn(self, key: str, now: float) -> None:
        # A retry or a timer can give a key a turn while its bucket is empty. The bucket never goes below
        # empty, so such turns do not push the next one further off.
        full_at = max(now, self._full_at.pop(key, now)) + self._pace.period
        self._full_at[key] = min(full_at, now + self._pace.burst * self._pace.period)
        while next(iter(self._full_at.values())) <= now:
            self._full_at.popitem(last=False)
