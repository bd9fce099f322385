"""The instances that have the cluster's tag, should have a Node by now, and have none."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from cloudctl.aws.ec2 import Ec2
from cloudctl.groups.reader import Groups
from cloudctl.kube.node_cache import NodeCache
from cloudctl.model.group import GROUP_TAG, Group
from cloudctl.model.instance import Instance
from cloudctl.model.node import is_true
from cloudctl.model.tag_rules import CLUSTER_TAG_PREFIX, LEGACY_CLUSTER_TAG
from cloudctl.runtime.snapshot import Snapshot

IGNORE_TAG = "cloudctl-ignore"
TIME_TO_JOIN = 15 * 60.0


class Unregistered(NamedTuple):
    instance: Instance  # `launched` is its last start
    group: str  # empty if it is in none


def cluster_instances(ec2: Ec2, cluster_name: str) -> list[Instance]:
    """Those with either kind of cluster tag."""
    searches = ("tag-key", CLUSTER_TAG_PREFIX + cluster_name), (f"tag:{LEGACY_CLUSTER_TAG}", cluster_name)
    found = {each.id: each for field, value in searches for each in ec2.instances_matching(field, [value])}
    return list(found.values())


def find_unregistered(
    instances: Iterable[Instance], nodes: NodeCache, groups: Groups, at: Snapshot, after: float = TIME_TO_JOIN
) -> list[Unregistered]:
    """The oldest first. It goes by the last scan, and reads only the groups that are not in that."""
    due = [each for each in instances if _is_due(each, at.now - after) and not nodes.claiming(each.id)]
    possible = nodes.possible_nodes(due)
    found = [Unregistered(each, each.tags.get(GROUP_TAG, "")) for each in due if each.id not in possible]
    known: Mapping[str, Group] = groups.last_scan()
    known = {**known, **groups.read({each.group for each in found} - known.keys() - {""}, at)}
    found = [each for each in found if not _is_held_back(each.instance, known.get(each.group))]
    return sorted(found, key=lambda each: (each.instance.launched, each.instance.id))


def _is_due(instance: Instance, launched_by: float) -> bool:
    is_exempt = instance.is_managed or is_true(instance.tags, IGNORE_TAG)
    return instance.state == "running" and instance.launched <= launched_by and not is_exempt


def _is_held_back(instance: Instance, group: Group | None) -> bool:
    """Whether its group keeps it waiting in a hook, is ending it, or has it in the warm pool."""
    if group is None:
        return False
    if member := group.members.get(instance.id):
        return member.state.startswith(("Pending", "Terminat", "Warmed"))
    return group.has_warm_pool  # whose instances are not among the members
