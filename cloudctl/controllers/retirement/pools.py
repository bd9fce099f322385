"""Which Nodes stand in for each other."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from cloudctl.aws.ec2 import Ec2
from cloudctl.model.instance import Instance
from cloudctl.model.managers import EKS_GROUP_LABEL, KARPENTER_LABEL
from cloudctl.model.node import Node
from cloudctl.model.tag_rules import CLUSTER_TAG_PREFIX, LEGACY_CLUSTER_TAG

GROUP_TAG = "aws:autoscaling:groupName"
_POOL_LABELS = (KARPENTER_LABEL, EKS_GROUP_LABEL, "kops.k8s.io/instancegroup")


class Pool(NamedTuple):
    """A label's value, or with no `label` an Auto Scaling group."""

    label: str
    name: str

    def __str__(self) -> str:
        """This is stored data: a wait names its pool so."""
        if self.label:
            return f"{self.label}={self.name}"
        return f"Auto Scaling group {self.name}" if self.name else "the Nodes with no pool"


OTHERS = Pool("", "")


def labelled_pool(node: Node, pool_label: str) -> Pool | None:
    labels = (pool_label, *_POOL_LABELS)
    return next((Pool(each, node.labels[each]) for each in labels if each in node.labels), None)


def pool_of(node: Node, instance: Instance, pool_label: str) -> Pool:
    return labelled_pool(node, pool_label) or Pool("", instance.tags.get(GROUP_TAG, ""))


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
