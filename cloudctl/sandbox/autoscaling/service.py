"""What is true in Auto Scaling, and the means to change it out of band."""

import time
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from cloudctl.sandbox.autoscaling.group import StoredGroup
from cloudctl.sandbox.autoscaling.hooks import TERMINATING, LifecycleAction, LifecycleHook, longest_wait
from cloudctl.sandbox.autoscaling.members import COUNTED, TRANSITIONS, StoredActivity, StoredMember
from cloudctl.sandbox.launch_templates import LaunchData
from cloudctl.sandbox.service_error import ServiceError

if TYPE_CHECKING:
    from cloudctl.sandbox.ec2.world import World


class _Move(NamedTuple):
    due_at: float
    action: str
    runs_hooks: bool


class AutoScalingService:
    """Time passes only in `step`, which also runs before each call to EC2 or Auto Scaling."""

    def __init__(self, ec2: "World", arn_of: Callable[[str], str]) -> None:
        self.ec2, self.lock, self.arn_of = ec2, ec2.lock, arn_of
        self.reset()

    def reset(self) -> None:
        with self.lock:
            self.clock: Callable[[], float] = time.monotonic
            self.groups: dict[str, StoredGroup] = {}
            self.members: dict[str, StoredMember] = {}
            self.configurations: dict[str, LaunchData] = {}
            # By the group's name, and then the hook's.
            self.group_hooks: dict[str, dict[str, LifecycleHook]] = {}
            # By the group's name. An IAM policy's conditions can ask for them.
            self.group_tags: dict[str, dict[str, str]] = {}
            # All so far, oldest first, and those that have ended too.
            self.hooks: list[LifecycleAction] = []
            self.activities: list[StoredActivity] = []
            # Each is shown the actions that a group begins by itself.
            self.observers: list[Callable[[LifecycleAction], object]] = []
            # This many pages at the start of each list carry a token, and hold no item and one in turn.
            self.short_pages = 0
            # AWS does not say whether a member that is terminated in Standby waits on hooks.
            self.hooks_fire_in_standby = True
            self._stale_until: dict[str, float] = {}
            self._moves: dict[str, _Move] = {}
            self._waiting: list[LifecycleAction] = []

    def create_group(
        self, name: str, size: int, *, tags: Mapping[str, str] = {}, **settings: Any
    ) -> StoredGroup:
        """It starts full. Unless its `settings` name another source, it gets a template with image v1."""
        with self.lock:
            if name in self.groups:
                raise ValueError(f"There is a group {name} already.")
            group = self.groups[name] = StoredGroup(self, name, size, **settings)
            group.tags.update(tags)
            if not (group.template or group.configuration):
                group.template = self.ec2.create_template(name, image=self.ec2.add_image("v1"))
            group.fill()
            return group

    def add_member(self, instance_id: str, group: str = "workers", state: str = "InService") -> None:
        """The desired size follows. A group that did not exist launches and terminates nothing by itself."""
        with self.lock:
            if earlier := self.members.get(instance_id):
                self.groups[earlier.group].desired -= earlier.state in COUNTED
            if earlier and earlier.group == group:
                self.set_state(instance_id, state)
            else:
                self.enlist(instance_id, group, state)
            self.groups[group].desired += state in COUNTED

    def set_state(self, instance_id: str, state: str) -> None:
        """Only the member's LifecycleState changes."""
        with self.lock:
            self._moves.pop(instance_id, None)
            self.members[instance_id].state = state

    def lag(self, instance_id: str, seconds: float) -> None:
        """For that long from now, reads show the member as InService."""
        with self.lock:
            self._stale_until[instance_id] = self.clock() + seconds

    def shown_state(self, instance_id: str) -> str:
        is_stale = instance_id in self._stale_until and self.clock() < self._stale_until[instance_id]
        return "InService" if is_stale else self.members[instance_id].state

    def put_hook(
        self,
        group: str,
        name: str,
        timeout: float = 300,
        global_timeout: float | None = None,
        *,
        transition: str = TERMINATING,
    ) -> None:
        with self.lock:
            hook = LifecycleHook(timeout, global_timeout or longest_wait(timeout), transition)
            self.group_hooks.setdefault(group, {})[name] = hook

    def begin_termination(
        self,
        instance_id: str,
        group: str = "",
        name: str = "drain",
        timeout: float = 300,
        *,
        action: str = "Terminate",
        global_timeout: float | None = None,
    ) -> LifecycleAction:
        """A scale-in that waits on this hook alone. It sends no message.

        With no `group`, it is the member's own, or else workers.
        """
        with self.lock:
            member = self.members.get(instance_id)
            group = group or (member.group if member else "workers")
            self.add_member(instance_id, group, f"{TRANSITIONS[action].state}:Wait")
            hooks = self.group_hooks.setdefault(group, {})
            is_standing = name in hooks and hooks[name].is_standing
            hooks[name] = LifecycleHook(
                timeout, global_timeout or longest_wait(timeout), TERMINATING, is_standing
            )
            return self._wait(self.members[instance_id], name, action)

    def step(self) -> None:
        """Does what has come due."""
        with self.lock:
            now = self.clock()
            for hook in [hook for hook in self._waiting if hook.due_at <= now]:
                self._end(hook, "TIMEOUT")
            self._advance(now)
            for group in self.groups.values():
                group.step()
            self._advance(self.clock())

    def heartbeat(self, group: str, name: str, token: str, instance_id: str) -> None:
        with self.lock:
            hook = self._find(group, name, token, instance_id)
            hook.heartbeats += 1
            hook.extended_at = self.clock()

    def complete(self, group: str, name: str, token: str, instance_id: str, result: str) -> None:
        with self.lock:
            self._end(self._find(group, name, token, instance_id), result)

    def enlist(self, instance_id: str, group: str, state: str) -> StoredMember:
        if earlier := self.members.get(instance_id):
            self.remove(earlier)
        if group not in self.groups:
            self.groups[group] = StoredGroup(self, group)
        member = StoredMember(instance_id, group, state)
        if instance := self.ec2.backend.instance(instance_id):
            member.node_name, member.zone = instance.private_dns_name, instance.zone
            member.instance_type, member.image = instance.instance_type, instance.image
        self.members[instance_id] = self.groups[group].listed[instance_id] = member
        return member

    def remove(self, member: StoredMember) -> None:
        del self.members[member.id], self.groups[member.group].listed[member.id]
        self._moves.pop(member.id, None)

    def record(self, group: str, description: str) -> StoredActivity:
        self.activities.append(activity := StoredActivity(group, description, self.ec2.now()))
        return activity

    def begin(self, member: StoredMember, action: str) -> StoredActivity:
        """Starts one of the TRANSITIONS, in place of any that is under way."""
        for hook in [each for each in self._waiting if each.instance_id == member.id]:
            self._drop(hook, "ABANDON")
        self._close_activity(member, "Cancelled")
        runs_hooks = self.hooks_fire_in_standby or member.state != "Standby"
        due_at = self.clock() + self.groups[member.group].transition_time
        self._moves[member.id] = _Move(due_at, action, runs_hooks)
        member.state = TRANSITIONS[action].state
        member.activity = self.record(member.group, f"{TRANSITIONS[action].description}: {member.id}")
        member.activity.action, member.activity.instance_id = action, member.id
        return member.activity

    def _advance(self, now: float) -> None:
        for instance_id, move in [each for each in self._moves.items() if each[1].due_at <= now]:
            del self._moves[instance_id]
            member, transition = self.members[instance_id], TRANSITIONS[move.action]
            hooks = self.group_hooks.get(member.group, {}) if move.runs_hooks else {}
            names = [
                name
                for name, each in hooks.items()
                if each.is_standing and each.transition == transition.hooks
            ]
            if not names:
                self._finish(member, move.action)
            for name in names:
                member.state = f"{transition.state}:Wait"
                hook = self._wait(member, name, move.action)
                for observe in self.observers:
                    observe(hook)

    def _wait(self, member: StoredMember, name: str, action: str) -> LifecycleAction:
        now, (timeout, global_timeout, *_) = self.clock(), self.group_hooks[member.group][name]
        hook = LifecycleAction(
            member.id, member.group, name, timeout, global_timeout, action, now, now, self.step
        )
        self.hooks.append(hook)
        self._waiting.append(hook)
        if member.activity:
            member.activity.status = "MidLifecycleAction"
        return hook

    def _find(self, group: str, name: str, token: str, instance_id: str) -> LifecycleAction:
        """One of the token and the instance ID may be empty."""
        self.step()
        for hook in self._waiting:
            is_meant = token in ("", hook.token) and instance_id in ("", hook.instance_id)
            if is_meant and (hook.group, hook.name) == (group, name):
                return hook
        named = f"token {token}" if token else f"instance ID {instance_id}"
        raise ServiceError("ValidationError", f"No active Lifecycle Action found with {named}")

    def _drop(self, hook: LifecycleAction, result: str) -> None:
        hook._result = result
        self._waiting.remove(hook)

    def _end(self, hook: LifecycleAction, result: str) -> None:
        """CONTINUE lets the instance's other hooks finish. ABANDON, which a timeout means, does not."""
        if hook._result:
            return
        self._drop(hook, result)
        if not (member := self.members.get(hook.instance_id)):
            return
        if result != "CONTINUE" and hook.action == "Launch":
            self.begin(member, "Terminate")
        elif (result != "CONTINUE" and hook.action == "Terminate") or all(
            other.instance_id != member.id for other in self._waiting
        ):
            self._finish(member, hook.action)

    def _finish(self, member: StoredMember, action: str) -> None:
        self._close_activity(member, "Successful")
        member.state = TRANSITIONS[action].end
        if member.state == "Terminated":
            self.remove(member)
        wanted = {"Terminated": "terminated", "Warmed:Stopped": "stopped"}.get(member.state)
        if wanted and (instance := self.ec2.backend.instance(member.id)) and instance.state != "terminated":
            self.ec2.set_state(member.id, wanted)

    def _close_activity(self, member: StoredMember, status: str) -> None:
        if member.activity:
            member.activity.status, member.activity.ended_at = status, self.ec2.now()
            member.activity = None
