"""What EC2 says of instances and of what is attached to them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias

from cloudctl.model.errors import ApiError

Kind: TypeAlias = Literal["instance", "volume", "networkInterface"]
KINDS: tuple[Kind, ...] = ("instance", "volume", "networkInterface")


@dataclass(frozen=True, slots=True)
class Interface:
    id: str
    device_index: int = 0
    card_index: int = 0
    in_use: bool = True
    delete_on_termination: bool = True
    # In EC2's order, which can differ from one answer to the next.
    ipv4: tuple[str, ...] = ()
    ipv6: tuple[str, ...] = ()
    primary_addresses: tuple[str, ...] = ()  # at most one of each family
    attached: float = 0.0

    @property
    def is_primary(self) -> bool:
        return (self.device_index, self.card_index) == (0, 0)

    @property
    def dies_with_instance(self) -> bool:
        # The primary interface cannot be detached, whatever its flag says.
        return self.delete_on_termination or self.is_primary


@dataclass(frozen=True, slots=True)
class Instance:
    id: str
    state: str
    zone: str = ""
    zone_id: str = ""
    type: str = ""
    launched: float = 0.0
    tags: Mapping[str, str] = field(default_factory=dict)
    metadata_tags: bool = False
    private_ip: str = ""
    private_dns_name: str = ""
    public_ip: str = ""
    public_dns_name: str = ""
    interfaces: tuple[Interface, ...] = ()
    volumes: tuple[str, ...] = ()
    own_volumes: tuple[str, ...] = ()  # those deleted on termination
    state_reason: str = ""  # why it last stopped or ended, such as Server.SpotInstanceTermination
    is_managed: bool = False  # by a service of AWS, which alone may terminate it
    image: str = ""

    @property
    def is_ending(self) -> bool:
        return self.state in ("shutting-down", "terminated")

    @property
    def first_launched(self) -> float:
        """`launched` is renewed at each start, and the primary interface's attachment is not."""
        attached = (each.attached for each in self.interfaces if each.is_primary and each.attached)
        return min([self.launched, *attached])

    def own_attachments(self, kind: Kind) -> tuple[str, ...]:
        """The IDs of the volumes, or of the interfaces, that die with this instance."""
        if kind == "volume":
            return self.own_volumes
        return tuple(interface.id for interface in self.interfaces if interface.dies_with_instance)


@dataclass(frozen=True, slots=True)
class Volume:
    id: str
    state: str = ""
    zone: str = ""
    size: int = 0  # in GiB
    tags: Mapping[str, str] = field(default_factory=dict)

    @property
    def is_ending(self) -> bool:
        return self.state in ("deleting", "deleted")


@dataclass(frozen=True, slots=True)
class Missing:
    """EC2 was asked for this very ID, and answered NotFound or left it out of a complete answer."""


@dataclass(frozen=True, slots=True)
class Unknown:
    """An error, a timeout or a partial answer. Nothing may be changed on the strength of it."""

    error: ApiError


Answer: TypeAlias = Instance | Missing | Unknown


class ScheduledEvent(NamedTuple):
    code: str
    not_before: str
    starts: float | None = None  # the same time, as a number


class Health(NamedTuple):
    """What DescribeInstanceStatus says of an instance."""

    event: ScheduledEvent | None = None  # the earliest that is not finished
    # The results of EC2's checks of the host and of the operating system.
    system_check: str = ""
    instance_check: str = ""

    @property
    def failed_check(self) -> str | None:
        checks = (("system", self.system_check), ("instance", self.instance_check))
        return next((name for name, result in checks if result == "impaired"), None)


def describe_answer(answer: Answer) -> str:
    if isinstance(answer, Instance):
        return answer.state
    return "not found" if isinstance(answer, Missing) else f"unknown ({answer.error})"
