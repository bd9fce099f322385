"""The rule that keeps the control plane's majority. Pure."""

from collections.abc import Collection, Mapping, Sequence

from cloudctl.model.node import Node


def control_plane_objection(
    node: Node,
    others: Sequence[Node],
    retiring: Collection[str],
    is_under_way: bool,
    unreplaced: Sequence[str] = (),
    full_sizes: Mapping[str, int] = {},
) -> str | None:
    """`others` are the other control-plane Nodes, and `retiring` the names of those on their way out.

    A deleted Node would shrink the whole of which a majority is taken. So `unreplaced` names those whose
    replacements are awaited, and `full_sizes` has how many Nodes each role has had.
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
        size = max(len(peers) + 1, full_sizes.get(role, 0))
        if 2 * ready <= size:
            gone = f" ({lost} of them had their Node deleted)" if (lost := size - len(peers) - 1) else ""
            return f"only {ready} of the {size} {role} Nodes would be left Ready, which is no majority{gone}"
    return None
