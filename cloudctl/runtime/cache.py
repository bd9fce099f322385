"""An informer's records, by name, by the cloud resource that each one names, and by group."""

import threading
from collections.abc import Callable, Iterable
from typing import Generic, Protocol, TypeVar


class Record(Protocol):
    """A cached object. It is never changed in place, and two versions that are equal count as no change.

    `name` is its key in the cache, so it must be unique within its kind. `uid` tells it from an earlier
    object of the same name.
    """

    @property
    def name(self) -> str: ...
    @property
    def uid(self) -> str: ...


R = TypeVar("R", bound=Record)


class Cache(Generic[R]):
    """The informer writes while other threads read, so each method is atomic."""

    def __init__(
        self,
        resource_of: Callable[[R], str | None] = lambda record: None,
        group_of: Callable[[R], str | None] = lambda record: None,
    ) -> None:
        """A resource has one record as a rule, and a group has many. Each index is shaped for that."""
        self._resource_of = resource_of
        self._group_of = group_of
        self._lock = threading.RLock()
        self._by_name: dict[str, R] = {}
        self._by_resource: dict[str, tuple[str, ...]] = {}
        self._by_group: dict[str, set[str]] = {}

    def get(self, name: str) -> R | None:
        with self._lock:
            return self._by_name.get(name)

    def all(self) -> list[R]:
        with self._lock:
            return list(self._by_name.values())

    def claimed(self) -> list[str]:
        """The ID of each resource that a record names."""
        with self._lock:
            return list(self._by_resource)

    def claiming(self, resource_id: str) -> list[R]:
        """The records that name this resource. Kubernetes allows more than one."""
        with self._lock:
            return [self._by_name[name] for name in sorted(self._by_resource.get(resource_id, ()))]

    def in_group(self, group: str) -> list[R]:
        with self._lock:
            return [self._by_name[name] for name in self._by_group.get(group, ())]

    def put(self, record: R) -> None:
        with self._lock:
            self.remove(record.name)
            self._by_name[record.name] = record
            if resource_id := self._resource_of(record):
                self._by_resource[resource_id] = (*self._by_resource.get(resource_id, ()), record.name)
            if group := self._group_of(record):
                self._by_group.setdefault(group, set()).add(record.name)

    def remove(self, name: str) -> None:
        with self._lock:
            record = self._by_name.pop(name, None)
            if record and (resource_id := self._resource_of(record)):
                others = tuple(each for each in self._by_resource.pop(resource_id) if each != name)
                if others:
                    self._by_resource[resource_id] = others
            if record and (group := self._group_of(record)):
                self._by_group[group].remove(name)
                if not self._by_group[group]:
                    del self._by_group[group]

    def replace(self, records: Iterable[R]) -> None:
        """Only what differs is indexed again, since readers wait meanwhile."""
        listed = {record.name: record for record in records}
        with self._lock:
            for name in self._by_name.keys() - listed.keys():
                self.remove(name)
            for name, record in listed.items():
                if self._by_name.get(name) is not record:
                    self.put(record)
            self._by_name = listed
