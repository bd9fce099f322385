"""Plans all that follows a cordon, for one instance: its Nodes and its hooks. Pure."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from cloudctl.controllers.interruptions.hooks.plan import HookPlan, plan_completion, plan_without_node
from cloudctl.controllers.interruptions.instances import InstanceReading
from cloudctl.controllers.interruptions.intake.inbox import PendingNotice
from cloudctl.controllers.interruptions.notice import Hook
from cloudctl.controllers.interruptions.outcomes import DrainReport
from cloudctl.controllers.interruptions.plan import (
    InterruptedNodeFacts,
    InterruptedNodePlan,
    plan_node,
    report_on_deleted,
)
from cloudctl.model.errors import ApiError
from cloudctl.model.possible_nodes import PossibleNode
from cloudctl.runtime.snapshot import Snapshot


class InterruptionFacts(NamedTuple):
    nodes: Sequence[InterruptedNodeFacts]  # those with traces of a notice
    claimants: int  # how many Nodes name the instance, selected or not
    deleted: Sequence[InterruptedNodeFacts] = ()  # since the last look
    ended: Collection[Hook] = ()
    reading: InstanceReading | None = None
    # These two matter only if no Node names the instance.
    nodeless: Sequence[PendingNotice] = ()
    possible_nodes: Sequence[PossibleNode] = ()


class InterruptionPlan(NamedTuple):
    nodes: Sequence[InterruptedNodePlan]
    hooks: Sequence[HookPlan]
    deleted: Sequence[tuple[InterruptedNodeFacts, DrainReport | None]]

    @property
    def error(self) -> ApiError | None:
        errors = [each.error for each in self.nodes] + [each.error for each in self.hooks]
        return next(filter(None, errors), None)


def plan_instance(facts: InterruptionFacts, at: Snapshot) -> InterruptionPlan:
    settings = at.config.interruptions
    nodes = [plan_node(each, settings, at.now, at.pause is not None) for each in facts.nodes]
    hooks = {
        hook: plan_without_node(hook, each, facts.reading, facts.possible_nodes, at)
        for each in facts.nodeless
        if (hook := each.notice.hook)
    }
    # A kubelet can name another Node's instance, so a hook waits for every Node that names its instance.
    if nodes and len(nodes) == facts.claimants:
        hooks = {
            hook: plan_completion(hook, why, facts.reading, True, at.scope.cluster_name)
            for hook, why in nodes[0].lets_go.items()
            if all(hook in each.lets_go for each in nodes)
        }
    hooks |= {hook: HookPlan(hook, f"{hook} has ended", fate="completed") for hook in facts.ended}
    deleted = [(each, report_on_deleted(each, settings, at.now)) for each in facts.deleted]
    return InterruptionPlan(nodes, list(hooks.values()), deleted)
