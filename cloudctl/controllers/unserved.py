"""What Nodes ask of a controller that is off, or whose selector leaves them out.

Another installation may serve them. A daemon cannot read that one's state, so this goes by the Node alone.
"""

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

from cloudctl.model.added import read_json_object
from cloudctl.model.node import Node
from cloudctl.model.problem import Problem, ProblemKind

# An installation that lets its own deadline pass by this much is taken to be gone.
OVERDUE_AFTER = 3600.0


class Demand(NamedTuple):
    """A request or a record on a Node."""

    by: str = ""  # the installation that has taken it up, if the Node shows that
    until: float = math.inf  # when that one should be done with it


class Demands(NamedTuple):
    """How a controller's demands are found and told."""

    on: Callable[[Node], Demand | None]
    of_one: str  # as in "a is asked to retire"
    of_many: str
    while_off: str
    advice: str

    def unserved(self, nodes: Iterable[Node], why: str, installation: str, now: float) -> list[Problem]:
        """A problem for those that nobody has taken up, and one for each installation that has left some."""
        left: dict[str, list[str]] = {}
        for node in nodes:
            if demand := self.on(node):
                other = "" if demand.by == installation else demand.by
                if not other or now > demand.until + OVERDUE_AFTER:
                    left.setdefault(other, []).append(node.name)
        return [
            Problem(ProblemKind.UNANSWERED, self._sentence(names, why, other), f"{self.of_one}/{other[:63]}")
            for other, names in sorted(left.items())
        ]

    def _sentence(self, names: list[str], why: str, other: str) -> str:
        more = f"and {len(names) - 1:,} more {self.of_many}" if names[1:] else self.of_one
        others = (
            f"Installation {other[:63]!r} took that up, and is long past its deadline"
            if other
            else "No other installation is known to have taken that up"
        )
        return f"{min(names)} {more}, but {why}. {others}. {self.advice}"


def writer_of(node: Node, annotation: str) -> str:
    """The `by` of a record. Release 0.2.0 wrote none."""
    by = (read_json_object(node.annotations.get(annotation, "")) or {}).get("by")
    return by if isinstance(by, str) else ""
