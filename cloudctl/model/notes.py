"""What a controller or a source has to say in `cloudctl status`."""

from collections.abc import Collection, Mapping, Sequence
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

    nodes: Collection[str] = ()  # all of them
    moving: int = 0  # those under way, and those that wait only for their turn
    held: int = 0
    blocked: int = 0  # those of the held for which that is a problem, or will be
    protected: int = 0  # those of the held
    # One of the held, and why. It is a protected one only if all are.
    node: str = ""
    why: str = ""


class Notes(NamedTuple):
    # These give a reason for each Node's name.
    held: Mapping[str, str] = {}
    retiring: Mapping[str, str] = {}
    interrupted: Mapping[str, str] = {}
    unregistered: Sequence[InstanceNote] = ()
    rolls: Mapping[str, RollNote] = {}  # by pool
    problems: Sequence[Problem] = ()
    last_audit: float | None = None
