"""Which Nodes stand in for each other."""

from typing import NamedTuple

from cloudctl.model.group import GROUP_TAG
from cloudctl.model.instance import Instance
from cloudctl.model.managers import EKS_GROUP_LABEL, KARPENTER_LABEL
from cloudctl.model.node import Node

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
