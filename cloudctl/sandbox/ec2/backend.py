"""What the front layer needs from a store of EC2 resources. The caller holds the lock."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Protocol

from cloudctl.sandbox.ec2.naming import Kind
from cloudctl.sandbox.loopback import HttpResponse

TagsOf = Callable[[str], Mapping[str, str]]


@dataclass(frozen=True)
class LaunchOptions:
    zone: str
    instance_type: str
    metadata_tags: bool
    managed: bool
    ipv6: bool
    ipv4: bool
    public_ip: bool
    secondary_ips: int
    image: str
    at: float


@dataclass(slots=True)
class StoredInstance:
    """Once terminated, it has no addresses, names or attachments."""

    id: str
    state: str
    zone: str
    instance_type: str
    launched_at: float
    metadata_tags: bool
    managed: bool
    image: str
    protected: bool = False
    private_ip: str = ""
    private_dns_name: str = ""
    public_ip: str = ""
    volumes: list[str] = field(default_factory=list)
    interfaces: list[str] = field(default_factory=list)  # by device index


@dataclass(slots=True)
class Attachable:
    """A volume or a network interface."""

    id: str
    zone: str
    instance_id: str  # empty when detached
    delete_on_termination: bool
    device_index: int = 0
    ipv4: tuple[str, ...] = ()
    ipv6: tuple[str, ...] = ()
    size: int = 20  # of a volume, in GiB
    attached_at: float = 0.0  # of an interface


class Backend(Protocol):
    def ids(self, kind: Kind) -> Iterable[str]: ...

    def exists(self, resource_id: str) -> bool: ...

    def instance(self, instance_id: str) -> StoredInstance | None: ...

    def attachable(self, resource_id: str) -> Attachable | None: ...

    def tagged_ids(self) -> Iterable[str]: ...

    def tags(self, resource_id: str) -> Mapping[str, str]: ...

    def store_tags(self, resource_id: str, tags: dict[str, str]) -> None: ...

    def launch(self, count: int, options: LaunchOptions) -> list[str]: ...

    def set_state(self, instance_id: str, state: str) -> None: ...

    def set_launch_time(self, instance_id: str, seconds: float) -> None:
        """The primary interface is attached at the first launch, so it is never later."""

    def create_volume(self, zone: str, size: int) -> str: ...

    def render(
        self, kind: Kind, ids: list[str], tags_of: TagsOf, filters: list[tuple[str, list[str]]]
    ) -> str:
        """The items of a Describe answer. `filters` are those that the front layer does not know."""

    def pass_through(self, params: Mapping[str, str]) -> HttpResponse:
        """Answers an action that the front layer does not know, or raises Ec2Error."""
