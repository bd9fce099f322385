"""What makes a retirement wait. Pure. Each blocker says why it applies, or returns None."""

from collections.abc import Callable, Collection
from enum import Enum, auto
from typing import NamedTuple

from cloudctl.controllers.retirement.autoscaler import DELETION_TAINT
from cloudctl.controllers.retirement.facts import Retirement
from cloudctl.controllers.retirement.matching import IN_SERVICE
from cloudctl.controllers.retirement.surge import has_surged, would_surge
from cloudctl.controllers.retirement.triggers.trigger import Trigger
from cloudctl.drain.protection import protections, summary
from cloudctl.model.pause import PAUSED
from cloudctl.model.timestamps import format_time


class Reach(Enum):
    EVERY_STEP = auto()  # a drain under way stands still too
    THE_CORDON = auto()  # the start, and also the end of a surge
    THE_START = auto()  # only of some triggers, so another may be able to begin
    ITS_TURN = auto()  # the Node could begin, and is in the queue


BEFORE_A_START = (Reach.THE_CORDON, Reach.THE_START)


class Blocker(NamedTuple):
    check: Callable[[Retirement, Trigger], str | None]
    reach: Reach
    is_problem: bool = False  # once it has lasted. The others are meant, or are reported by themselves.


class Block(NamedTuple):
    blocker: Blocker
    why: str


def unknown_instance(it: Retirement, trigger: Trigger) -> str | None:
    """The wrong account says "not found" too. Lifecycle settles which it is."""
    why = "EC2 does not know the instance; if it is gone, lifecycle deletes the Node"
    return None if it.instance else why


def cluster_breaker(it: Retirement, trigger: Trigger) -> str | None:
    why = "so many Nodes are not Ready that the cluster's breaker has tripped"
    return why if it.cluster_unwell and trigger.heeds_cluster_breaker else None


def unreadable_waits(it: Retirement, trigger: Trigger) -> str | None:
    return it.waits_unknown


def unreadable_group(it: Retirement, trigger: Trigger) -> str | None:
    return it.group_error or None


def autoscaler(it: Retirement, trigger: Trigger) -> str | None:
    return "cluster-autoscaler is removing the Node" if it.node.has_taint(DELETION_TAINT) else None


def protection(it: Retirement, trigger: Trigger) -> str | None:
    found = [*protections(it.node, it.drain.pods or (), it.drain.volumes), *it.protected_pods]
    return summary(found) if found and not trigger.is_forced else None


def pool_breaker(it: Retirement, trigger: Trigger) -> str | None:
    why = f"so many Nodes of {it.pool} are unhealthy that its breaker has tripped"
    return why if it.pool_unwell and trigger.heeds_pool_breaker else None


def quorum(it: Retirement, trigger: Trigger) -> str | None:
    return None if trigger.is_forced else it.control_plane_objection


def stopped_roll(it: Retirement, trigger: Trigger) -> str | None:
    if not (stop := it.roll.stop) or it.slot == "held":
        return None
    is_held = it.node.uid in (stop.asked or ()) if trigger.by_operator else trigger.is_roll
    return f"the roll has stopped: {stop.why}" if is_held else None


def group(it: Retirement, trigger: Trigger) -> str | None:
    if it.wait and (it.wait.is_dropped or it.wait.is_exiting):
        return "its instance must first leave Standby"
    if not it.group:
        return None
    if it.is_leaving_group and not it.operation:
        return f"Auto Scaling group {it.group.name} is terminating the instance already"
    if "Launch" in it.group.suspended and _enters_standby(it, trigger):
        return f"Auto Scaling group {it.group.name} has Launch suspended, so no replacement would come"
    if it.member and it.member.state != IN_SERVICE and _enters_standby(it, trigger):
        return f"Auto Scaling group {it.group.name} has the instance as {it.member.state}, not yet in service"
    return None


def last_read(it: Retirement, trigger: Trigger) -> str | None:
    return it.objection.why if it.objection else None


def window(it: Retirement, trigger: Trigger) -> str | None:
    if it.next_window is None or it.next_window > trigger.can_wait_until:
        return None
    return f"the next window opens at {format_time(it.next_window)}"


def stuck_roll(it: Retirement, trigger: Trigger) -> str | None:
    """Retiring a Node that is not Ready takes no capacity away."""
    if it.roll.stuck and _is_next_in_roll(it, trigger) and it.node.is_ready:
        return f"the retirement of {it.roll.stuck[0]} has not given the pool back what it took"
    return None


def first_goes_alone(it: Retirement, trigger: Trigger) -> str | None:
    is_outdated = it.group is not None and it.instance_id in it.group.outdated
    if is_outdated and it.roll.under_way and not it.roll.is_proven and _is_next_in_roll(it, trigger):
        return f"{it.roll.under_way[0]} goes first, to try the group's new template"
    return None


def load_balancers(it: Retirement, trigger: Trigger) -> str | None:
    if not (it.group and it.group.has_load_balancers and _enters_standby(it, trigger)):
        return None
    why = f"a member in Standby leaves the load balancers of Auto Scaling group {it.group.name}"
    if it.roll.in_standby:
        return f"{why}, so one goes at a time, and that is {it.roll.in_standby[0]}"
    is_last = sum(each.state == IN_SERVICE for each in it.group.members.values()) < 2
    return f"{why}, and this is the last in service" if is_last and not trigger.is_forced else None


def _is_next_in_roll(it: Retirement, trigger: Trigger) -> bool:
    return not (trigger.is_urgent or trigger.is_forced or it.wait or it.slot == "held")


def _enters_standby(it: Retirement, trigger: Trigger) -> bool:
    return would_surge(it, trigger) and not has_surged(it)


def slot(it: Retirement, trigger: Trigger) -> str | None:
    until = ", and a slot is held until its replacement is usable" if it.settings.wait_for_replacement else ""
    return (
        f"maxConcurrent is {it.settings.max_concurrent}{until}"
        if it.slot == "none" and trigger.is_replaced
        else None
    )


def pause(it: Retirement, trigger: Trigger) -> str | None:
    return PAUSED if it.at.pause else None


# The user is told of the first that applies.
BLOCKERS = (
    Blocker(unknown_instance, Reach.EVERY_STEP),
    Blocker(cluster_breaker, Reach.EVERY_STEP),
    Blocker(unreadable_waits, Reach.EVERY_STEP),
    Blocker(unreadable_group, Reach.EVERY_STEP, is_problem=True),
    Blocker(autoscaler, Reach.EVERY_STEP, is_problem=True),
    Blocker(protection, Reach.THE_CORDON),
    Blocker(pool_breaker, Reach.THE_START),
    Blocker(quorum, Reach.THE_START, is_problem=True),
    Blocker(stopped_roll, Reach.THE_START),
    Blocker(group, Reach.THE_START, is_problem=True),
    Blocker(last_read, Reach.THE_START, is_problem=True),
    Blocker(window, Reach.THE_START),
    Blocker(slot, Reach.ITS_TURN),
    Blocker(stuck_roll, Reach.ITS_TURN),
    Blocker(first_goes_alone, Reach.ITS_TURN),
    Blocker(load_balancers, Reach.ITS_TURN),
    Blocker(pause, Reach.ITS_TURN),
)


def first_block(it: Retirement, trigger: Trigger, among: Collection[Reach] = tuple(Reach)) -> Block | None:
    found = (
        Block(each, why) for each in BLOCKERS if each.reach in among and (why := each.check(it, trigger))
    )
    return next(found, None)
