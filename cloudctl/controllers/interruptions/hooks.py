"""Sends lifecycle hooks' heartbeats, and completes them.

It runs on a timer of its own, so that a long drain delays no heartbeat and a silent Auto Scaling no eviction.
"""

import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import NamedTuple, TypeAlias

import structlog

from cloudctl.aws.autoscaling import AutoScaling
from cloudctl.controllers.interruptions.notice import Hook
from cloudctl.model.errors import ApiError, WriteRefused
from cloudctl.runtime.clock import Clock
from cloudctl.runtime.snapshot import Snapshot
from cloudctl.runtime.threads import in_parallel

log = structlog.get_logger(controller="interruptions")

# No hook has a shorter timeout. It is assumed if the real one cannot be read.
SHORTEST_TIMEOUT = 30.0
# A change of leader must fit between a heartbeat and the timeout.
SHARE_OF_TIMEOUT = 1 / 5
AFTER_FAILURE = 3.0
# A worker renews a request, or reads a result, well within this time.
REMEMBERED = 60.0

_Action: TypeAlias = tuple[str, Hook]  # with the instance's ID


class _Request(NamedTuple):
    made: float
    on_completed: Callable[[], None]


class Hooks:
    """The informer, the workers and the timer share it."""

    def __init__(self, autoscaling: AutoScaling, clock: Clock) -> None:
        self._autoscaling = autoscaling
        self._clock = clock
        self._lock = threading.Lock()
        self._deadlines: dict[str, Mapping[Hook, float]] = {}  # by instance ID
        self._requests: dict[_Action, _Request] = {}
        self._ended: dict[_Action, float] = {}
        # Only the timer changes these. A heartbeat and a completion each have their own time and error.
        self._due: dict[tuple[_Action, bool], float] = {}
        self._errors: dict[tuple[_Action, bool], str] = {}
        self._timeouts: dict[str, Mapping[str, float]] = {}  # by group, and then by hook

    def keep_waiting(self, instance_id: str, deadlines: Mapping[Hook, float]) -> None:
        """Replaces the hooks of the instance that get heartbeats, each until its deadline."""
        with self._lock:
            self._deadlines.pop(instance_id, None)
            if deadlines:
                self._deadlines[instance_id] = deadlines

    def complete(self, instance_id: str, hook: Hook, on_completed: Callable[[], None]) -> None:
        with self._lock:
            if (instance_id, hook) not in self._ended:
                self._requests[instance_id, hook] = _Request(self._clock.monotonic(), on_completed)

    def has_ended(self, instance_id: str, hook: Hook) -> bool:
        with self._lock:
            return (instance_id, hook) in self._ended

    def problems(self) -> list[str]:
        return sorted(self._errors.values())[:1]

    def send(self, at: Snapshot) -> list[str]:
        """Makes the calls that are due. Returns the instances of the hooks that have now ended."""
        with self._lock:
            oldest = at.monotonic - REMEMBERED
            self._ended = {each: when for each, when in self._ended.items() if when > oldest}
            self._requests = {each: asked for each, asked in self._requests.items() if asked.made > oldest}
            requests = dict(self._requests)
            wanted = [(each, True) for each in requests] + [
                (each, False)
                for instance_id, deadlines in self._deadlines.items()
                for hook, deadline in deadlines.items()
                if at.now < deadline
                and (each := (instance_id, hook)) not in requests
                and each not in self._ended
            ]
        self._due = {each: self._due.get(each, 0.0) for each in wanted}
        errors = {each: error for each, error in self._errors.items() if each in self._due}
        due = [each for each in wanted if at.monotonic >= self._due[each]]
        ended = []
        for call, result in zip(due, in_parallel(self._call, due, width=4), strict=True):
            (instance_id, hook), completes = action, _ = call
            had_failed = errors.pop(call, None)
            self._due[call] = at.monotonic + AFTER_FAILURE
            if isinstance(result, ApiError):
                errors[call] = (
                    f"cannot {'complete' if completes else 'send a heartbeat for'} {hook}: {result}"
                )
                if not had_failed:
                    log.warning("will try again", instance=instance_id, error=errors[call])
            elif result and not completes:
                self._due[call] = at.monotonic + self._timeout(hook) * SHARE_OF_TIMEOUT
            elif result is not None:
                with self._lock:
                    self._ended[action] = self._clock.monotonic()
                    self._requests.pop(action, None)
                ended.append(instance_id)
                if result:
                    requests[action].on_completed()
        self._errors = errors
        groups = {hook.group for (_, hook), _ in wanted}
        self._timeouts = {group: each for group, each in self._timeouts.items() if group in groups}
        return ended

    def _call(self, call: tuple[_Action, bool]) -> bool | ApiError | None:
        """Whether the hook was still waiting. None if this process may not write."""
        (instance_id, hook), completes = call
        try:
            return (self._autoscaling.complete if completes else self._autoscaling.heartbeat)(
                *hook, instance_id
            )
        except WriteRefused:
            return None
        except ApiError as error:
            return error

    def _timeout(self, hook: Hook) -> float:
        """Auto Scaling allows few calls, so a large scale-in must get no more heartbeats than it needs."""
        if hook.group not in self._timeouts:
            self._timeouts[hook.group] = {}
            with suppress(ApiError):
                self._timeouts[hook.group] = self._autoscaling.hook_timeouts(hook.group)
        return self._timeouts[hook.group].get(hook.name, SHORTEST_TIMEOUT)
