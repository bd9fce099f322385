"""The slot stays held until a new Node of the same kind is Ready. The old Node may be long gone."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from cloudctl.controllers.retirement.pools import Pool
from cloudctl.controllers.retirement.replacements import Wait, Waits, is_newcomer, is_of_its_kind
from cloudctl.model.node import Node


class WaitPlan(NamedTuple):
    wait: Wait
    replacement: Node | None  # which ends the wait
    not_ready: Sequence[str]  # new Nodes that would do
    # Its roles were not stored, and its pool has control-plane Nodes.
    is_in_doubt: bool = False

    @property
    def reason(self) -> str:
        if self.replacement:
            return f"{self.replacement.name} has replaced it"
        new = f"{self.not_ready[0]} has joined, but is not Ready" if self.not_ready else "none has joined"
        if roles := self.wait.roles:
            return f"the control plane waits until a new {' and '.join(roles)} Node is Ready; {new}"
        if self.is_in_doubt:
            return (
                "it may have been a control-plane Node, so its slot is held until a new control-plane "
                f"Node of {self.wait.pool} is Ready; {new}"
            )
        return f"its slot is held until a new Node of {self.wait.pool} is Ready; {new}"


def plan(
    waits: Waits, newcomers: Sequence[Node], pools: Mapping[str, Pool], mixed_pools: Collection[str] = ()
) -> list[WaitPlan]:
    """The oldest wait gets the oldest replacement, and each replaces one.

    `pools` is by Node UID, and `mixed_pools` names those that have control-plane Nodes.
    """

    def would_do(node: Node, wait: Wait) -> bool:
        return is_newcomer(node, wait, waits) and is_of_its_kind(node, pools.get(node.uid), wait, mixed_pools)

    free, result = sorted(newcomers, key=lambda node: (node.created, node.name)), []
    in_order = sorted(waits.waits, key=lambda each: (each.since, each.node))
    for number, wait in enumerate(in_order):
        new = [node for node in free if would_do(node, wait)]
        slow = [node for node in new if not node.is_ready]
        # A later wait cannot use a slow Node that joined before it. If this one took that wait's replacement,
        # the slow Node would free no slot, and one would be held for ever.
        later = [each for each in in_order[number + 1 :] if slow and not would_do(slow[0], each)]
        usable = (node for node in new if node.is_ready and not node.deleting)
        replacement = next((node for node in usable if not any(would_do(node, each) for each in later)), None)
        free = [node for node in free if node is not replacement]
        is_in_doubt = wait.roles is None and wait.pool in mixed_pools
        result.append(WaitPlan(wait, replacement, [node.name for node in slow], is_in_doubt))
    return result
