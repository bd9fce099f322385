"""Reads what the stored waits are judged by."""

from collections.abc import Collection, Sequence
from contextlib import suppress

from cloudctl.aws.ec2 import Ec2
from cloudctl.aws.group_calls import GroupCalls
from cloudctl.aws.inventory import look_up
from cloudctl.controllers.retirement import successors
from cloudctl.controllers.retirement.autoscaler import is_drain_ahead
from cloudctl.controllers.retirement.batch_groups import BatchGroups
from cloudctl.controllers.retirement.matching import IN_SERVICE, GroupCensus, Match, Newcomers, match
from cloudctl.controllers.retirement.phases.awaiting_replacement import (
    WaitFacts,
    is_overdue,
    may_be_in_standby,
)
from cloudctl.controllers.retirement.usable import flaw_of
from cloudctl.controllers.retirement.waits import Wait, Waits, is_newcomer
from cloudctl.kube.node_cache import NodeCache, named_instance
from cloudctl.kube.pods import PodApi
from cloudctl.model.errors import ApiError
from cloudctl.model.group import Group
from cloudctl.model.instance import Instance, Unknown
from cloudctl.model.node import Node
from cloudctl.model.pod import Pod
from cloudctl.model.pool import Pool, labelled_pool, pool_of
from cloudctl.runtime.snapshot import Snapshot

EVIDENCE_KEPT = 60.0
# EC2's clock and the API server's can differ by this much.
CLOCK_SKEW = 5.0


