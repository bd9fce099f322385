"""Ends a drained Node's instance. A member goes through its group, which sees to load balancers and hooks."""

from collections.abc import Callable
from functools import partial

from cloudctl.aws.autoscaling import AutoScaling
from cloudctl.aws.ec2 import Ec2
from cloudctl.aws.group_calls import GroupCalls
from cloudctl.controllers.retirement.batch_groups import left_out
from cloudctl.controllers.retirement.facts import Retirement
from cloudctl.groups.reader import Groups
from cloudctl.model.errors import Unavailable
from cloudctl.model.group import GROUP_TAG


class Terminator:
    def __init__(self, ec2: Ec2, calls: GroupCalls, groups: Groups, autoscaling: AutoScaling) -> None:
        self._ec2 = ec2
        self._calls = calls
        self._groups = groups
        self._autoscaling = autoscaling

    def call_for(self, it: Retirement) -> tuple[str, Callable[[], None] | None]:
        """Who is asked, and the call. There is none if the instance has termination protection by now."""
        name = it.instance.tags.get(GROUP_TAG) if it.instance else None
        group = self._groups.read([name], it.at).get(name) if name else None
        if name and not group:
            raise Unavailable(left_out(name))
        if not (member := group.members.get(it.instance_id) if group else None):
            return "EC2", partial(self._ec2.terminate, it.instance_id)
        if member.state.startswith("Terminat"):
            return "Auto Scaling", lambda: None
        # Auto Scaling ignores that protection.
        is_protected = self._ec2.is_termination_protected(it.instance_id)
        return "Auto Scaling", None if is_protected else partial(self._calls.terminate, it.instance_id)

    def complete_hooks(self, it: Retirement) -> list[str]:
        """Returns the names of those that were waiting. Other tools' hooks are left."""
        assert it.group
        group, is_ours = it.group.name, it.at.config.interruptions.owns_hook
        hooks = filter(is_ours, self._autoscaling.termination_hooks(group))
        return [each for each in hooks if self._autoscaling.complete(group, each, it.instance_id)]
