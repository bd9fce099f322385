"""Applies plans to EC2 in an order that a crash between any two calls cannot spoil.

Stale keys go before the marker forgets them, and new keys arrive in the same call as the marker that lists
them. An empty marker goes last, and so does an adopted one.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field

from cloudctl.aws.ec2 import Ec2
from cloudctl.model.errors import ApiError, Denied, Invalid, Refused
from cloudctl.tags.batcher import TagEdit, send_changes
from cloudctl.tags.recent_writes import RecentWrites
from cloudctl.tags.resource_plan import ResourcePlan

# Called as each call lands, once for each of its resources.
OnLanded = Callable[[ResourcePlan, TagEdit], None]


@dataclass
class WriteResults:
    """By resource ID. A resource with a failure may have got a part of its change."""

    failures: dict[str, ApiError] = field(default_factory=dict)
    # Keys that EC2 refused as invalid. The resource's other keys were written.
    rejected: dict[str, dict[str, ApiError]] = field(default_factory=dict)
    written: defaultdict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    removed: set[str] = field(default_factory=set)


def write_tags(
    ec2: Ec2, plans: Sequence[ResourcePlan], recent: RecentWrites, on_landed: OnLanded
) -> WriteResults:
    writer = _Writer(ec2, recent, on_landed)
    writer.create(writer.remove_stale_keys(plans))
    writer.remove_markers(plans)
    return writer.results


class _Writer:
    def __init__(self, ec2: Ec2, recent: RecentWrites, on_landed: OnLanded) -> None:
        self._ec2 = ec2
        self._recent = recent
        self._on_landed = on_landed
        self.results = WriteResults()
        # After a call that may have landed, a further marker could forget its keys.
        self._halted: set[str] = set()

    def remove_stale_keys(self, plans: Sequence[ResourcePlan]) -> list[ResourcePlan]:
        """Returns the plans that may go on."""
        removing = [each for each in plans if each.remove]
        failures = self._send([(each, TagEdit(remove=each.remove)) for each in removing])
        self.results.failures.update(failures)
        self.results.removed.update({each.resource.id for each in removing} - failures.keys())
        # A role that may not delete tags still gets new ones written; the marker then keeps the stale keys.
        goes_on = Denied | Invalid | Refused | None
        return [each for each in plans if isinstance(failures.get(each.resource.id), goes_on)]

    def create(self, plans: list[ResourcePlan]) -> None:
        in_doubt = self._create([(each, each.write) for each in plans])
        for key in sorted({key for each in in_doubt for key in each.write}):
            self._create([(each, [key]) for each in in_doubt if key in each.write])

    def remove_markers(self, plans: Iterable[ResourcePlan]) -> None:
        results = self.results
        changes = []
        for plan in plans:
            is_empty = plan.marker_key in plan.resource.tags and plan.marker_after(plan.write) is None
            # Our marker travels with a key, so after a refused key it may not list the adopted ones yet.
            adopted = () if plan.resource.id in results.rejected else plan.adopted
            markers = (*adopted, plan.marker_key) if is_empty else adopted
            if markers and plan.resource.id not in results.failures:
                changes.append((plan, TagEdit(remove=markers)))
        results.failures |= self._send(changes)

    def _create(self, work: list[tuple[ResourcePlan, Collection[str]]]) -> list[ResourcePlan]:
        """Returns the plans with several keys, of which EC2 finds some invalid."""
        results = self.results
        work = [(plan, keys) for plan, keys in work if plan.resource.id not in self._halted]
        failures = self._send(
            [(plan, change) for plan, keys in work if (change := self._creation(plan, keys))]
        )
        in_doubt = []
        for plan, keys in work:
            resource_id = plan.resource.id
            error = failures.get(resource_id)
            if error is None:
                results.written[resource_id] += keys
            elif not (keys and isinstance(error, Invalid)):
                results.failures[resource_id] = error
                self._halted.add(resource_id)
            elif len(keys) == 1:
                results.rejected.setdefault(resource_id, {}).update(dict.fromkeys(keys, error))
            else:
                in_doubt.append(plan)
        return in_doubt

    def _creation(self, plan: ResourcePlan, keys: Iterable[str]) -> TagEdit | None:
        tags = {key: plan.write[key] for key in keys}
        key_count = len(tags)
        not_removed = () if plan.resource.id in self.results.removed else plan.remove
        marker = plan.marker_after((*not_removed, *self.results.written[plan.resource.id], *tags))
        if marker and (tags or marker != plan.resource.tags.get(plan.marker_key)):
            tags[plan.marker_key] = marker
        return TagEdit(write=tuple(tags.items()), key_count=key_count) if tags else None

    def _send(self, changes: list[tuple[ResourcePlan, TagEdit]]) -> dict[str, ApiError]:
        by_id = {plan.resource.id: (plan, change) for plan, change in changes}
        return send_changes(
            self._ec2,
            ((plan.resource, change) for plan, change in changes),
            on_sent=lambda ids: self._recent.note(by_id[each][0] for each in ids),
            on_landed=lambda ids: [self._on_landed(*by_id[each]) for each in ids],
        )
