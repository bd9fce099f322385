"""The instances that have the cluster's tag, should have a Node by now, and have none."""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from cloudctl.aws.ec2 import Ec2
from cloudctl.kube.node_cache import NodeCache
from cloudctl.model.durations import format_duration
from cloudctl.model.group import GROUP_TAG, Group
from cloudctl.model.instance import Instance
from cloudctl.model.node import is_true
from cloudctl.model.possible_nodes import could_be
from cloudctl.model.tag_rules import CLUSTER_TAG_PREFIX, LEGACY_CLUSTER_TAG, clusters_named
from cloudctl.runtime.snapshot import Snapshot

IGNORE_TAG = "cloudctl-ignore"


class Unregistered(NamedTuple):
    instance: Instance  # `launched` is its last start
    group: str  # empty if it is in none


def cluster_instances(ec2: Ec2, cluster_name: str) -> list[Instance]:
    """Those with either kind of cluster tag."""
    searches = ("tag-key", CLUSTER_TAG_PREFIX + cluster_name), (f"tag:{LEGACY_CLUSTER_TAG}", cluster_name)
    found = {each.id: each for field, value in searches for each in ec2.instances_matching(field, [value])}
    return list(found.values())


def find_unregistered(
    instances: Iterable[Instance],
    nodes: NodeCache,
    read_groups: Callable[[set[str]], Mapping[str, Group]],
    at: Snapshot,
) -> tuple[list[Unregistered], dict[str, str]]:
    """The oldest first, and by ID why each other instance is not one. `read_groups` is called once."""
    excused: dict[str, str] = {}

    def unexcused(some: Iterable[Instance], excuse: Callable[[Instance], str]) -> list[Instance]:
        judged = [(each, excuse(each)) for each in some]
        excused.update((each.id, why) for each, why in judged if why)
        return [each for each, why in judged if not why]

    due = unexcused(
        instances, lambda each: "it has a Node" if nodes.claiming(each.id) else _not_due(each, at)
    )
    possible = nodes.possible_nodes(due)
    due = unexcused(due, lambda each: could_be(each.id, possible[each.id]) if each.id in possible else "")
    groups = read_groups({each.tags.get(GROUP_TAG, "") for each in due} - {""})
    due = unexcused(due, lambda each: _held_back(each, groups.get(each.tags.get(GROUP_TAG, ""))))
    due.sort(key=lambda each: (each.launched, each.id))
    return [Unregistered(each, each.tags.get(GROUP_TAG, "")) for each in due], excused


def _not_due(instance: Instance, at: Snapshot) -> str:
    if at.scope.cluster_name not in clusters_named(instance.tags):
        return "it lacks the cluster's tag"
    if instance.state != "running":
        return f"it is {instance.state}"
    if instance.is_managed:
        return "AWS manages it"
    if is_true(instance.tags, IGNORE_TAG):
        return f"it has the tag {IGNORE_TAG}"
    after = at.config.unregistered.after
    return f"it has not run for {format_duration(after)} yet" if instance.launched > at.now - after else ""


def _held_back(instance: Instance, group: Group | None) -> str:
    """Its group may keep it waiting in a hook, be ending it, or have it in the warm pool."""
    if group is None:
        return ""
    if member := group.members.get(instance.id):
        is_held = member.state.startswith(("Pending", "Terminat", "Warmed"))
        return f"its group has it in {member.state}" if is_held else ""
    # The pool's instances are not among the members.
    return "it is in its group's warm pool" if group.has_warm_pool else ""
