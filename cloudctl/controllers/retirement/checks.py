"""Whether an instance is safe to terminate. Pure."""

from collections.abc import Collection, Sequence

from cloudctl.controllers.retirement.triggers import Trigger
from cloudctl.drain import cordon
from cloudctl.model.instance import Instance
from cloudctl.model.node import Node
from cloudctl.model.possible_nodes import has_address_of, is_named_after
from cloudctl.model.tag_rules import clusters_named


def control_plane_objection(
    node: Node,
    others: Sequence[Node],
    retiring: Collection[str],
    is_under_way: bool,
    unreplaced: Sequence[str] = (),
) -> str | None:
    """`others` are the other control-plane Nodes, and `retiring` the names of those on their way out.

    A deleted Node would shrink the whole of which a majority is taken. So `unreplaced` names those whose
    replacements are awaited.
    """
    if not node.is_control_plane:
        return None
    # Two can be under way after a --force or an upgrade. They must not wait for each other.
    if (busy := [each.name for each in others if each.name in retiring]) and not is_under_way:
        return f"control-plane Nodes retire one at a time, and {busy[0]} is not gone yet"
    if unreplaced and not is_under_way:
        return f"control-plane Nodes retire one at a time, and {unreplaced[0]} has not been replaced yet"
    for role in sorted(node.control_plane_roles):
        peers = [each for each in others if role in each.control_plane_roles]
        ready = sum(each.is_ready and not each.deleting and each.name not in retiring for each in peers)
        if 2 * ready <= len(peers) + 1:
            return (
                f"only {ready} of the {len(peers) + 1} {role} Nodes would be left Ready, which is no majority"
            )
    return None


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
