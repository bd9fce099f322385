"""The next step of a retirement. Pure.

Others can edit the `Retiring` condition, so it never causes a cordon, an eviction or a termination. These
rules read it only to keep it as it is, or to clean up after a retirement.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from cloudctl.controllers.name_reuse import outlives_instance
from cloudctl.controllers.retirement.checks import refusal
from cloudctl.controllers.retirement.condition import REFUSED
from cloudctl.controllers.retirement.operation import Operation, Unusable, saved_operation
from cloudctl.controllers.retirement.settings import RetirementConfig
from cloudctl.controllers.retirement.stall import Stall, why_timed_out
from cloudctl.controllers.retirement.triggers import (
    BY_OPERATOR,
    Trigger,
    is_forced,
    is_requested,
    may_retire_unasked,
)
from cloudctl.drain import cordon
from cloudctl.drain.plan import Drain, DrainMemory, DrainStep, describe_wait, next_step
from cloudctl.model.instance import Answer, Instance, Unknown
from cloudctl.model.node import DO_NOT_RETIRE_ANNOTATION, Condition, Node, is_true
from cloudctl.model.pause import PAUSED, Span, time_paused
from cloudctl.model.pod import Pod
from cloudctl.model.scope import Scope
from cloudctl.model.timestamps import format_time

Action = Literal["begin", "cordon", "evict", "terminate", "follow", "finish", "fail", "withdraw", "erase"]
ERASING: tuple[Action, ...] = ("finish", "fail", "withdraw", "erase")
# How far the clock of an earlier leader may have been ahead of ours.
CLOCK_SKEW = 300.0
# A call can take 30 s, and an instance's state can lag it. Only a read from this much later shows that a
# terminate call with no clear answer did not land.
CALL_SETTLES_AFTER = 90.0


@dataclass(frozen=True)
class NodeFacts:
    instance_id: str
    answer: Answer
    triggers: Sequence[Trigger] = ()  # the automatic ones, also those that are not due yet
    rivals: tuple[str, ...] = ()
    pods: tuple[Pod, ...] = ()  # read only while draining, and when an automatic trigger is due
    pool: str = ""
    cluster_unwell: bool = False
    pool_unwell: bool = False
    next_window: float | None = None  # None while one is open
    paused_times: Sequence[Span] = ()
    control_plane_objection: str | None = None
    # This leader began the Node's retirement, or found it under way when it took over.
    holds_slot: bool = False
    slot_free: bool = True
    no_slot_because: str = ""
    # The retirement needs a stored wait for its replacement, and why those cannot be read.
    waits_unknown: str = ""
    backing_off: bool = False
    # EC2 has said "terminated", which is final whatever a lagging read says later.
    seen_terminated: bool = False
    drain: DrainMemory = field(default_factory=DrainMemory)
    stall: Stall = field(default_factory=Stall)


@dataclass(frozen=True)
class RetirementPlan:
    reason: str
    condition: Condition | None
    action: Action | None = None
    save: Operation | None = None
    drain: DrainStep | None = None
    # An automatic trigger is due, and something holds it back. The Node gets no condition for that.
    is_held: bool = False
    refused: bool = False
    gone: bool = False
    waits_for_slot: bool = False
    error: Exception | None = None
    stalled_by: str = ""  # what keeps a drain from going on, other than its pods

    @property
    def stage(self) -> tuple[str, str] | None:
        """For `status`: the condition's reason, and what the Node waits for or why it failed."""
        if self.condition is None:
            return ("Waiting", self.reason) if self.is_held or self.error else None
        return (
            self.condition.reason,
            self.condition.message if self.condition.reason == "Failed" else self.reason,
        )


_WITHDRAWN = RetirementPlan("nothing asks for the retirement any more", None, "withdraw")


def has_traces(node: Node, instance_id: str) -> bool:
    return bool(
        node.retiring or saved_operation(node, instance_id) or cordon.has_edits_of(node, cordon.RETIREMENT)
    )


def failure(reason: str) -> RetirementPlan:
    """A failed operation is erased so that a new one can start. If kept, it would be polled for ever."""
    return RetirementPlan(reason, Condition("False", "Failed", reason), "fail")


