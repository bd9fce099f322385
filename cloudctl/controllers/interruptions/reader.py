"""Reads what the plan needs for the instances of a batch."""

from collections.abc import Mapping
from functools import partial

from cloudctl.controllers.interruptions.batch import InterruptionFacts
from cloudctl.controllers.interruptions.hooks import Hooks
from cloudctl.controllers.interruptions.inbox import Inbox
from cloudctl.controllers.interruptions.instances import InstanceQuery, InstanceReader
from cloudctl.controllers.interruptions.nodes import InterruptedNodes
from cloudctl.controllers.interruptions.plan import (
    InterruptedNodeFacts,
    depends_on_group,
    is_draining,
    may_live_on,
    would_free_a_hook,
)
from cloudctl.controllers.interruptions.record import InterruptionRecord, has_traces, record_on
from cloudctl.drain.plan import DrainMemory
from cloudctl.kube.node_cache import NodeCache
from cloudctl.kube.pods import PodApi
from cloudctl.model.errors import ApiError
from cloudctl.model.instance import Instance
from cloudctl.model.tag_rules import clusters_named
from cloudctl.runtime.snapshot import Snapshot
from cloudctl.runtime.threads import in_parallel


class InterruptionReader:
    def __init__(
        self,
        cache: NodeCache,
        nodes: InterruptedNodes,
        pods: PodApi,
        inbox: Inbox,
        hooks: Hooks,
        instances: InstanceReader,
    ) -> None:
        self._cache = cache
        self._nodes = nodes
        self._pods = pods
        self._inbox = inbox
        self._hooks = hooks
        self._instances = instances

    def read(
        self, drains: Mapping[str, Mapping[str, DrainMemory]], at: Snapshot, is_burst: bool
    ) -> dict[str, InterruptionFacts]:
        """`drains` has what is remembered for each instance's Nodes, by their names."""
        known = {
            instance_id: self._from_memory(instance_id, drains[instance_id], at) for instance_id in drains
        }
        readings = self._instances.latest({each: asked for each, (_, asked) in known.items() if asked}, at)
        draining = [
            each
            for facts, _ in known.values()
            for each in facts.nodes
            if isinstance(each.record, InterruptionRecord)
            and is_draining(each.record, at.config.interruptions, at.now)
        ]
        listed = {
            each.node.name: each for each in in_parallel(partial(self._with_pods, is_burst, at.now), draining)
        }
        # The queue gets the whole account's hooks, and an instance that is ending has no pods to lose.
        unclaimed = [
            answer
            for each, (answer, _, _) in readings.items()
            if known[each][0].nodeless
            and isinstance(answer, Instance)
            and not answer.is_ending
            and at.scope.cluster_name in clusters_named(answer.tags)
        ]
        possible = self._cache.possible_nodes(unclaimed)
        whole = {}
        for instance_id, (facts, _) in known.items():
            answer, is_leaving, is_current = readings.get(instance_id) or (None, None, None)
            whole[instance_id] = facts._replace(
                nodes=[
                    listed.get(each.node.name, each)._replace(is_leaving=is_leaving) for each in facts.nodes
                ],
                answer=answer,
                possible_nodes=possible.get(instance_id, ()),
                cache_may_lag=not is_current,
            )
        return whole

    def _from_memory(
        self, instance_id: str, memories: Mapping[str, DrainMemory], at: Snapshot
    ) -> tuple[InterruptionFacts, InstanceQuery | None]:
        claimants = self._nodes.claiming(instance_id)
        nodeless = [] if claimants else [each.notice for each in self._inbox.of(instance_id)]
        hooks = [each.hook for each in nodeless if each.hook]
        nodes, question = [], InstanceQuery(of_cache=not claimants)
        for node, (_, zone) in at.scope.covered(filter(has_traces, claimants)):
            record = record_on(node, instance_id)
            nodes.append(InterruptedNodeFacts(node, record, memory=memories.get(node.name, DrainMemory())))
            if isinstance(record, InterruptionRecord):
                hooks += filter(None, (each.waiting_hook for each in record.entries))
                question = InstanceQuery(
                    zone,
                    question.of_state or may_live_on(node, record, at.now),
                    question.of_group or depends_on_group(record, at.now),
                )
        ended = [hook for hook in hooks if self._hooks.has_ended(instance_id, hook)]
        return InterruptionFacts(
            nodes, len(claimants), nodeless, ended
        ), question if hooks or question.of_state else None

    def _with_pods(self, cached: bool, now: float, facts: InterruptedNodeFacts) -> InterruptedNodeFacts:
        try:
            pods = self._pods.on_node(facts.node.name, cached=cached)
            # A pod that the cache lacks is evicted at the next look, but a completed hook is final.
            if cached and would_free_a_hook(facts, pods, now):
                pods = self._pods.on_node(facts.node.name)
            return facts._replace(pods=pods)
        except ApiError as error:
            return facts._replace(pods=error)
