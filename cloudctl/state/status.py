"""What the leader publishes: its status, and the config that it runs."""

from typing import Annotated, Any

import msgspec

from cloudctl.state.documents import Document, Stored

# At rest the status is written only this often, to show that its leader lives.
HEARTBEAT = 60.0
STALE_AFTER = 2.5 * HEARTBEAT
# Of each list. With the limit on a text's size, this bounds the document.
MAX_ENTRIES = 200
MAX_TEXT = 600

# Since the epoch, and within what can be printed as a date.
Seconds = Annotated[float, msgspec.Meta(ge=0, le=1e11)]


class NodeNote(msgspec.Struct, frozen=True):
    node: str
    reason: str


class UnregisteredNote(msgspec.Struct, rename="camel", frozen=True):
    instance_id: str
    group: str
    since: Seconds
    reason: str
    never_joined: bool = False
    former_node: str = ""


class ControllerStatus(msgspec.Struct, rename="camel", frozen=True):
    name: str
    queued: int = 0
    last_audit: Seconds | None = None


class Status(Stored, frozen=True):
    leader: str
    release: str
    published: Seconds = 0.0  # times are by the API server's clock
    leading_since: Seconds = 0.0
    # How far the leader's own clock, which stamps the Lease, is ahead of that.
    clock_skew: float = 0.0
    holds_lease: bool = True  # False with leader election off
    stopped: bool = False
    pause_id: str = ""
    controllers: tuple[ControllerStatus, ...] = ()  # those that are on
    held: tuple[NodeNote, ...] = ()
    held_count: int = 0
    retiring: tuple[NodeNote, ...] = ()
    retiring_count: int = 0
    interrupted: tuple[NodeNote, ...] = ()
    interrupted_count: int = 0
    unregistered: tuple[UnregisteredNote, ...] = ()
    unregistered_count: int = 0
    problems: tuple[str, ...] = ()

    def is_fresh(self, now: float) -> bool:
        return not self.stopped and now - self.published < STALE_AFTER


class RunningConfig(Stored, frozen=True):
    config: dict[str, Any]


STATUS = Document("status", "status.json", Status)
CONFIG = Document("config", "config.json", RunningConfig)
