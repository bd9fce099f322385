"""What becomes of a hook that no Node holds up. Pure."""

from collections.abc import Sequence
from typing import NamedTuple

from cloudctl.controllers.interruptions.hooks.left import why_left
from cloudctl.controllers.interruptions.instances import InstanceReading
from cloudctl.controllers.interruptions.intake.inbox import PendingNotice
from cloudctl.controllers.interruptions.notice import SPARED_AFTER, Fate, Hook
from cloudctl.model.errors import ApiError
from cloudctl.model.instance import Instance, Unknown
from cloudctl.model.possible_nodes import PossibleNode, could_be
from cloudctl.model.tag_rules import clusters_named
from cloudctl.runtime.snapshot import Snapshot


class HookPlan(NamedTuple):
    hook: Hook
    reason: str
    complete: bool = False
    # Set once nothing more is to be done for the hook.
    fate: Fate | None = None
    error: ApiError | None = None
    # It waits for a Node that could be the instance, and that nothing drains.
    is_stuck: bool = False
    # It is ours to complete, now or soon, so it must not time out meanwhile.
    needs_heartbeats: bool = False


def plan_completion(
    hook: Hook, why: str, reading: InstanceReading | None, was_named: bool, cluster_name: str
) -> HookPlan:
    """Only a tag shows that the instance is ours: a message or a providerID can name any instance.

    An instance loses its tags as it ends, and can then come to no harm. So for such a one it is enough that a
    Node of ours has named it, or that its group has the tag.
    """
    if reading is None:
        return HookPlan(hook, f"{why}; {hook} waits for EC2's answer")
    answer = reading.answer
    if isinstance(answer, Unknown):
        return HookPlan(hook, f"{why}; {hook} waits, since AWS gave no answer", error=answer.error)
    if not cluster_name:
        return HookPlan(hook, f"{why}; {hook} waits until the cluster's name is known")
    if not isinstance(answer, Instance):
        # EC2 says that of a new instance too, and of every instance in the wrong account.
        return HookPlan(hook, f"{why}; {hook} waits, since EC2 does not know the instance")
    clusters = clusters_named(answer.tags)
    has_lost_our_tag = answer.is_ending and not clusters and (was_named or hook.group in reading.our_groups)
    if not (cluster_name in clusters or has_lost_our_tag):
        return HookPlan(hook, f"{hook} is left, since the instance lacks this cluster's tag", fate="not_ours")
    return HookPlan(hook, f"{why}, so {hook} is completed", complete=True, needs_heartbeats=True)


def plan_without_node(
    hook: Hook,
    pending: PendingNotice,
    reading: InstanceReading | None,
    possible_nodes: Sequence[PossibleNode],
    at: Snapshot,
) -> HookPlan:
    settings = at.config.interruptions
    if at.now >= pending.received + max(settings.drain_timeout, SPARED_AFTER):
        return HookPlan(hook, f"{hook} is left, since it has been in hand too long", fate="expired")
    plan = plan_completion(hook, "the instance has no Node", reading, pending.is_ours, at.scope.cluster_name)
    if not (plan.complete and reading):
        return plan
    if possible_nodes and settings.owns_hook(hook.name):
        reason = (
            f"{hook} is not completed, since {could_be(pending.notice.instance_id, possible_nodes)}. Its "
            "providerID does not name the instance, so drain it yourself, or delete it if it is dead"
        )
        return HookPlan(hook, reason, is_stuck=True)
    if not reading.is_cache_current:
        reason = f"{hook} waits, since the list of Nodes may be out of date"
        return HookPlan(hook, reason, needs_heartbeats=True)
    return plan if settings.owns_hook(hook.name) else HookPlan(hook, why_left(hook), fate="left")
