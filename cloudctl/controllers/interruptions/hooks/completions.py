"""Completes the hooks that the plan has let go."""

import threading
from collections.abc import Callable, Collection
from typing import NamedTuple

from cloudctl.aws.autoscaling import AutoScaling
from cloudctl.controllers.interruptions.hooks.calls import REMEMBERED, EndedHooks, HookCalls, WaitingHook
from cloudctl.controllers.interruptions.notice import Hook
from cloudctl.runtime.clock import Clock
from cloudctl.runtime.snapshot import Snapshot


class _Request(NamedTuple):
    made: float
    on_completed: Callable[[], None]
    has_node: bool


class Completions:
    """The informer, the worker and the timer share it. A request lapses unless it is renewed."""

    def __init__(self, autoscaling: AutoScaling, ended: EndedHooks, clock: Clock) -> None:
        self._calls = HookCalls("complete", autoscaling.complete, clock)
        self._ended = ended
        self._clock = clock
        self._lock = threading.Lock()
        self._requests: dict[str, dict[Hook, _Request]] = {}  # by instance ID
        self.problems = self._calls.problems

    def request(self, action: WaitingHook, on_completed: Callable[[], None], has_node: bool) -> None:
        request = _Request(self._clock.monotonic(), on_completed, has_node)
        with self._lock:
            self._requests.setdefault(action.instance_id, {})[action.hook] = request

    def withdraw(self, instance_id: str, but: Collection[Hook] = ()) -> None:
        """Takes back the instance's completions that have not landed."""
        with self._lock:
            requests = self._requests.pop(instance_id, {})
            if kept := {hook: each for hook, each in requests.items() if hook in but}:
                self._requests[instance_id] = kept

    def with_no_node(self) -> list[str]:
        with self._lock:
            requests = self._requests.items()
            return [each for each, hooks in requests if not all(asked.has_node for asked in hooks.values())]

    def send(self, at: Snapshot) -> list[str]:
        """Makes the calls that are due. Returns the instances of the hooks that have now ended."""
        with self._lock:
            wanted = {
                action: request
                for instance_id, requests in self._requests.items()
                for hook, request in requests.items()
                if at.config.interruptions.enabled and at.monotonic < request.made + REMEMBERED
                if (action := WaitingHook(instance_id, hook)) not in self._ended
            }
        answers = self._calls.send(wanted)
        for action, has_landed in answers.items():
            self._ended.add(action)
            if has_landed:
                wanted[action].on_completed()
        return [each.instance_id for each in answers]
