"""`replacements.json`: what retirement must remember beyond a Node's own life. This is stored data.

A kubelet can forge its Node's record, and cannot touch this. So whatever leads to a call on a group is here.
"""

import math
from collections.abc import Collection, Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from cloudctl.controllers.retirement.settings import RetirementConfig
from cloudctl.model.group import Group
from cloudctl.model.node import Node
from cloudctl.state.documents import Document, Stored
from cloudctl.state.status import Seconds

MAX_KNOWN = 20
MAX_PROVEN = 500
REBOOT_MEMORY = 24 * 3600.0


class MovedWorkload(msgspec.Struct, array_like=True, frozen=True):
    """One that had a Ready pod on the old Node. Hundreds of waits must fit a ConfigMap, so it is terse."""

    namespace: str
    uid: str  # the start of its controller's
    template_hash: str  # a Deployment's `pod-template-hash`, or empty
    unready: int  # how many of its pods were not Ready before the drain


class GroupAtStart(msgspec.Struct, rename="camel", frozen=True, omit_defaults=True):
    name: str
    desired: int
    short: int = 0  # how many Nodes it lacked of that
    weight: int = 1  # how much the old instance counts towards that
    parked: tuple[str, ...] = ()  # the UIDs of the Nodes that may be in its warm pool


class Wait(msgspec.Struct, rename="camel", frozen=True, omit_defaults=True):
    """A slot that waits for a replacement."""

    node: str
    uid: str
    instance_id: str
    pool: str
    since: Seconds
    # The creation time of the newest Node when the retirement began. A replacement is no older.
    newest: float
    # Creation times count whole seconds, so the UIDs of the Nodes that had that very time are kept too.
    known: tuple[str, ...] = ()
    # The retired Node's control-plane roles, which a worker has none of. None if they were not stored.
    roles: tuple[str, ...] | None = None
    cause: str = ""
    # What a replacement is compared with. None if the taints were not stored.
    taints: tuple[str, ...] | None = None
    daemon_sets: tuple[str, ...] = ()
    workloads: tuple[MovedWorkload, ...] = ()
    group: GroupAtStart | None = None
    launching: str = ""  # `Group.launching`, as of the latest try
    is_surge: bool = False

    # The rest is how far it has got.
    standby_at: Seconds | None = None  # saved just before EnterStandby
    replacement: str = ""
    replacement_id: str = ""
    is_continued: bool = False  # an operator said to go on without
    is_draining: bool = False  # of a surge
    is_gone: bool = False
    timed_from: Seconds | None = None  # for replacementTimeout
    is_stalled: bool = False
    discard: str = ""  # the instance of a failed replacement, which is to be terminated
    is_dropped: bool = False  # the group has been shrunk, so it launches no replacement
    is_exiting: bool = False  # saved just before ExitStandby

    @property
    def may_be_control_plane(self) -> bool:
        return self.roles != ()

    @property
    def roll(self) -> str:
        return self.group.name if self.group else self.pool


class RollStop(msgspec.Struct, rename="camel", frozen=True, omit_defaults=True):
    """Going on would only repeat a failure. It holds until one of the two settings changes."""

    why: str
    launching: str = ""
    max_age: float | None = None
    # The UIDs of the Nodes whose request it holds. Any other request ends it. None if it holds no request.
    asked: tuple[str, ...] | None = None

    def holds(self, group: Group | None, settings: RetirementConfig) -> bool:
        is_same_template = not (group and group.launching) or group.launching == self.launching
        return is_same_template and self.max_age in (None, settings.max_age)