def plan(node: Node, seen: NodeFacts, scope: Scope, settings: RetirementConfig, now: float) -> RetirementPlan:
    operation = saved_operation(node, seen.instance_id)
    if isinstance(operation, Unusable):
        return RetirementPlan(f"the saved operation {operation.why}", node.retiring, "erase")
    if isinstance(seen.answer, Unknown):
        if _is_surely_withdrawn(node, seen, operation, settings, now):
            return _WITHDRAWN
        return no_answer(node, seen.answer.error)
    instance = seen.answer if isinstance(seen.answer, Instance) else None
    trigger = _trigger(node, seen, instance, operation, settings, now)
    if operation and (forged := _why_forged(operation, trigger, seen, settings, now)):
        return RetirementPlan(forged, node.retiring, "erase")
    planned = _plan_ending(node, seen, operation, settings, now) or _plan_living(
        node, seen, instance, operation, trigger, scope, settings, now
    )
    if not (operation and is_in_doubt(operation, now)) or planned.action in ("terminate", "follow", "finish"):
        return planned
    # The condition is what tells `retire --cancel` that it is too late, so it must not go back to Draining.
    return replace(in_doubt(seen.instance_id), action="cordon" if planned.action == "cordon" else None)


def no_answer(node: Node, error: Exception) -> RetirementPlan:
    reason = f"no answer: {error}"
    return RetirementPlan(reason, node.retiring, error=error, stalled_by=reason)


def _is_surely_withdrawn(
    node: Node, seen: NodeFacts, operation: Operation | None, settings: RetirementConfig, now: float
) -> bool:
    """Whether the retirement would be undone whatever EC2 said, so that a cancel need not wait for EC2."""
    may_have_been_called = (
        seen.seen_terminated
        or (node.retiring is not None and node.retiring.reason in ("Terminating", "Terminated"))
        or (operation is not None and operation.was_called)
    )
    return (
        has_traces(node, seen.instance_id)
        and not may_have_been_called
        and _trigger(node, seen, None, operation, settings, now) is None
    )


def is_in_doubt(operation: Operation, now: float) -> bool:
    """Whether a terminate call may have landed, though EC2 does not show that yet."""
    return operation.called is not None and now < operation.called + CALL_SETTLES_AFTER


def in_doubt(instance_id: str) -> RetirementPlan:
    reason = f"EC2 has been asked to terminate {instance_id}, and has not confirmed it"
    return RetirementPlan(reason, Condition("True", "Terminating", reason))


def _trigger(
    node: Node,
    seen: NodeFacts,
    instance: Instance | None,
    operation: Operation | None,
    settings: RetirementConfig,
    now: float,
) -> Trigger | None:
    due = [each for each in seen.triggers if each.due <= now and may_retire_unasked(node, instance)]
    if operation:
        # Another trigger carries an operation on only if it could have begun one.
        due = [
            each
            for each in due
            if operation.may_be_for(each.cause) or not _must_wait(node, seen, each, settings)
        ]
    if is_requested(node):
        due.insert(0, BY_OPERATOR)
    is_for_health = operation and (
        operation.may_be_for("maintenance") or operation.may_be_for("status_check")
    )
    if not due and instance is None and is_for_health and settings.reads_health:
        # That may have begun this operation. A missing instance has no health to read, so it stands.
        return Trigger("AWS may have scheduled maintenance", "maintenance")
    # One that may begin now goes before one that must wait.
    can_begin = (each for each in due if not _must_wait(node, seen, each, settings))
    return next(can_begin if not operation else iter(due), due[0] if due else None)


def _why_forged(
    operation: Operation, trigger: Trigger | None, seen: NodeFacts, settings: RetirementConfig, now: float
) -> str | None:
    """A kubelet can write a record. That must not skip what a start waits for, nor hold a slot for ever."""
    is_accepted = operation.step == "Terminating"
    is_clear = seen.slot_free and not (
        seen.next_window or seen.pool_unwell or seen.control_plane_objection or settings.wait_for_replacement
    )
    if not (seen.holds_slot or (trigger and is_clear and not is_accepted and operation.called is None)):
        return "the saved operation is not one that this leader began"
    is_far_off = is_accepted and operation.deadline > now + settings.terminate_timeout + CLOCK_SKEW
    if is_far_off or (operation.called or 0.0) > now + CLOCK_SKEW:
        return "the saved operation's deadline is too far off"
    return None


def _deadline(operation: Operation, seen: NodeFacts, settings: RetirementConfig, now: float) -> float:
    """Time spent paused does not count."""
    is_accepted = operation.step == "Terminating"
    began = operation.deadline - settings.terminate_timeout if is_accepted else operation.started
    # A kubelet can write a deadline at the very end of the calendar, which could not be moved.
    return operation.deadline + (
        time_paused(seen.paused_times, began, now) if operation.deadline < 2 * now else 0
    )


