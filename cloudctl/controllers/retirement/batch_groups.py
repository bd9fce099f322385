"""The Auto Scaling groups as one batch sees them."""

from collections.abc import Iterable

from cloudctl.groups.reader import Groups
from cloudctl.model.errors import ApiError
from cloudctl.model.group import Group
from cloudctl.runtime.snapshot import Snapshot


def error_if_left_out(groups: Groups, name: str, has_surge: bool = False) -> str:
    """A group cannot be deleted while its members run. So if one that we know is left out, that is false."""
    is_known = has_surge or name in groups.last_scan()
    return f"Auto Scaling does not show the group {name}" if is_known else ""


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

    def error_for_member(self, name: str, has_surge: bool) -> str:
        if name in self.found:
            return ""
        return self.errors.get(name) or error_if_left_out(self._groups, name, has_surge)
