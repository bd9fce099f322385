"""Plans a batch of Nodes, which share the slots and the control plane's majority. Pure."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from cloudctl.config.values import amount_of
from cloudctl.controllers.retirement.autoscaler import is_shielded, needs_shield
from cloudctl.controllers.retirement.condition import TERMINATED, TERMINATING, shows
from cloudctl.controllers.retirement.control_plane import control_plane_objection
from cloudctl.controllers.retirement.facts import Retirement
from cloudctl.controllers.retirement.phases import awaiting_replacement
from cloudctl.controllers.retirement.phases.awaiting_replacement import OldNode, WaitFacts, WaitPlan
from cloudctl.controllers.retirement.plan import no_answer, plan
from cloudctl.controllers.retirement.progress import Progress
from cloudctl.controllers.retirement.rolls import Rolls
from cloudctl.controllers.retirement.slots import SlotCount, holds_slot_for, needs_slot, place_in_queue
from cloudctl.controllers.retirement.step import BEGIN_REBOOT, ERASE, WITHDRAW, Step
from cloudctl.controllers.retirement.triggers.trigger import Trigger
from cloudctl.controllers.retirement.waits import Wait, Waits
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
    full_sizes: Mapping[str, int] = {}  # of its roles
    full_sizes_unknown: str = ""  # why, if so
    waits: Waits = Waits()  # those in force
    judged: Sequence[WaitFacts] = ()  # those of this batch's keys
    with_stuck_pods: Collection[str] = ()  # the waits' UIDs
    surges: Sequence[Wait] = ()  # whose drain has not ended
    in_standby: Collection[str] = ()  # instances that have a Node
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
    waits: Sequence[WaitPlan] = ()  # to have a Node of this name replaced
    shielded: Node | None = None  # the Node, if we keep cluster-autoscaler from it
    unshields: bool = False


def plan_batch(seen: RetirementBatch, at: Snapshot) -> dict[str, KeyPlan]:
    """The holders go first, since they may give their slots up."""
    settings, fleet = at.config.retirement, seen.fleet
    plans = {name: _plan_resting(each, name, seen, at) for name, each in seen.resting.items()}
    slots = SlotCount(
        max(1, amount_of(settings.max_concurrent, fleet.size)),
        (node.uid for name, node in seen.holders.items() if name not in plans or plans[name].holder),
        # Without waitForReplacement, the control plane's waits hold only the control plane.
        {each.uid for each in fleet.waits.waits if settings.wait_for_replacement},
    )
    rolls = Rolls(fleet.waits, fleet.with_stuck_pods, fleet.in_standby)
    leaving = {each.name for each in fleet.control_plane if _is_leaving(each, seen)}
    next_window = next_opening(settings.windows, at.now) if seen.due else None

    def rank(due: DueNode) -> tuple[object, ...]:
        return not slots.is_holder(due.facts.node), place_in_queue(due.facts)

    for it, error in sorted(seen.due, key=rank):
        node = it.node
        if error:
            step = no_answer(node, error)
            progress = it.progress.stuck(step.stalled_by, at.now)
            plans[node.name] = KeyPlan(NextStep(it, step), progress, seen.holders.get(node.name))
            continue
        slot = slots.slot_of(node, rolls.stalled_elsewhere(it))
        needs_wait = settings.wait_for_replacement or node.is_control_plane
        # The wait is saved first, so a surge can end in the pass that finds its replacement.
        own = (each for each in fleet.judged if each.match.wait.uid == node.uid)
        awaited = next((awaiting_replacement.plan(each, OldNode.LEAVING, at) for each in own), None)
        it = replace(
            it,
            wait=awaited and awaited.wait,
            awaited=awaited.reason if awaited else "",
            roll=rolls.of(it),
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
        if stores_wait and it.is_replaced:
            rolls.note_start(it, step)
        if holds:
            leaving.add(node.name)
        plans[node.name] = KeyPlan(
            NextStep(replace(it, progress=progress), step, stores_wait), progress, node if holds else None
        )
    discarded: set[str] = set()
    for name, planned in plans.items():
        node_now = planned.next.facts.node if planned.next else seen.resting[name].node
        shielded = node_now if node_now and is_shielded(node_now) and at.scope.covers(node_now) else None
        plans[name] = planned._replace(
            deleted=seen.deleted.get(name),
            running_on=fleet.running_on,
            waits=list(_plan_waits(name, planned, node_now, fleet, discarded, at)),
            shielded=shielded,
            unshields=shielded is not None
            and not (fleet.waits_unknown or needs_shield(shielded, fleet.surges)),
        )
    return plans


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
    if fleet.full_sizes_unknown:
        return fleet.full_sizes_unknown
    others = [each for each in fleet.control_plane if each.name != node.name]
    waits = fleet.waits.waits
    unreplaced = [each.node for each in waits if each.may_be_control_plane and each.uid != node.uid]
    return control_plane_objection(node, others, leaving, is_under_way, unreplaced, fleet.full_sizes)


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
    is_rebooting = it.operation is not None and it.operation.step == "Rebooting"
    if step.action is BEGIN_REBOOT or (is_rebooting and not step.begins):
        return False
    if step.begins and (it.slot != "held" or is_rebooting):
        return True
    is_under_way = holds_slot or (step.is_gone and needs_slot(it.node))
    goes_on = not step.error and step.action not in (WITHDRAW, ERASE)
    return is_under_way and goes_on and it.pool is not None and it.node.uid not in fleet.recorded


def _plan_waits(
    name: str, planned: KeyPlan, node: Node | None, fleet: FleetFacts, discarded: set[str], at: Snapshot
) -> Iterator[WaitPlan]:
    for facts in (each for each in fleet.judged if each.match.wait.node == name):
        wait = facts.match.wait
        if node is None or node.uid != wait.uid:
            old = OldNode.RUNS_ON if wait.uid in fleet.running_on else OldNode.GONE
        else:
            old = _where_it_stands(node, planned, wait)
        found = awaiting_replacement.plan(facts, old, at, discarded)
        discarded.add(found.wait.discard)
        # Undoing must not depend on a write to the state. The next pass sees to the wait.
        is_withdrawn = planned.next and planned.next.step.action is WITHDRAW and not found.wait.is_dropped
        yield WaitPlan(wait, found.reason) if is_withdrawn else found


def _where_it_stands(node: Node, planned: KeyPlan, wait: Wait) -> OldNode:
    if not planned.next:
        return OldNode.LEAVING if needs_slot(node) else OldNode.BACK
    it, step, _ = planned.next
    if it.progress.seen_terminated:
        return OldNode.GONE
    # Between two operations a Node has no slot, and its surge must not be undone for that.
    is_between = wait.standby_at is not None and step.is_asked_for
    is_leaving = needs_slot(node) or planned.holder or step.error or is_between
    return OldNode.LEAVING if is_leaving else OldNode.BACK
