"""Gathers what the plan needs for the instances of a batch. In the daemon it makes no call."""

from collections.abc import Collection, Mapping, Sequence

from cloudctl.aws.autoscaling import AutoScaling
from cloudctl.controllers.interruptions.batch import InterruptionFacts
from cloudctl.controllers.interruptions.hooks.calls import PERIOD, EndedHooks, WaitingHook
from cloudctl.controllers.interruptions.instances import InstanceQuery, InstanceReader
from cloudctl.controllers.interruptions.intake.inbox import Inbox
from cloudctl.controllers.interruptions.membership import Membership, MembershipReader
from cloudctl.controllers.interruptions.nodes import InterruptedNodes
from cloudctl.controllers.interruptions.plan import (
    GROUP_PERIOD,
    InterruptedNodeFacts,
    depends_on_group,
    may_live_on,
    policy_of,
)
from cloudctl.controllers.interruptions.record import InterruptionRecord, has_traces, record_on
from cloudctl.controllers.spec import Dependencies
from cloudctl.model.instance import Instance
from cloudctl.model.node import Node
from cloudctl.model.tag_rules import clusters_named
from cloudctl.runtime.queue import WorkQueue
from cloudctl.runtime.snapshot import LiveConfig, Snapshot
from cloudctl.runtime.sources import Source, Timer
from cloudctl.runtime.threads import PARALLEL_WRITES, in_parallel


class InterruptionReader:
    def __init__(
        self,
        given: Dependencies,
        autoscaling: AutoScaling,
        nodes: InterruptedNodes,
        inbox: Inbox,
        ended: EndedHooks,
        memberships: MembershipReader,
    ) -> None:
        self._cache, self._drainer = given.informers.node_cache, given.drainer
        self._nodes = nodes
        self._inbox = inbox
        self._ended = ended
        self._memberships = memberships
        # Anyone's messages can name instances with no Node, so reads of those must delay no Node's hook.
        self._with_node = InstanceReader(given.ec2, autoscaling, given.informers.nodes)
        self._without_node = InstanceReader(given.ec2, autoscaling, given.informers.nodes)

    def timers(self, queue: WorkQueue, live: LiveConfig) -> list[Source]:
        readers = self._with_node, self._without_node, self._memberships
        return [Timer(queue, live, PERIOD, each.read) for each in readers]

    def forget_state(self, instance_id: str) -> None:
        self._with_node.forget(instance_id)
        self._without_node.forget(instance_id)

    def forget_group(self, instance_id: str) -> None:
        self._memberships.forget(instance_id)

    def read(
        self, last_seen: Mapping[str, Sequence[Node]], under_way: Collection[str], at: Snapshot
    ) -> dict[str, InterruptionFacts]:
        """`last_seen` has each instance's Nodes at the last look. `under_way` has UIDs."""

        def from_memory(instance_id: str) -> InterruptionFacts:
            return self._from_memory(instance_id, last_seen[instance_id], under_way, at)

        gathered = in_parallel(from_memory, list(last_seen), PARALLEL_WRITES if at.is_preview else 1)
        known = dict(zip(last_seen, gathered, strict=True))
        settings = at.config.interruptions
        in_doubt = (
            each
            for each, facts in known.items()
            if any(depends_on_group(record, settings, at.now) for _, record in _with_records(facts))
        )
        groups = self._memberships.latest(dict.fromkeys(in_doubt, ()), GROUP_PERIOD / 2, at)
        with_node = {
            each: question
            for each, facts in known.items()
            if (question := _question(facts, groups.get(each, Membership()), at))
        }
        without_node = {
            each: InstanceQuery(
                of_cache=True,
                groups={
                    one.notice.hook.group for one in facts.nodeless if one.notice.hook and not one.is_ours
                },
            )
            for each, facts in known.items()
            if facts.nodeless
        }
        readings = {**self._with_node.latest(with_node, at), **self._without_node.latest(without_node, at)}
        # The queue gets the whole account's hooks, and an instance that is ending has no pods to lose.
        unclaimed = [
            answer
            for each in without_node.keys() & readings.keys()
            if isinstance(answer := readings[each].answer, Instance)
            if not answer.is_ending and at.scope.cluster_name in clusters_named(answer.tags)
        ]
        possible = self._cache.possible_nodes(unclaimed)
        whole = {}
        for each, facts in known.items():
            reading, membership = readings.get(each), groups.get(each, Membership())
            state = reading.answer if reading else None
            nodes = [one._replace(answer=state, membership=membership) for one in facts.nodes]
            whole[each] = facts._replace(nodes=nodes, reading=reading, possible_nodes=possible.get(each, ()))
        return whole

    def _from_memory(
        self, instance_id: str, last_seen: Sequence[Node], under_way: Collection[str], at: Snapshot
    ) -> InterruptionFacts:
        settings, claimants = at.config.interruptions, self._nodes.claiming(instance_id)

        def facts_of(node: Node) -> InterruptedNodeFacts:
            facts = InterruptedNodeFacts(
                node, record_on(node, instance_id), is_under_way=node.uid in under_way
            )
            record = facts.record
            policy = policy_of(record, settings, at.now) if isinstance(record, InterruptionRecord) else None
            return facts._replace(progress=self._drainer.progress(node, policy)) if policy else facts

        present = {node.uid for node in claimants}
        facts = InterruptionFacts(
            [facts_of(node) for node in claimants if has_traces(node) and at.scope.covers(node)],
            len(claimants),
            deleted=[facts_of(node) for node in last_seen if node.uid not in present],
            nodeless=[] if claimants else [each for each in self._inbox.of(instance_id) if each.notice.hook],
        )
        hooks = [hook for _, record in _with_records(facts) for hook in record.waiting_hooks(settings)]
        hooks += (each.notice.hook for each in facts.nodeless if each.notice.hook)
        return facts._replace(ended=[each for each in hooks if WaitingHook(instance_id, each) in self._ended])


def _with_records(facts: InterruptionFacts) -> list[tuple[InterruptedNodeFacts, InterruptionRecord]]:
    return [(each, each.record) for each in facts.nodes if isinstance(each.record, InterruptionRecord)]


def _question(facts: InterruptionFacts, membership: Membership, at: Snapshot) -> InstanceQuery | None:
    """A drain that goes well needs nothing from EC2 but the tags, and those only for a hook."""
    recorded = _with_records(facts)
    has_hook = any(record.waiting_hooks(at.config.interruptions) for _, record in recorded)
    of_state = membership.stays or any(
        each.progress.refusals or may_live_on(each.node, record, at.now) for each, record in recorded
    )
    zones = (named.zone for _, named in at.scope.covered(each.node for each, _ in recorded))
    return InstanceQuery(next(zones, ""), of_state) if has_hook or of_state else None
