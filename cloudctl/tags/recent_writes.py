"""EC2's reads can lag its writes. A marker built on such a read would forget keys that we just wrote."""

import threading
from collections import OrderedDict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from cloudctl.runtime.clock import Clock
from cloudctl.tags.resource_plan import ResourcePlan

LAG_LIMIT = 30.0
# It holds up every write and not just one resource's, so it is shorter.
TAKEOVER_HOLD = 10.0


def is_held_after_takeover(took_over_at: float, edited_at: float, now: float) -> bool:
    """We do not know our predecessor's last writes. If it may have had another config, we wait for them."""
    return edited_at > took_over_at - LAG_LIMIT and now < took_over_at + TAKEOVER_HOLD


class LastWrite(NamedTuple):
    until: float
    wanted: Mapping[str, str]
    before: Mapping[str, str | None]

    def is_missed_by(self, plan: ResourcePlan) -> bool:
        """The plan's read may be from before this write. That matters only if it wants something else."""
        return self.wanted != plan.wanted and self.is_absent_from(plan.resource.tags)

    def is_absent_from(self, tags: Mapping[str, str]) -> bool:
        return all(tags.get(key) == value for key, value in self.before.items())


class RecentWrites:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._lock = threading.Lock()
        self._writes: OrderedDict[str, LastWrite] = OrderedDict()

    def note(self, plans: Iterable[ResourcePlan]) -> None:
        """For every write that was sent: one that failed may have landed in part, or at an earlier try."""
        now = self._clock.monotonic()
        with self._lock:
            write = LastWrite(0.0, {}, {})
            for plan in plans:
                before = {key: plan.resource.tags.get(key) for key in (*plan.write, plan.marker_key)}
                # Most resources of a call have the same entry, and a cold start makes one for every resource.
                if (entry := LastWrite(now + LAG_LIMIT, plan.wanted, before)) != write:
                    write = entry
                self._writes[plan.resource.id] = write
                self._writes.move_to_end(plan.resource.id)
            while self._writes and next(iter(self._writes.values())).until <= now:
                self._writes.popitem(last=False)

    def of(self, resource_ids: Iterable[str], read_at: float) -> dict[str, LastWrite]:
        """The writes that a read at that time may not show."""
        with self._lock:
            return {
                each: write
                for each in resource_ids
                if (write := self._writes.get(each)) and read_at < write.until
            }
