"""EC2's resources as moto's models, so that every other action that moto knows works on them too."""

import itertools
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import Any

from moto.ec2.exceptions import EC2ClientError
from moto.ec2.models import validate_resource_ids

from cloudctl.sandbox.ec2 import answers, moto_xml, naming
from cloudctl.sandbox.ec2.backend import Attachable, LaunchOptions, StoredInstance, TagsOf
from cloudctl.sandbox.ec2.moto_api import call_moto, new_store
from cloudctl.sandbox.ec2.naming import INSTANCE, INTERFACE, STATE_CODES, VOLUME, Kind
from cloudctl.sandbox.loopback import HttpResponse

_DESCRIBES = {
    INSTANCE: ("DescribeInstances", "InstanceId"),
    VOLUME: ("DescribeVolumes", "VolumeId"),
    INTERFACE: ("DescribeNetworkInterfaces", "NetworkInterfaceId"),
}
_MOTO_PAGE = 100  # moto pages DescribeInstances even when it is given IDs


class MotoBackend:
    def __init__(self, region: str) -> None:
        self._region = region
        self.reset()

    def reset(self) -> None:
        self._store = new_store(self._region)
        self._instances: dict[str, Any] = {}  # moto searches every reservation for an ID
        self._managed: set[str] = set()
        self._vpc: Any = None
        self._subnets: dict[str, Any] = {}
        self._ipv6_addresses = map(naming.ipv6_address, itertools.count(1))

    def ids(self, kind: Kind) -> Iterable[str]:
        return self._models(kind).keys()

    def exists(self, resource_id: str) -> bool:
        if kind := naming.kind_of(resource_id):
            return resource_id in self._models(kind)
        try:
            validate_resource_ids([resource_id])
            return bool(self._store.do_resources_exist([resource_id]))
        except (EC2ClientError, NotImplementedError):
            return False

    def instance(self, instance_id: str) -> StoredInstance | None:
        model = self._instances.get(instance_id)
        if model is None:
            return None
        instance = StoredInstance(
            id=instance_id,
            state=model.state,
            zone=model.availability_zone,
            instance_type=model.instance_type,
            launched_at=model.launch_time.replace(tzinfo=UTC).timestamp(),
            metadata_tags=model.metadata_options.instance_metadata_tags == "enabled",
            managed=instance_id in self._managed,
            image=model.image_id,
            protected=str(model.disable_api_termination).lower() == "true",
        )
        if model.state != "terminated":
            instance.private_ip = model.private_ip
            instance.private_dns_name = model.private_dns_name
            instance.public_ip = model.public_ip or ""
            instance.volumes = [device.volume_id for device in model.block_device_mapping.values()]
            instance.interfaces = [model.nics[index].id for index in sorted(model.nics)]
        return instance

    def attachable(self, resource_id: str) -> Attachable | None:
        if volume := self._store.volumes.get(resource_id):
            if not volume.attachment:
                return Attachable(resource_id, volume.availability_zone, "", False)
            owner = volume.attachment.instance
            device = owner.block_device_mapping[volume.attachment.device]
            return Attachable(
                resource_id, volume.availability_zone, owner.id, bool(device.delete_on_termination)
            )
        if interface := self._store.enis.get(resource_id):
            return Attachable(
                id=resource_id,
                zone=interface.availability_zone,
                instance_id=interface.instance.id if interface.instance else "",
                delete_on_termination=bool(interface.delete_on_termination),
                device_index=interface.device_index or 0,
                ipv4=tuple(address["PrivateIpAddress"] for address in interface.private_ip_addresses),
                ipv6=tuple(interface.ipv6_addresses),
            )
        return None

    def tagged_ids(self) -> Iterable[str]:
        return list(self._store.tags)

    def tags(self, resource_id: str) -> Mapping[str, str]:
        return dict(self._store.tags.get(resource_id, {}))

    def store_tags(self, resource_id: str, tags: dict[str, str]) -> None:
        self._store.tags[resource_id] = tags

    def launch(self, count: int, options: LaunchOptions) -> list[str]:
        if not options.ipv4:
            raise ValueError("moto has no IPv6-only instances; use the fast backend.")
        reservation = self._store.run_instances(
            options.image,
            count,
            None,
            [],
            instance_type=options.instance_type,
            is_instance_type_default=True,  # spares a slow search of moto's catalogue
            region_name=self._region,
            subnet_id=self._subnet(options.zone).id,
            associate_public_ip=options.public_ip,
            metadata_options={"InstanceMetadataTags": "enabled" if options.metadata_tags else "disabled"},
        )
        for model in reservation.instances:
            self._adopt(model)
            model.launch_time = model.nics[0].attach_time = _naive(options.at)
            self._add_addresses(model.nics[0], options.secondary_ips, options.ipv6)
            if options.managed:
                self._managed.add(model.id)
        return [model.id for model in reservation.instances]

    def set_state(self, instance_id: str, state: str) -> None:
        model = self._instances[instance_id]
        if state == "terminated":
            self._terminate(model)
        elif state == "stopped":
            model.stop()
        elif state == "running" and not model.public_ip:
            model.start()
        model.instance_state.name, model.instance_state.code = state, STATE_CODES[state]

    def set_launch_time(self, instance_id: str, seconds: float) -> None:
        model = self._instances[instance_id]
        model.launch_time = _naive(seconds)
        if primary := model.nics.get(0):
            primary.attach_time = min(primary.attach_time or model.launch_time, model.launch_time)

    def create_volume(self, zone: str, size: int) -> str:
        return str(self._store.create_volume(size=size, zone_name=zone).id)

    def render(
        self, kind: Kind, ids: list[str], tags_of: TagsOf, filters: list[tuple[str, list[str]]]
    ) -> str:
        action, id_list = _DESCRIBES[kind]
        request = {"Action": action}
        for n, (name, values) in enumerate(filters, 1):
            request[f"Filter.{n}.Name"] = name
            request.update(_numbered(f"Filter.{n}.Value", values))
        pages = (
            call_moto(self._store, request | _numbered(id_list, ids[start : start + _MOTO_PAGE]))
            for start in range(0, len(ids), _MOTO_PAGE)
        )
        return "".join(moto_xml.corrected_items(page, kind, self, tags_of) for page in pages)

    def pass_through(self, params: Mapping[str, str]) -> HttpResponse:
        try:
            return answers.response(200, call_moto(self._store, params))
        finally:
            for reservation in self._store.reservations.values():
                for model in reservation.instances:
                    if model.id not in self._instances:
                        self._adopt(model)

    def _models(self, kind: Kind) -> Mapping[str, Any]:
        models: Mapping[str, Any] = self._store.volumes if kind is VOLUME else self._store.enis
        return self._instances if kind is INSTANCE else models

    def _adopt(self, model: Any) -> None:
        self._instances[model.id] = model
        model.nics[0].delete_on_termination = True

    def _terminate(self, model: Any) -> None:
        # moto would leave these attached to a terminated instance.
        for index, interface in list(model.nics.items()):
            if index and not interface.delete_on_termination:
                model.detach_eni(interface)
        model.terminate()
        # moto gives a freed address to the very next instance, so each replacement would have the name of
        # the Node that it replaces.
        for subnet in self._subnets.values():
            subnet._unused_ips.clear()

    def _subnet(self, zone: str) -> Any:
        if zone not in self._subnets:
            if not self._store.get_zone_by_name(zone):
                raise ValueError(f"moto has no zone {zone} in {self._region}; use the fast backend.")
            self._vpc = self._vpc or self._store.create_vpc("10.0.0.0/16")
            block = f"10.0.{16 * len(self._subnets)}.0/20"
            self._subnets[zone] = self._store.create_subnet(self._vpc.id, block, availability_zone=zone)
        return self._subnets[zone]

    def _add_addresses(self, interface: Any, secondary_ips: int, ipv6: bool) -> None:
        # moto's own choice is random, and can repeat an address.
        addresses = [
            interface.subnet.get_available_subnet_ip(interface.instance) for _ in range(secondary_ips)
        ]
        self._store.assign_private_ip_addresses(interface.id, addresses)
        if ipv6:
            self._store.assign_ipv6_addresses(interface.id, [next(self._ipv6_addresses)])


def _naive(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC).replace(tzinfo=None)


def _numbered(name: str, values: list[str]) -> dict[str, str]:
    return {f"{name}.{n}": value for n, value in enumerate(values, 1)}
