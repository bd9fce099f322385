"""Delays after failures: a few seconds inside one call, and longer ones between tries."""

import random
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from tenacity import (
    RetryCallState,
    Retrying,
    retry_if_exception_type,
    stop_after_attempt,
    stop_after_delay,
    wait_random,
)

from cloudctl.model.errors import ApiError, Throttled, Unavailable
from cloudctl.runtime.clock import Clock
from cloudctl.runtime.memory import drop_frames

T = TypeVar("T")


@dataclass(frozen=True)
class Backoff:
    first: float
    limit: float

    def delay(self, earlier_failures: int) -> float:
        return min(self.limit, self.first * 2.0 ** min(earlier_failures, 32))

    def jittered(self, earlier_failures: int) -> float:
        return self.delay(earlier_failures) * random.uniform(0.5, 1.0)


def retry_transient(call: Callable[[], T], clock: Clock) -> T:
    """Tries a call that is safe to repeat up to three times. A call that timed out is not repeated."""
    return Retrying(
        retry=retry_if_exception_type((Unavailable, Throttled)),
        stop=stop_after_attempt(3) | stop_after_delay(2),
        wait=wait_random(0.1, 0.4),
        sleep=clock.sleep,
        after=_drop_frames,
        reraise=True,
    )(call)


def _drop_frames(state: RetryCallState) -> None:
    if state.outcome and isinstance(error := state.outcome.exception(), ApiError):
        drop_frames(error)
