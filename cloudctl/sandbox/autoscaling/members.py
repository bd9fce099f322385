"""A group's members, the ways in which they change state, and the record of each change."""

import uuid
from dataclasses import dataclass, field
from typing import NamedTuple

from cloudctl.sandbox.autoscaling.hooks import LAUNCHING, TERMINATING
from cloudctl.sandbox.launch_templates import StoredTemplate


class MemberTransition(NamedTuple):
    state: str
    hooks: str  # the kind that it waits on
    end: str
    description: str


TRANSITIONS = {
    "Launch": MemberTransition("Pending", LAUNCHING, "InService", "Launching a new EC2 instance"),
    "Terminate": MemberTransition("Terminating", TERMINATING, "Terminated", "Terminating EC2 instance"),
    "EnterStandby": MemberTransition("EnteringStandby", "", "Standby", "Moving EC2 instance to Standby"),
    "ExitStandby": MemberTransition("Pending", "", "InService", "Moving EC2 instance out of Standby"),
    "ReplaceRootVolume": MemberTransition(
        "ReplacingRootVolume", TERMINATING, "InService", "Replacing the root volume of EC2 instance"
    ),
    "ReturnToWarmPool": MemberTransition(
        "Warmed:Pending", TERMINATING, "Warmed:Stopped", "Returning EC2 instance to the warm pool"
    ),
}

# The states that count towards a group's desired size.
COUNTED = frozenset({"Pending", "Pending:Wait", "InService", "ReplacingRootVolume:Wait"})


@dataclass(eq=False)
class StoredActivity:
    group: str
    description: str
    started_at: float
    status: str = "InProgress"
    message: str = ""
    ended_at: float | None = None
    id: str = field(default_factory=lambda: str(uuid.uuid4()))
    # For a member's change of state: a key of TRANSITIONS, and the member.
    action: str = ""
    instance_id: str = ""


@dataclass(eq=False)
class StoredMember:
    id: str
    group: str
    state: str
    node_name: str = ""
    zone: str = ""
    instance_type: str = ""
    image: str = ""
    # What it was launched from: a template and the number of its version, or a launch configuration.
    template: StoredTemplate | None = None
    version: int = 0
    configuration: str = ""
    healthy: bool = True
    down_since: float | None = None
    activity: StoredActivity | None = None  # that is under way
