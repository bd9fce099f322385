"""Lifecycle actions that wait until they are completed or time out."""

import threading
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field

from cloudctl.sandbox.service_error import ServiceError

# Heartbeats keep an action waiting for at most this many timeouts, and at most this long.
_MAX_TIMEOUTS = 100
_MAX_WAIT = 48 * 3600


@dataclass(eq=False)
class LifecycleAction:
    instance_id: str
    group: str
    name: str
    timeout: float
    began_at: float
    extended_at: float
    _service: "AutoScalingService" = field(repr=False)
    token: str = field(default_factory=lambda: str(uuid.uuid4()))
    heartbeats: int = 0
    _result: str | None = None

    @property
    def result(self) -> str | None:
        """None while it waits, and then CONTINUE, ABANDON or TIMEOUT."""
        self._service.step()
        return self._result

    @property
    def global_timeout(self) -> float:
        return min(self.timeout * _MAX_TIMEOUTS, _MAX_WAIT)

    @property
    def due_at(self) -> float:
        return min(self.extended_at + self.timeout, self.began_at + self.global_timeout)


class AutoScalingService:
    def __init__(self, terminate: Callable[[str], None], lock: threading.RLock) -> None:
        self._terminate = terminate
        self._lock = lock
        self.reset()

    def reset(self) -> None:
        with self._lock:
            self.clock: Callable[[], float] = time.monotonic
            self.hooks: list[LifecycleAction] = []
            # By the group's name. An IAM policy's conditions can ask for them.
            self.group_tags: dict[str, dict[str, str]] = {}
            self._waiting: list[LifecycleAction] = []

    def begin_termination(
        self, instance_id: str, group: str = "workers", name: str = "drain", timeout: float = 300
    ) -> LifecycleAction:
        """The instance runs on until the action ends. No message is sent."""
        with self._lock:
            now = self.clock()
            hook = LifecycleAction(instance_id, group, name, timeout, now, now, self)
            self.hooks.append(hook)
            self._waiting.append(hook)
            return hook

    def step(self) -> None:
        """Ends the actions whose time is up."""
        with self._lock:
            now = self.clock()
            for hook in [hook for hook in self._waiting if hook.due_at <= now]:
                self._end(hook, "TIMEOUT")

    def heartbeat(self, group: str, name: str, token: str, instance_id: str) -> None:
        with self._lock:
            hook = self._find(group, name, token, instance_id)
            hook.heartbeats += 1
            hook.extended_at = self.clock()

    def complete(self, group: str, name: str, token: str, instance_id: str, result: str) -> None:
        with self._lock:
            self._end(self._find(group, name, token, instance_id), result)

    def _find(self, group: str, name: str, token: str, instance_id: str) -> LifecycleAction:
        """One of the token and the instance ID may be empty."""
        self.step()
        for hook in self._waiting:
            is_meant = token in ("", hook.token) and instance_id in ("", hook.instance_id)
            if is_meant and (hook.group, hook.name) == (group, name):
                return hook
        named = f"token {token}" if token else f"instance ID {instance_id}"
        raise ServiceError("ValidationError", f"No active Lifecycle Action found with {named}")

    def _end(self, hook: LifecycleAction, result: str) -> None:
        hook._result = result
        self._waiting.remove(hook)
        # CONTINUE lets the instance's other hooks finish. ABANDON, which is a timeout's default, does not.
        if result != "CONTINUE" or all(other.instance_id != hook.instance_id for other in self._waiting):
            self._terminate(hook.instance_id)
