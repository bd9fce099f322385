"""The slot stays held until a replacement is usable and the moved pods run. The Node may be long gone."""

from collections.abc import Collection, Mapping, Sequence
from enum import Enum, auto
from typing import Any, Literal, NamedTuple

from msgspec.structs import replace

from cloudctl.controllers.retirement.matching import GROUP_NOT_SHOWN, IN_SERVICE, GroupCensus, Match
from cloudctl.controllers.retirement.surge import STANDBY, is_call_in_doubt
from cloudctl.controllers.retirement.triggers.trigger import ROLL_CAUSES
from cloudctl.controllers.retirement.waits import RollStop, Wait
from cloudctl.drain.steps import some
from cloudctl.kube.node_cache import named_instance
from cloudctl.model.durations import format_duration
from cloudctl.model.instance import Answer, Instance, Missing
from cloudctl.model.node import Node
from cloudctl.model.pause import time_paused
from cloudctl.model.pod import Pod
from cloudctl.runtime.snapshot import Snapshot

# An instance and its pods take a while to start, so only after this long can a replacement have failed.
START_TIME = 120.0
ASK_AGAIN = "and then ask for a Node with cloudctl retire"


class OldNode(Enum):
    LEAVING = auto()
    GONE = auto()
    BACK = auto()  # nothing asks for its retirement any more
    RUNS_ON = auto()  # someone has deleted the Node, and not its instance


class WaitFacts(NamedTuple):
    match: Match
    census: GroupCensus | None = None
    error: str = ""  # of a read that it needs
    lost: str = ""  # what has become of a surge's replacement, if that has failed before the drain
    # These are read only when they matter.
    stuck: Sequence[Pod] | None = None
    old_instance: Answer | None = None
    # These two may show why no replacement comes. Console output can hold secrets.
    launch_error: str = ""
    console: str = ""


class WaitPlan(NamedTuple):
    wait: Wait  # as it is after the `edits`
    reason: str
    edits: Mapping[str, Any] = {}
    replacement: Node | None = None  # if one is found now
    is_over: bool = False
    is_undone: bool = False  # or being undone
    call: Literal["exit_standby", "discard"] | None = None
    stop: RollStop | None = None
    proves: str = ""  # a `Group.launching`
    has_stuck_pods: bool = False
    problem: str = ""
    evidence: str = ""  # for the problem
    candidates: Sequence[Node] = ()

    def edited(self, **fields: Any) -> "WaitPlan":
        news = {name: value for name, value in fields.items() if getattr(self.wait, name) != value}
        return self._replace(wait=replace(self.wait, **news), edits={**self.edits, **news})


def plan(facts: WaitFacts, old: OldNode, at: Snapshot, discarded: Collection[str] = ()) -> WaitPlan:
    """`discarded` has the failed replacements that other waits see to."""
    wait, answer = facts.match.wait, facts.old_instance
    # The wrong account says "not found" too, so that counts only if the Node is gone and the group is shown.
    is_forgotten = isinstance(answer, Missing) and old is OldNode.GONE and (facts.census or wait.is_continued)
    # A member in Standby gets no health checks, so its group goes on listing it after its end.
    if is_forgotten or (isinstance(answer, Instance) and answer.is_ending):
        old = OldNode.GONE
    elif old is OldNode.GONE and may_be_in_standby(wait, facts.census) and not wait.is_gone:
        return _while_unsure(facts, at)
    elif old is OldNode.BACK or (old is OldNode.RUNS_ON and not wait.roles) or wait.is_dropped:
        return _undo(facts, at)
    if old is OldNode.GONE and (wait.is_exiting or wait.is_dropped):
        return _undone(wait)
    return _await(facts, old is OldNode.GONE, at, discarded)


def _state_of(facts: WaitFacts) -> str:
    member = facts.census.group.members.get(facts.match.wait.instance_id) if facts.census else None
    return member.state if member else ""


def may_be_in_standby(wait: Wait, census: GroupCensus | None) -> bool:
    member = census.group.members.get(wait.instance_id) if census else None
    return wait.standby_at is not None and (member.state == STANDBY if member else not census)


def _not_shown(facts: WaitFacts) -> str:
    if isinstance(facts.old_instance, Missing):
        return "EC2 does not know it"
    return "" if facts.census else GROUP_NOT_SHOWN


