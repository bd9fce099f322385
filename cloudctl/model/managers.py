"""The other tools that look after some Nodes' whole lives."""

from enum import Enum

from cloudctl.model.instance import Instance
from cloudctl.model.node import Node

KARPENTER_LABEL = "karpenter.sh/nodepool"
_KARPENTER_KEYS = (KARPENTER_LABEL, "karpenter.sh/provisioner-name")
EKS_GROUP_LABEL = "eks.amazonaws.com/nodegroup"
EKS_GROUP_TAG = "eks:nodegroup-name"


class NodeManager(Enum):
    KARPENTER = "Karpenter"
    AUTO_MODE = "EKS Auto Mode"
    EKS_GROUP = "an EKS managed node group"


def is_karpenters(instance: Instance) -> bool:
    return any(key in instance.tags for key in _KARPENTER_KEYS)


def manager_of(node: Node, instance: Instance | None = None) -> NodeManager | None:
    tags = instance.tags if instance else {}
    # Auto Mode is built on Karpenter, so its Nodes have both labels.
    if node.labels.get("eks.amazonaws.com/compute-type") == "auto" or (instance and instance.is_managed):
        return NodeManager.AUTO_MODE
    if any(key in node.labels or key in tags for key in _KARPENTER_KEYS):
        return NodeManager.KARPENTER
    return NodeManager.EKS_GROUP if EKS_GROUP_LABEL in node.labels or EKS_GROUP_TAG in tags else None
