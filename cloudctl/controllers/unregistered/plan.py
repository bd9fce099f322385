"""The rules for terminating an instance that has no Node. Pure."""

from collections.abc import Iterator, Mapping, Sequence, Set
from typing import NamedTuple

from cloudctl.controllers.unregistered.streaks import MAX_IN_A_ROW, Newest, Streak
from cloudctl.controllers.unregistered.witness import Past
from cloudctl.model.decision import Guard
from cloudctl.model.durations import format_duration
from cloudctl.model.errors import ApiError
from cloudctl.model.group import Group
from cloudctl.model.instance import Instance
from cloudctl.model.managers import is_karpenters
from cloudctl.model.pause import PAUSED
from cloudctl.model.pool import Pool
from cloudctl.model.problem import Problem, ProblemKind
from cloudctl.model.tag_rules import clusters_named
from cloudctl.runtime.snapshot import Snapshot

WATCH_IS_BEHIND = "the watch of Nodes is behind"


class NodelessInstance(NamedTuple):
    instance: Instance
    group: str  # empty if it is in none
    past: Past


class ScanEvidence(NamedTuple):
    instances: Sequence[NodelessInstance] = ()  # the oldest first
    excused: Mapping[str, str] = {}  # why each other instance that was read is not reported
    groups: Mapping[str, Group] = {}
    newest: Mapping[str, Newest] = {}  # by group
    streaks: Mapping[str, Streak] = {}
    are_streaks_saved: bool = True  # false if one has ended since
    streaks_problem: str = ""  # why they cannot be read
    just_in_service: Set[str] = frozenset()  # those that may have left a warm pool within `after`
    is_wrong_cluster: bool = False
    is_watch_behind: bool = False
    # Termination protection, by instance. It is read only for those that nothing else keeps.
    protected: Mapping[str, bool] = {}
    error: ApiError | None = None  # if the scan failed


class InstancePlan(NamedTuple):
    instance: Instance
    group: str
    past: Past
    reason: str
    guards: tuple[Guard, ...]  # every one that keeps it. With none, it is terminated.


class ScanPlan(NamedTuple):
    seen: ScanEvidence
    instances: Sequence[InstancePlan]
    problems: Sequence[Problem]

    @property
    def doomed(self) -> list[InstancePlan]:
        return [each for each in self.instances if not each.guards]


def plan_scan(seen: ScanEvidence, at: Snapshot) -> ScanPlan:
    """A group's instances share its cap, and the oldest get it."""
    counted = {name: set(streak.instance_ids) for name, streak in seen.streaks.items()}
    plans = []
    for each in seen.instances:
        in_a_row = counted.setdefault(each.group, set())
        guards = tuple(_guards(each, len(in_a_row - {each.instance.id}), seen, at))
        if not guards:
            in_a_row.add(each.instance.id)
        plans.append(InstancePlan(*each, _reason(each, guards, at), guards))
    return ScanPlan(seen, plans, list(_problems(plans, seen.streaks, at)))


def _guards(it: NodelessInstance, in_a_row: int, seen: ScanEvidence, at: Snapshot) -> Iterator[Guard]:
    instance, group = it.instance, seen.groups.get(it.group)
    is_listed = at.config.unregistered.terminates_in(it.group)
    if is_karpenters(instance):
        yield Guard("karpenter", "it is Karpenter's")
    if not it.group:
        yield Guard("not_listed", "it is in no Auto Scaling group")
    elif not is_listed:
        yield Guard("not_listed", "its group is not in unregistered.terminateIn")
    if not is_listed:
        return
    if others := sorted(clusters_named(instance.tags) - {at.scope.cluster_name}):
        yield Guard("other_cluster", f"it is tagged for the cluster {others[0]} too")
    if seen.is_wrong_cluster:
        yield Guard("wrong_cluster", "no Node's instance has the cluster's tag. Is clusterName right?")
    if not (member := group.members.get(instance.id) if group else None):
        yield Guard("not_in_service", "its group does not list it")
    elif member.state != "InService":
        yield Guard("not_in_service", f"its group has it in {member.state}")
    if group and "Launch" in group.suspended:
        yield Guard("launch_suspended", "its group has Launch suspended, and would not try again")
    if it.past.former_node:
        yield Guard("had_node", "it may still run pods")
    elif not it.past.never_joined:
        yield Guard("unwatched", "only a leader that has watched Nodes since before its launch can tell")
    if instance.id in seen.just_in_service:
        yield Guard("warm_pool", "it may have only just left its group's warm pool")
    if seen.streaks_problem:
        yield Guard("cap", f"earlier terminations cannot be counted: {seen.streaks_problem}")
    elif in_a_row >= MAX_IN_A_ROW:
        yield Guard("cap", f"its group has reached the cap of {MAX_IN_A_ROW} in a row")
    if seen.is_watch_behind:
        yield Guard("watch_behind", WATCH_IS_BEHIND)
    if at.pause:
        yield Guard("paused", PAUSED)
    if seen.protected.get(instance.id):
        yield Guard("protected", "it has termination protection")


def _reason(it: NodelessInstance, guards: Sequence[Guard], at: Snapshot) -> str:
    if it.past.former_node:
        cause = f"its Node {it.past.former_node} was deleted, and a kubelet registers only when it starts"
    elif it.past.never_joined:
        cause = f"it has not joined within {format_duration(at.config.unregistered.after)}"
    else:
        cause = "it has no Node, and may have had one"
    if guards:
        return f"{cause}; it is not terminated, since {guards[0].reason}"
    return f"{cause}, so it makes way for another in Auto Scaling group {it.group}"


def _problems(
    plans: Sequence[InstancePlan], streaks: Mapping[str, Streak], at: Snapshot
) -> Iterator[Problem]:
    waiting = {each.group: each.instance.id for each in plans if each.guards and not each.past.former_node}
    for name, streak in sorted(streaks.items()):
        # Until then, what the group has launched in their place may yet join.
        has_had_time = at.now >= streak.at + at.config.unregistered.after
        if name in waiting and has_had_time and len(streak.instance_ids) >= MAX_IN_A_ROW:
            text = (
                f"Auto Scaling group {name} launches instances that never join: {MAX_IN_A_ROW} in a row were "
                f"terminated, and {waiting[name]} has no Node either. No more are, until a member joins or "
                "the launch template changes. The log has the end of their console output"
            )
            yield Problem(ProblemKind.NEVER_JOINS, text, pool=str(Pool("", name)))
