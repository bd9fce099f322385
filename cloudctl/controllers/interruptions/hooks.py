"""Sends lifecycle hooks' heartbeats, and completes them.

It runs on a timer of its own, so that a long drain delays no heartbeat and a silent Auto Scaling no eviction.
"""

import threading
from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple, TypeAlias

import structlog

from cloudctl.aws.autoscaling import AutoScaling
from cloudctl.controllers.interruptions.notice import Hook
from cloudctl.model.errors import ApiError, Denied, Throttled, WriteRefused
from cloudctl.runtime.backoff import Backoff
from cloudctl.runtime.clock import Clock
from cloudctl.runtime.snapshot import Snapshot
from cloudctl.runtime.threads import in_parallel

log = structlog.get_logger(controller="interruptions")

# No hook has a shorter timeout. It is assumed if the real one cannot be read.
SHORTEST_TIMEOUT = 30.0
# A change of leader must fit between a heartbeat and the timeout.
SHARE_OF_TIMEOUT = 1 / 5
BACKOFF = Backoff(first=2.0, limit=30.0)
AFTER_THROTTLE = 2.0
TIMEOUTS_KEPT = 600.0
# A worker renews a request, or reads a result, well within this time.
REMEMBERED = 60.0

_Action: TypeAlias = tuple[str, Hook]  # with the instance's ID


class _CompletionRequest(NamedTuple):
    made: float
    on_completed: Callable[[], None]
    has_node: bool


class _HookCall(NamedTuple):
    action: _Action
    completes: bool  # or else it is a heartbeat


class _Attempt(NamedTuple):
    due: float = 0.0
    failures: int = 0
    error: str = ""


class _Timeouts(NamedTuple):
    by_hook: Mapping[str, float]
    until: float


