"""Our tags on each resource, as this leader last saw or wrote them. A difference is someone else's edit."""

import threading
from collections.abc import Collection, Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple

from cloudctl.runtime.clock import Clock
from cloudctl.tags.resource_plan import ResourcePlan


class KnownTags(NamedTuple):
    tags: Mapping[str, str] = {}  # with our marker
    at: float = 0.0
    # Otherwise a read that lacks them may just be from before our write.
    were_seen: bool = False
    repaired: frozenset[str] = frozenset()


class KnownTagsMemory:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._lock = threading.Lock()
        self._known: dict[str, KnownTags] = {}

    def of(self, resource_ids: Iterable[str]) -> dict[str, KnownTags]:
        with self._lock:
            return {each: self._known[each] for each in resource_ids if each in self._known}

    def note_read(self, plans: Iterable[ResourcePlan], read_at: float) -> None:
        for plan in plans:
            if not (plan.changes or plan.untouchable):
                self._note(plan, read_at, were_seen=True)

    def note_written(self, plan: ResourcePlan, at: float) -> None:
        # A tool that has undone our write once is likelier to have done it again than EC2 is to lag.
        self._note(plan, at, were_seen=bool(plan.repairs or plan.lost_marker))

    def note_failed(self, plan: ResourcePlan) -> None:
        """The write may have landed in part, so the values of its keys are no longer known."""
        with self._lock:
            if known := self._known.get(plan.resource.id):
                tags = {
                    key: value for key, value in known.tags.items() if plan.write.get(key, value) == value
                }
                self._known[plan.resource.id] = known._replace(tags=tags, at=self._clock.monotonic())

    def forget_all_but(self, resource_ids: Collection[str], noted_before: float) -> None:
        with self._lock:
            for each in [each for each in self._known if each not in resource_ids]:
                if self._known[each].at <= noted_before:
                    del self._known[each]

    def _note(self, plan: ResourcePlan, at: float, were_seen: bool) -> None:
        tags = tuple(plan.own_tags_after().items())
        with self._lock:
            before = self._known.get(plan.resource.id, _NOTHING)
            # The audit reads while a worker writes, so its answer can be the older one.
            if before.at <= at:
                repaired = before.repaired.union(plan.repairs) if plan.repairs else before.repaired
                self._known[plan.resource.id] = _shared(tags, at, were_seen, repaired)


_NOTHING = KnownTags()


@lru_cache(maxsize=1024)
def _shared(
    tags: tuple[tuple[str, str], ...], at: float, were_seen: bool, repaired: frozenset[str]
) -> KnownTags:
    """Most resources of a batch have the same tags as many others."""
    return KnownTags(dict(tags), at, were_seen, repaired)