def _plan_living(
    node: Node,
    seen: NodeFacts,
    instance: Instance | None,
    operation: Operation | None,
    trigger: Trigger | None,
    scope: Scope,
    settings: RetirementConfig,
    now: float,
) -> RetirementPlan:
    """For an instance that EC2 does not show as ending."""
    deadline = _deadline(operation, seen, settings, now) if operation else None
    if operation and operation.step == "Terminating":
        if deadline and now >= deadline:
            state = f"still {instance.state}" if instance else "unknown to EC2"
            return failure(f"{seen.instance_id} is {state}, although EC2 accepted the terminate call")
        return _terminating(seen.instance_id)
    if trigger is None:
        if has_traces(node, seen.instance_id):
            return _WITHDRAWN
        coming = min(seen.triggers, key=lambda each: each.due, default=None)
        if coming and may_retire_unasked(node, instance):
            return RetirementPlan(waiting_for_trigger(coming), None, is_held=True)
        return RetirementPlan("nothing asks for the Node's retirement", node.retiring)
    if instance is None:
        # "Not found" is also what the wrong account says. Lifecycle settles it, and deletes the Node.
        why = "EC2 does not know the instance; if it is gone, lifecycle deletes the Node"
        return _plan_hold(node, deadline, trigger, why, now)
    if why_not := refusal(node, instance, trigger, seen.rivals, scope.cluster_name):
        return _refuse(why_not, operation)
    if seen.cluster_unwell and _heeds_breakers(node, trigger):
        why = "so many Nodes are not Ready that the cluster's breaker has tripped"
        return _plan_hold(node, deadline, trigger, why, now)
    if seen.waits_unknown:
        return _plan_hold(node, deadline, trigger, seen.waits_unknown, now)
    if operation and deadline:
        return _plan_drain(node, seen, operation, deadline, trigger, settings, now)
    if seen.backing_off:
        return RetirementPlan("the last operation failed; a new one starts after a backoff", node.retiring)
    if why := _must_wait(node, seen, trigger, settings):
        return _plan_hold(node, None, trigger, why, now)
    if not (seen.holds_slot or seen.slot_free):
        reason = f"{trigger.why}; waiting, because {seen.no_slot_because}"
        return RetirementPlan(reason, Condition("True", "Queued", reason), waits_for_slot=True)
    deadline = now + settings.load_balancer_delay + settings.drain_timeout
    operation = Operation(instance.id, "Draining", now, deadline, cause=trigger.cause)
    return RetirementPlan(trigger.why, _draining(trigger, deadline), "begin", operation)


def waiting_for_trigger(trigger: Trigger) -> str:
    when = format_time(trigger.due)
    return (
        f"{trigger.why}; it is retired from {when}"
        if trigger.cause == "maintenance"
        else f"it is retired at {when} if by then {trigger.why}"
    )


def _heeds_breakers(node: Node, trigger: Trigger) -> bool:
    """Retiring a Node that is not Ready takes no capacity away, and is how an operator ends an outage."""
    return not trigger.by_operator or (node.is_ready and not is_forced(node))


def _must_wait(node: Node, seen: NodeFacts, trigger: Trigger, settings: RetirementConfig) -> str:
    """Why this trigger cannot begin an operation now, though a slot may be free. Empty if it can."""
    window = seen.next_window and f"the next window opens at {format_time(seen.next_window)}"
    is_held = seen.pool_unwell and _heeds_breakers(node, trigger)
    breaker = f"so many Nodes of {seen.pool} are unhealthy that its breaker has tripped" if is_held else ""
    if trigger.by_operator:
        return "" if is_forced(node) else breaker or seen.control_plane_objection or window or ""
    if is_true(node.annotations, DO_NOT_RETIRE_ANNOTATION):
        return f"the Node has the annotation {DO_NOT_RETIRE_ANNOTATION}"
    if pod := next((each for each in seen.pods if each.forbids_retirement and not each.finished), None):
        return f"pod {pod} has the annotation {DO_NOT_RETIRE_ANNOTATION}"
    if trigger.cause == "maintenance":
        # It waits only if a whole drain still fits between the window's opening and the maintenance.
        can_wait = seen.next_window and (trigger.starts or 0.0) >= seen.next_window + settings.drain_timeout
        return window if window and can_wait else ""
    return breaker


def _refuse(why: str, operation: Operation | None) -> RetirementPlan:
    refused = failure(REFUSED + why)
    return refused if operation else replace(refused, action=None, refused=True)


def under_pause(node: Node, planned: RetirementPlan) -> RetirementPlan:
    """No step forward is taken. Undoing a withdrawn retirement, and recording one that has ended, go on."""
    if planned.action not in ("begin", "cordon", "evict", "terminate", "fail"):
        return planned
    reason = f"{planned.reason}; waiting, because {PAUSED}"
    return RetirementPlan(
        reason, Condition("True", "Queued", reason) if planned.action == "begin" else node.retiring
    )


