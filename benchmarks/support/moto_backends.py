"""moto's models, with attachments that can be changed out of band."""

from typing import Any

from cloudctl.sandbox.ec2.backend import LaunchOptions
from cloudctl.sandbox.ec2.moto_backend import MotoBackend


class EditableMotoBackend(MotoBackend):
    def set_managed(self, instance_id: str) -> None:
        self._managed.add(instance_id)

    def set_protected(self, instance_id: str, protected: bool) -> None:
        self._instances[instance_id].disable_api_termination = protected

    def forget(self, instance_id: str) -> None:
        model = self._instances.pop(instance_id)
        self._store.tags.pop(instance_id, None)
        for reservation in list(self._store.reservations.values()):
            if model in reservation.instances:
                reservation.instances.remove(model)
                if not reservation.instances:
                    del self._store.reservations[reservation.id]

    def attach_volume(self, volume_id: str, instance_id: str, delete_on_termination: bool) -> None:
        model = self._instances[instance_id]
        names = (f"/dev/xvd{first}{second}" for first in "bcd" for second in "abcdefghijklmnopqrstuvwxyz")
        device = next(name for name in names if name not in model.block_device_mapping)
        self._store.attach_volume(volume_id, instance_id, device, delete_on_termination)

    def attach_interface(
        self, instance_id: str, delete_on_termination: bool, device_index: int, secondary_ips: int, ipv6: bool
    ) -> str:
        model = self._instances[instance_id]
        subnet = model.nics[0].subnet
        interface = self._store.create_network_interface(
            subnet, subnet.get_available_subnet_ip(model), delete_on_termination=delete_on_termination
        )
        model.attach_eni(interface, device_index)
        self._add_addresses(interface, secondary_ips, ipv6)
        return str(interface.id)

    def detach(self, resource_id: str) -> None:
        if volume := self._store.volumes.get(resource_id):
            self._store.detach_volume(resource_id, volume.attachment.instance.id, volume.attachment.device)
        else:
            interface = self._store.enis[resource_id]
            interface.instance.detach_eni(interface)


class BareMotoBackend(EditableMotoBackend):
    """The models stay as moto makes them, without the sandbox's corrections."""

    def launch(self, count: int, options: LaunchOptions) -> list[str]:
        if options.managed:
            raise ValueError("Bare moto has no managed instances.")
        return super().launch(count, options)

    def _adopt(self, model: Any) -> None:
        self._instances[model.id] = model

    def _terminate(self, model: Any) -> None:
        model.terminate()
