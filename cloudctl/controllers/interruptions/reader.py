"""Reads what the plan needs for the instances of a batch."""

from collections.abc import Mapping

from cloudctl.controllers.interruptions.batch import InstanceFacts
from cloudctl.controllers.interruptions.hooks import Hooks
from cloudctl.controllers.interruptions.inbox import Inbox
from cloudctl.controllers.interruptions.instances import InstanceReader
from cloudctl.controllers.interruptions.nodes import InterruptedNodes
from cloudctl.controllers.interruptions.plan import NodeFacts, is_draining, may_live_on, would_free_a_hook
from cloudctl.controllers.interruptions.record import Record, has_traces, record_on
from cloudctl.drain.plan import DrainMemory
from cloudctl.kube.pods import PodApi
from cloudctl.model.errors import ApiError
from cloudctl.runtime.snapshot import Snapshot
from cloudctl.runtime.threads import in_parallel


class FactReader:
    def __init__(
        self, nodes: InterruptedNodes, pods: PodApi, inbox: Inbox, hooks: Hooks, instances: InstanceReader
    ) -> None:
        self._nodes = nodes
        self._pods = pods
        self._inbox = inbox
        self._hooks = hooks
        self._instances = instances

    def read(
        self, drains: Mapping[str, Mapping[str, DrainMemory]], at: Snapshot, is_burst: bool
    ) -> dict[str, InstanceFacts]:
        """`drains` has what is remembered for each instance's Nodes, by their names."""
        facts: dict[str, InstanceFacts] = {}
        zones: dict[str, str] = {}  # of the instances that EC2 is to be asked about
        for_state: set[str] = set()
        for instance_id, memories in drains.items():
            claimants = self._nodes.claiming(instance_id)
            nodeless = [] if claimants else [each.notice for each in self._inbox.of(instance_id)]
            hooks = [each.hook for each in nodeless if each.hook]
            zones |= {instance_id: ""} if hooks else {}
            nodes = []
            for node, named in at.scope.covered(filter(has_traces, claimants)):
                record = record_on(node, instance_id)
                nodes.append(NodeFacts(node, record, memory=memories.get(node.name, DrainMemory())))
                if isinstance(record, Record):
                    hooks += filter(None, (each.waiting_hook for each in record.entries))
                    for_state |= {instance_id} if may_live_on(node, record, at.now) else set()
                    zones |= dict([named]) if hooks or instance_id in for_state else {}
            ended = [hook for hook in hooks if self._hooks.has_ended(instance_id, hook)]
            facts[instance_id] = InstanceFacts(nodes, len(claimants), nodeless, ended)

        def with_pods(each: NodeFacts) -> NodeFacts:
            try:
                pods = self._pods.on_node(each.node.name, cached=is_burst)
                # A pod that the cache lacks is evicted at the next look, but a completed hook is final.
                if is_burst and would_free_a_hook(each, pods, at.now):
                    pods = self._pods.on_node(each.node.name)
                return each._replace(pods=pods)
            except ApiError as error:
                return each._replace(pods=error)

        draining = [
            each
            for known in facts.values()
            for each in known.nodes
            if isinstance(each.record, Record) and is_draining(each.record, at.config.interruptions, at.now)
        ]
        listed = {each.node.name: each for each in in_parallel(with_pods, draining)}
        answers = self._instances.answers(zones, for_state, at)
        return {
            instance_id: known._replace(
                nodes=[listed.get(each.node.name, each) for each in known.nodes],
                answer=answers.get(instance_id),
            )
            for instance_id, known in facts.items()
        }
