"""Holds drains back while cordons go out. An evicted pod could be put on a Node that is going too."""

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from cloudctl.runtime.clock import Clock

# A burst is over once no cordon has been under way for this long.
QUIET = 0.25
# Drains wait at most this long for that.
LONGEST = 10.0


class CordonBurst:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._lock = threading.Lock()
        self._under_way = 0
        self._began = self._quiet_at = -math.inf

    @contextmanager
    def cordoning(self) -> Iterator[None]:
        with self._lock:
            if not self._under_way and (now := self._clock.monotonic()) > self._quiet_at:
                self._began = now
            self._under_way += 1
        try:
            yield
        finally:
            with self._lock:
                self._under_way -= 1
                self._quiet_at = self._clock.monotonic() + QUIET

    def wait(self) -> None:
        while (left := self._time_left()) > 0:
            self._clock.sleep(min(left, QUIET))

    def _time_left(self) -> float:
        with self._lock:
            end = min(math.inf if self._under_way else self._quiet_at, self._began + LONGEST)
            return end - self._clock.monotonic()
