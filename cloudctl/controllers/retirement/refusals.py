"""Whether an instance is safe to terminate. Pure."""

from collections.abc import Sequence

from cloudctl.controllers.retirement.triggers.trigger import Trigger
from cloudctl.drain import cordon
from cloudctl.model.instance import Instance
from cloudctl.model.managers import KARPENTER_LABEL, NodeManager, manager_of
from cloudctl.model.node import Node
from cloudctl.model.possible_nodes import has_address_of, is_named_after
from cloudctl.model.tag_rules import clusters_named

_LEFT_TO: dict[NodeManager | None, str] = {
    NodeManager.KARPENTER: "Karpenter looks after the Node",
    NodeManager.AUTO_MODE: "EKS Auto Mode looks after the Node, and only it can terminate the instance",
}


def why_left_to_another(node: Node, instance: Instance | None = None) -> str | None:
    """Both drain a Node that is deleted, launch what its pods need, and heed their own disruption budgets."""
    if (manager := manager_of(node, instance)) not in _LEFT_TO:
        return None
    return (
        f"{_LEFT_TO[manager]}. To have it drained and replaced: kubectl delete node {node.name}. "
        f'To leave such Nodes out, set retirement.nodeSelector to "!{KARPENTER_LABEL}"'
    )


def refusal(
    node: Node, instance: Instance, trigger: Trigger, rivals: Sequence[str], cluster_name: str
) -> str | None:
    if not cluster_name:
        return "the cluster's name is not known; set clusterName"
    if cluster_name not in clusters_named(instance.tags):
        return f"{instance.id} lacks the tag kubernetes.io/cluster/{cluster_name}"
    if rivals:
        return f"{instance.id} is also claimed by Node {', '.join(rivals)}"
    if not is_named_after(node, instance):
        if not has_address_of(node, instance):
            return f"neither the Node's name nor its address is that of {instance.id}"
        if not trigger.by_operator:
            return f"the Node is not named after {instance.id}; an address will do only when an operator asks"
    if not cordon.can_cordon(node):
        return "the Node's cloudctl/added annotation is unreadable, so a cordon could not be undone"
    return None
