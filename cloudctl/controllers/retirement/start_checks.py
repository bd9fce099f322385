"""The last reads before a retirement begins. They are too dear to make for every Node in the queue."""

import math
from dataclasses import replace

from cloudctl.aws.ec2 import Ec2
from cloudctl.aws.group_calls import GroupCalls
from cloudctl.controllers.retirement.batch_groups import left_out
from cloudctl.controllers.retirement.facts import Retirement
from cloudctl.controllers.retirement.progress import Objection, Progress
from cloudctl.controllers.retirement.step import BEGIN_REBOOT, BEGIN_SURGE, Step
from cloudctl.controllers.retirement.triggers.operator import is_forced
from cloudctl.controllers.retirement.triggers.trigger import OUTDATED
from cloudctl.drain.lookups import NodeContents
from cloudctl.groups.reader import Groups
from cloudctl.model.errors import Denied
from cloudctl.model.group import Group
from cloudctl.runtime.snapshot import Snapshot

# What one of them finds stands for this long.
STANDS_FOR = 60.0
PROTECTED = "has termination protection"


class StartChecks:
    def __init__(self, ec2: Ec2, calls: GroupCalls, groups: Groups) -> None:
        self._ec2 = ec2
        self._calls = calls
        self._groups = groups
        # A batch's Nodes share what is read of their group.
        self._batch: Snapshot | None = None
        self._refreshing: dict[str, bool] = {}
        self._resolved: dict[str, Group | None] = {}

    def failed(self, it: Retirement, step: Step, contents: NodeContents) -> Progress | None:
        """The progress with what was found, if that stops the start."""
        if contents.protections and not is_forced(it.node):
            return replace(it.progress, unprotected_until=-math.inf)
        if step.action is BEGIN_REBOOT or not step.begins:
            return None
        if self._batch is not it.at:
            self._batch, self._refreshing, self._resolved = it.at, {}, {}
        try:
            why, is_refusal = self._objection(it, step)
        except Denied as error:
            why, is_refusal = f"{error}. Attach the policy that `cloudctl iam-policy` prints", True
        objection = Objection(why, is_refusal, it.at.monotonic + STANDS_FOR)
        return replace(it.progress, objection=objection) if why else None

    def _objection(self, it: Retirement, step: Step) -> tuple[str, bool]:
        # Auto Scaling ignores that protection, so it is ours to heed.
        if self._ec2.is_termination_protected(it.instance_id):
            return f"{it.instance_id} {PROTECTED}", True
        if not it.group or (it.wait and it.wait.standby_at is not None):
            return "", False
        name = it.group.name
        if step.action is BEGIN_SURGE:
            if name not in self._refreshing:
                self._refreshing[name] = self._calls.is_refreshing(name)
            if self._refreshing[name]:
                return f"an instance refresh of Auto Scaling group {name} is under way", False
        if step.save and step.save.cause == OUTDATED:
            if name not in self._resolved:
                self._resolved[name] = self._groups.read([name], it.at, exact=True).get(name)
            if not (group := self._resolved[name]):
                return left_out(name), False
            if it.instance_id not in group.outdated:
                return "its group's template has been changed back", False
        return "", False
