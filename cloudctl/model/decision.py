"""A controller's plan in the form that the dry run and the read-only commands show."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from cloudctl.model.node import Node


class Change(NamedTuple):
    """One line of a diff, such as `+ label zone = 'a'` or `- pod default/web`."""

    sign: Literal["+", "~", "-"]
    subject: str
    # These two can differ from Node to Node, so a summary of many Nodes leaves them out.
    name: str = ""
    value: str = ""

    def without_specifics(self) -> "Change":
        return self._replace(name=self.name and "...", value=self.value and "...")

    def __str__(self) -> str:
        return " ".join(filter(None, (self.sign, self.subject, self.name, self.value and f"= {self.value}")))


class Guard(NamedTuple):
    """A reason not to destroy something."""

    name: str
    reason: str
    error: Exception | None = None


@dataclass(frozen=True)
class Decision:
    """Without an action, nothing is changed and `reason` says why."""

    # A Node's name; another object as in `pvc/NAMESPACE/NAME`; or empty, for an instance that has no Node.
    about: str
    reason: str
    action: str | None = None
    changes: tuple[Change, ...] = ()
    # True if something was left alone that one might expect to change. False if nothing needed changing.
    skipped: bool = False
    # EC2 or the API server gave no usable answer.
    unknown: bool = False
    # Further fields of the JSON output.
    details: Mapping[str, Any] = field(default_factory=dict)
    # What the totals call it, as in "3 for retirement". The default is "to" and the action.
    counted_as: str = ""
    # The Node as this change would leave it, if the other controllers would act on the difference.
    node_after: Node | None = None
    # The tag calls that it takes. Decisions that name equal calls can share them.
    tag_calls: tuple[Hashable, ...] = ()
    # For a summary of many Nodes, if `reason` quotes something that differs from Node to Node.
    summary: str = ""
    controller: str = ""  # the preview fills it in

    @property
    def subject_fields(self) -> dict[str, str]:
        """How logs and JSON say what it is about."""
        return {"node": "", "object": self.about} if "/" in self.about else {"node": self.about}
