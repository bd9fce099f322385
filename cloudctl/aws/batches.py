"""Finds the resources at fault when a call for many resources fails, so that the others are still served.

Every read and write that names several resources goes through a `CallBatch`. What failed decides how:

- No usable answer (a 5xx or a timeout) suggests an outage. Outages are by zone, so the call is split by zone.
- An error that names unknown IDs fails those, and the call is repeated without them.
- Any other refusal may be about one resource or about all, so the call is split until that is clear.
- A throttle or bad credentials end the batch, since more calls would not help.
"""

import threading
from collections import Counter, OrderedDict, deque
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import NamedTuple

from cloudctl.aws.errors import is_about_ids
from cloudctl.model.errors import ApiError, Denied, Invalid, NotFound, OutOfCalls, Refused, Unavailable
from cloudctl.model.instance import Kind
from cloudctl.runtime.memory import drop_frames
from cloudctl.runtime.threads import chunks

# If this many resources of a kind are refused one by one, and none is accepted, we assume that all would be.
STRIKES = 3
# Nothing tells us when a refused resource ceases to exist, so the oldest are forgotten.
MAX_SUSPECTS = 20_000


class ZonedResource(NamedTuple):
    id: str
    zone: str = ""  # empty if it is not known
    kind: Kind = "instance"


class Call(NamedTuple):
    """What to do for a group of resources. `send` makes one call for their IDs."""

    send: Callable[[list[str]], object]
    # The tags that a write carries. An Invalid error holds only for requests with the same content.
    content: Hashable = None
    # With several tag keys, an Invalid error is probably about one key. The caller can find that key in fewer
    # calls than we could find a resource, so the call is not split here.
    has_several_keys: bool = False


class RefusedResources:
    """Resources that EC2 refused in a call of their own.

    They would probably fail the next batch too. So they go last, in separate calls, and the others get
    served.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._ids: OrderedDict[str, None] = OrderedDict()

    def __contains__(self, resource_id: str) -> bool:
        return resource_id in self._ids

    def add(self, resource_id: str) -> None:
        with self._lock:
            self._ids[resource_id] = None
            if len(self._ids) > MAX_SUSPECTS:
                self._ids.popitem(last=False)

    def discard(self, ids: Iterable[str]) -> None:
        with self._lock:
            for each in ids:
                self._ids.pop(each, None)


# A kind of resource, and the request's content if the refusal depends on it.
_Case = tuple[Kind, Hashable]


class CallBatch:
    """The calls for one batch. Once a zone is down or a refusal holds for all, such calls are skipped.

    Several threads may `run` at once. What one learns only saves the others calls, so it needs no lock.
    """

    def __init__(self, suspects: RefusedResources, *, writes: bool = False) -> None:
        self._suspects = suspects
        # IAM cannot deny a read by resource, so such a denial holds for all.
        self._refusals = (NotFound, Invalid, Refused, Denied) if writes else (NotFound, Invalid, Refused)
        self._accepted: set[_Case] = set()
        self._lone_refusals: Counter[_Case] = Counter()
        self._refused_for_all: dict[_Case, ApiError] = {}
        self._zones_down: dict[str, ApiError] = {}
        self._ended_by: ApiError | None = None

    def run(
        self, work: Iterable[tuple[Call, Sequence[ZonedResource]]], *, ids_per_call: int, max_calls: int
    ) -> dict[str, ApiError]:
        """Returns the error of each resource that was not served: `OutOfCalls` if its turn never came."""
        work = list(work)
        waiting = deque(
            (request, chunk)
            for suspect in (False, True)
            for request, targets in work
            for chunk in chunks((t for t in targets if (t.id in self._suspects) == suspect), ids_per_call)
        )
        failures: dict[str, ApiError] = {}
        while waiting:
            request, group = waiting.popleft()
            failures.update((t.id, error) for t in group if (error := self._known_failure(request, t)))
            if not (group := [each for each in group if each.id not in failures]):
                continue
            if max_calls == 0:
                error = OutOfCalls("the batch had used up its calls before this resource's turn")
                failures.update((each.id, error) for each in group)
                continue
            max_calls -= 1
            waiting.extendleft((request, part) for part in reversed(self._try(request, group, failures)))
        return failures

    def _known_failure(self, request: Call, target: ZonedResource) -> ApiError | None:
        return (
            self._ended_by
            or self._zones_down.get(target.zone)
            or self._refused_for_all.get((target.kind, None))
            or self._refused_for_all.get((target.kind, request.content))
        )

    def _try(
        self, request: Call, group: list[ZonedResource], failures: dict[str, ApiError]
    ) -> list[list[ZonedResource]]:
        """One call. Returns the groups that are still to be settled."""
        ids = [each.id for each in group]
        try:
            request.send(ids)
        except ApiError as error:
            drop_frames(error)
            if isinstance(error, Unavailable):
                zones = sorted({each.zone for each in group})
                if len(zones) == 1:
                    self._zones_down[zones[0]] = error
                return [[each for each in group if each.zone == zone] for zone in zones]
            if isinstance(error, self._refusals):
                return self._narrow_down(request, group, error, failures)
            self._ended_by = error
            return [group]
        self._accepted.update((each.kind, content) for each in group for content in (None, request.content))
        self._suspects.discard(ids)
        return []

    def _narrow_down(
        self, request: Call, group: list[ZonedResource], error: ApiError, failures: dict[str, ApiError]
    ) -> list[list[ZonedResource]]:
        half = len(group) // 2
        if is_about_ids(error):
            blamed = error.named.intersection(each.id for each in group) or (() if half else [group[0].id])
            failures.update(dict.fromkeys(blamed, error))
            return [group] if blamed else [group[:half], group[half:]]
        if isinstance(error, Invalid) and request.has_several_keys:
            failures.update((each.id, error) for each in group)
            return []
        kinds = list(dict.fromkeys(each.kind for each in group))
        if len(kinds) > 1:
            return [[each for each in group if each.kind == kind] for kind in kinds]
        case = (kinds[0], None if isinstance(error, Denied) else request.content)
        if half:
            # If every resource is refused, halving would cost two calls for each. So until EC2 has accepted
            # one, they are tried one at a time, which soon shows whether the refusal holds for all.
            first = half if case in self._accepted else 1
            return [group[:first], group[first:]]
        failures[group[0].id] = error
        self._suspects.add(group[0].id)
        self._lone_refusals[case] += 1
        if self._lone_refusals[case] >= STRIKES and case not in self._accepted:
            self._refused_for_all[case] = error
        return []
