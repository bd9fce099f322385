"""The next step for a Node that has a notice. It follows from the Node, so any leader can take it. Pure."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from cloudctl.controllers.interruptions.hooks.left import why_left
from cloudctl.controllers.interruptions.membership import Membership
from cloudctl.controllers.interruptions.notice import EKS_HOOK, SPARED_AFTER, Hook
from cloudctl.controllers.interruptions.outcomes import DrainReport, report_of
from cloudctl.controllers.interruptions.record import InterruptionRecord, UnusableInterruptionRecord
from cloudctl.controllers.interruptions.settings import InterruptionsConfig
from cloudctl.drain.cordon import EXCLUSION_LABEL
from cloudctl.drain.policy import DrainPolicy
from cloudctl.drain.progress import DrainProgress
from cloudctl.drain.steps import DrainStage, DrainStep, next_step, some
from cloudctl.model.durations import format_duration
from cloudctl.model.errors import ApiError
from cloudctl.model.instance import Answer, Instance, Unknown
from cloudctl.model.node import INTERRUPTION_ANNOTATION, Node
from cloudctl.model.pause import PAUSED
from cloudctl.model.pod import Pod

# How often a Node is looked at: while it drains, while its group is asked about it, and otherwise.
BUSY_PERIOD, GROUP_PERIOD, IDLE_PERIOD = 5.0, 10.0, 30.0
# A Node stays Ready for about this long after its instance has gone.
READY_LAG = 60.0
# No instance stops and is back sooner than this after its notice.
QUICKEST_RESTART = 20.0
# A drain gets this long, even if its deadline has passed already or its kubelet is silent.
LEAST_TIME = 15.0


class InterruptedNodeFacts(NamedTuple):
    node: Node
    record: InterruptionRecord | UnusableInterruptionRecord | None
    progress: DrainProgress = DrainProgress()
    is_under_way: bool = False  # this leader has begun its drain
    answer: Answer | None = None  # None if EC2 has not been asked
    membership: Membership = Membership()  # asked only once it `depends_on_group`


@dataclass(frozen=True)
class InterruptedNodePlan:
    node: Node
    reason: str
    record: InterruptionRecord | None = None
    is_doubtful: bool = False
    cordon: bool = False
    release: bool = False
    policy: DrainPolicy | None = None  # None stops the drain
    # What the Drainer does next, for those who only describe.
    pods_to_move: tuple[Pod, ...] = ()
    report: DrainReport | None = None
    # Our hooks that need not wait for this Node any longer, each with the reason.
    lets_go: Mapping[Hook, str] = field(default_factory=dict)
    others_hooks: tuple[Hook, ...] = ()
    period: float | None = None
    changes_in: float | None = None  # by time alone
    error: ApiError | None = None


def policy_of(record: InterruptionRecord, settings: InterruptionsConfig, now: float) -> DrainPolicy | None:
    lead = record.lead(now)
    if not (lead.stands(now) and record.asks_for_drain(settings, now)):
        return None
    if lead.kind == "rebalance":
        return DrainPolicy(lead.deadline, spares_protected=True, recorded_in=INTERRUPTION_ANNOTATION)
    return DrainPolicy(
        lead.deadline,
        is_taken=True,
        deletes_at_deadline=settings.delete_at_deadline,
        confirms=bool(record.waiting_hooks(settings)),
        recorded_in=INTERRUPTION_ANNOTATION,
    )


def may_live_on(node: Node, record: InterruptionRecord, now: float) -> bool:
    """Whether EC2 is worth asking. As a rule the Node is gone before this is true."""
    lead, latest = record.lead(now), max(each.time for each in record.entries)
    has_turned_ready = (node.ready_changed or 0.0) > latest + QUICKEST_RESTART
    return not lead.stands(now) or (node.is_ready and (has_turned_ready or now > lead.deadline + READY_LAG))


def depends_on_group(record: InterruptionRecord, settings: InterruptionsConfig, now: float) -> bool:
    """After our hooks, another's can keep a doomed instance running for hours, or it can serve again."""
    ours = record.waiting_hooks(settings)
    has_other_grounds = any(not each.hook or each.hook in ours for each in record.standing(now))
    return any(each.hook for each in record.entries) and not has_other_grounds


def plan_node(
    facts: InterruptedNodeFacts, settings: InterruptionsConfig, now: float, is_paused: bool
) -> InterruptedNodePlan:
    node, record = facts.node, facts.record
    if record is None:
        why = f"the annotation {INTERRUPTION_ANNOTATION} has been removed"
        return InterruptedNodePlan(node, why, release=True)
    if isinstance(record, UnusableInterruptionRecord):
        why = f"the annotation {INTERRUPTION_ANNOTATION} {record.why}, so the Node is left as it is"
        return InterruptedNodePlan(node, why, is_doubtful=True)
    if spared := _why_spared(facts, record, settings, now):
        return InterruptedNodePlan(node, spared, record, release=True)

    plan = _plan_hold(facts, record, settings, now, is_paused)
    death, hooks = _death_of(facts, record, now), record.waiting_hooks(settings)
    late = {hook: "the drain has not ended by its deadline" for hook, end in hooks.items() if now >= end}
    standing = (each.hook for each in record.standing(now) if each.hook)
    others = tuple(hook for hook in standing if hook.name != EKS_HOOK and not settings.owns_hook(hook.name))
    asks_group = depends_on_group(record, settings, now) and record.standing(now)
    coming = (_silent_from(node, record), _ends_at(record, now), *hooks.values())
    return replace(
        plan,
        reason="; ".join((str(record.lead(now)), plan.reason, *map(why_left, others))),
        lets_go=late | dict.fromkeys(hooks if death else (), death) | dict(plan.lets_go),
        others_hooks=others,
        period=plan.period or (GROUP_PERIOD if asks_group else IDLE_PERIOD),
        changes_in=min((each - now for each in coming if each and each > now), default=None),
    )


