"""Plans all that follows a cordon, for one instance: its Nodes and its hooks. Pure."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from cloudctl.controllers.interruptions.intake import is_expired
from cloudctl.controllers.interruptions.notice import Fate, Hook, Notice
from cloudctl.controllers.interruptions.plan import InterruptedNodeFacts, InterruptedNodePlan, plan_node
from cloudctl.model.errors import ApiError
from cloudctl.model.instance import Answer, Instance, Unknown
from cloudctl.model.possible_nodes import PossibleNode, could_be
from cloudctl.model.tag_rules import clusters_named
from cloudctl.runtime.snapshot import Snapshot


class InterruptionFacts(NamedTuple):
    nodes: Sequence[InterruptedNodeFacts]  # those with traces of a notice
    claimants: int  # how many Nodes name the instance, selected or not
    nodeless: Sequence[Notice] = ()  # the notices with a hook, if none does
    ended: Collection[Hook] = ()
    answer: Answer | None = None  # None if EC2 has not been asked
    # These two matter only if no Node names the instance.
    possible_nodes: Sequence[PossibleNode] = ()
    cache_may_lag: bool = False


class HookPlan(NamedTuple):
    hook: Hook
    reason: str
    complete: bool = False
    # Set once nothing more is to be done for the hook.
    fate: Fate | None = None
    error: ApiError | None = None
    # It waits for a Node that could be the instance, and that nothing drains.
    is_stuck: bool = False


class InterruptionPlan(NamedTuple):
    nodes: Sequence[InterruptedNodePlan]
    hooks: Sequence[HookPlan]

    @property
    def error(self) -> ApiError | None:
        errors = [each.error for each in self.nodes] + [each.error for each in self.hooks]
        return next(filter(None, errors), None)


def plan_instance(facts: InterruptionFacts, at: Snapshot) -> InterruptionPlan:
    settings = at.config.interruptions
    nodes = [plan_node(each, facts.answer, settings, at.now, at.pause is not None) for each in facts.nodes]
    let_go = {each.hook: "the instance has no Node" for each in facts.nodeless if each.hook}
    # A kubelet can name another Node's instance, so a hook waits for every Node that names its instance.
    if nodes and len(nodes) == facts.claimants:
        let_go = {
            hook: why for hook, why in nodes[0].lets_go.items() if all(hook in each.lets_go for each in nodes)
        }
    plans = {hook: _plan_hook(hook, why, facts.answer, at.scope.cluster_name) for hook, why in let_go.items()}
    if facts.nodeless:
        plans |= {hook: _unless_it_has_a_node(each, facts) for hook, each in plans.items() if each.complete}
    for each in facts.nodeless:
        if each.hook and is_expired(each, settings, at.now):
            plans[each.hook] = HookPlan(
                each.hook, f"{each.hook} is left, since it is too old", fate="expired"
            )
    plans |= {hook: HookPlan(hook, f"{hook} has ended", fate="completed") for hook in facts.ended}
    return InterruptionPlan(nodes, list(plans.values()))


def _unless_it_has_a_node(completion: HookPlan, facts: InterruptionFacts) -> HookPlan:
    hook = completion.hook
    if facts.possible_nodes:
        doubt = could_be(facts.nodeless[0].instance_id, facts.possible_nodes)
        reason = (
            f"{hook} is not completed, since {doubt}. Its providerID does not name the instance, so drain it "
            "yourself, or delete it if it is dead"
        )
        return HookPlan(hook, reason, is_stuck=True)
    if facts.cache_may_lag:
        return HookPlan(hook, f"{hook} waits, since the list of Nodes may be out of date")
    return completion


def _plan_hook(hook: Hook, why: str, answer: Answer | None, cluster_name: str) -> HookPlan:
    """Only the instance's tag shows that it is ours: a message or a providerID can name any instance."""
    if answer is None:
        return HookPlan(hook, f"{why}; {hook} waits for EC2's answer")
    if isinstance(answer, Unknown):
        return HookPlan(hook, f"{why}; {hook} waits, since EC2 gave no answer", error=answer.error)
    if not cluster_name:
        return HookPlan(hook, f"{why}; {hook} waits until the cluster's name is known")
    if not isinstance(answer, Instance):
        # EC2 says that of a new instance too, and of every instance in the wrong account.
        return HookPlan(hook, f"{why}; {hook} waits, since EC2 does not know the instance")
    if cluster_name not in clusters_named(answer.tags):
        return HookPlan(hook, f"{hook} is left, since the instance lacks this cluster's tag", fate="not_ours")
    return HookPlan(hook, f"{why}, so {hook} is completed", complete=True)
