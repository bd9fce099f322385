"""Paces one kind of call on lifecycle hooks, and remembers which hooks have ended."""

import threading
from collections.abc import Callable, Collection
from functools import partial
from typing import NamedTuple

import structlog

from cloudctl.controllers.interruptions.notice import Hook
from cloudctl.model.errors import ApiError, Throttled, WriteRefused
from cloudctl.model.problem import Problem, ProblemKind
from cloudctl.runtime.backoff import Backoff
from cloudctl.runtime.clock import Clock
from cloudctl.runtime.threads import in_parallel

log = structlog.get_logger(controller="interruptions")

PERIOD = 0.5
BACKOFF = Backoff(first=2.0, limit=30.0)
AFTER_THROTTLE = 2.0
# A worker renews a request, or reads a result, well within this time.
REMEMBERED = 60.0


class WaitingHook(NamedTuple):
    instance_id: str
    hook: Hook


class EndedHooks:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._lock = threading.Lock()
        self._since: dict[WaitingHook, float] = {}  # oldest first

    def add(self, action: WaitingHook) -> None:
        with self._lock:
            self._since.pop(action, None)
            self._since[action] = now = self._clock.monotonic()
            while self._since[oldest := next(iter(self._since))] < now - REMEMBERED:
                del self._since[oldest]

    def forget(self, action: WaitingHook) -> None:
        with self._lock:
            self._since.pop(action, None)

    def __contains__(self, action: WaitingHook) -> bool:
        since = self._since.get(action)
        return since is not None and self._clock.monotonic() < since + REMEMBERED


class _Attempt(NamedTuple):
    due: float = 0.0
    failures: int = 0
    error: str = ""


class HookCalls:
    """Only one thread may send."""

    def __init__(self, verb: str, call: Callable[[str, str, str], bool], clock: Clock) -> None:
        self._verb = verb
        self._call = call
        self._clock = clock
        self._attempts: dict[WaitingHook, _Attempt] = {}
        self._throttled_until = 0.0

    def send(self, wanted: Collection[WaitingHook]) -> dict[WaitingHook, bool]:
        """Makes the calls that are due. For each that was answered, says whether the hook still waited."""
        now = self._clock.monotonic()
        self._attempts = attempts = {each: self._attempts.get(each, _Attempt()) for each in wanted}
        if now < self._throttled_until:
            return {}
        # A throttle ends the pass, so what has waited longest goes first.
        due = sorted((each for each in wanted if now >= attempts[each].due), key=attempts.__getitem__)
        throttled, answers = threading.Event(), {}
        for action, result in zip(due, in_parallel(partial(self._try, throttled), due, width=4), strict=True):
            if isinstance(result, ApiError):
                self._note_failure(action, result, now)
            elif result is not None:
                attempts[action], answers[action] = _Attempt(), result
        if throttled.is_set():
            self._throttled_until = self._clock.monotonic() + AFTER_THROTTLE
        return answers

    def repeat_at(self, action: WaitingHook, due: float) -> None:
        self._attempts[action] = _Attempt(due)

    def problems(self) -> list[Problem]:
        errors = sorted(each.error for each in self._attempts.copy().values() if each.error)
        return [Problem(ProblemKind.KEEPS_FAILING, first, self._verb) for first in errors[:1]]

    def _try(self, throttled: threading.Event, action: WaitingHook) -> bool | ApiError | None:
        """None if the call was not made."""
        try:
            return None if throttled.is_set() else self._call(*action.hook, action.instance_id)
        except WriteRefused:
            return None
        except ApiError as error:
            if isinstance(error, Throttled):
                throttled.set()
            return error

    def _note_failure(self, action: WaitingHook, error: ApiError, now: float) -> None:
        failures, text = self._attempts[action].failures, f"cannot {self._verb} {action.hook}: {error}"
        self._attempts[action] = _Attempt(now + BACKOFF.delay(failures), failures + 1, text)
        if not failures:
            log.warning("will try again", instance=action.instance_id, error=text)