def _plan_hold(node: Node, deadline: float | None, trigger: Trigger, why: str, now: float) -> RetirementPlan:
    """`deadline` is that of the operation, if one is under way."""
    reason = f"{trigger.why}, but {why}"
    if deadline is not None and now >= deadline:
        return failure(f"the drain timed out, because {why}; nothing was terminated")
    if deadline is not None:
        return RetirementPlan(reason, Condition("True", "Draining", reason), stalled_by=why)
    # An operator is waiting for an answer, so that Node shows `Queued`. An outage can set off the automatic
    # triggers on many Nodes at once, so those get no write.
    if trigger.by_operator and not _shows_terminated(node):
        return RetirementPlan(reason, Condition("True", "Queued", reason))
    return RetirementPlan(reason, node.retiring, is_held=True)


def _plan_ending(
    node: Node, seen: NodeFacts, operation: Operation | None, settings: RetirementConfig, now: float
) -> RetirementPlan | None:
    """For an instance that EC2 shows as going or gone, whoever terminated it."""
    state = seen.answer.state if isinstance(seen.answer, Instance) else None
    gone = state == "terminated" or seen.seen_terminated
    if not gone and state != "shutting-down":
        return None
    if not (is_requested(node) or has_traces(node, seen.instance_id)):
        return RetirementPlan("the instance is ending already", None)
    we_called = operation is not None and operation.was_called
    is_explained = we_called or seen.seen_terminated or _shows_terminated(node)
    # Another machine may have taken the Node's name, and then that machine has not been retired.
    if not is_explained and (outlived := outlives_instance(node, seen.answer)):
        if is_requested(node):
            return _refuse(outlived, operation)
        return RetirementPlan(outlived, None, "withdraw")
    if gone:
        reason = f"{seen.instance_id} is gone"
        return RetirementPlan(
            reason, Condition("True", "Terminated", reason), "finish" if operation else None, gone=True
        )
    # The instance is shutting down. A second terminate call would not speed that up, so there is no deadline.
    waiting = _terminating(seen.instance_id)
    if not operation and _shows_terminated(node):
        # An earlier leader saw "terminated", so this read is lagging. The condition must not go back.
        return replace(waiting, condition=node.retiring)
    if operation and operation.step == "Draining":
        return replace(waiting, action="follow", save=_after_terminate(operation, settings, now))
    return waiting


def drain_of(operation: Operation, memory: DrainMemory, settings: RetirementConfig) -> Drain:
    return Drain(operation.started, settings.load_balancer_delay, settings.volume_detach_timeout, memory)


def _plan_drain(
    node: Node,
    seen: NodeFacts,
    operation: Operation,
    deadline: float,
    trigger: Trigger,
    settings: RetirementConfig,
    now: float,
) -> RetirementPlan:
    if not node.unschedulable:
        return RetirementPlan(
            "the Node was uncordoned while it drains", _draining(trigger, deadline), "cordon"
        )
    step = next_step(node, seen.pods, drain_of(operation, seen.drain, settings), now)
    if step.pods and now >= deadline:
        why = why_timed_out(step, seen.drain, seen.stall, settings.drain_timeout, now)
        return failure(f"{why}; nothing was terminated")
    if step.waits_for:
        condition = _draining(trigger, deadline, step.waits_for)
        return RetirementPlan(
            f"waiting for {step.waits_for}", condition, "evict" if step.evict else None, drain=step
        )
    # The other control-plane Nodes may have failed since this one began.
    if seen.control_plane_objection and not is_forced(node):
        return _plan_hold(node, deadline, trigger, seen.control_plane_objection, now)
    terminating = _terminating(seen.instance_id).condition
    save = _after_terminate(operation, settings, now)
    return RetirementPlan("the Node is drained", terminating, "terminate", save, drain=step)


def with_refusals(planned: RetirementPlan, step: DrainStep, refusals: Mapping[str, str]) -> RetirementPlan:
    """The plan for an eviction, saying which of its pods were refused and why."""
    waits_for = describe_wait(step.pods, refusals)
    condition = planned.condition and planned.condition._replace(
        message=planned.condition.message.removesuffix(step.waits_for) + waits_for
    )
    step = step._replace(memory=replace(step.memory, refusals=refusals), waits_for=waits_for)
    return replace(planned, reason=f"waiting for {waits_for}", condition=condition, drain=step)


def _after_terminate(operation: Operation, settings: RetirementConfig, now: float) -> Operation:
    return replace(operation, step="Terminating", deadline=now + settings.terminate_timeout, called=None)


def _draining(trigger: Trigger, deadline: float, waits_for: str = "") -> Condition:
    waiting = waits_for and f"; waiting for {waits_for}"
    return Condition(
        "True", "Draining", f"{trigger.why}; evicting pods until {format_time(deadline)}{waiting}"
    )


def _terminating(instance_id: str) -> RetirementPlan:
    reason = f"waiting for {instance_id} to terminate"
    return RetirementPlan(reason, Condition("True", "Terminating", reason))


def _shows_terminated(node: Node) -> bool:
    return node.retiring is not None and node.retiring.reason == "Terminated"
