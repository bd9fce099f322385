"""The next step for a Node that has a notice. It follows from the Node, so any leader can take it. Pure."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from cloudctl.controllers.interruptions.notice import SPARED_AFTER, Hook
from cloudctl.controllers.interruptions.record import (
    InterruptionRecord,
    RecordedNotice,
    UnusableInterruptionRecord,
)
from cloudctl.controllers.interruptions.settings import InterruptionsConfig
from cloudctl.drain.plan import Drain, DrainMemory, blocking_pods, next_step
from cloudctl.model.durations import format_duration
from cloudctl.model.errors import ApiError
from cloudctl.model.instance import Answer, Instance, Unknown
from cloudctl.model.node import INTERRUPTION_ANNOTATION, Node
from cloudctl.model.pause import PAUSED
from cloudctl.model.pod import Pod

VOLUME_TIMEOUT = 120.0
# How often a Node is looked at: while its pods stop, while a budget refuses one, and otherwise.
BUSY_PERIOD, BLOCKED_PERIOD, IDLE_PERIOD = 1.0, 5.0, 30.0
# A drain whose deadline is this near keeps its pace, however many others there are.
URGENT_WITHIN = 150.0
# A pod must be told to stop this long before its grace period would reach the deadline.
MARGIN = 10.0
# A Node stays Ready for about this long after its instance has gone.
READY_LAG = 60.0
# No instance stops and is back sooner than this after its notice.
QUICKEST_RESTART = 20.0


class InterruptedNodeFacts(NamedTuple):
    node: Node
    record: InterruptionRecord | UnusableInterruptionRecord | None
    # Read only while it `is_draining`.
    pods: Sequence[Pod] | ApiError = ()
    memory: DrainMemory = DrainMemory()
    # Read only once it `depends_on_group`.
    is_leaving: bool | ApiError | None = None


@dataclass(frozen=True)
class InterruptedNodePlan:
    node: Node
    reason: str
    record: InterruptionRecord | None = None
    is_doubtful: bool = False
    cordon: bool = False
    release: bool = False
    evict: tuple[Pod, ...] = ()
    delete: tuple[Pod, ...] = ()
    is_drained: bool = False
    # AWS may not take the instance at all, so a plain pause stops the drain.
    is_optional: bool = False
    is_urgent: bool = False
    # The hooks that need not wait for this Node any longer, each with the reason.
    lets_go: Mapping[Hook, str] = field(default_factory=dict)
    memory: DrainMemory = field(default_factory=DrainMemory)
    look_again_in: float | None = None
    error: ApiError | None = None


def leading_entry(record: InterruptionRecord, now: float) -> RecordedNotice:
    """The notice that sets the pace. A recommendation's deadline is only ours, so any other goes first."""
    return min(
        record.entries, key=lambda each: (not each.stands(now), each.kind == "rebalance", each.deadline)
    )


def is_draining(record: InterruptionRecord, settings: InterruptionsConfig, now: float) -> bool:
    lead = leading_entry(record, now)
    return lead.stands(now) and (lead.kind != "rebalance" or settings.rebalance == "drain")


def may_live_on(node: Node, record: InterruptionRecord, now: float) -> bool:
    """Whether EC2 is worth asking. As a rule the Node is gone before this is true."""
    lead = leading_entry(record, now)
    has_turned_ready = (node.ready_changed or 0.0) > max(
        each.time for each in record.entries
    ) + QUICKEST_RESTART
    return not lead.stands(now) or (node.is_ready and (has_turned_ready or now > lead.deadline + READY_LAG))


def depends_on_group(record: InterruptionRecord, now: float) -> bool:
    """A hook, ours or another tool's, can keep a doomed instance running for hours. Only its group knows."""
    return any(each.hook for each in record.entries) and not any(each.stands(now) for each in record.entries)


def would_free_a_hook(facts: InterruptedNodeFacts, pods: Sequence[Pod], now: float) -> bool:
    """Whether a hook waits for the Node, and none of these pods holds it up."""
    node, record = facts.node, facts.record
    if not (isinstance(record, InterruptionRecord) and any(each.waiting_hook for each in record.entries)):
        return False
    return not blocking_pods(node, pods, _drain_of(record, facts.memory, now), now)


def _drain_of(record: InterruptionRecord, memory: DrainMemory, now: float) -> Drain:
    """A recommendation may have cordoned the Node long before its drain begins."""
    return Drain(max(record.cordoned_at, leading_entry(record, now).time), 0.0, VOLUME_TIMEOUT, memory)


