"""What is true in Auto Scaling, and the means to change it out of band."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

from cloudctl.sandbox.autoscaling.hooks import LifecycleAction, LifecycleHook, longest_wait
from cloudctl.sandbox.service_error import ServiceError

_WAITING_STATES = {"Terminate": "Terminating:Wait", "ReplaceRootVolume": "ReplacingRootVolume:Wait"}


@dataclass
class GroupMember:
    group: str
    state: str


class AutoScalingService:
    def __init__(self, terminate: Callable[[str], None], lock: threading.RLock) -> None:
        self._terminate = terminate
        self.lock = lock
        self.reset()

    def reset(self) -> None:
        with self.lock:
            self.clock: Callable[[], float] = time.monotonic
            # Every action so far, those that have ended too.
            self.hooks: list[LifecycleAction] = []
            # By the group's name, and then the hook's.
            self.group_hooks: dict[str, dict[str, LifecycleHook]] = {}
            # By the group's name. An IAM policy's conditions can ask for them.
            self.group_tags: dict[str, dict[str, str]] = {}
            self.members: dict[str, GroupMember] = {}
            # This many pages at the start of each list carry a token, and hold no item and one in turn.
            self.short_pages = 0
            self._stale_until: dict[str, float] = {}
            self._waiting: list[LifecycleAction] = []

    def add_member(self, instance_id: str, group: str = "workers", state: str = "InService") -> None:
        with self.lock:
            self.members[instance_id] = GroupMember(group, state)

    def set_state(self, instance_id: str, state: str) -> None:
        """Only the member's LifecycleState changes."""
        with self.lock:
            self.members[instance_id].state = state

    def lag(self, instance_id: str, seconds: float) -> None:
        """For that long from now, reads show the member as InService."""
        with self.lock:
            self._stale_until[instance_id] = self.clock() + seconds

    def shown_state(self, instance_id: str) -> str:
        is_stale = instance_id in self._stale_until and self.clock() < self._stale_until[instance_id]
        return "InService" if is_stale else self.members[instance_id].state

    def put_hook(
        self, group: str, name: str, timeout: float = 300, global_timeout: float | None = None
    ) -> LifecycleHook:
        with self.lock:
            hook = LifecycleHook(timeout, global_timeout or longest_wait(timeout))
            self.group_hooks.setdefault(group, {})[name] = hook
            return hook

    def begin_termination(
        self,
        instance_id: str,
        group: str = "workers",
        name: str = "drain",
        timeout: float = 300,
        *,
        action: str = "Terminate",
        global_timeout: float | None = None,
    ) -> LifecycleAction:
        """The group gains the hook and the member, which runs on while it waits. No message is sent."""
        with self.lock:
            self.add_member(instance_id, group, _WAITING_STATES[action])
            now, timeouts = self.clock(), self.put_hook(group, name, timeout, global_timeout)
            hook = LifecycleAction(instance_id, group, name, *timeouts, action, now, now, self.step)
            self.hooks.append(hook)
            self._waiting.append(hook)
            return hook

    def step(self) -> None:
        """Ends the actions whose time is up."""
        with self.lock:
            now = self.clock()
            for hook in [hook for hook in self._waiting if hook.due_at <= now]:
                self._end(hook, "TIMEOUT")

    def heartbeat(self, group: str, name: str, token: str, instance_id: str) -> None:
        with self.lock:
            hook = self._find(group, name, token, instance_id)
            hook.heartbeats += 1
            hook.extended_at = self.clock()

    def complete(self, group: str, name: str, token: str, instance_id: str, result: str) -> None:
        with self.lock:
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
        is_last = all(other.instance_id != hook.instance_id for other in self._waiting)
        if hook.action == "ReplaceRootVolume":
            if is_last and hook.instance_id in self.members:
                self.set_state(hook.instance_id, "InService")
        # CONTINUE lets the instance's other hooks finish. ABANDON, which is a timeout's default, does not.
        elif is_last or result != "CONTINUE":
            self.members.pop(hook.instance_id, None)
            self._terminate(hook.instance_id)
