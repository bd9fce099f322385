"""What Auto Scaling says of a group and its members, and what they are launched from."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

GROUP_TAG = "aws:autoscaling:groupName"
ALIAS_PREFIX = "resolve:ssm:"


class TemplateVersion(NamedTuple):
    template_id: str
    version: str  # a number, $Latest or $Default
    template_name: str = ""

    @property
    def is_numbered(self) -> bool:
        return self.version.isdecimal()

    def __str__(self) -> str:
        return f"version {self.version} of the launch template {self.template_name or self.template_id}"


class LaunchConfiguration(NamedTuple):
    name: str

    def __str__(self) -> str:
        return f"the launch configuration {self.name}"


LaunchSource = TemplateVersion | LaunchConfiguration


class LaunchSettings(NamedTuple):
    """The settings that can make a member outdated. None is one that is not known."""

    image: str | None = None
    instance_type: str | None = None  # empty if the group chooses types by their attributes
    user_data: str | None = None  # a digest, since the text can hold secrets


class LaunchChoice(NamedTuple):
    """One thing that a group may launch: a source, and what an override puts in place of its settings."""

    source: LaunchSource
    image: str | None = None
    instance_type: str | None = None


class GroupMember(NamedTuple):
    instance_id: str
    state: str  # its LifecycleState
    is_healthy: bool = True
    weight: int = 1  # how much it counts towards the desired size
    instance_type: str = ""
    image: str = ""  # Auto Scaling shows it only for some members
    source: LaunchSource | None = None


@dataclass(frozen=True, slots=True)
class Group:
    name: str
    desired: int = 0
    minimum: int = 0
    maximum: int = 0
    members: Mapping[str, GroupMember] = field(default_factory=dict)  # without those of the warm pool
    suspended: frozenset[str] = frozenset()
    has_load_balancers: bool = False
    has_warm_pool: bool = False
    tags: Mapping[str, str] = field(default_factory=dict)
    is_eks_managed: bool = False
    choices: tuple[LaunchChoice, ...] = ()

    # A short digest of what it would launch now. It gets stored, so the way that it is made must not change.
    # It is empty if that is not known, and `launch_problem` then says why.
    launching: str = ""
    launch_problem: str = ""
    sources: frozenset[LaunchSource] = frozenset()  # what it would launch from, by number
    # Why each member differs from that, by instance ID. One that is in neither of these is current.
    outdated: Mapping[str, str] = field(default_factory=dict)
    unknown: frozenset[str] = frozenset()
