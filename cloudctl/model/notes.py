"""What a controller or a source has to say in `cloudctl status`."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from cloudctl.model.problem import Problem


class InstanceNote(NamedTuple):
    """An instance that has no Node."""

    instance_id: str
    group: str
    since: float
    reason: str
    never_joined: bool
    former_node: str


class RollNote(NamedTuple):
    """The Nodes of a pool whose retirement is due."""

    moving: int = 0  # those under way, and those that wait only for their turn
    held: int = 0
    # One of those that are held, and why. If any is protected, it is one of those.
    node: str = ""
    why: str = ""
    is_protected: bool = False


class Notes(NamedTuple):
    # These give a reason for each Node's name.
    held: Mapping[str, str] = {}
    retiring: Mapping[str, str] = {}
    interrupted: Mapping[str, str] = {}
    unregistered: Sequence[InstanceNote] = ()
    rolls: Mapping[str, RollNote] = {}  # by pool
    problems: Sequence[Problem] = ()
    last_audit: float | None = None
