"""`notified.json`: what has been told and is not over, so that no leader repeats it. This is stored data."""

import msgspec

from cloudctl.state.documents import Document, Stored
from cloudctl.state.status import Seconds


class ToldProblem(msgspec.Struct, frozen=True, omit_defaults=True):
    kind: str  # a later release may know more kinds
    text: str
    since: Seconds
    node: str = ""
    pool: str = ""


class ToldRoll(msgspec.Struct, rename="camel", frozen=True, omit_defaults=True):
    since: Seconds
    starts: tuple[int, ...] = ()  # a checksum for each reason to begin that has been told
    retired: int = 0
    last_node: str = ""
    last_instance_id: str = ""
    is_by_age: bool = False  # nothing else has begun a retirement
    is_resting: bool = False  # its end has been told, and some Nodes still wait
    is_protected: bool = False  # so has that all of those are protected


class Told(Stored, frozen=True):
    problems: dict[str, ToldProblem] = {}  # noqa: RUF012
    rolls: dict[str, ToldRoll] = {}  # noqa: RUF012


TOLD = Document("status", "notified.json", Told)
# A new leader finds some problems only after several failed scans. So what it has taken over, and has not
# seen yet, is not taken to have ended for this long.
REDISCOVERY = 300.0
