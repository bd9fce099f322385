"""Finds the members of a pool."""

from collections.abc import Collection, Iterable, Iterator, Sequence

from cloudctl.aws.ec2 import Ec2
from cloudctl.model.group import GROUP_TAG
from cloudctl.model.node import Node
from cloudctl.model.pool import OTHERS, Pool, labelled_pool
from cloudctl.model.tag_rules import CLUSTER_TAG_PREFIX, LEGACY_CLUSTER_TAG


def instances_of(pools: Sequence[Pool], cluster_name: str, ec2: Ec2) -> dict[Pool, set[str]]:
    """The IDs of the instances in each of these pools, which have no label."""
    listed = ec2.instances_matching(f"tag:{GROUP_TAG}", [pool.name for pool in pools if pool != OTHERS])
    if OTHERS in pools:
        listed += ec2.instances_matching("tag-key", [CLUSTER_TAG_PREFIX + cluster_name, LEGACY_CLUSTER_TAG])
    return {pool: {each.id for each in listed if each.tags.get(GROUP_TAG, "") == pool.name} for pool in pools}


def members_of(
    pool: Pool, nodes: Iterable[Node], pool_label: str, instance_ids: Collection[str]
) -> Iterator[Node]:
    """A pool that has no label is known only by its `instance_ids`."""
    if pool.label:
        nodes = (node for node in nodes if node.labels.get(pool.label) == pool.name)
        return (node for node in nodes if labelled_pool(node, pool_label) == pool)
    nodes = (node for node in nodes if node.provider_id.rpartition("/")[2] in instance_ids)
    return (node for node in nodes if labelled_pool(node, pool_label) is None)
