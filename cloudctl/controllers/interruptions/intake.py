"""What a notice leads to when it arrives. Pure."""

from collections.abc import Sequence
from typing import NamedTuple

from cloudctl.controllers.interruptions.notice import SPARED_AFTER, Fate, Notice
from cloudctl.controllers.interruptions.record import InterruptionRecord, RecordedNotice, record_on
from cloudctl.controllers.interruptions.settings import InterruptionsConfig
from cloudctl.model.node import Node
from cloudctl.model.scope import Scope

# AWS's own deadlines are two minutes off. One that is much further is not believed.
FURTHEST_DEADLINE = 3600.0

# Once a hook has ended, a notice that is this much newer is of another scale-in, as from a warm pool.
SAME_HOOK_WITHIN = 30.0


class Cordon(NamedTuple):
    node: Node
    record: InterruptionRecord
    news: tuple[RecordedNotice, ...]


class IntakePlan(NamedTuple):
    instance_id: str
    # For each notice, once all the cordons have landed. None leaves it in hand.
    fates: tuple[Fate | None, ...]
    cordons: tuple[Cordon, ...] = ()
    report_on: tuple[Node, ...] = ()


def is_expired(notice: Notice, settings: InterruptionsConfig, now: float) -> bool:
    deadline = notice.time + settings.drain_timeout if notice.deadline is None else notice.deadline
    return now >= min(deadline, notice.time + max(FURTHEST_DEADLINE, settings.drain_timeout)) + SPARED_AFTER


def plan_intake(
    instance_id: str,
    notices: Sequence[Notice],
    claimants: Sequence[Node],
    scope: Scope,
    settings: InterruptionsConfig,
    now: float,
) -> IntakePlan:
    """`claimants` are all the Nodes that name the instance. Kubernetes allows more than one."""
    nodes = list(filter(scope.covers, claimants))
    before = [_usable_record(node, instance_id, now) for node in nodes]
    records = before
    fates: list[Fate | None] = []
    for notice in notices:
        if is_expired(notice, settings, now):
            fates.append("expired")
        elif not nodes:
            # Only EC2 can say whether a hook's instance is ours, and no cordon may wait for that.
            fates.append(None if notice.hook and not claimants else "not_ours")
        elif notice.kind == "rebalance" and settings.rebalance == "report":
            fates.append("reported")
        else:
            merged = [_with(each, _entry(notice, settings, now), now) for each in records]
            fates.append("duplicate" if merged == records else "accepted")
            if all(each.fits for each in merged):
                records = merged
            else:
                fates[-1] = "invalid"
    cordons = tuple(
        Cordon(node, new, tuple(each for each in new.entries if each not in old.entries))
        for node, old, new in zip(nodes, before, records, strict=True)
        if new != old
    )
    return IntakePlan(instance_id, tuple(fates), cordons, tuple(nodes) if "reported" in fates else ())


def _usable_record(node: Node, instance_id: str, now: float) -> InterruptionRecord:
    """A record that cannot be read is replaced, or a kubelet could keep its Node from being drained."""
    record = record_on(node, instance_id)
    return record if isinstance(record, InterruptionRecord) else InterruptionRecord(instance_id, now, ())


def _entry(notice: Notice, settings: InterruptionsConfig, now: float) -> RecordedNotice:
    # A scale-in's notice may have waited in the queue, and its drain still gets the whole time.
    deadline = now + settings.drain_timeout if notice.deadline is None else notice.deadline
    furthest = now + max(FURTHEST_DEADLINE, settings.drain_timeout)
    return RecordedNotice(notice.kind, min(notice.time, now), min(deadline, furthest), notice.hook)


def _with(record: InterruptionRecord, entry: RecordedNotice, now: float) -> InterruptionRecord:
    """One notice can come by several ways, with times that differ. So its kind and its hook identify it."""
    standing = [each for each in record.entries if each.stands(now)]
    same = next((each for each in standing if (each.kind, each.hook) == (entry.kind, entry.hook)), None)
    if same and entry.time <= (same.time + SAME_HOOK_WITHIN if same.hook_ended else same.deadline):
        if entry.deadline >= same.deadline:
            return record
        entry = entry._replace(hook_ended=same.hook_ended)
    return record._replace(entries=(*(each for each in standing if each is not same), entry))
