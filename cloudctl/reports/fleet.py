"""The cluster's groups: what is outdated and why, how far each roll is, and what stops it."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from operator import call
from typing import Any, NamedTuple

from cloudctl.aws.inventory import look_up
from cloudctl.controllers.account_check import SAMPLE_SIZE
from cloudctl.controllers.retirement.condition import FAILED, QUEUED
from cloudctl.controllers.retirement.continues import read_waits
from cloudctl.controllers.retirement.triggers.operator import is_requested
from cloudctl.controllers.retirement.triggers.trigger import why_not_rolled
from cloudctl.controllers.retirement.waits import Waits
from cloudctl.groups.unregistered import Unregistered, cluster_instances, find_unregistered
from cloudctl.kube.node_cache import NodeCache
from cloudctl.model.errors import ConfigError, Denied, UnreadableState
from cloudctl.model.group import Group
from cloudctl.model.instance import Instance
from cloudctl.model.node import Node
from cloudctl.model.pause import PAUSED
from cloudctl.model.provider_id import Skip
from cloudctl.model.tag_rules import clusters_named
from cloudctl.reports.reading import FleetView
from cloudctl.runtime.snapshot import Snapshot
from cloudctl.runtime.threads import in_parallel
from cloudctl.state.status import STATUS, Status


class GroupNode(NamedTuple):
    node: Node
    instance_id: str
    outdated: str  # why, if it is
    is_unknown: bool
    is_too_old: bool
    left_alone: str  # why it is never retired unasked, if so

    @property
    def is_due(self) -> bool:
        return bool(self.outdated) or self.is_too_old

    def as_json(self, now: float) -> dict[str, Any]:
        return {
            "node": self.node.name,
            "instanceId": self.instance_id,
            "ageSeconds": max(0, round(now - self.node.created)),
            "outdated": self.outdated or None,
            "unknown": self.is_unknown,
            "tooOld": self.is_too_old,
            "leftAlone": self.left_alone or None,
            "retiring": self.node.retiring.reason if self.node.retiring else None,
        }


class RollState(NamedTuple):
    phases: Mapping[str, int]  # how many Nodes have each reason in their `Retiring` condition
    awaited: int  # replacements
    stopped_by: Sequence[str]


class GroupReport(NamedTuple):
    group: Group
    nodes: Sequence[GroupNode]  # the oldest first
    roll: RollState


class FleetReport(NamedTuple):
    at: Snapshot
    groups: Sequence[GroupReport]
    unregistered: Sequence[Unregistered]
    # The Nodes that retirement could take and that are in none of the groups, and those past maxAge.
    others: int
    others_too_old: Sequence[str]
    problems: Sequence[str]  # the daemon's

    @property
    def has_findings(self) -> bool:
        is_any_due = any(each.is_due for group in self.groups for each in group.nodes)
        return is_any_due or bool(self.unregistered or self.others_too_old)


class _Published(NamedTuple):
    """What the daemon says."""

    status: Status | None  # None unless it is fresh
    notes: Mapping[str, str]  # by Node name
    waits: Waits


def read_fleet(fleet: FleetView) -> FleetReport:
    at, given, nodes = _named_snapshot(fleet), fleet.given, fleet.cluster.nodes
    reads: list[Callable[[], Any]] = [
        partial(given.groups.scan, at),
        partial(cluster_instances, given.ec2, at.scope.cluster_name),
    ]
    with fleet.cluster.meter("Reading AWS", None):
        groups, instances = in_parallel(call, reads)
        unregistered, _ = find_unregistered(
            instances, nodes, lambda names: {**groups, **given.groups.read(names - groups.keys(), at)}, at
        )
    published = _read_published(fleet, at)
    reports = []
    for _, group in sorted(groups.items()):
        members = _nodes_of(group, nodes, at)
        reports.append(GroupReport(group, members, _roll(group, members, published, at)))
    grouped = {each.node.name for report in reports for each in report.nodes}
    others = [node for node in nodes.all() if node.name not in grouped and not _left_alone(node, False, at)]
    too_old = sorted(node.name for node in others if _is_too_old(node, at))
    problems = published.status.problems if published.status else ()
    return FleetReport(at, reports, unregistered, len(others), too_old, problems)


def read_outdated(fleet: FleetView) -> tuple[list[GroupNode], dict[str, str]]:
    """The Nodes that `read_fleet` calls outdated. Also, by group, why that cannot be told."""
    at = _named_snapshot(fleet)
    with fleet.cluster.meter("Reading AWS", None):
        groups = fleet.given.groups.scan(at).values()
    nodes = [each for group in groups for each in _nodes_of(group, fleet.cluster.nodes, at) if each.outdated]
    return nodes, {group.name: group.launch_problem for group in groups if group.launch_problem}


def _named_snapshot(fleet: FleetView) -> Snapshot:
    """With no name in the config, the Nodes' own instances say which cluster this is."""
    scope = fleet.live.snapshot().scope
    if not scope.cluster_name:
        sample = scope.covered(fleet.cluster.nodes.all())[:SAMPLE_SIZE]
        answers = look_up(fleet.given.ec2, dict(named for _, named in sample)).values()
        names = {name for each in answers if isinstance(each, Instance) for name in clusters_named(each.tags)}
        if len(names) != 1:
            raise ConfigError(
                "the Nodes do not show which cluster this is. Set clusterName, or add --from-cluster."
            )
        fleet.live.set_cluster_name(names.pop())
    return fleet.live.snapshot().for_controller("retirement")


