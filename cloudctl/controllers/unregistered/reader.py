"""Reads what the plan needs. At rest that is only the IDs of the cluster's instances."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress

from cloudctl.aws.ec2 import TAGS_PER_PAGE, Ec2
from cloudctl.aws.group_reads import GroupReads
from cloudctl.controllers.unregistered.plan import NodelessInstance, ScanEvidence, plan_scan
from cloudctl.controllers.unregistered.streaks import STREAKS, Streak, Streaks, newest_of, unbroken
from cloudctl.controllers.unregistered.witness import Past, Witness
from cloudctl.groups.reader import Groups
from cloudctl.groups.unregistered import Unregistered, find_unregistered
from cloudctl.kube.informers import Informers
from cloudctl.kube.node_cache import named_instance
from cloudctl.model.errors import ApiError, Denied, UnreadableState
from cloudctl.model.group import Group
from cloudctl.model.instance import Instance
from cloudctl.model.tag_rules import CLUSTER_TAG_PREFIX, LEGACY_CLUSTER_TAG
from cloudctl.runtime.snapshot import Snapshot
from cloudctl.state.status import STATUS
from cloudctl.state.store import StateStore


class ScanReader:
    """Only the worker uses it. Its reads raise ApiError."""

    def __init__(
        self,
        informers: Informers,
        ec2: Ec2,
        group_reads: GroupReads,
        groups: Groups,
        store: StateStore,
        witness: Witness,
    ) -> None:
        self._informer = informers.nodes
        self._nodes = informers.node_cache
        self._ec2 = ec2
        self._group_reads = group_reads
        self._groups = groups
        self._store = store
        self._witness = witness
        self._tagged: dict[tuple[str, str | None], set[str]] = {}  # by tag, the stalest first
        self._terminated: set[str] = set()
        self._in_service_since: dict[str, float] = {}  # on the monotonic clock

    def note_terminated(self, instance_id: str) -> None:
        """A read that lags would show it in service again."""
        self._terminated.add(instance_id)

    def scan(self, at: Snapshot) -> ScanEvidence:
        if at.only_about and not at.config.unregistered.terminate_in:
            return self.read([at.only_about], at)
        tagged = self._list(at.scope.cluster_name)
        self._terminated &= tagged
        self._in_service_since = {key: time for key, time in self._in_service_since.items() if key in tagged}
        unclaimed = {each for each in tagged - self._terminated if not self._nodes.claiming(each)}
        return self.read(unclaimed | ({at.only_about} if at.only_about else set()), at)

    def _list(self, cluster: str) -> set[str]:
        """Describing every instance would take several times the CPU."""
        tags = [(CLUSTER_TAG_PREFIX + cluster, None), (LEGACY_CLUSTER_TAG, cluster)]
        # kOps sets both on each instance. In a large cluster they take turns, which halves the calls.
        if all(len(self._tagged.get(each, ())) > TAGS_PER_PAGE for each in tags):
            tags = [next(iter(self._tagged))]
        for tag in tags:
            found = self._ec2.instances_tagged(*tag)
            self._tagged.pop(tag, None)
            self._tagged[tag] = found
        return set().union(*self._tagged.values())

    def read(self, ids: Collection[str], at: Snapshot) -> ScanEvidence:
        """Reads these instances, their groups and the cap afresh."""
        streaks, streaks_problem = self._stored_streaks(at)
        groups: dict[str, Group] = {}

        def read_groups(names: Collection[str]) -> Mapping[str, Group]:
            # Only the cap needs a group's template, and reading that takes more rights.
            listed = set(filter(at.config.unregistered.terminates_in, {*names, *streaks}))
            groups.update(self._groups.read(listed, at, exact=True))
            groups.update(self._group_reads.named(set(names) - listed))
            return groups

        instances = self._ec2.instances_matching("instance-id", sorted(ids))
        found, excused = find_unregistered(instances, self._nodes, read_groups, at)
        for instance_id in excused:  # it may be back in the warm pool
            self._in_service_since.pop(instance_id, None)
        pasts = self._pasts([each.instance for each in found], at)
        newest = {
            name: newest_of(node for each in group.members for node in self._nodes.claiming(each))
            for name, group in groups.items()
        }
        ongoing = unbroken(streaks, groups, newest)
        seen = ScanEvidence(
            [NodelessInstance(*each, pasts.get(each.instance.id, Past())) for each in found],
            excused,
            groups,
            newest,
            ongoing,
            are_streaks_saved=ongoing == streaks,
            streaks_problem=streaks_problem,
            just_in_service=self._just_in_service(found, groups, at),
            is_wrong_cluster=bool(found) and self._is_wrong_cluster(),
            is_watch_behind=bool(self._informer.problem),
        )
        return self._with_protection(seen, at)

    def _stored_streaks(self, at: Snapshot) -> tuple[Mapping[str, Streak], str]:
        if not at.config.unregistered.terminate_in:
            return {}, ""
        try:
            return (self._store.read(STREAKS) or Streaks()).groups, ""
        except (ApiError, UnreadableState) as error:
            return {}, str(error)

    def _pasts(self, instances: Sequence[Instance], at: Snapshot) -> Mapping[str, Past]:
        if not at.is_preview:
            return self._witness.pasts(instances, at)
        # A command has watched nothing, so it takes the leader's word.
        with suppress(Denied, UnreadableState):
            if instances and (status := self._store.read(STATUS)) and status.is_fresh(at.now):
                return {
                    each.instance_id: Past(each.never_joined, each.former_node)
                    for each in status.unregistered
                }
        return {}

    def _just_in_service(
        self, found: Sequence[Unregistered], groups: Mapping[str, Group], at: Snapshot
    ) -> set[str]:
        """An instance can run for hours in a warm pool with no kubelet, and no read says when it left."""
        if at.is_preview:
            return set()
        waiting = set()
        for instance, name in found:
            if (group := groups.get(name)) and group.has_warm_pool:
                since = self._in_service_since.setdefault(instance.id, at.monotonic)
                if at.monotonic - since < at.config.unregistered.after:
                    waiting.add(instance.id)
        return waiting

    def _is_wrong_cluster(self) -> bool:
        """With another cluster's name, each of that one's new Nodes would seem never to have joined."""
        named = set(filter(None, map(named_instance, self._nodes.all())))
        return bool(named) and all(named.isdisjoint(each) for each in self._tagged.values())

    def _with_protection(self, seen: ScanEvidence, at: Snapshot) -> ScanEvidence:
        """Auto Scaling ignores it. One that has it leaves its place under the cap to the next."""
        while unread := {each.instance.id for each in plan_scan(seen, at).doomed} - seen.protected.keys():
            answers = {each: self._ec2.is_termination_protected(each) for each in unread}
            seen = seen._replace(protected={**seen.protected, **answers})
        return seen
