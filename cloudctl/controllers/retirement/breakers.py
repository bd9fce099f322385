"""Which breakers are tripped. Pure.

When many Nodes fail at once, the cause is one that terminating Nodes would not fix. But a Node that is
booting, parked or on its way out has not failed. Such a Node is left out of the total too, or many of them
would hide the failure of the few that serve.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

from cloudctl.controllers.retirement.matching import awaited_among
from cloudctl.controllers.retirement.waits import Waits
from cloudctl.model.instance import Answer, Instance, Unknown
from cloudctl.model.node import Node
from cloudctl.model.pool import Pool

# A breaker trips when more than one Node in this many is affected.
ONE_IN = 5
BOOT_TIME = 900.0
NAMES_SHOWN = 3


class Suspect(NamedTuple):
    """A Node that is not Ready, or has another sign of ill health."""

    node: Node
    never_ready: bool = False
    pool: Pool | None = None  # None if only EC2 can tell, and it has not
    answer: Answer | None = None  # None if EC2 was not asked


class Trip(NamedTuple):
    pool: Pool | None  # None for the cluster's breaker
    affected: Sequence[Suspect]
    total: int

    @property
    def problem(self) -> str:
        names = sorted(each.node.name for each in self.affected)
        some = ", ".join(names[:NAMES_SHOWN]) + (", ..." if names[NAMES_SHOWN:] else "")
        share = f"{len(names):,} of {self.total:,} Nodes"
        what = (
            f"the breaker of {self.pool} has tripped: {share} are unhealthy ({some}). No repair starts "
            "there, and no Ready Node there retires on request"
            if self.pool
            else f"the cluster's breaker has tripped: {share} are not Ready ({some}). Automatic retirement "
            "stands still, and no Ready Node retires on request"
        )
        errors = [each.answer.error for each in self.affected if isinstance(each.answer, Unknown)]
        doubt = f" {len(errors):,} count because EC2 gave no answer: {errors[0]}" if errors else ""
        return (
            f"{what} without --force. Mend what those Nodes have in common, or retire them. If a cordoned "
            f"Node that waits for this breaker has their slot, cancel or force its retirement.{doubt}"
        )


def is_too_many(affected: int, total: int) -> bool:
    return affected > 1 and affected * ONE_IN > total


def left_out(suspects: Sequence[Suspect], waits: Waits, now: float) -> set[str]:
    """The UIDs of those that have not failed. One that EC2 does not vouch for counts."""
    pools = {each.node.uid: each.pool for each in suspects if each.pool}
    return awaited_among(waits, [each.node for each in suspects], pools) | {
        each.node.uid
        for each in suspects
        if (each.never_ready and now < each.node.created + BOOT_TIME)
        or (isinstance(each.answer, Instance) and each.answer.state not in ("pending", "running"))
    }


def cluster_trip(suspects: Sequence[Suspect], excused: Collection[str], size: int) -> Trip | None:
    affected = [each for each in suspects if not each.node.is_ready and each.node.uid not in excused]
    total = size - len(excused)
    return Trip(None, affected, total) if is_too_many(len(affected), total) else None


def affected_by_pool(
    suspects: Sequence[Suspect], excused: Collection[str], also: Iterable[Pool] = ()
) -> dict[Pool, list[Suspect]]:
    """The pools whose breakers could trip. A Node whose group is not known counts in every group."""
    counted = [each for each in suspects if each.node.uid not in excused]
    by_pool: dict[Pool, list[Suspect]] = {pool: [] for pool in also}
    for each in counted:
        if each.pool:
            by_pool.setdefault(each.pool, []).append(each)
    unplaced = [each for each in counted if not each.pool]
    whole = ((pool, own if pool.label else own + unplaced) for pool, own in sorted(by_pool.items()))
    return {pool: affected for pool, affected in whole if len(affected) > 1}


def pool_trips(
    affected: Mapping[Pool, Sequence[Suspect]],
    excused: Collection[str],
    members_of: Callable[[Pool], Iterable[Node]],
) -> list[Trip]:
    trips = []
    for pool, own in affected.items():
        uids = {each.node.uid for each in own}
        others = (node for node in members_of(pool) if node.uid not in uids and node.uid not in excused)
        # A pool can be very large, so its members are counted only until there are enough.
        total = len(own) + sum(1 for _ in islice(others, ONE_IN * len(own)))
        if is_too_many(len(own), total):
            trips.append(Trip(pool, own, total))
    return trips