class Hooks:
    """The informer, the workers and the timer share it."""

    def __init__(self, autoscaling: AutoScaling, clock: Clock) -> None:
        self._autoscaling = autoscaling
        self._clock = clock
        self._lock = threading.Lock()
        self._deadlines: dict[str, Mapping[Hook, float]] = {}  # by instance ID
        self._requests: dict[_Action, _CompletionRequest] = {}
        self._ended: dict[_Action, float] = {}
        # Only the timer changes these.
        self._tries: dict[_HookCall, _Attempt] = {}
        self._timeouts: dict[str, _Timeouts] = {}  # by group
        self._throttled_until = 0.0

    def keep_waiting(self, instance_id: str, deadlines: Mapping[Hook, float]) -> None:
        """Replaces the hooks of the instance that get heartbeats, each until its deadline."""
        with self._lock:
            for hook in self._deadlines.pop(instance_id, {}).keys() - deadlines.keys():
                self._requests.pop((instance_id, hook), None)
            # What was asked for an instance with no Node no longer holds, now that it has one.
            for action in ((instance_id, hook) for hook in deadlines):
                if action in self._requests and not self._requests[action].has_node:
                    del self._requests[action]
            if deadlines:
                self._deadlines[instance_id] = deadlines

    def complete(
        self, instance_id: str, hook: Hook, on_completed: Callable[[], None], has_node: bool
    ) -> None:
        with self._lock:
            if (instance_id, hook) not in self._ended:
                self._requests[instance_id, hook] = _CompletionRequest(
                    self._clock.monotonic(), on_completed, has_node
                )

    def withdraw(self, instance_id: str, hook: Hook) -> None:
        """Takes back a completion that has not landed."""
        with self._lock:
            self._requests.pop((instance_id, hook), None)

    def completing_with_no_node(self) -> list[str]:
        with self._lock:
            return [instance_id for (instance_id, _), each in self._requests.items() if not each.has_node]

    def has_ended(self, instance_id: str, hook: Hook) -> bool:
        with self._lock:
            return (instance_id, hook) in self._ended

    def problems(self) -> list[str]:
        return sorted(each.error for each in self._tries.copy().values() if each.error)[:1]

    def send(self, at: Snapshot) -> list[str]:
        """Makes the calls that are due. Returns the instances of the hooks that have now ended."""
        requests, beating = self._wanted(at)
        if not at.config.interruptions.enabled:
            self._tries = {}
            return []
        wanted = [
            *(_HookCall(each, True) for each in requests),
            *(_HookCall(each, False) for each in beating),
        ]
        self._tries = {each: self._tries.get(each, _Attempt()) for each in wanted}
        if at.monotonic < self._throttled_until:
            return []
        # A throttle ends the pass, so completions go first, and then what has waited longest.
        due = [each for each in wanted if at.monotonic >= self._tries[each].due]
        due.sort(key=lambda each: (not each.completes, self._tries[each].due))
        throttled = threading.Event()
        ended = []
        for call, result in zip(due, in_parallel(partial(self._call, throttled), due, width=4), strict=True):
            instance_id, hook = call.action
            if isinstance(result, ApiError):
                self._note_failure(call, result, at.monotonic)
            elif result and not call.completes:
                self._tries[call] = _Attempt(
                    at.monotonic + self._timeout(hook, at.monotonic) * SHARE_OF_TIMEOUT
                )
            elif result is not None:
                with self._lock:
                    self._ended[call.action] = self._clock.monotonic()
                    self._requests.pop(call.action, None)
                self._tries[call] = _Attempt()
                ended.append(instance_id)
                if result:
                    requests[call.action].on_completed()
        if throttled.is_set():
            self._throttled_until = self._clock.monotonic() + AFTER_THROTTLE
        return ended

    def _wanted(self, at: Snapshot) -> tuple[dict[_Action, _CompletionRequest], list[_Action]]:
        """The hooks to complete, and those to keep waiting."""
        oldest = at.monotonic - REMEMBERED
        self._timeouts = {group: each for group, each in self._timeouts.items() if each.until > at.monotonic}
        with self._lock:
            self._ended = {each: when for each, when in self._ended.items() if when > oldest}
            self._requests = {each: asked for each, asked in self._requests.items() if asked.made > oldest}
            waiting = (
                (instance_id, hook)
                for instance_id, deadlines in self._deadlines.items()
                for hook, deadline in deadlines.items()
                if at.now < deadline
            )
            beating = [each for each in waiting if each not in self._requests and each not in self._ended]
            return dict(self._requests), beating

    def _call(self, throttled: threading.Event, call: _HookCall) -> bool | ApiError | None:
        """Whether the hook was still waiting. None if the call was not made."""
        instance_id, hook = call.action
        send = self._autoscaling.complete if call.completes else self._autoscaling.heartbeat
        try:
            return None if throttled.is_set() else send(*hook, instance_id)
        except WriteRefused:
            return None
        except ApiError as error:
            if isinstance(error, Throttled):
                throttled.set()
            return error

    def _note_failure(self, call: _HookCall, error: ApiError, now: float) -> None:
        (instance_id, hook), failures = call.action, self._tries[call].failures
        text = f"cannot {'complete' if call.completes else 'send a heartbeat for'} {hook}: {error}"
        self._tries[call] = _Attempt(now + BACKOFF.delay(failures), failures + 1, text)
        if not failures:
            log.warning("will try again", instance=instance_id, error=text)

    def _timeout(self, hook: Hook, now: float) -> float:
        """Auto Scaling allows few calls, so a large scale-in must get no more heartbeats than it needs."""
        if hook.group not in self._timeouts:
            try:
                known = _Timeouts(self._autoscaling.hook_timeouts(hook.group), now + TIMEOUTS_KEPT)
            except ApiError as error:
                known = _Timeouts({}, now + (TIMEOUTS_KEPT if isinstance(error, Denied) else AFTER_THROTTLE))
            self._timeouts[hook.group] = known
        return self._timeouts[hook.group].by_hook.get(hook.name, SHORTEST_TIMEOUT)