def plan_node(
    facts: InterruptedNodeFacts,
    answer: Answer | None,
    settings: InterruptionsConfig,
    now: float,
    is_paused: bool,
) -> InterruptedNodePlan:
    node, record = facts.node, facts.record
    if record is None:
        return InterruptedNodePlan(
            node, f"the annotation {INTERRUPTION_ANNOTATION} has been removed", release=True
        )
    if isinstance(record, UnusableInterruptionRecord):
        why = f"the annotation {INTERRUPTION_ANNOTATION} {record.why}, so the Node is left as it is"
        return InterruptedNodePlan(node, why, is_doubtful=True)
    if spared := _why_spared(facts, record, answer, now):
        return InterruptedNodePlan(node, spared, record, release=True)
    lead = leading_entry(record, now)
    timed_out = {
        hook: "the drain has not ended within drainTimeout"
        for each in record.entries
        if (hook := each.waiting_hook) and now >= each.deadline
    }
    plan = InterruptedNodePlan(
        node, str(lead), record, lets_go=timed_out, memory=facts.memory, look_again_in=IDLE_PERIOD
    )
    if not lead.stands(now):
        failure = answer.error if isinstance(answer, Unknown) else facts.is_leaving
        until = "its group has finished with it" if facts.is_leaving else "EC2 shows it running"
        error = failure if isinstance(failure, ApiError) else None
        return replace(plan, reason=f"{lead}; the cordon stays until {until}", error=error)
    if not node.unschedulable:
        return replace(
            plan, reason=f"{lead}; the Node is not cordoned", cordon=True, look_again_in=BLOCKED_PERIOD
        )
    if not is_draining(record, settings, now):
        return replace(plan, reason=f"{lead}; cordoned, and not drained")
    if is_paused and lead.kind == "rebalance":
        return replace(plan, reason=f"{lead}; the drain waits, because {PAUSED}")
    is_late = facts.memory.pods_at_start is None and now > lead.deadline
    if is_late and answer is None and may_live_on(node, record, now):
        return replace(plan, reason=f"{lead}; asking EC2 whether the instance is back after a stop")
    if isinstance(facts.pods, ApiError):
        return replace(plan, reason=f"{lead}; cannot list the pods: {facts.pods}", error=facts.pods)
    return _plan_drain(plan, record, facts.pods, settings, now)


def _why_spared(
    facts: InterruptedNodeFacts, record: InterruptionRecord, answer: Answer | None, now: float
) -> str:
    if not (isinstance(answer, Instance) and answer.state == "running"):
        return ""
    # EC2 renews the launch time at each start. The other two times are cut to the second.
    if answer.launched > max(facts.node.created, *(each.time for each in record.entries)) + 1:
        return "the instance is back after a stop"
    may_be_leaving = depends_on_group(record, now) and facts.is_leaving is not False
    if not (may_be_leaving or any(each.stands(now) for each in record.entries)):
        return f"the instance still runs {format_duration(SPARED_AFTER)} after its deadline"
    return ""


def _plan_drain(
    plan: InterruptedNodePlan,
    record: InterruptionRecord,
    pods: Sequence[Pod],
    settings: InterruptionsConfig,
    now: float,
) -> InterruptedNodePlan:
    lead = leading_entry(record, now)
    drain = _drain_of(record, plan.memory, now)
    step = next_step(plan.node, pods, drain, now)
    if not step.waits_for:
        hooks = {hook: "the Node is drained" for each in record.entries if (hook := each.waiting_hook)}
        return replace(plan, reason=f"{lead}; drained", is_drained=True, lets_go=hooks, memory=step.memory)

    # The instance goes at the deadline, so a critical pod cannot wait for the others beyond its last chance.
    running = [pod for pod in blocking_pods(plan.node, pods, drain, now) if pod.gone_by is None]
    last_chances = {pod: lead.deadline - pod.grace_period - MARGIN for pod in running}
    due = [] if lead.kind == "rebalance" else [pod for pod in running if now >= last_chances[pod]]
    refusals = step.memory.refusals
    delete = [
        pod
        for pod in due
        if settings.delete_at_deadline and pod.uid in refusals and refusals[pod.uid].by_budget
    ]
    evict = [pod for pod in dict.fromkeys((*step.evict, *due)) if pod not in delete]
    is_blocked = any(pod.uid in refusals for pod in evict)
    period = BLOCKED_PERIOD if is_blocked or not step.pods else BUSY_PERIOD
    coming = [when - now for when in (*last_chances.values(), *(each.deadline for each in record.entries))]
    return replace(
        plan,
        reason=f"{lead}; waiting for {step.waits_for}",
        evict=tuple(evict),
        delete=tuple(delete),
        is_optional=lead.kind == "rebalance",
        is_urgent=lead.kind != "rebalance" and lead.deadline - now < URGENT_WITHIN,
        memory=step.memory,
        look_again_in=min((period, *(each for each in coming if each > 0))),
    )