def _nodes_of(group: Group, nodes: NodeCache, at: Snapshot) -> list[GroupNode]:
    found = (
        GroupNode(
            node,
            instance_id,
            group.outdated.get(instance_id, ""),
            instance_id in group.unknown,
            _is_too_old(node, at),
            _left_alone(node, group.is_eks_managed, at),
        )
        for instance_id in group.members
        for node in nodes.claiming(instance_id)
    )
    return sorted(found, key=lambda each: (each.node.created, each.node.name))


def _is_too_old(node: Node, at: Snapshot) -> bool:
    max_age = at.config.retirement.max_age
    return max_age is not None and at.now >= node.created + max_age


def _left_alone(node: Node, is_eks_managed: bool, at: Snapshot) -> str:
    skip = at.scope.instance_of(node)
    return skip.reason if isinstance(skip, Skip) else why_not_rolled(node, is_eks_managed)


def _read_published(fleet: FleetView, at: Snapshot) -> _Published:
    """It works with no daemon, and without the right to read one's state."""
    status, waits = None, Waits()
    with suppress(Denied, UnreadableState):
        status = fleet.given.state.read(STATUS)
    with suppress(Denied, UnreadableState):
        waits = read_waits(fleet.given.state.read)[0]
    status = status if status and status.is_fresh(at.now) else None
    notes = {each.node: each.reason for each in status.retiring} if status else {}
    return _Published(status, notes, waits.in_force(at.config.retirement))


def _roll(group: Group, members: Sequence[GroupNode], published: _Published, at: Snapshot) -> RollState:
    waits = [
        each for each in published.waits.waits if each.roll == group.name or each.instance_id in group.members
    ]
    retiring = [(each.node.name, each.node.retiring) for each in members if each.node.retiring]
    phases = Counter(condition.reason for _, condition in retiring)
    stops = {name: condition.message for name, condition in retiring if condition.reason == FAILED}
    for wait in (each for each in waits if each.is_stalled):
        stops[wait.node] = f"stalled; {published.notes.get(wait.node, 'it has no usable replacement')}"
    stopped_by = [f"{name}: {why}" for name, why in stops.items()]
    stop = published.waits.stops.get(group.name)
    if stop and stop.holds(group, at.config.retirement):
        stopped_by.append(f"the roll has stopped: {stop.why}")
    is_moving = bool(waits or phases.keys() - {QUEUED, FAILED})
    next_up = [each for each in members if each.is_due or each.node.retiring or is_requested(each.node)]
    if (next_up or waits) and (why := _why_no_daemon_acts(published.status, at)):
        stopped_by.insert(0, why)
    elif next_up and not (is_moving or stopped_by):
        stopped_by += filter(None, [_why_none_begins(next_up, published, at)])
    return RollState(phases, len(waits), stopped_by)


def _why_no_daemon_acts(status: Status | None, at: Snapshot) -> str:
    if not status:
        return "no running daemon publishes a status"
    if not any(each.name == "retirement" for each in status.controllers):
        return "retirement is off in the daemon"
    return PAUSED if at.pause else ""


def _why_none_begins(next_up: Sequence[GroupNode], published: _Published, at: Snapshot) -> str:
    for node in (each.node for each in next_up):
        if why := published.notes.get(node.name) or (node.retiring and node.retiring.message):
            return f"{node.name}: {why}"
    if any(is_requested(each.node) for each in next_up):
        return ""
    if all(each.left_alone for each in next_up):
        return f"never retired unasked: {next_up[0].left_alone}"
    if at.config.retirement.outdated_after is None and not any(each.is_too_old for each in next_up):
        return "retirement.outdatedAfter is not set in this config. To ask now: cloudctl retire --outdated"
    return ""
