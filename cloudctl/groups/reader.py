"""The groups, each with what it would launch and which of its members are outdated."""

import threading
from collections.abc import Collection, Mapping, Set
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

from cloudctl.aws.ec2 import Ec2
from cloudctl.aws.group_reads import GroupReads
from cloudctl.aws.launch_templates import LaunchTemplates
from cloudctl.aws.session import AwsSession
from cloudctl.groups.launches import Launches, Resolution
from cloudctl.groups.outdated import digest, why_outdated
from cloudctl.model.group import Group, LaunchChoice
from cloudctl.runtime.clock import Clock
from cloudctl.runtime.snapshot import Snapshot


class _Resolved(NamedTuple):
    resolution: Resolution
    at: float  # on the monotonic clock
    # The group as it was then.
    choices: tuple[LaunchChoice, ...]
    member_ids: Set[str]

    def holds_for(self, group: Group, at: Snapshot) -> bool:
        # A new member may come from a newer version, and must not be compared with the one before.
        is_same = group.choices == self.choices and group.members.keys() <= self.member_ids
        return is_same and at.monotonic - self.at < at.config.retirement.scan_period


class Groups:
    """Threads share it. Its reads raise ApiError only if the groups themselves cannot be read."""

    def __init__(self, session: AwsSession, ec2: Ec2, clock: Clock) -> None:
        self._reads = GroupReads(session, clock)
        self._launches = Launches(LaunchTemplates(session, clock), self._reads, ec2)
        # Held while templates are read, so that an older answer never replaces a newer one.
        self._lock = threading.Lock()
        self._resolved: dict[str, _Resolved] = {}

    def scan(self, at: Snapshot) -> Mapping[str, Group]:
        """All that have the cluster's tag, read now. With no cluster name there are none."""
        groups = self._reads.of_cluster(at.scope.cluster_name) if at.scope.cluster_name else {}
        with self._lock:
            found = self._judged(groups.values(), at, exact=True)
            self._resolved = {name: self._resolved[name] for name in groups}
            self._launches.keep_only(groups.values(), (each.resolution for each in self._resolved.values()))
        return found

    def read(self, names: Collection[str], at: Snapshot, exact: bool = False) -> Mapping[str, Group]:
        """Those that exist, read now. Unless `exact`, a new version may go unseen for one `scanPeriod`."""
        if not (groups := self._reads.named(names)):
            return {}
        with self._lock:
            return self._judged(groups.values(), at, exact)

    def _judged(self, groups: Collection[Group], at: Snapshot, exact: bool) -> dict[str, Group]:
        stale = [
            group
            for group in groups
            if exact or not ((known := self._resolved.get(group.name)) and known.holds_for(group, at))
        ]
        resolutions = self._launches.resolve(stale)
        for group in stale:
            self._resolved[group.name] = _Resolved(
                resolutions[group.name], at.monotonic, group.choices, group.members.keys()
            )
        judged = {group.name: self._compared(group) for group in groups}
        # What Auto Scaling shows of a member often settles it, so only the others cost calls.
        if unsettled := [
            group for group in stale if judged[group.name].unknown and judged[group.name].launching
        ]:
            self._launches.learn_about(
                [group.members[each] for group in unsettled for each in judged[group.name].unknown]
            )
            judged |= {group.name: self._compared(group) for group in unsettled}
        return judged

    def _compared(self, group: Group) -> Group:
        resolution = self._resolved[group.name].resolution
        why = cache(partial(why_outdated, choices=resolution.choices))  # most members are alike
        verdicts = {each.instance_id: why(self._launches.known_of(each)) for each in group.members.values()}
        return replace(
            group,
            launching=digest(resolution.choices),
            launch_problem=resolution.problem,
            sources=resolution.sources,
            outdated={instance_id: reason for instance_id, reason in verdicts.items() if reason},
            unknown=frozenset(instance_id for instance_id, reason in verdicts.items() if reason is None),
        )
