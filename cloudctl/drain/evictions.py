"""Evicts pods."""

import re
from collections.abc import Collection

from cloudctl.drain.plan import EvictionRefusal
from cloudctl.kube.events import Reporter
from cloudctl.kube.pods import PodApi
from cloudctl.model.errors import Denied, Invalid, Throttled, Unavailable
from cloudctl.model.node import Node
from cloudctl.model.pod import Pod

# The API server names the budget, and tells of a pod with two, only in its message.
_BUDGET = re.compile(r"The disruption budget (\S+) ")
_TWO_BUDGETS = "more than one PodDisruptionBudget"


def try_eviction(
    api: PodApi,
    node: Node,
    pod: Pod,
    reporter: Reporter,
    refused_before: Collection[str],
    announce: bool = True,
) -> EvictionRefusal | None:
    """Returns why it was refused, if it was."""
    try:
        if api.evict(pod) and announce:
            reporter.say(node, "PodEvicted", f"evicted pod {pod}", occasion=pod.uid)
    except (Throttled, Unavailable, Denied, Invalid) as error:
        # A budget answers 429, and two budgets on one pod a lasting 500. The drain's deadline ends both.
        # A budget's count of healthy pods keeps changing, so only its name is kept.
        budget = _BUDGET.search(str(error))
        why = f"the disruption budget {budget[1]} does not allow it" if budget else str(error)[:300]
        if pod.uid not in refused_before:
            reporter.say(node, "EvictionBlocked", f"pod {pod}: {why}", warning=True, occasion=pod.uid)
        return EvictionRefusal(why, by_budget=bool(budget) or _TWO_BUDGETS in why)
    return None
