"""Which Nodes stand in for each other."""

from collections.abc import Collection, Iterable, Iterator, Sequence

from cloudctl.aws.ec2 import Ec2
from cloudctl.model.instance import Instance
from cloudctl.model.node import Node
from cloudctl.model.tag_rules import CLUSTER_TAG_PREFIX, LEGACY_CLUSTER_TAG

GROUP_TAG = "aws:autoscaling:groupName"
_POOL_LABELS = ("karpenter.sh/nodepool", "eks.amazonaws.com/nodegroup", "kops.k8s.io/instancegroup")
# A pool's name is stored data: LABEL=VALUE, this and a group's name, or `OTHERS`.
_GROUP = "Auto Scaling group "
OTHERS = "the Nodes with no pool"


def labelled_pool(node: Node, pool_label: str) -> str | None:
    return next(
        (f"{each}={node.labels[each]}" for each in (pool_label, *_POOL_LABELS) if each in node.labels), None
    )


def pool_of(node: Node, instance: Instance, pool_label: str) -> str:
    group = instance.tags.get(GROUP_TAG)
    return labelled_pool(node, pool_label) or (_GROUP + group if group else OTHERS)


def is_group(pool: str) -> bool:
    return pool.startswith(_GROUP)


def is_labelled(pool: str) -> bool:
    return pool != OTHERS and not is_group(pool)


def instances_of(pools: Sequence[str], cluster_name: str, ec2: Ec2) -> dict[str, set[str]]:
    """The IDs of the instances in each of these pools, which have no label."""
    found: dict[str, set[str]] = {pool: set() for pool in pools}
    groups = [pool.removeprefix(_GROUP) for pool in filter(is_group, pools)]
    for each in ec2.instances_matching(f"tag:{GROUP_TAG}", groups):
        found.get(_GROUP + each.tags.get(GROUP_TAG, ""), set()).add(each.id)
    if OTHERS in found:
        ours = ec2.instances_matching("tag-key", [CLUSTER_TAG_PREFIX + cluster_name, LEGACY_CLUSTER_TAG])
        found[OTHERS] = {each.id for each in ours if GROUP_TAG not in each.tags}
    return found


def members_of(
    pool: str, nodes: Iterable[Node], pool_label: str, instance_ids: Collection[str]
) -> Iterator[Node]:
    """A pool that has no label is known only by its `instance_ids`."""
    if is_labelled(pool):
        key, _, value = pool.partition("=")
        nodes = (node for node in nodes if node.labels.get(key) == value)
        return (node for node in nodes if labelled_pool(node, pool_label) == pool)
    nodes = (node for node in nodes if node.provider_id.rpartition("/")[2] in instance_ids)
    return (node for node in nodes if labelled_pool(node, pool_label) is None)