def _while_unsure(facts: WaitFacts, at: Snapshot) -> WaitPlan:
    wait = facts.match.wait
    reason = f"its Node is gone, and {wait.instance_id} may still be in Standby"
    reason += "" if facts.census else f"; {facts.error or GROUP_NOT_SHOWN}"
    if not is_overdue(wait, at):
        return WaitPlan(wait, reason)
    # That time includes the drain. So a read that fails just now must not count as a failed replacement.
    if not isinstance(facts.old_instance, Missing):
        return WaitPlan(wait, reason, problem=f"{wait.node}: {reason}")
    problem = f"{wait.node}: {reason}. If that has been deleted: cloudctl retire --continue"
    return WaitPlan(wait, reason, problem=problem).edited(is_stalled=True)


def _undone(wait: Wait) -> WaitPlan:
    return WaitPlan(wait, "it needs no replacement", is_over=True, is_undone=True)


def _undo(facts: WaitFacts, at: Snapshot) -> WaitPlan:
    wait, state = facts.match.wait, _state_of(facts)
    planned = WaitPlan(wait, f"{wait.instance_id} is leaving Standby", is_undone=True)
    if wait.standby_at is not None:
        if doubt := facts.error or _not_shown(facts):
            reason = f"{wait.instance_id} may be in Standby, and {doubt}"
            return planned._replace(reason=reason, problem=f"{wait.node}: {reason}")
        if state == "EnteringStandby" or (
            state == IN_SERVICE and not wait.is_exiting and is_call_in_doubt(wait, at.now)
        ):
            return planned
    if not (facts.census and state == STANDBY and wait.standby_at is not None):
        return _undone(wait)
    group = facts.census.group
    if "Launch" in group.suspended:
        why, fix = "has Launch suspended", "Resume that process"
    elif group.desired >= group.maximum:
        why, fix = f"is at its maximum size of {group.maximum}", "Raise that by one"
    elif isinstance(facts.old_instance, Instance):
        return planned.edited(is_exiting=True)._replace(call="exit_standby")
    else:
        return planned
    reason = f"{wait.instance_id} cannot leave Standby, since Auto Scaling group {group.name} {why}"
    problem = f"{reason}. {fix}, or retire the Node after all: cloudctl retire {wait.node}"
    return planned.edited(is_exiting=False)._replace(reason=reason, problem=problem)


def _await(facts: WaitFacts, is_gone: bool, at: Snapshot, discarded: Collection[str]) -> WaitPlan:
    found = facts.match
    planned = WaitPlan(found.wait, awaited(facts), candidates=found.candidates)
    if facts.lost and not is_gone:
        return planned.edited(replacement="", replacement_id="", timed_from=at.now)
    if found.replacement:
        planned = _accept(planned, found.replacement, facts, at)
    elif found.is_dropped and facts.census and not is_gone:
        return _drop(planned, facts.census)
    wait = planned.wait
    is_excused = wait.is_continued or (wait.is_surge and not at.config.retirement.wait_for_replacement)
    if is_excused or wait.replacement or found.is_needless:
        if not is_gone and (wait.is_surge or wait.workloads):
            return planned.edited(is_stalled=False)._replace(reason="it has yet to be terminated")
        if is_excused or not wait.workloads or facts.stuck == []:
            return planned._replace(is_over=True, proves=_proof(wait, facts))
        planned = planned._replace(reason=_awaited_pods(facts), has_stuck_pods=True)
    if is_gone and not wait.is_gone and wait.cause:
        planned = planned.edited(is_gone=True, timed_from=at.now)
    if facts.census:
        planned = _try_again(planned, facts, facts.census, at, discarded)
    is_timed = is_gone or (wait.standby_at is not None and not wait.is_draining)
    return _timed(planned, facts, at) if is_timed else planned


def awaited(facts: WaitFacts) -> str:
    wait, news = facts.match.wait, facts.error or facts.lost or facts.match.news
    if roles := wait.roles:
        return f"the control plane waits until a new {' and '.join(roles)} Node is usable; {news}"
    if facts.match.is_in_doubt:
        return (
            "it may have been a control-plane Node, so its slot is held until a new control-plane "
            f"Node of {wait.pool} is usable; {news}"
        )
    where = f"Auto Scaling group {wait.group.name}" if wait.group else wait.pool
    waiting = (
        "it is drained once"
        if wait.is_surge and not (wait.is_draining or wait.is_gone)
        else "its slot is held until"
    )
    return f"{waiting} a new Node of {where} is usable; {news}"


def _awaited_pods(facts: WaitFacts) -> str:
    if not facts.stuck:
        return f"its slot is held until its pods run again; {facts.error or 'they have yet to be listed'}"
    first = facts.stuck[0]
    trouble = f" ({first}: {first.trouble})" if first.trouble else ""
    return f"its slot is held until its pods run again; not Ready: {some([*map(str, facts.stuck)])}{trouble}"