class Waits(Stored, frozen=True):
    waits: tuple[Wait, ...] = ()
    # The Nodes that have freed a slot already, with their creation times.
    used: dict[str, float] = {}  # noqa: RUF012
    # The UIDs of retiring Nodes whose wait is over, or that need none. Else they would get a new one.
    over: tuple[str, ...] = ()
    # These two are by `Wait.roll`. The first has the `Group.launching` that has given a good replacement.
    proven: dict[str, str] = {}  # noqa: RUF012
    stops: dict[str, RollStop] = {}  # noqa: RUF012
    rebooted: dict[str, Seconds] = {}  # noqa: RUF012

    def of(self, uid: str) -> Wait | None:
        return next((each for each in self.waits if each.uid == uid), None)

    def plus(self, wait: Wait) -> "Waits":
        waits = (*(each for each in self.waits if each.uid != wait.uid), wait)
        return replace(self, waits=waits, over=tuple(uid for uid in self.over if uid != wait.uid))

    def completed_by(self, wait: Wait) -> "Waits":
        """For a retirement under way. It keeps the wait that it has, and one that is over stays so."""
        return (
            self if wait.uid in self.over else self.plus(replace(self.of(wait.uid) or wait, roles=wait.roles))
        )

    def edited(self, uid: str, **fields: Any) -> "Waits":
        waits = tuple(replace(each, **fields) if each.uid == uid else each for each in self.waits)
        return replace(self, waits=waits)

    def using(self, replacement: Node, wait: Wait) -> "Waits":
        """A Node from a warm pool is old, and must not be forgotten sooner for that."""
        return replace(self, used=self.used | {replacement.uid: max(replacement.created, wait.newest)})

    def not_using(self, replacement: Node) -> "Waits":
        return replace(self, used={uid: each for uid, each in self.used.items() if uid != replacement.uid})

    def without(self, uids: Collection[str]) -> "Waits":
        waits = tuple(each for each in self.waits if each.uid not in uids)
        oldest = min((each.newest for each in waits), default=math.inf)
        used = {uid: created for uid, created in self.used.items() if created >= oldest}
        return replace(self, waits=waits, used=used, over=tuple(dict.fromkeys((*self.over, *uids))))

    def proving(self, roll: str, launching: str) -> "Waits":
        others = [each for each in self.proven.items() if each[0] != roll]
        return replace(self, proven=dict([*others[1 - MAX_PROVEN :], (roll, launching)]))

    def with_stop(self, roll: str, stop: RollStop | None) -> "Waits":
        others = {name: each for name, each in self.stops.items() if name != roll}
        return replace(self, stops=others | ({roll: stop} if stop else {}))

    def with_reboot(self, instance_id: str, when: float | None, now: float) -> "Waits":
        recent = {
            each: at for each, at in self.rebooted.items() if each != instance_id and now < at + REBOOT_MEMORY
        }
        return replace(self, rebooted=recent | ({} if when is None else {instance_id: when}))

    def with_over_only(self, uids: Collection[str]) -> "Waits":
        return replace(self, over=tuple(uid for uid in self.over if uid in uids))

    def in_force(self, settings: RetirementConfig) -> "Waits":
        """A surge has changed its group, so it is seen through whatever the settings are by now."""
        if settings.wait_for_replacement:
            return self
        return replace(
            self, waits=tuple(each for each in self.waits if each.may_be_control_plane or each.is_surge)
        )


WAITS = Document("state", "replacements.json", Waits)


def new_wait(node: Node, instance_id: str, pool: str, nodes: Sequence[Node], now: float) -> Wait:
    newest = max(each.created for each in (node, *nodes))
    known = tuple(each.uid for each in nodes if each.created == newest)
    # So many at once are a fleet that was made in one go. Its replacements come in a later second.
    newest, known = (newest + 1, ()) if len(known) > MAX_KNOWN else (newest, known)
    return Wait(
        node.name, node.uid, instance_id, pool, now, newest, known, tuple(sorted(node.control_plane_roles))
    )


def has_joined_since(node: Node, wait: Wait) -> bool:
    is_new = node.created >= wait.newest and node.uid not in wait.known
    return is_new or (wait.group is not None and node.uid in wait.group.parked)


def is_newcomer(node: Node, wait: Wait, waits: Waits) -> bool:
    return has_joined_since(node, wait) and node.uid not in waits.used
