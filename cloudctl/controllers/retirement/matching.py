"""Which new Node replaces which old one. Pure."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from cloudctl.controllers.retirement.condition import TERMINATED, TERMINATING, shows
from cloudctl.controllers.retirement.usable import flaw_of
from cloudctl.controllers.retirement.waits import Wait, Waits, is_newcomer
from cloudctl.kube.node_cache import named_instance
from cloudctl.model.durations import format_duration
from cloudctl.model.group import Group
from cloudctl.model.node import Node
from cloudctl.model.pod import Pod
from cloudctl.model.pool import Pool

IN_SERVICE = "InService"
GROUP_NOT_SHOWN = "its group is not shown"


class Newcomers(NamedTuple):
    """The Nodes that have joined since some wait began, and have replaced none. The maps are by UID."""

    nodes: Sequence[Node]
    pools: Mapping[str, Pool] = {}
    mixed_pools: Collection[str] = ()  # those that have control-plane Nodes
    pods: Mapping[str, Sequence[Pod]] = {}
    usable_for: Mapping[str, float] = {}  # seconds


class GroupCensus(NamedTuple):
    group: Group
    joined: Collection[str]  # the members that have a Node
    unjoined: Sequence[str] = ()  # the new ones that no Node could be. They are read only when they matter.
    unseen: Sequence[str] = ()  # those with no Node that EC2 did not show, and so may be among them

    def is_out(self, wait: Wait) -> bool:
        """Whether the group has to launch an instance for it."""
        member = self.group.members.get(wait.instance_id)
        return member is None or member.state != IN_SERVICE

    def short(self, waits: Waits, unusable: Collection[str]) -> int:
        """How many Nodes it lacks of its desired size, apart from those that are awaited."""
        usable = (self.group.members[each] for each in self.joined if each not in unusable)
        serving = sum(each.weight for each in usable if each.state == IN_SERVICE)
        return (
            self.group.desired
            - serving
            - sum(each.group.weight for each in self.awaiting(waits) if each.group)
        )

    def awaiting(self, waits: Waits) -> list[Wait]:
        own = (each for each in waits.waits if each.group and each.group.name == self.group.name)
        return [each for each in own if self.is_out(each) and not (each.replacement or each.is_exiting)]


class Match(NamedTuple):
    wait: Wait
    replacement: Node | None = None  # if one is found now
    news: str = "none has joined"
    candidates: Sequence[Node] = ()  # the new Nodes that would do
    failed: Sequence[str] = ()  # the outdated instances among those that are not usable
    is_dropped: bool = False
    # Its roles were not stored, and its pool has control-plane Nodes.
    is_in_doubt: bool = False
    # Its group is whole without it, so nothing more will be launched.
    is_needless: bool = False


def match(
    waits: Waits, new: Newcomers, groups: Mapping[str, GroupCensus] = {}, ready_for: float = 0.0
) -> list[Match]:
    """The oldest wait gets the oldest replacement, and each replaces one."""
    discarded = {each.discard for each in waits.waits}
    free = sorted(new.nodes, key=lambda node: (node.created, node.name))
    free = [node for node in free if named_instance(node) not in discarded]

    def census_of(wait: Wait) -> GroupCensus | None:
        return groups.get(wait.group.name) if wait.group else None

    def would_do(node: Node, wait: Wait) -> bool:
        if wait.group:
            members = census.group.members if (census := census_of(wait)) else {}
            is_of_kind = named_instance(node) in members and not node.is_control_plane
        else:
            is_of_kind = is_of_its_kind(node, new.pools.get(node.uid), wait, new.mixed_pools)
        return is_of_kind and is_newcomer(node, wait, waits)

    def flaw(node: Node, wait: Wait) -> str:
        return flaw_of(node, wait, new.pods.get(node.uid))

    def objection(node: Node, wait: Wait) -> str:
        is_settled = new.usable_for.get(node.uid, 0.0) >= ready_for
        return flaw(node, wait) or (
            "" if is_settled else f"has not been usable for {format_duration(ready_for)} yet"
        )

    open_waits = sorted(
        (each for each in waits.waits if not each.replacement), key=lambda each: (each.since, each.node)
    )
    unusable = {
        named_instance(node) or ""
        for node in new.nodes
        if all(objection(node, each) for each in open_waits if would_do(node, each))
        if any(would_do(node, each) for each in open_waits) or named_instance(node) in discarded
    }
    short = {name: census.short(waits, unusable) for name, census in groups.items()}
    dropped = {each.uid for census in groups.values() for each in _dropped(census, waits, new.nodes)}
    result = [Match(each) for each in waits.waits if each.replacement]
    for number, wait in enumerate(open_waits):
        census = census_of(wait)
        own = [node for node in free if would_do(node, wait)]
        slow = [node for node in own if objection(node, wait)]
        # A later wait cannot use a slow Node that joined before it. If this one took that wait's replacement,
        # the slow Node would free no slot, and one would be held for ever.
        later = [each for each in open_waits[number + 1 :] if slow and not would_do(slow[0], each)]
        usable = (
            node for node in own if node not in slow and not any(would_do(node, each) for each in later)
        )
        found = next(usable, None)
        news = f"{slow[0].name} has joined, but {objection(slow[0], wait)}" if slow else "none has joined"
        news = GROUP_NOT_SHOWN if wait.group and not census else news
        failed: list[str] = []
        is_needless = False
        if census and wait.group:
            # An autoscaler's Node is new too. So the group must also be as near its size as it was.
            if found and not (
                census.is_out(wait) and short[wait.group.name] + wait.group.weight <= wait.group.short
            ):
                news = news if slow else f"{found.name} has joined, but the group lacks another Node"
                found = None
            short[wait.group.name] += wait.group.weight if found else 0
            bad = (*(named_instance(node) or "" for node in own if flaw(node, wait)), *census.unjoined)
            failed = [each for each in bad if each in census.group.outdated and each not in discarded]
            # As after the repair of a failed replacement, which leaves two waits for one vacancy.
            lacking = census.short(Waits(), unusable | discarded)
            is_whole = lacking <= 0 and census.group.desired >= wait.group.desired
            is_needless = is_whole and census.is_out(wait) and not (own or wait.is_surge)
        free = [node for node in free if node is not found]
        is_in_doubt = wait.roles is None and wait.pool in new.mixed_pools
        is_dropped = wait.uid in dropped and not found
        result.append(Match(wait, found, news, own, failed, is_dropped, is_in_doubt, is_needless))
    return result


def _dropped(census: GroupCensus, waits: Waits, newcomers: Sequence[Node]) -> list[Wait]:
    """The surges for which nothing is coming, since someone has lowered the desired size."""
    new_ids = {named_instance(node) or "" for node in newcomers}
    members = census.group.members
    live = (each for each, member in members.items() if member.state.startswith((IN_SERVICE, "Pending")))
    coming = sum(each in new_ids or each not in census.joined for each in live)
    awaiting = census.awaiting(waits)
    lacking = min(-census.short(waits, new_ids), len(awaiting) - coming)
    surges = [each for each in awaiting if each.group and census.group.desired < each.group.desired]
    surges = [each for each in surges if each.standby_at and not (each.is_draining or each.is_continued)]
    # Those that are being undone count first, or each pass would give up another.
    return sorted(surges, key=lambda each: (not each.is_dropped, -each.since))[: max(0, lacking)]


def is_of_its_kind(node: Node, pool: Pool | None, wait: Wait, mixed_pools: Collection[str] = ()) -> bool:
    if wait.roles:
        # Each control-plane Node often has a group of its own, so the pool says nothing.
        return node.control_plane_roles.issuperset(wait.roles)
    if pool is None or str(pool) != wait.pool:
        return False
    if wait.roles is None:
        return node.is_control_plane or wait.pool not in mixed_pools
    return not node.is_control_plane


def awaited_among(waits: Waits, nodes: Sequence[Node], pools: Mapping[str, Pool]) -> set[str]:
    """The UIDs of the Nodes that would end a wait by turning Ready: one for each wait at most."""
    slow = sorted((node for node in nodes if not node.is_ready), key=lambda node: (node.created, node.name))
    awaited: set[str] = set()
    for wait in sorted((each for each in waits.waits if not each.replacement), key=lambda each: each.since):
        new = (node for node in slow if is_newcomer(node, wait, waits) and node.uid not in awaited)
        if found := next((node for node in new if is_of_its_kind(node, pools.get(node.uid), wait)), None):
            awaited.add(found.uid)
    return awaited


def fleet_size(nodes: Collection[Node], waits: Waits) -> int:
    """What a share is taken of. A Node and its replacement count as one, so a roll does not change it.

    If both counted, each wave of Nodes that never turn Ready would make room for another.
    """
    replacements = {each.replacement for each in waits.waits}
    staying = {
        node.uid
        for node in nodes
        if not shows(node, TERMINATING, TERMINATED) and node.name not in replacements
        if not any(is_newcomer(node, each, waits) for each in waits.waits)
    }
    return len(staying.union(each.uid for each in waits.waits))
