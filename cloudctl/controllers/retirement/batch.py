"""Plans a batch of Nodes, which share the slots and the control plane's majority. Pure."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from cloudctl.config.values import amount_of
from cloudctl.controllers.retirement.condition import TERMINATED, TERMINATING, shows
from cloudctl.controllers.retirement.control_plane import control_plane_objection
from cloudctl.controllers.retirement.facts import Retirement
from cloudctl.controllers.retirement.phases.awaiting_replacement import WaitPlan
from cloudctl.controllers.retirement.plan import no_answer, plan
from cloudctl.controllers.retirement.progress import Progress
from cloudctl.controllers.retirement.slots import SlotCount, holds_slot_for, needs_slot, place_in_queue
from cloudctl.controllers.retirement.step import BEGIN, ERASE, WITHDRAW, Step
from cloudctl.controllers.retirement.triggers.trigger import Trigger
from cloudctl.controllers.retirement.windows import next_opening
from cloudctl.model.errors import ApiError
from cloudctl.model.node import INTERRUPTION_ANNOTATION, Node
from cloudctl.runtime.snapshot import Snapshot


class DueNode(NamedTuple):
    facts: Retirement
    error: ApiError | None = None  # the facts could not be read, so the Node itself may be out of date


class RestingNode(NamedTuple):
    node: Node | None  # None if there is none of that name
    coming: Trigger | None = None  # the trigger that will be due first
    out_of_scope: str = ""  # why, if it is


class FleetFacts(NamedTuple):
    size: int = 0  # the selected EC2 Nodes
    control_plane: Sequence[Node] = ()
    waits: Sequence[WaitPlan] = ()
    # Why it is not known which slots wait for a replacement.
    waits_unknown: str | None = None
    # The UIDs of the Nodes whose wait is stored with their roles, or is over.
    recorded: Collection[str] = ()
    # The UIDs of the Nodes that were deleted in mid-retirement, and whose instances run on.
    running_on: Collection[str] = ()


class RetirementBatch(NamedTuple):
    due: Sequence[DueNode]
    resting: Mapping[str, RestingNode]  # the other keys
    # What is remembered of every Node that still exists, and of those in this batch that were deleted.
    progress: Mapping[str, Progress]
    deleted: Mapping[str, Progress]
    holders: Mapping[str, Node]  # of the slots
    fleet: FleetFacts


class NextStep(NamedTuple):
    facts: Retirement  # with the progress that holds before the step
    step: Step
    stores_wait: bool = False  # for its replacement, before the step


class KeyPlan(NamedTuple):
    next: NextStep | None = None  # None if nothing asks for a retirement
    # What to remember before the step is taken.
    progress: Progress | None = None
    holder: Node | None = None  # the Node, if it has a slot
    coming: Trigger | None = None
    stranded: str = ""  # why the Node is out of scope, if it keeps its slot
    deleted: Progress | None = None  # of a former Node of this name
    running_on: Collection[str] = ()  # as in `FleetFacts`
    # The slots that wait to have a Node of this name replaced, and those that need wait no longer.
    waits: Sequence[WaitPlan] = ()
    abandoned: Sequence[WaitPlan] = ()


def plan_batch(seen: RetirementBatch, at: Snapshot) -> dict[str, KeyPlan]:
    """The holders go first, since they may give their slots up."""
    settings, fleet = at.config.retirement, seen.fleet
    plans = {name: _plan_resting(each, name, seen, at) for name, each in seen.resting.items()}
    slots = SlotCount(
        max(1, amount_of(settings.max_concurrent, fleet.size)),
        (node.uid for name, node in seen.holders.items() if name not in plans or plans[name].holder),
        # Without waitForReplacement, the control plane's waits hold only the control plane.
        {each.wait.uid for each in fleet.waits if settings.wait_for_replacement},
    )
    leaving = {each.name for each in fleet.control_plane if _is_leaving(each, seen)}
    next_window = next_opening(settings.windows, at.now) if seen.due else None

    def rank(due: DueNode) -> tuple[object, ...]:
        return not slots.is_holder(due.facts.node), place_in_queue(due.facts.node)

    for it, error in sorted(seen.due, key=rank):
        node = it.node
        if error:
            step = no_answer(node, error)
            progress = it.progress.stalled(step.stalled_by, at.now)
            plans[node.name] = KeyPlan(NextStep(it, step), progress, seen.holders.get(node.name))
            continue
        slot, needs_wait = slots.slot_of(node), settings.wait_for_replacement or node.is_control_plane
        it = replace(
            it,
            slot=slot,
            next_window=next_window,
            control_plane_objection=_objection(node, fleet, leaving, is_under_way=slot == "held"),
            waits_unknown=fleet.waits_unknown if needs_wait else None,
        )
        step = plan(it)
        holds = holds_slot_for(it, step)
        progress = it.progress.before(step, it.operation if holds else None, at.now)
        stores_wait = needs_wait and not fleet.waits_unknown and _lacks_wait(it, step, holds, fleet)
        holds |= stores_wait  # until the wait is stored, nothing else would hold the slot
        slots.set(node, holds)
        if holds:
            leaving.add(node.name)
        plans[node.name] = KeyPlan(
            NextStep(replace(it, progress=progress), step, stores_wait), progress, node if holds else None
        )
    return {
        name: _with_waits(name, each, seen)._replace(
            deleted=seen.deleted.get(name), running_on=fleet.running_on
        )
        for name, each in plans.items()
    }


def _plan_resting(resting: RestingNode, name: str, seen: RetirementBatch, at: Snapshot) -> KeyPlan:
    """Nothing is done to a Node that has left the scope in mid-retirement. But it is out of service."""
    node, coming, out_of_scope = resting
    if not (out_of_scope and node and name in seen.holders and needs_slot(node)):
        return KeyPlan(coming=coming)
    progress = replace(seen.progress[name].stalled(out_of_scope, at.now), operation=None)
    return KeyPlan(progress=progress, holder=node, stranded=out_of_scope)


def _objection(node: Node, fleet: FleetFacts, leaving: Collection[str], is_under_way: bool) -> str | None:
    if not node.is_control_plane:
        return None
    others = [each for each in fleet.control_plane if each.name != node.name]
    waits = (each.wait for each in fleet.waits)
    unreplaced = [each.node for each in waits if each.may_be_control_plane and each.uid != node.uid]
    return control_plane_objection(node, others, leaving, is_under_way, unreplaced)


def _is_leaving(node: Node, seen: RetirementBatch) -> bool:
    """A Node stays Ready for a while after its instance is terminated."""
    progress = seen.progress.get(node.name)
    return (
        shows(node, TERMINATING, TERMINATED)
        or INTERRUPTION_ANNOTATION in node.annotations
        or node.name in seen.holders
        or (progress is not None and progress.seen_terminated)
    )


def _lacks_wait(it: Retirement, step: Step, holds_slot: bool, fleet: FleetFacts) -> bool:
    """A retirement that is under way has none if it began while `waitForReplacement` was off."""
    if step.action is BEGIN and it.slot != "held":
        return True
    is_under_way = holds_slot or (step.is_gone and needs_slot(it.node))
    goes_on = not step.error and step.action not in (WITHDRAW, ERASE)
    return is_under_way and goes_on and it.pool is not None and it.node.uid not in fleet.recorded


def _with_waits(name: str, planned: KeyPlan, seen: RetirementBatch) -> KeyPlan:
    if not (waits := [each for each in seen.fleet.waits if each.wait.node == name]):
        return planned
    if planned.next:
        it, step, _ = planned.next
        node: Node | None = it.node
        may_be_leaving = bool(planned.holder or step.error or it.progress.seen_terminated)
        if step.action is WITHDRAW:
            # Undoing must not depend on a write to the state. The next pass abandons the wait.
            waits = [each._replace(replacement=None) for each in waits]
    else:
        node, may_be_leaving = seen.resting[name].node, False
    # A Node that is back in service needs no replacement.
    back = node.uid if node and not (needs_slot(node) or may_be_leaving) else None
    # Nor will a group replace an instance that runs on. But the control plane has one Node fewer.
    lost = (each.wait for each in waits if each.wait.uid in seen.fleet.running_on)
    over = {back, *(each.uid for each in lost if not each.roles)}
    return planned._replace(
        waits=[each for each in waits if each.wait.uid not in over],
        abandoned=[each._replace(replacement=None) for each in waits if each.wait.uid in over],
    )
