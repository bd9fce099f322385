"""`unregistered.json`: each group's terminations since a member last joined. This is stored data."""

from collections.abc import Iterable, Mapping

import msgspec
from msgspec.structs import replace

from cloudctl.model.group import Group
from cloudctl.model.node import Node
from cloudctl.state.documents import Document, Stored
from cloudctl.state.status import Seconds

MAX_IN_A_ROW = 3

# The creation time of a group's newest Node. Those count whole seconds, so also how many Nodes have it.
Newest = tuple[float, int]


class Streak(msgspec.Struct, rename="camel", frozen=True):
    instance_ids: tuple[str, ...]  # each is saved just before its call
    # The rest is as of the latest of them.
    at: Seconds
    newest: Newest
    template: str  # empty if it could not be read


class Streaks(Stored, frozen=True):
    groups: dict[str, Streak] = {}  # noqa: RUF012


STREAKS = Document("state", "unregistered.json", Streaks)


def newest_of(nodes: Iterable[Node]) -> Newest:
    created = [node.created for node in nodes]
    return max(created, default=0.0), created.count(max(created, default=0.0))


def template_of(group: Group) -> str:
    """A new security group or role can be the cure, which the digest leaves out. So versions count too."""
    return group.launching and "; ".join([group.launching, *sorted(map(str, group.sources))])


def unbroken(
    stored: Mapping[str, Streak], groups: Mapping[str, Group], newest: Mapping[str, Newest]
) -> dict[str, Streak]:
    """Those whose group still exists, with no new Node and no other template."""
    streaks = {}
    for name in stored.keys() & groups.keys():
        streak, template = stored[name], template_of(groups[name])
        is_changed = template and streak.template and template != streak.template
        if not is_changed and newest[name] <= streak.newest:
            streaks[name] = replace(streak, template=streak.template or template)
    return streaks


def extended(streak: Streak | None, instance_id: str, group: Group, newest: Newest, now: float) -> Streak:
    earlier, template = (streak.instance_ids, streak.template) if streak else ((), "")
    return Streak((*earlier, instance_id), now, newest, template or template_of(group))
