"""Each group's termination hooks. They seldom change, and Auto Scaling allows few calls."""

import threading
from collections.abc import Mapping
from typing import NamedTuple

from cloudctl.aws.autoscaling import AutoScaling, HookTimeouts
from cloudctl.model.errors import ApiError, Throttled, Unavailable
from cloudctl.runtime.clock import Clock

KEPT_FOR, PASSING_FAILURE_KEPT_FOR = 600.0, 2.0


class _KeptHooks(NamedTuple):
    hooks: Mapping[str, HookTimeouts]
    until: float


class HookDefinitions:
    def __init__(self, autoscaling: AutoScaling, clock: Clock) -> None:
        self._autoscaling = autoscaling
        self._clock = clock
        self._lock = threading.Lock()
        self._groups: dict[str, _KeptHooks] = {}

    def of(self, group: str) -> Mapping[str, HookTimeouts]:
        """By name, and none if they cannot be read. It may make a call, so only timers ask."""
        now = self._clock.monotonic()
        if (kept := self._groups.get(group)) and now < kept.until:
            return kept.hooks
        try:
            kept = _KeptHooks(self._autoscaling.termination_hooks(group), now + KEPT_FOR)
        except ApiError as error:
            passes = isinstance(error, Throttled | Unavailable)
            kept = _KeptHooks(
                {}, self._clock.monotonic() + (PASSING_FAILURE_KEPT_FOR if passes else KEPT_FOR)
            )
        with self._lock:
            self._groups = {name: each for name, each in self._groups.items() if now < each.until}
            self._groups[group] = kept
        return kept.hooks
