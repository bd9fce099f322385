"""EC2's resources in plain dicts, for benchmarks and property tests."""

import ipaddress
import itertools
import secrets
from collections.abc import Iterable, Mapping

from benchmarks.support import fast_xml
from cloudctl.sandbox.ec2 import naming
from cloudctl.sandbox.ec2.backend import Attachable, LaunchOptions, StoredInstance, TagsOf
from cloudctl.sandbox.ec2.errors import Ec2Error
from cloudctl.sandbox.ec2.filters import invalid_filter
from cloudctl.sandbox.ec2.naming import INSTANCE, INTERFACE, VOLUME, Kind
from cloudctl.sandbox.loopback import HttpResponse

_FIRST_PRIVATE_IP = ipaddress.IPv4Address("10.0.1.5")
_FIRST_PUBLIC_IP = ipaddress.IPv4Address("198.18.0.1")  # reserved for benchmarks, so it is nobody's


class FastBackend:
    def __init__(self, region: str) -> None:
        self._region = region
        self._id_serials = itertools.count(1)
        self.reset()

    def reset(self) -> None:
        self._instances: dict[str, StoredInstance] = {}
        self._attachables: dict[str, Attachable] = {}
        self._tags: dict[str, dict[str, str]] = {}
        self._wants_public_ip: set[str] = set()
        self._private_ips = (str(_FIRST_PRIVATE_IP + n) for n in itertools.count())
        self._public_ips = (str(_FIRST_PUBLIC_IP + n) for n in itertools.count())
        self._ipv6_addresses = map(naming.ipv6_address, itertools.count(1))

    def ids(self, kind: Kind) -> Iterable[str]:
        if kind is INSTANCE:
            return self._instances
        return [resource_id for resource_id in self._attachables if resource_id.startswith(kind.prefix)]

    def exists(self, resource_id: str) -> bool:
        return resource_id in self._instances or resource_id in self._attachables

    def instance(self, instance_id: str) -> StoredInstance | None:
        return self._instances.get(instance_id)

    def attachable(self, resource_id: str) -> Attachable | None:
        return self._attachables.get(resource_id)

    def tagged_ids(self) -> Iterable[str]:
        return self._tags

    def tags(self, resource_id: str) -> Mapping[str, str]:
        return self._tags.get(resource_id, {})

    def store_tags(self, resource_id: str, tags: dict[str, str]) -> None:
        self._tags[resource_id] = tags

    def launch(self, count: int, options: LaunchOptions) -> list[str]:
        return [self._launch_one(options) for _ in range(count)]

    def set_state(self, instance_id: str, state: str) -> None:
        instance = self._instances[instance_id]
        instance.state = state
        if state in ("stopped", "terminated"):
            instance.public_ip = ""
        elif state == "running" and instance_id in self._wants_public_ip and not instance.public_ip:
            instance.public_ip = next(self._public_ips)
        if state == "terminated":
            instance.private_ip = instance.private_dns_name = ""
            for resource_id in (*instance.volumes, *instance.interfaces):
                self.detach(resource_id)
                if self._attachables[resource_id].delete_on_termination:
                    del self._attachables[resource_id]
                    self._tags.pop(resource_id, None)

    def set_launch_time(self, instance_id: str, seconds: float) -> None:
        instance = self._instances[instance_id]
        instance.launched_at = seconds
        for primary in map(self._attachables.__getitem__, instance.interfaces[:1]):
            primary.attached_at = min(primary.attached_at, seconds)

    def set_protected(self, instance_id: str, protected: bool) -> None:
        self._instances[instance_id].protected = protected

    def set_managed(self, instance_id: str) -> None:
        self._instances[instance_id].managed = True

    def forget(self, instance_id: str) -> None:
        del self._instances[instance_id]
        self._tags.pop(instance_id, None)
        self._wants_public_ip.discard(instance_id)

    def create_volume(self, zone: str, size: int) -> str:
        volume = Attachable(self._new_id(VOLUME), zone, "", False, size=size)
        self._attachables[volume.id] = volume
        return volume.id

    def attach_volume(self, volume_id: str, instance_id: str, delete_on_termination: bool) -> None:
        instance, volume = self._instances[instance_id], self._attachables[volume_id]
        used = {self._attachables[each].device_index for each in instance.volumes}
        volume.device_index = next(index for index in itertools.count() if index not in used)
        volume.instance_id, volume.delete_on_termination = instance_id, delete_on_termination
        instance.volumes.append(volume_id)

    def attach_interface(
        self, instance_id: str, delete_on_termination: bool, device_index: int, secondary_ips: int, ipv6: bool
    ) -> str:
        instance = self._instances[instance_id]
        return self._add_interface(instance, delete_on_termination, device_index, 1 + secondary_ips, ipv6).id

    def detach(self, resource_id: str) -> None:
        resource = self._attachables[resource_id]
        instance = self._instances[resource.instance_id]
        (instance.volumes if resource_id in instance.volumes else instance.interfaces).remove(resource_id)
        resource.instance_id = ""

    def render(
        self, kind: Kind, ids: list[str], tags_of: TagsOf, filters: list[tuple[str, list[str]]]
    ) -> str:
        if filters:
            raise invalid_filter(filters[0][0])
        region, attachables = self._region, self._attachables
        if kind is INSTANCE:
            return "".join(
                fast_xml.reservation(region, self._instances[i], attachables, tags_of(i)) for i in ids
            )
        if kind is VOLUME:
            return "".join(fast_xml.volume(attachables[i], tags_of(i)) for i in ids)
        return "".join(
            fast_xml.interface(
                region, attachables[i], self._instances.get(attachables[i].instance_id), tags_of(i)
            )
            for i in ids
        )

    def pass_through(self, params: Mapping[str, str]) -> HttpResponse:
        raise Ec2Error("InvalidAction", f"The fast backend has no action {params.get('Action')}; moto may.")

    def _new_id(self, kind: Kind) -> str:
        # Rising, so that sorting them for each page costs next to nothing.
        return f"{kind.prefix}-0{next(self._id_serials):07x}{secrets.randbits(36):09x}"

    def _launch_one(self, options: LaunchOptions) -> str:
        instance = StoredInstance(
            id=self._new_id(INSTANCE),
            state="pending",
            zone=options.zone,
            instance_type=options.instance_type,
            launched_at=options.at,
            image=options.image,
            metadata_tags=options.metadata_tags,
            managed=options.managed,
        )
        self._instances[instance.id] = instance
        self.attach_volume(self.create_volume(instance.zone, 20), instance.id, True)
        if options.ipv4:
            primary = self._add_interface(instance, True, 0, 1 + options.secondary_ips, options.ipv6)
            instance.private_ip = primary.ipv4[0]
            instance.private_dns_name = naming.ip_dns_name(self._region, instance.private_ip)
        else:
            self._add_interface(instance, True, 0, ipv4_count=0, ipv6=True)
            instance.private_dns_name = naming.private_dns_name(self._region, instance.id)
        if options.public_ip:
            self._wants_public_ip.add(instance.id)
        self.set_state(instance.id, "running")
        return instance.id

    def _add_interface(
        self,
        instance: StoredInstance,
        delete_on_termination: bool,
        device_index: int,
        ipv4_count: int,
        ipv6: bool,
    ) -> Attachable:
        interface = Attachable(
            id=self._new_id(INTERFACE),
            zone=instance.zone,
            instance_id=instance.id,
            delete_on_termination=delete_on_termination,
            device_index=device_index,
            ipv4=tuple(itertools.islice(self._private_ips, ipv4_count)),
            ipv6=(next(self._ipv6_addresses),) if ipv6 else (),
            attached_at=instance.launched_at,
        )
        self._attachables[interface.id] = interface
        instance.interfaces.append(interface.id)
        instance.interfaces.sort(key=lambda interface_id: self._attachables[interface_id].device_index)
        return interface
