"""What a controller or a source has to say in `cloudctl status`."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple


class Notes(NamedTuple):
    # These give a reason for each Node's name.
    held: Mapping[str, str] = {}
    retiring: Mapping[str, str] = {}
    interrupted: Mapping[str, str] = {}
    problems: Sequence[str] = ()
    last_audit: float | None = None