def report_on_deleted(
    facts: InterruptedNodeFacts, settings: InterruptionsConfig, now: float
) -> DrainReport | None:
    record = facts.record
    if not isinstance(record, InterruptionRecord) or record.outcome:
        return None
    if not (policy := policy_of(record, settings, now)):
        return None
    if facts.progress.pods is None:
        return DrainReport("incomplete", "the Node was deleted before its pods could be listed")
    return report_of(_step_of(facts, policy, now), facts.progress, "the Node was deleted")


def _why_spared(
    facts: InterruptedNodeFacts, record: InterruptionRecord, settings: InterruptionsConfig, now: float
) -> str:
    answer = facts.answer
    if not (isinstance(answer, Instance) and answer.state == "running"):
        return ""
    if any(now < deadline for deadline in record.waiting_hooks(settings).values()):
        return ""
    # EC2 renews the launch time at each start. The other two times are cut to the second.
    if answer.launched > max(facts.node.created, *(each.time for each in record.entries)) + 1:
        return "the instance is back after a stop"
    if depends_on_group(record, settings, now):
        if facts.membership.stays:
            return "its group has the instance in service"
        if facts.membership.standing != "unlisted":
            return ""
    if not record.standing(now):
        return f"the instance still runs {format_duration(SPARED_AFTER)} after its deadline"
    return ""


def _plan_hold(
    facts: InterruptedNodeFacts,
    record: InterruptionRecord,
    settings: InterruptionsConfig,
    now: float,
    is_paused: bool,
) -> InterruptedNodePlan:
    node, lead, policy = facts.node, record.lead(now), policy_of(record, settings, now)
    if not lead.stands(now):
        is_leaving = facts.membership.standing == "leaving"
        until = "its group has finished with it" if is_leaving else "EC2 shows it running"
        error = facts.answer.error if isinstance(facts.answer, Unknown) else facts.membership.error
        return InterruptedNodePlan(node, f"the cordon stays until {until}", record, error=error)
    is_late = not facts.is_under_way and now > lead.deadline
    if policy and is_late and facts.answer is None and may_live_on(node, record, now):
        return InterruptedNodePlan(node, "asking EC2 whether the instance is back after a stop", record)
    if not node.unschedulable:
        why = "the Node is not cordoned"
        return InterruptedNodePlan(node, why, record, cordon=True, policy=policy, period=BUSY_PERIOD)
    if not policy:
        return InterruptedNodePlan(node, "cordoned, and not drained", record)
    if is_paused and not policy.is_taken:
        return InterruptedNodePlan(node, f"the drain waits, because {PAUSED}", record, policy=policy)

    step = _step_of(facts, policy, now)
    end = _death_of(facts, record, now) if now >= record.cordoned_at + LEAST_TIME else ""
    if policy.is_taken and now >= _ends_at(record, now):
        end = end or "the deadline passed"
    has_outcome = step.is_drained or (end and facts.progress.pods is not None)
    return InterruptedNodePlan(
        node,
        "drained" if step.is_drained else f"waiting for {step.waits_for}",
        record,
        # The config may have asked only for a cordon when the recommendation came.
        cordon=not (policy.is_taken or facts.is_under_way or EXCLUSION_LABEL in node.labels),
        policy=policy,
        pods_to_move=(*step.evict, *step.delete),
        report=report_of(step, facts.progress, end) if has_outcome and not record.outcome else None,
        lets_go=dict.fromkeys(
            record.waiting_hooks(settings) if step.is_drained else (), "the Node is drained"
        ),
        period=None if step.is_drained else BUSY_PERIOD,
    )


def _step_of(facts: InterruptedNodeFacts, policy: DrainPolicy, now: float) -> DrainStep:
    """A drain does not wait for a silent kubelet. But its evicted pods may still run, and have not left."""
    progress = facts.progress
    step = next_step(facts.node, progress, policy, now)
    if facts.node.ready != "Unknown":
        return step
    stopping = (pod for pod in progress.pods or () if pod.is_movable and pod.gone_by is not None)
    pods = tuple(sorted((*step.pods, *stopping), key=str))
    if pods and step.is_drained:
        return DrainStep(DrainStage.PODS, f"pod {some([*map(str, pods)])}, whose kubelet is silent", pods)
    return step._replace(pods=pods)


def _ends_at(record: InterruptionRecord, now: float) -> float:
    lead = record.lead(now)
    return max(lead.deadline, max(lead.time, record.cordoned_at) + LEAST_TIME)


def _silent_from(node: Node, record: InterruptionRecord) -> float | None:
    """From then on, a Node that is Unknown counts as dead."""
    return (
        max(node.ready_changed or 0.0, record.cordoned_at) + LEAST_TIME if node.ready == "Unknown" else None
    )


def _death_of(facts: InterruptedNodeFacts, record: InterruptionRecord, now: float) -> str:
    """Why no pod on the Node can gain from more time. Empty if one can."""
    answer = facts.answer
    if isinstance(answer, Instance) and (answer.is_ending or answer.state in ("stopping", "stopped")):
        return f"the instance was {answer.state}"
    silent_from = _silent_from(facts.node, record)
    return "the Node's kubelet fell silent" if silent_from is not None and now >= silent_from else ""
