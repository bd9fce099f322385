"""A group's hooks, and the actions that wait on them until they are completed or time out."""

import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

LAUNCHING = "autoscaling:EC2_INSTANCE_LAUNCHING"
TERMINATING = "autoscaling:EC2_INSTANCE_TERMINATING"

# Heartbeats keep an action waiting for at most this many timeouts, and at most this long.
_MAX_TIMEOUTS = 100
_MAX_WAIT = 48 * 3600


class LifecycleHook(NamedTuple):
    timeout: float
    global_timeout: float
    transition: str
    is_standing: bool = True  # or it is listed, but holds only the members that were made to wait on it


def longest_wait(timeout: float) -> float:
    return min(timeout * _MAX_TIMEOUTS, _MAX_WAIT)


@dataclass(eq=False)
class LifecycleAction:
    instance_id: str
    group: str
    name: str
    timeout: float
    global_timeout: float
    action: str  # a key of TRANSITIONS
    began_at: float
    extended_at: float
    _catch_up: Callable[[], None] = field(repr=False)
    token: str = field(default_factory=lambda: str(uuid.uuid4()))
    heartbeats: int = 0
    _result: str | None = None

    @property
    def result(self) -> str | None:
        """None while it waits, and then CONTINUE, ABANDON or TIMEOUT."""
        self._catch_up()
        return self._result

    @property
    def due_at(self) -> float:
        return min(self.extended_at + self.timeout, self.began_at + self.global_timeout)
