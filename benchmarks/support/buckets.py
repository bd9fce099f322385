"""EC2's request limits: a token bucket for each action, at the default sizes."""

import threading
import time
from collections.abc import Callable

from cloudctl.sandbox.ec2.query import Query

# Burst, and refill per second.
_LIMITS = {
    "CreateTags": (100, 10),
    "DeleteTags": (100, 10),
    "DescribeInstanceTopology": (1, 1),
    "TerminateInstances": (100, 5),
}
_FILTERED_DESCRIBE = (100, 20)
_UNFILTERED_DESCRIBE = (50, 10)


class TokenBuckets:
    def __init__(self) -> None:
        self.clock: Callable[[], float] = time.monotonic
        self._lock = threading.Lock()
        self._levels: dict[tuple[str, int], tuple[float, float]] = {}

    def refill(self) -> None:
        with self._lock:
            self._levels.clear()

    def take(self, query: Query) -> bool:
        if query.action in _LIMITS:
            burst, rate = _LIMITS[query.action]
        elif query.action.startswith("Describe"):
            burst, rate = _FILTERED_DESCRIBE if query.filters or query.is_paged else _UNFILTERED_DESCRIBE
        else:
            return True
        with self._lock:
            now = self.clock()
            tokens, then = self._levels.get((query.action, burst), (burst, now))
            tokens = min(burst, tokens + (now - then) * rate)
            self._levels[query.action, burst] = (tokens - 1 if tokens >= 1 else tokens, now)
            return tokens >= 1