class WaitReader:
    """Only the worker uses it."""

    def __init__(self, nodes: NodeCache, pods: PodApi, ec2: Ec2, calls: GroupCalls) -> None:
        self._nodes = nodes
        self._pods = pods
        self._ec2 = ec2
        self._calls = calls
        # By the Node's UID and the time at which it turned Ready, so that a flap between two looks counts.
        self._usable_since: dict[tuple[str, float | None], float] = {}
        self._evidence: dict[str, tuple[tuple[str, str], float]] = {}  # by the wait's UID

    def read(self, waits: Waits, keys: Collection[str], groups: BatchGroups, at: Snapshot) -> list[WaitFacts]:
        """For the waits of these keys. They compete with the others for replacements, so all are matched."""
        if not any(each.node in keys for each in waits.waits):
            return []
        groups.read(each.group.name for each in waits.waits if each.group)
        censuses = {name: self._census(group, waits, at) for name, group in groups.found.items()}
        new = self._newcomers(waits, at)
        matches = match(waits, new, censuses, at.config.retirement.replacement_ready_for)
        own = [each for each in matches if each.wait.node in keys]
        unready, unlisted = self._unready([each for each in own if self._awaits_pods(each)])
        self._evidence = {uid: each for uid, each in self._evidence.items() if waits.of(uid)}

        def facts_of(found: Match) -> WaitFacts:
            wait = found.wait
            if wait.group and (error := groups.errors.get(wait.group.name)):
                return WaitFacts(Match(wait), error=error)
            census = censuses.get(wait.group.name) if wait.group else None
            facts = WaitFacts(found, census, lost=self._lost(wait))
            if self._awaits_pods(found):
                stuck = None if unlisted else successors.stuck_successors(wait.workloads, unready)
                facts = facts._replace(stuck=stuck, error=unlisted)
            if may_be_in_standby(wait, census) and not is_drain_ahead(self._old_node(wait)):
                facts = facts._replace(
                    old_instance=look_up(self._ec2, {wait.instance_id: ""})[wait.instance_id]
                )
            if not (wait.replacement or found.replacement) and is_overdue(wait, at):
                launch_error, console = self._why_not(found, census, at)
                facts = facts._replace(launch_error=launch_error, console=console)
            return facts

        return [facts_of(each) for each in own]

    def _census(self, group: Group, waits: Waits, at: Snapshot) -> GroupCensus:
        census = GroupCensus(group, {each for each in group.members if self._nodes.claiming(each)})
        own = [each for each in waits.waits if each.group and each.group.name == group.name]
        if not any(each.discard or each.launching != group.launching or is_overdue(each, at) for each in own):
            return census
        live = (
            each for each, member in group.members.items() if member.state.startswith((IN_SERVICE, "Pending"))
        )
        answers = look_up(self._ec2, {each: "" for each in live if each not in census.joined})
        since = min(each.since for each in own) - CLOCK_SKEW
        new = [each for each in answers.values() if isinstance(each, Instance) and each.launched >= since]
        possible = self._nodes.possible_nodes(new)
        return census._replace(
            unjoined=[each.id for each in new if not (each.is_ending or each.id in possible)],
            unseen=[each for each, answer in answers.items() if not isinstance(answer, Instance)],
        )

    def _newcomers(self, waits: Waits, at: Snapshot) -> Newcomers:
        everyone, open_waits = self._nodes.all(), [each for each in waits.waits if not each.replacement]
        nodes = [node for node in everyone if any(is_newcomer(node, each, waits) for each in open_waits)]
        by_pool = [each for each in open_waits if not each.group]
        mixed = {each.pool for each in by_pool if each.roles is None}
        if mixed:
            peers = [node for node in everyone if node.is_control_plane and at.scope.covers(node)]
            of_peers, is_whole = self._pools(peers, at)
            mixed = mixed.intersection(map(str, of_peers.values())) if is_whole else mixed
        pods: dict[str, Sequence[Pod]] = {}
        since, self._usable_since = self._usable_since, {}
        for node in nodes:
            own = [
                each for each in open_waits if is_newcomer(node, each, waits) and not flaw_of(node, each, ())
            ]
            if any(each.daemon_sets for each in own):
                with suppress(ApiError):
                    pods[node.uid] = self._pods.on_node(node.name, cached=True)
            if not all(flaw_of(node, each, pods.get(node.uid)) for each in own):
                key = node.uid, node.ready_changed
                # A command looks only once, so it goes by the kubelet's word.
                first = node.ready_changed or at.now if at.is_preview else at.now
                self._usable_since[key] = since.get(key, first)
        usable_for = {uid: max(0.0, at.now - first) for (uid, _), first in self._usable_since.items()}
        return Newcomers(nodes, self._pools(nodes, at)[0] if by_pool else {}, mixed, pods, usable_for)

    def _pools(self, nodes: Sequence[Node], at: Snapshot) -> tuple[dict[str, Pool], bool]:
        """Their pools by UID, and whether EC2 answered for all that it was asked about."""
        label = at.config.retirement.pool_label
        pools = {node.uid: pool for node in nodes if (pool := labelled_pool(node, label))}
        unlabelled = at.scope.covered(node for node in nodes if node.uid not in pools)
        answers = look_up(self._ec2, dict(named for _, named in unlabelled))
        for node, named in unlabelled:
            if isinstance(instance := answers[named.instance_id], Instance) and not instance.is_ending:
                pools[node.uid] = pool_of(node, instance, label)
        return pools, not any(isinstance(each, Unknown) for each in answers.values())

    def _old_node(self, wait: Wait) -> Node | None:
        node = self._nodes.get(wait.node)
        return node if node and node.uid == wait.uid else None

    def _lost(self, wait: Wait) -> str:
        """A pause or a protected pod can put hours between a replacement's arrival and the drain."""
        if not (wait.is_surge and wait.replacement) or wait.is_draining or wait.is_gone:
            return ""
        node = self._nodes.get(wait.replacement)
        flaw = flaw_of(node, wait, ()) if node else "is gone"
        return flaw and f"{wait.replacement} had joined, but {flaw}"

    def _awaits_pods(self, found: Match) -> bool:
        wait = found.wait
        is_replaced = bool(wait.replacement or found.replacement or found.is_needless)
        return is_replaced and bool(wait.workloads) and not is_drain_ahead(self._old_node(wait))

    def _unready(self, matches: Sequence[Match]) -> tuple[successors.Unready, str]:
        try:
            return successors.read_unready(
                self._pods, {w for each in matches for w in each.wait.workloads}
            ), ""
        except ApiError as error:
            return {}, f"they cannot be listed: {error}"

    def _why_not(self, found: Match, census: GroupCensus | None, at: Snapshot) -> tuple[str, str]:
        """The group's last error at a launch, or the end of a silent instance's console."""
        wait = found.wait
        if wait.uid not in self._evidence or at.monotonic >= self._evidence[wait.uid][1] + EVIDENCE_KEPT:
            down = [named_instance(node) or "" for node in found.candidates if not node.is_ready]
            silent = [*(census.unjoined if census else ()), *filter(None, down)]
            error = console = ""
            with suppress(ApiError):
                if silent:
                    tail = self._ec2.console_tail(silent[0]) or "(nothing yet)"
                    console = f"The console of {silent[0]} ends: {tail}"
                elif census and not found.candidates:
                    error = self._calls.last_failed_launch(census.group.name, wait.since)
            self._evidence[wait.uid] = (error, console), at.monotonic
        return self._evidence[wait.uid][0]
