"""Reads what the plan needs for the Nodes of a batch."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from cloudctl.aws.ec2 import MAX_STATUS_IDS, Ec2
from cloudctl.aws.inventory import look_up, read_in_batches
from cloudctl.controllers.retirement.autoscaler import is_drain_ahead
from cloudctl.controllers.retirement.batch import DueNode, FleetFacts, RestingNode, RetirementBatch
from cloudctl.controllers.retirement.batch_groups import BatchGroups
from cloudctl.controllers.retirement.breaker_watch import BreakerReader
from cloudctl.controllers.retirement.deleted_nodes import DeletedNodes
from cloudctl.controllers.retirement.facts import Retirement
from cloudctl.controllers.retirement.full_size import FullSize
from cloudctl.controllers.retirement.matching import fleet_size
from cloudctl.controllers.retirement.operation import has_traces
from cloudctl.controllers.retirement.phases.draining import policy_of
from cloudctl.controllers.retirement.progress import Progress
from cloudctl.controllers.retirement.replacements import Replacements
from cloudctl.controllers.retirement.surge import IN_STANDBY
from cloudctl.controllers.retirement.triggers import earliest
from cloudctl.controllers.retirement.triggers.operator import is_requested
from cloudctl.controllers.retirement.triggers.unfinished import find_in
from cloudctl.controllers.retirement.wait_reader import WaitReader
from cloudctl.controllers.retirement.waits import Waits
from cloudctl.controllers.retirement.watchlist import Watchlist
from cloudctl.drain.drainer import Drainer
from cloudctl.groups.reader import Groups
from cloudctl.kube.node_cache import NodeCache
from cloudctl.kube.nodes import NodeApi
from cloudctl.model.errors import ApiError, Conflict, Denied, NotFound, UnreadableState
from cloudctl.model.group import GROUP_TAG
from cloudctl.model.instance import Answer, Health, Instance, Unknown
from cloudctl.model.node import RETIREMENT_ANNOTATION, Node
from cloudctl.model.pool import labelled_pool, pool_of
from cloudctl.model.possible_nodes import host_name, host_names
from cloudctl.model.provider_id import ProviderId, Skip
from cloudctl.runtime.snapshot import Snapshot

# A whole pool can be queued for hours, so a Node with no protected pod is listed only this often.
UNPROTECTED_FOR = 300.0
FEW_NODES = 10


def _group_to_read(it: Retirement) -> str | None:
    """A drain does not depend on the group, and must not stand still for it."""
    is_draining = it.operation is not None and it.operation.step == "Draining" and not it.operation.was_called
    return (
        None if is_draining or not it.instance or it.instance.is_ending else it.instance.tags.get(GROUP_TAG)
    )


class RetirementReader:
    def __init__(
        self,
        nodes: NodeCache,
        node_api: NodeApi,
        drainer: Drainer,
        ec2: Ec2,
        watchlist: Watchlist,
        replacements: Replacements,
        breakers: BreakerReader,
        groups: Groups,
        wait_reader: WaitReader,
        full_size: FullSize,
    ) -> None:
        self._full_size = full_size
        self._groups = groups
        self._wait_reader = wait_reader
        self._with_stuck_pods: set[str] = set()  # the waits' UIDs, as of the last look at each
        self._nodes = nodes
        self._node_api = node_api
        self._drainer = drainer
        self._ec2 = ec2
        self._watchlist = watchlist
        self._replacements = replacements
        self._breakers = breakers
        self._deletions = DeletedNodes(nodes, ec2)

    def read(
        self, keys: Sequence[str], known: Mapping[str, Progress], holders: Mapping[str, Node], at: Snapshot
    ) -> RetirementBatch:
        progress, deleted = dict(known), {}
        stored, unknown = Waits(), None
        try:
            stored = self._replacements.read()
        except (Denied, UnreadableState) as error:
            unknown = f"it is not known which slots wait for a replacement: {error}"
        waits = stored.in_force(at.config.retirement)
        due: list[Node] = []
        resting: dict[str, RestingNode] = {}
        for key in keys:
            node = self._nodes.get(key)
            if key in progress and (node is None or node.uid != progress[key].node.uid):
                last = progress.pop(key)
                deleted[key] = replace(last, moved={**last.moved, **self._drainer.moved(last.node)})
            if node is None:
                resting[key] = RestingNode(None)
            elif isinstance(named := at.scope.instance_of(node), Skip):
                resting[key] = RestingNode(node, out_of_scope=named.reason)
            else:
                triggers = self._watchlist.triggers(node, named.instance_id, at)
                first = earliest([*triggers, *find_in(waits, node, named.instance_id)])
                if (
                    has_traces(node)
                    or (key in holders and key in progress)
                    or (first and first.due <= at.now)
                ):
                    due.append(node)
                else:
                    resting[key] = RestingNode(node, first)
        holders = {name: node for name, node in holders.items() if name not in deleted}
        groups = BatchGroups(self._groups, at)
        judged = self._wait_reader.read(waits, set(keys), groups, at)
        read = list(self._read_due(due, progress, holders, waits, groups, at))
        fleet = self._fleet(stored, groups, at) if due or waits.waits else FleetFacts()
        try:
            if any(node.is_control_plane for node in due):
                fleet = fleet._replace(full_sizes=self._full_size.read())
        except (Denied, UnreadableState) as error:
            fleet = fleet._replace(full_sizes_unknown=f"the control plane's full size is not known: {error}")
        self._with_stuck_pods &= {each.uid for each in waits.waits} - {each.match.wait.uid for each in judged}
        self._with_stuck_pods |= {each.match.wait.uid for each in judged if each.stuck}
        fleet = fleet._replace(
            waits=waits,
            judged=judged,
            with_stuck_pods=set(self._with_stuck_pods),
            waits_unknown=unknown,
            running_on=self._deletions.running_on(deleted, waits.waits, keys, at),
        )
        return RetirementBatch(read, resting, progress, deleted, holders, fleet)

    def _fleet(self, stored: Waits, groups: BatchGroups, at: Snapshot) -> FleetFacts:
        everyone, counted = (
            self._nodes.all(),
            stored if at.config.retirement.wait_for_replacement else Waits(),
        )
        members = (each for group in groups.found.values() for each in group.members.items())
        return FleetFacts(
            size=fleet_size([*filter(at.scope.covers, everyone)], counted),
            control_plane=[node for node in everyone if node.is_control_plane],
            surges=[
                each for each in stored.waits if each.is_surge and is_drain_ahead(self._nodes.get(each.node))
            ],
            # A member that died in Standby stays listed.
            in_standby=[
                each for each, member in members if member.state in IN_STANDBY and self._nodes.claiming(each)
            ],
            recorded={*stored.over, *(each.uid for each in stored.waits if each.roles is not None)},
        )

    def _read_due(
        self,
        nodes: Sequence[Node],
        known: Mapping[str, Progress],
        holders: Collection[str],
        waits: Waits,
        groups: BatchGroups,
        at: Snapshot,
    ) -> Iterator[DueNode]:
        def bare(node: Node, instance_id: str, answer: Answer) -> Retirement:
            progress = known.get(node.name) or Progress(node)
            if moved := progress.may_drain and self._drainer.moved(node):
                progress = replace(progress, moved={**progress.moved, **moved})
            return Retirement(at, node, instance_id, answer, progress)

        named: list[tuple[Node, ProviderId]] = []
        for node, provider_id in at.scope.covered(nodes):
            try:
                is_busy = node.name in holders or RETIREMENT_ANNOTATION in node.annotations
                named.append((self._read_afresh(node, at) if is_busy else node, provider_id))
            except ApiError as error:
                yield DueNode(bare(node, provider_id.instance_id, Unknown(error)), error)
        if not named:
            return
        settings = at.config.retirement
        answers = look_up(self._ec2, dict(provider_id for _, provider_id in named))
        # An operator's request needs no other trigger, unless it has to wait for a window.
        unasked = [
            answers[each.instance_id] for node, each in named if settings.windows or not is_requested(node)
        ]
        health, errors = self._read_health(unasked if settings.reads_health else [])
        answers.update((each, Unknown(error)) for each, error in errors.items())
        pools = {
            node.uid: pool_of(node, answer, settings.pool_label)
            if isinstance(answer := answers[each.instance_id], Instance)
            else labelled_pool(node, settings.pool_label)
            for node, each in named
        }
        tripped = {each.pool for each in self._breakers.tripped(at, {*filter(None, pools.values())})}
        unwell = None in tripped
        uninitialized: dict[str, list[str]] = defaultdict(list)
        for node in self._nodes.all():
            if not node.provider_id:
                uninitialized[host_name(node.name)].append(node.name)

        group_names = {node.uid: _group_to_read(bare(node, each, answers[each])) for node, (each, _) in named}
        groups.read(filter(None, group_names.values()))

        def facts_of(node: Node, instance_id: str) -> Retirement:
            it = bare(node, instance_id, answers[instance_id])
            ours, pool = it.operation if node.name in holders else None, pools[node.uid]
            triggers = self._watchlist.triggers(node, instance_id, at, health.get(instance_id), ours)
            unfinished = sorted(
                [*triggers, *find_in(waits, node, instance_id)], key=lambda each: each.is_replaced
            )
            it = replace(it, triggers=unfinished, pool=pool, cluster_unwell=unwell)
            if not it.instance or it.instance.is_ending:
                return it
            rivals = self._rivals(node, it.instance, uninitialized)
            it = replace(it, progress=replace(it.progress, pool=str(pool)))
            it = replace(
                it, rivals=rivals, pool_unwell=pool in tripped, rebooted_at=waits.rebooted.get(instance_id)
            )
            if name := group_names[node.uid]:
                it = replace(it, group=groups.found.get(name), group_error=groups.error_for_member(name))
            return self._with_pods(it, is_ours=bool(ours), are_many=len(nodes) > FEW_NODES)

        for node, (instance_id, _) in named:
            try:
                yield DueNode(facts_of(node, instance_id))
            except ApiError as error:
                yield DueNode(bare(node, instance_id, Unknown(error)), error)

    def _with_pods(self, it: Retirement, is_ours: bool, are_many: bool) -> Retirement:
        at, due = it.at, [each for each in it.triggers if each.due <= it.at.now]
        if due and it.operation and it.operation.step == "Draining":
            it = replace(it, drain=self._drainer.progress(it.node, policy_of(it, it.operation, due[0])))
        # An outage can make many Nodes due at once, and none of those can begin.
        may_begin = [each for each in due if not (it.cluster_unwell and each.heeds_cluster_breaker)]
        has_cordoned = is_ours and it.operation and it.operation.step in ("Draining", "Terminating")
        if has_cordoned or all(each.is_forced for each in may_begin):
            return it
        if (stands_until := it.progress.unprotected_until) is None:
            # A roll can queue thousands of Nodes, so theirs are first read at their turn.
            if all(each.is_roll for each in may_begin) and not at.is_preview:
                return it
        elif at.monotonic < stands_until:
            return it
        # The writer looks again before a start, so the server's cache will do while the Node is queued.
        is_cached = are_many if stands_until is None else stands_until > -math.inf
        found = [
            each for each in self._drainer.lookups.contents(it.node, cached=is_cached).protections if each.pod
        ]
        until = at.monotonic + (0.0 if found else UNPROTECTED_FOR)
        return replace(it, protected_pods=found, progress=replace(it.progress, unprotected_until=until))

    def _read_afresh(self, cached: Node, at: Snapshot) -> Node:
        node = self._node_api.get(cached.name)
        if node is None or node.uid != cached.uid or not at.scope.covers(node):
            raise Conflict("the Node has been deleted, replaced or deselected")
        return node

    def _read_health(self, answers: Sequence[Answer]) -> tuple[dict[str, Health], dict[str, ApiError]]:
        """The periodic scans are filtered lists, which can miss an instance. So this asks by instance ID."""
        live = {each.id: each.zone for each in answers if isinstance(each, Instance) and not each.is_ending}
        health, errors = read_in_batches(self._ec2, "health", self._ec2.health, live, MAX_STATUS_IDS)
        left_out = (each for each in live if each not in health)
        return health, {each: NotFound(f"EC2 gave no status for {each}") for each in left_out} | errors

    def _rivals(
        self, node: Node, instance: Instance, uninitialized: Mapping[str, list[str]]
    ) -> tuple[str, ...]:
        """Other Nodes that name the instance, or that have no providerID yet and are named after it."""
        names = {other.name for other in self._nodes.claiming(instance.id)}
        for host in host_names(instance):
            names.update(uninitialized.get(host, ()))
        return tuple(sorted(names - {node.name}))
