"""Plans a batch of Nodes, and hands out the slots among them. Pure."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from cloudctl.config.values import amount_of
from cloudctl.controllers.retirement.checks import control_plane_objection
from cloudctl.controllers.retirement.operation import Operation, saved_operation
from cloudctl.controllers.retirement.plan import (
    ERASING,
    NodeFacts,
    RetirementPlan,
    no_answer,
    plan,
    under_pause,
)
from cloudctl.controllers.retirement.replacements import Outlook
from cloudctl.controllers.retirement.slots import Progress, needs_slot
from cloudctl.controllers.retirement.stall import Stall
from cloudctl.controllers.retirement.triggers import Trigger, is_requested
from cloudctl.controllers.retirement.windows import next_opening
from cloudctl.drain.plan import DrainMemory
from cloudctl.model.errors import ApiError
from cloudctl.model.instance import Instance
from cloudctl.model.node import INTERRUPTION_ANNOTATION, RETIREMENT_ANNOTATION, Node
from cloudctl.runtime.snapshot import Snapshot

# The stage of a Node that has left the scope in mid-retirement.
STRANDED = "Stopped"


class DueNode(NamedTuple):
    node: Node
    instance_id: str
    # What was read, or why it could not be. `_plan_turn` adds the facts about slots and backoff.
    facts: NodeFacts | ApiError


class Idle(NamedTuple):
    node: Node | None  # None if there is none of that name
    coming: Trigger | None = None  # the trigger that will be due first
    out_of_scope: str = ""  # why, if it is


class Fleet(NamedTuple):
    size: int = 0  # the selected EC2 Nodes
    control_plane: Sequence[Node] = ()
    waits: Sequence[Outlook] = ()
    # Why it is not known which slots wait for a replacement.
    waits_unknown: str = ""
    # The UIDs of the Nodes whose wait is stored with their roles, or is over.
    recorded: Collection[str] = ()


class BatchFacts(NamedTuple):
    due: Sequence[DueNode]
    idle: Mapping[str, Idle]  # the other keys
    # What is remembered of every Node that still exists, and of those in this batch that were deleted.
    progress: Mapping[str, Progress]
    deleted: Mapping[str, Progress]
    fleet: Fleet


class Turn(NamedTuple):
    node: Node
    instance_id: str
    plan: RetirementPlan
    progress: Progress  # to remember before the step is taken
    # If a wait for its replacement must be stored before the step, the pool that it is of.
    awaited_pool: str | None = None
    held_slot: bool = False  # before this turn


class KeyPlan(NamedTuple):
    turn: Turn | None  # None if nothing asks for a retirement
    coming: Trigger | None = None
    deleted: Progress | None = None  # of a former Node of this name
    # The slots that wait to have a Node of this name replaced, and those that need wait no longer.
    waits: Sequence[Outlook] = ()
    abandoned: Sequence[Outlook] = ()
    stranded: Progress | None = None  # of a Node that has left the scope, and keeps its slot


def plan_batch(seen: BatchFacts, at: Snapshot) -> dict[str, KeyPlan]:
    """Slots go first to their holders, then to the Nodes that an operator asked for, and then by name."""
    settings, fleet = at.config.retirement, seen.fleet
    stranded = {
        name: _stranded(progress, idle, at)
        for name, idle in seen.idle.items()
        if (progress := seen.progress.get(name)) and progress.holds_slot
        if idle.out_of_scope and idle.node and needs_slot(idle.node)
    }
    holders = {
        each.node.uid
        for name, each in seen.progress.items()
        if each.holds_slot and (name in stranded or name not in seen.idle)
    }
    # Without waitForReplacement, the control plane's waits hold only the control plane.
    awaited = {each.wait.uid for each in fleet.waits if settings.wait_for_replacement}
    unreplaced = [each.wait for each in fleet.waits if each.wait.may_be_control_plane]
    leaving = {each.name for each in fleet.control_plane if _is_leaving(each, seen.progress.get(each.name))}
    limit = max(1, amount_of(settings.max_concurrent, fleet.size))
    no_slot_because = f"maxConcurrent is {settings.max_concurrent}" + (
        ", and a slot is held until its replacement is Ready" if settings.wait_for_replacement else ""
    )
    next_window = next_opening(settings.windows, at.now) if seen.due else None

    def rank(due: DueNode) -> tuple[bool, bool, str]:
        return due.node.uid not in holders, not is_requested(due.node), due.node.name

    plans = {
        name: KeyPlan(None, idle.coming, stranded=stranded.get(name)) for name, idle in seen.idle.items()
    }
    for node, instance_id, facts in sorted(seen.due, key=rank):
        progress = seen.progress.get(node.name) or Progress(node)
        if isinstance(facts, ApiError):
            unread = no_answer(node, facts)
            progress = replace(
                progress, stage=unread.stage, stall=progress.stall.after(unread.reason, at.now)
            )
            plans[node.name] = KeyPlan(Turn(node, instance_id, unread, progress))
            continue
        others = (
            [each for each in fleet.control_plane if each.name != node.name] if node.is_control_plane else []
        )
        # A holder is read from the API server, so if it looks back in service it really is.
        holds_slot = progress.holds_slot and needs_slot(node)
        needs_wait = settings.wait_for_replacement or node.is_control_plane
        gone_before = [each.node for each in unreplaced if each.uid != node.uid]
        facts = replace(
            facts,
            next_window=next_window,
            paused_times=at.paused_times,
            control_plane_objection=control_plane_objection(node, others, leaving, holds_slot, gone_before),
            holds_slot=holds_slot,
            slot_free=len((holders | awaited) - {node.uid}) + holds_slot < limit,
            no_slot_because=no_slot_because,
            waits_unknown=fleet.waits_unknown if needs_wait else "",
            backing_off=at.monotonic < progress.retry_at,
            seen_terminated=progress.seen_terminated,
            drain=progress.drain,
            stall=progress.stall,
        )
        turn = _plan_turn(node, facts, progress, at)
        if needs_wait and not fleet.waits_unknown and _lacks_wait(turn, facts.pool, fleet):
            # Until the wait is stored, nothing else would hold the slot.
            turn = turn._replace(awaited_pool=facts.pool, progress=replace(turn.progress, holds_slot=True))
        (holders.add if turn.progress.holds_slot else holders.discard)(node.uid)
        if turn.progress.holds_slot:
            leaving.add(node.name)
        plans[node.name] = KeyPlan(turn)
    return {
        name: _with_waits(name, each, seen)._replace(deleted=seen.deleted.get(name))
        for name, each in plans.items()
    }


def _stranded(progress: Progress, idle: Idle, at: Snapshot) -> Progress:
    """Nothing is done to such a Node. But it is out of service, and its drain goes on if it returns."""
    why = (
        f"{idle.out_of_scope}, and keeps its slot while it is half retired. Undo that, or uncordon it "
        f"and remove its annotation {RETIREMENT_ANNOTATION}"
    )
    stall = progress.stall.after(idle.out_of_scope, at.now)
    return replace(progress, operation=None, stopping=frozenset(), stall=stall, stage=(STRANDED, why))


def _lacks_wait(turn: Turn, pool: str, fleet: Fleet) -> bool:
    """A retirement that is under way has none if it began while `waitForReplacement` was off."""
    if turn.plan.action == "begin" and not turn.held_slot:
        return True
    is_under_way = turn.progress.holds_slot or (turn.plan.gone and needs_slot(turn.node))
    goes_on = not turn.plan.error and turn.plan.action not in ("withdraw", "erase")
    return is_under_way and goes_on and bool(pool) and turn.node.uid not in fleet.recorded


def _is_leaving(node: Node, progress: Progress | None) -> bool:
    """A Node stays Ready for a while after its instance is terminated."""
    is_ending = node.retiring is not None and node.retiring.reason in ("Terminating", "Terminated")
    is_ending |= INTERRUPTION_ANNOTATION in node.annotations
    return is_ending or (progress is not None and (progress.holds_slot or progress.seen_terminated))


def _plan_turn(node: Node, facts: NodeFacts, progress: Progress, at: Snapshot) -> Turn:
    planned = plan(node, facts, at.scope, at.config.retirement, at.now)
    planned = under_pause(node, planned) if at.pause else planned
    if planned.action == "begin" and planned.save:
        planned = replace(planned, save=replace(planned.save, by=at.config.name))
    saved = saved_operation(node, facts.instance_id)
    operation = saved if isinstance(saved, Operation) else None
    holds_slot = facts.holds_slot
    goes_on = operation and facts.slot_free and not planned.error and planned.action not in ERASING
    if planned.action == "begin" or goes_on:
        holds_slot = True  # a write may land and yet seem to fail, so the slot is taken before it
    elif planned.gone and not operation:
        holds_slot = False
    is_ending = isinstance(facts.answer, Instance) and facts.answer.is_ending
    progress = replace(
        progress,
        holds_slot=holds_slot,
        operation=operation if holds_slot else None,
        seen_terminated=facts.seen_terminated or planned.gone,
        drain=DrainMemory()
        if planned.action == "begin"
        else planned.drain.memory
        if planned.drain
        else facts.drain,
        stopping=frozenset(each.uid for each in planned.drain.pods if each.gone_by)
        if planned.drain
        else frozenset(),
        stall=Stall() if planned.action == "begin" else facts.stall.after(planned.stalled_by, at.now),
        waits_for_slot=planned.waits_for_slot,
        state_reason=facts.answer.state_reason if is_ending and isinstance(facts.answer, Instance) else "",
        stage=planned.stage,
    )
    return Turn(node, facts.instance_id, planned, progress, held_slot=facts.holds_slot)


def _with_waits(name: str, planned: KeyPlan, seen: BatchFacts) -> KeyPlan:
    waits = [each for each in seen.fleet.waits if each.wait.node == name]
    turn = planned.turn
    if turn and turn.plan.action == "withdraw":
        # Undoing must not depend on a write to the state. The next pass abandons the wait.
        waits = [each._replace(replacement=None) for each in waits]
    if not waits:
        return planned
    node = turn.node if turn else seen.idle[name].node
    # A Node that is back in service needs no replacement.
    is_back = node is not None and not needs_slot(node) and not (turn and _may_be_leaving(turn))
    abandoned = [each for each in waits if is_back and node and node.uid == each.wait.uid]
    return planned._replace(waits=[each for each in waits if each not in abandoned], abandoned=abandoned)


def _may_be_leaving(turn: Turn) -> bool:
    return turn.progress.holds_slot or turn.progress.seen_terminated or turn.plan.error is not None
