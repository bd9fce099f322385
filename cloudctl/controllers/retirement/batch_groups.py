"""The Auto Scaling groups as one batch sees them."""

from collections.abc import Iterable

from cloudctl.groups.reader import Groups
from cloudctl.model.errors import ApiError
from cloudctl.model.group import Group
from cloudctl.runtime.snapshot import Snapshot


def left_out(name: str) -> str:
    """A group outlives its members, and a detached instance loses its tag. So such an answer is false."""
    return f"Auto Scaling does not show the group {name}"


class BatchGroups:
    """Each is read at most once, so that the waits and the Nodes agree on it."""

    def __init__(self, groups: Groups, at: Snapshot) -> None:
        self._groups = groups
        self._at = at
        self._asked: set[str] = set()
        self.found: dict[str, Group] = {}
        self.errors: dict[str, str] = {}

    def read(self, names: Iterable[str]) -> None:
        if not (unread := sorted(set(names) - self._asked)):
            return
        self._asked.update(unread)
        try:
            self.found |= self._groups.read(unread, self._at)
        except ApiError as error:
            self.errors |= {name: f"Auto Scaling group {name} cannot be read: {error}" for name in unread}

    def error_for_member(self, name: str) -> str:
        return "" if name in self.found else self.errors.get(name) or left_out(name)
