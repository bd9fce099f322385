"""What makes a retirement wait. Pure. Each blocker says why it applies, or returns None."""

from collections.abc import Callable, Collection
from enum import Enum, auto
from typing import NamedTuple

from cloudctl.controllers.retirement.facts import Retirement
from cloudctl.controllers.retirement.triggers.trigger import Trigger
from cloudctl.drain.protection import protections, summary
from cloudctl.model.pause import PAUSED
from cloudctl.model.timestamps import format_time


class Reach(Enum):
    EVERY_STEP = auto()  # a drain under way stands still too
    THE_START = auto()  # only of some triggers, so another may be able to begin
    ITS_TURN = auto()  # the Node could begin, and is in the queue


class Blocker(NamedTuple):
    check: Callable[[Retirement, Trigger], str | None]
    reach: Reach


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


def protection(it: Retirement, trigger: Trigger) -> str | None:
    found = [*protections(it.node, it.drain.pods or (), it.drain.volumes), *it.protected_pods]
    return summary(found) if found and not trigger.is_forced else None


def pool_breaker(it: Retirement, trigger: Trigger) -> str | None:
    why = f"so many Nodes of {it.pool} are unhealthy that its breaker has tripped"
    return why if it.pool_unwell and trigger.heeds_pool_breaker else None


def quorum(it: Retirement, trigger: Trigger) -> str | None:
    return None if trigger.is_forced else it.control_plane_objection


def window(it: Retirement, trigger: Trigger) -> str | None:
    if it.next_window is None or it.next_window > trigger.can_wait_until:
        return None
    return f"the next window opens at {format_time(it.next_window)}"


def slot(it: Retirement, trigger: Trigger) -> str | None:
    until = ", and a slot is held until its replacement is Ready" if it.settings.wait_for_replacement else ""
    return f"maxConcurrent is {it.settings.max_concurrent}{until}" if it.slot == "none" else None


def pause(it: Retirement, trigger: Trigger) -> str | None:
    return PAUSED if it.at.pause else None


# The user is told of the first that applies.
BLOCKERS = (
    Blocker(unknown_instance, Reach.EVERY_STEP),
    Blocker(cluster_breaker, Reach.EVERY_STEP),
    Blocker(unreadable_waits, Reach.EVERY_STEP),
    Blocker(protection, Reach.THE_START),
    Blocker(pool_breaker, Reach.THE_START),
    Blocker(quorum, Reach.THE_START),
    Blocker(window, Reach.THE_START),
    Blocker(slot, Reach.ITS_TURN),
    Blocker(pause, Reach.ITS_TURN),
)


def first_block(it: Retirement, trigger: Trigger, among: Collection[Reach] = tuple(Reach)) -> Block | None:
    found = (
        Block(each, why) for each in BLOCKERS if each.reach in among and (why := each.check(it, trigger))
    )
    return next(found, None)
