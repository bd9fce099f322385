"""What AWS tells us of an instance."""

from typing import Literal, NamedTuple

NoticeKind = Literal["spot", "capacity_reservation", "scale_in", "rebalance"]
Kind = Literal[NoticeKind, "state_change", "health", "other"]
# What became of a message. These are the values of a metric's label.
Fate = Literal[
    "accepted",
    "duplicate",
    "reported",
    "deferred",
    "completed",
    "left",
    "dropped",
    "passed_on",
    "not_ours",
    "expired",
    "ignored",
    "invalid",
]

# An instance that still runs this long after a notice's deadline has been spared.
SPARED_AFTER = 600.0
# EKS gives each of its managed groups this hook, and completes it.
EKS_HOOK = "Terminate-LC-Hook"

TITLES: dict[NoticeKind, str] = {
    "spot": "Spot interruption",
    "capacity_reservation": "capacity reservation interruption",
    "scale_in": "scale-in",
    "rebalance": "rebalance recommendation",
}


class Hook(NamedTuple):
    """A lifecycle hook. Its token is not kept: a call by instance ID can end no other instance's hook."""

    group: str
    name: str

    def __str__(self) -> str:
        return f"hook {self.name} of {self.group}"


class Notice(NamedTuple):
    """A reason to take an instance's Node out of service. Times are seconds since the epoch."""

    kind: NoticeKind
    instance_id: str
    time: float
    deadline: float | None = None  # if AWS sets one
    hook: Hook | None = None


class Hint(NamedTuple):
    """A reason to read EC2 sooner, and none to take a Node out of service."""

    kind: Literal["state_change", "health"]
    instance_ids: tuple[str, ...]
    maintenance: str = ""  # what a Health event announces, for people


class Discard(NamedTuple):
    kind: Kind
    fate: Fate
    why: str