def _accept(planned: WaitPlan, node: Node, facts: WaitFacts, at: Snapshot) -> WaitPlan:
    wait, instance_id, max_age = planned.wait, named_instance(node) or "", at.config.retirement.max_age
    planned = planned.edited(
        replacement=node.name, replacement_id=instance_id, is_stalled=False, timed_from=at.now
    )
    planned = planned._replace(reason=f"{node.name} has replaced it", replacement=node)
    if wait.cause not in ROLL_CAUSES:
        return planned
    group = facts.census.group if facts.census else None
    launching = group.launching if group else ""
    if group and launching == wait.launching and (why := group.outdated.get(instance_id)):
        why = f"{node.name} was outdated from its launch, as from a warm pool ({why})"
        return planned._replace(stop=RollStop(f"{why}. Renew the warm pool, {ASK_AGAIN}", launching))
    if max_age and at.now >= node.created + max_age:
        why = f"{node.name} was past maxAge once it was usable. Raise maxAge"
        return planned._replace(stop=RollStop(why, launching, max_age))
    return planned


def _drop(planned: WaitPlan, census: GroupCensus) -> WaitPlan:
    group = census.group
    why = f"Auto Scaling group {group.name} was shrunk before {planned.wait.node} had a usable replacement"
    stop = RollStop(
        f"{why}. Change the launch template, or ask again with cloudctl retire", group.launching, asked=()
    )
    return planned.edited(is_dropped=True)._replace(reason=why, stop=stop, is_undone=True)


def _proof(wait: Wait, facts: WaitFacts) -> str:
    if not (facts.census and wait.replacement) or wait.is_continued:
        return ""
    return "" if wait.replacement_id in facts.census.group.outdated else facts.census.group.launching


def _try_again(
    planned: WaitPlan, facts: WaitFacts, census: GroupCensus, at: Snapshot, discarded: Collection[str]
) -> WaitPlan:
    """Each time that the group comes to launch something else, one failed replacement makes way."""
    wait, group = planned.wait, census.group
    if group.launching and group.launching != wait.launching:
        afresh = {"launching": group.launching, "is_stalled": False, "timed_from": at.now}
        failed = [each for each in facts.match.failed if each not in discarded]
        has_had_time = wait.is_stalled or at.now >= (wait.timed_from or at.now) + START_TIME
        if not wait.launching:
            planned = planned.edited(launching=group.launching)
        elif facts.stuck and has_had_time and wait.replacement_id in group.outdated:
            planned = planned.edited(discard=wait.replacement_id, replacement="", replacement_id="", **afresh)
        elif wait.replacement or not census.is_out(wait):
            planned = planned if wait.replacement else planned.edited(launching=group.launching)
        elif failed and has_had_time:
            planned = planned.edited(discard=failed[0], **afresh)
        elif not (facts.error or _may_have_outdated_newcomer(facts.match, census)):
            planned = planned.edited(**afresh)
    # One that has a Node is retired like any other.
    return (
        planned._replace(call="discard")
        if planned.wait.discard in census.unjoined and not at.pause
        else planned
    )


def _may_have_outdated_newcomer(found: Match, census: GroupCensus) -> bool:
    """Each change of template is acted on once, so it must not be used up while one may yet fail."""
    newcomers = (*map(named_instance, found.candidates), *census.unjoined, *census.unseen)
    return any(each in census.group.outdated or each in census.group.unknown for each in newcomers)


def is_overdue(wait: Wait, at: Snapshot) -> bool:
    since = wait.since if wait.timed_from is None else wait.timed_from
    return (
        at.now - time_paused(at.paused_times, since, at.now)
        > since + at.config.retirement.replacement_timeout
    )


def _timed(planned: WaitPlan, facts: WaitFacts, at: Snapshot) -> WaitPlan:
    planned = planned.edited(is_stalled=is_overdue(planned.wait, at))
    if not planned.wait.is_stalled:
        return planned
    node, timeout = planned.wait.node, format_duration(at.config.retirement.replacement_timeout)
    what = (
        f"the pods of {node} have not started again"
        if planned.has_stuck_pods
        else f"{node} has not been replaced"
    )
    error = facts.launch_error and f" Its group cannot launch: {facts.launch_error}"
    return planned._replace(
        problem=f"{what} within {timeout}.{error} If the launch template is at fault, correct it. "
        "To go on without: cloudctl retire --continue.",
        evidence=facts.console,
    )
