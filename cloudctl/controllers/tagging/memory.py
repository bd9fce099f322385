"""What tagging remembers between batches. The informer, the workers and the audit share it."""

import math
import threading
from collections import OrderedDict
from collections.abc import Iterable, Mapping

from cloudctl.model.instance import Kind


class TaggingMemory:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._node_deleted: OrderedDict[str, float] = OrderedDict()  # by instance: when, oldest first
        self._marked: Mapping[str, Kind] = {}

    def note_node_deleted(self, instance_id: str, now: float, grace_period: float) -> None:
        """A young instance with no Node is left alone, since its Node may yet come, unless we saw it go.

        After a grace period the instance is no longer young, so the note is dropped.
        """
        with self._lock:
            self._node_deleted.pop(instance_id, None)
            while self._node_deleted and next(iter(self._node_deleted.values())) < now - grace_period:
                self._node_deleted.popitem(last=False)
            self._node_deleted[instance_id] = now

    def with_node_deleted(self, instance_ids: Iterable[str], since: float) -> set[str]:
        with self._lock:
            return {each for each in instance_ids if self._node_deleted.get(each, -math.inf) >= since}

    def note_marked(self, resources: Mapping[str, Kind]) -> None:
        with self._lock:
            self._marked = resources

    def marked(self) -> Mapping[str, Kind]:
        """What carried our marker at the last search."""
        with self._lock:
            return self._marked
