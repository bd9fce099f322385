"""What a controller or a source has to say in `cloudctl status`."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple


class InstanceNote(NamedTuple):
    """An instance that has no Node."""

    instance_id: str
    group: str
    since: float
    reason: str
    never_joined: bool
    former_node: str


class Notes(NamedTuple):
    # These give a reason for each Node's name.
    held: Mapping[str, str] = {}
    retiring: Mapping[str, str] = {}
    interrupted: Mapping[str, str] = {}
    unregistered: Sequence[InstanceNote] = ()
    problems: Sequence[str] = ()
    last_audit: float | None = None
