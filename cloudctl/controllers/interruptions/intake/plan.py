"""What a notice leads to when it arrives. Pure."""

from collections.abc import Sequence
from typing import NamedTuple

from cloudctl.controllers.interruptions.intake.inbox import PendingNotice
from cloudctl.controllers.interruptions.membership import Membership
from cloudctl.controllers.interruptions.notice import SPARED_AFTER, Fate, Notice
from cloudctl.controllers.interruptions.record import InterruptionRecord, RecordedNotice, record_on
from cloudctl.controllers.interruptions.settings import LONGEST_HOOK, InterruptionsConfig
from cloudctl.model.managers import manager_of
from cloudctl.model.node import Node
from cloudctl.model.opt_outs import node_opt_out
from cloudctl.model.scope import Scope

# AWS's own deadlines are two minutes off. One that is much further is not believed.
FURTHEST_DEADLINE = 3600.0
# Once a hook has ended, a notice that is this much newer is of another scale-in, as from a warm pool.
SAME_HOOK_WITHIN = 30.0
# If the group has not answered for this long, the Node is drained on the notice's word.
GROUP_PATIENCE = 5.0


class IntakeFacts(NamedTuple):
    held: Sequence[PendingNotice]
    claimants: Sequence[Node]  # all that name the instance; Kubernetes allows more than one
    membership: Membership = Membership()  # asked only for a hook with a Node of ours


class Cordon(NamedTuple):
    node: Node
    record: InterruptionRecord
    news: tuple[RecordedNotice, ...]


class IntakePlan(NamedTuple):
    facts: IntakeFacts
    # For each notice, once all the cordons have landed. None leaves it in hand.
    fates: tuple[Fate | None, ...]
    cordons: tuple[Cordon, ...] = ()
    # The Nodes whose recommendation gets only an Event, each with the reason if the config asks for more.
    reports: tuple[tuple[Node, str], ...] = ()
    room_taken: int = 0  # of what `maxRebalancing` allows


def plan_intake(
    instance_id: str, facts: IntakeFacts, room: int, scope: Scope, settings: InterruptionsConfig, now: float
) -> IntakePlan:
    """`room` is how many more Nodes may be held on a recommendation alone."""
    nodes = list(filter(scope.covers, facts.claimants))
    before = records = [_usable_record(node, instance_id, now) for node in nodes]
    fates: list[Fate | None] = []
    reports: list[tuple[Node, str]] = []
    for notice in (each.notice for each in facts.held):
        fate: Fate | None
        if _is_expired(notice, settings, now):
            fate = "expired"
        elif not nodes:
            # Only EC2 can say whether a hook's instance is ours, and no cordon may wait for that.
            fate = None if notice.hook and not facts.claimants else "not_ours"
        elif notice.hook and facts.membership.stays:
            fate = "expired"
        elif notice.hook and _waits_for_group(facts.membership, now):
            fate = None
        elif notice.kind == "rebalance" and (bar := _bar_to_rebalancing(nodes, records, room, settings, now)):
            fate, why = bar
            reports += ((node, why) for node in nodes)
        else:
            merged = [_with(each, _entry(notice, facts.membership, settings, now), now) for each in records]
            fits = all(each.fits for each in merged)
            fate = "invalid" if not fits else "duplicate" if merged == records else "accepted"
            records = merged if fits else records
        fates.append(fate)
    cordons = tuple(
        Cordon(node, new, tuple(each for each in new.entries if each not in old.entries))
        for node, old, new in zip(nodes, before, records, strict=True)
        if new != old
    )
    taken = sum(each.is_rebalancing(now) for each in records) - sum(e.is_rebalancing(now) for e in before)
    return IntakePlan(facts, tuple(fates), cordons, tuple(reports), max(0, taken))


def _is_expired(notice: Notice, settings: InterruptionsConfig, now: float) -> bool:
    """A hook can wait for two days, so its notice's age says nothing."""
    deadline = notice.time + settings.drain_timeout if notice.deadline is None else notice.deadline
    furthest = notice.time + max(FURTHEST_DEADLINE, settings.drain_timeout)
    return not notice.hook and now >= min(deadline, furthest) + SPARED_AFTER


def _waits_for_group(membership: Membership, now: float) -> bool:
    if membership.standing in ("leaving", "unlisted"):
        return False
    return membership.asked_at is None or now < membership.asked_at + GROUP_PATIENCE


def _bar_to_rebalancing(
    nodes: Sequence[Node],
    records: Sequence[InterruptionRecord],
    room: int,
    settings: InterruptionsConfig,
    now: float,
) -> tuple[Fate, str] | None:
    if settings.rebalance == "report":
        return "reported", ""
    for node in nodes:
        if manager := manager_of(node):
            return "reported", f"the Node is left to {manager.value}"
        if opt_out := node_opt_out(node.annotations):
            return "reported", f"the Node is left, since it has the annotation {opt_out}"
    needed = sum(not (each.standing(now) or each.is_rebalancing(now)) for each in records)
    if needed > max(0, room):
        limit = f"interruptions.maxRebalancing is {settings.max_rebalancing}"
        return "deferred", f"the Node waits for its turn, since {limit}"
    return None


def _usable_record(node: Node, instance_id: str, now: float) -> InterruptionRecord:
    """A record that cannot be read is replaced, or a kubelet could keep its Node from being drained."""
    record = record_on(node, instance_id)
    return record if isinstance(record, InterruptionRecord) else InterruptionRecord(instance_id, now, ())


def _entry(
    notice: Notice, membership: Membership, settings: InterruptionsConfig, now: float
) -> RecordedNotice:
    # A scale-in's notice may have waited in the queue, and its drain still gets the whole time.
    deadline = now + settings.drain_timeout if notice.deadline is None else notice.deadline
    timeouts = membership.timeouts.get(notice.hook) if notice.hook else None
    # If that time is up and the hook waits all the same, it waits for a later scale-in.
    if timeouts and now < notice.time + timeouts.overall:
        deadline = min(deadline, notice.time + timeouts.overall)
    furthest = now + max(FURTHEST_DEADLINE, settings.drain_timeout)
    time = min(max(notice.time, now - LONGEST_HOOK), now)
    return RecordedNotice(notice.kind, time, min(deadline, furthest), notice.hook)


def _with(record: InterruptionRecord, entry: RecordedNotice, now: float) -> InterruptionRecord:
    """One notice can come by several ways, with times that differ. So its kind and its hook identify it."""
    standing = record.standing(now)
    same = next((each for each in standing if (each.kind, each.hook) == (entry.kind, entry.hook)), None)
    if same and entry.time <= (same.time + SAME_HOOK_WITHIN if same.hook_ended else same.deadline):
        if entry.deadline >= same.deadline:
            return record
        return record._replace(
            entries=tuple(entry._replace(hook_ended=e.hook_ended) if e is same else e for e in standing)
        )
    others = tuple(each for each in standing if each is not same)
    if not others:
        return InterruptionRecord(record.instance_id, now, (entry,))  # another interruption
    return record._replace(entries=(*others, entry))
