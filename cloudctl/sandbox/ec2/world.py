"""What is true in EC2, and the means to change it out of band: no call is recorded and no fault applies."""

import hashlib
import secrets
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from cloudctl.sandbox.ec2 import naming
from cloudctl.sandbox.ec2.backend import Backend, LaunchOptions, StoredInstance
from cloudctl.sandbox.ec2.faults import Faults
from cloudctl.sandbox.ec2.lag import Lag
from cloudctl.sandbox.guests import DEFAULT_IMAGE, Flaw, Guest, StoredImage
from cloudctl.sandbox.launch_templates import LaunchData, StoredTemplate

EVENT_NOTICE_SECONDS = 14 * 24 * 3600


@dataclass(frozen=True)
class StoredEvent:
    id: str
    code: str
    description: str
    not_before: float


class World:
    """An unknown ID raises KeyError, and a change that EC2 could not make raises ValueError."""

    def __init__(self, backend: Backend, region: str) -> None:
        self.region = region
        self.backend = backend
        self.lock = threading.RLock()
        self.faults = Faults()
        self._start_afresh()

    def _start_afresh(self) -> None:
        # The time of day, for launches and activities.
        self.now: Callable[[], float] = time.time
        self.lag = Lag(self.faults)
        self.scheduled_events: dict[str, list[StoredEvent]] = {}
        self.topology: dict[str, list[str]] = {}
        self.state_reasons: dict[str, str] = {}
        # The status checks that fail, by instance: "system", "instance" or both.
        self.impaired: dict[str, set[str]] = {}
        self.guests: defaultdict[str, Guest] = defaultdict(Guest)
        self.images: dict[str, StoredImage] = {}
        self.templates: dict[str, StoredTemplate] = {}
        # Image IDs, by the name of the SSM parameter that holds each.
        self.parameters: dict[str, str] = {}

    def launch(
        self,
        count: int = 1,
        *,
        tags: Mapping[str, str] | None = None,
        zone: str | None = None,
        instance_type: str = "m5.large",
        image: str = DEFAULT_IMAGE,
        metadata_tags: bool = False,
        managed: bool = False,
        ipv6: bool = False,
        ipv4: bool = True,
        public_ip: bool = False,
        secondary_ips: int = 0,
    ) -> list[str]:
        """Running instances, each with a root volume and a primary interface. Only the instance is tagged."""
        if not ipv4 and (public_ip or secondary_ips):
            raise ValueError("An IPv6-only instance has no public or secondary IPv4 addresses.")
        zone = zone or f"{self.region}a"
        options = LaunchOptions(
            zone,
            instance_type,
            metadata_tags,
            managed,
            ipv6,
            ipv4,
            public_ip,
            secondary_ips,
            image,
            self.now(),
        )
        with self.lock:
            ids = self.backend.launch(count, options) if count else []
            self.lag.note_launch(ids)
            for instance_id in ids if tags else ():
                self.backend.store_tags(instance_id, dict(tags or {}))
            return ids

    def add_image(self, name: str, flaw: Flaw = "") -> str:
        """Its ID, which is the same each time."""
        image_id = f"ami-0{hashlib.sha256(f'{name} {flaw}'.encode()).hexdigest()[:16]}"
        self.images[image_id] = StoredImage(name, flaw)
        return image_id

    def create_template(self, name: str, **data: Any) -> StoredTemplate:
        """Its first version has these fields of LaunchData."""
        template = StoredTemplate(name, LaunchData(**data), self.now())
        with self.lock:
            self.templates[template.id] = template
        return template

    def is_protected(self, instance_id: str) -> bool:
        with self.lock:
            return self._instance(instance_id).protected

    def unknown_instance_id(self) -> str:
        return f"i-0f{secrets.randbits(60):015x}"

    def provider_id(self, instance_id: str) -> str:
        """An ID that does not exist gets the region's first zone."""
        with self.lock:
            instance = self.backend.instance(instance_id)
            return f"aws:///{instance.zone if instance else self.region + 'a'}/{instance_id}"

    def describe(self, instance_id: str) -> dict[str, Any]:
        """An address or a name that the instance lacks is the empty string."""
        with self.lock:
            instance = self._instance(instance_id)
            return {
                "id": instance.id,
                "state": instance.state,
                "zone": instance.zone,
                "zone_id": naming.zone_id(instance.zone),
                "instance_type": instance.instance_type,
                "image": instance.image,
                "private_ip": instance.private_ip,
                "private_dns_name": instance.private_dns_name,
                "public_ip": instance.public_ip,
                "public_dns_name": instance.public_ip
                and naming.public_dns_name(self.region, instance.public_ip),
                "volumes": list(instance.volumes),
                "interfaces": list(instance.interfaces),
            }

    def tags(self, resource_id: str) -> dict[str, str]:
        with self.lock:
            if not self.backend.exists(resource_id):
                raise KeyError(resource_id)
            return dict(self.backend.tags(resource_id))

    def set_tags(self, resource_id: str, tags: Mapping[str, str]) -> None:
        """Adds or overwrites these and keeps the rest. No tag rule applies, so aws: keys can be set."""
        with self.lock:
            self._change_tags(resource_id, self.tags(resource_id) | dict(tags))

    def remove_tags(self, resource_id: str, *keys: str) -> None:
        with self.lock:
            self._change_tags(resource_id, {k: v for k, v in self.tags(resource_id).items() if k not in keys})

    def state(self, instance_id: str) -> str:
        with self.lock:
            return self._instance(instance_id).state

    def set_state(self, instance_id: str, state: str, reason: str = "") -> None:
        """Termination is final, and takes the addresses and the delete-on-termination attachments along.

        `reason` is its StateReason, as in "Server.SpotInstanceTermination: Spot instance termination".
        """
        if state not in naming.STATE_CODES:
            raise ValueError(f"No such state: {state}. EC2 has {', '.join(naming.STATE_CODES)}.")
        with self.lock:
            if (before := self.state(instance_id)) != state:
                self.backend.set_state(self._live_instance(instance_id).id, state)
                if before == "stopped" and state in ("pending", "running"):
                    self.set_launch_time(instance_id, self.now())
                self.lag.note_state_change(instance_id, before)
                self.state_reasons.pop(instance_id, None)
            if reason:
                self.state_reasons[instance_id] = reason

    def set_launch_time(self, instance_id: str, seconds: float) -> None:
        """EC2 renews it at each start."""
        with self.lock:
            self.backend.set_launch_time(instance_id, seconds)

    def create_volume(self, size: int = 20, zone: str | None = None) -> str:
        """A volume that is attached to nothing. Its size is in GiB."""
        with self.lock:
            return self.backend.create_volume(zone or f"{self.region}a", size)

    def schedule_event(
        self,
        instance_id: str,
        code: str = "instance-retirement",
        description: str = "The instance is running on degraded hardware",
        not_before: datetime | float | None = None,
    ) -> None:
        """Replaces the instance's event of that code, so a description of "[Completed] ..." finishes one."""
        if isinstance(not_before, datetime):
            not_before = not_before.timestamp()
        elif not_before is None:
            not_before = time.time() + EVENT_NOTICE_SECONDS
        event = StoredEvent(f"instance-event-0{secrets.token_hex(8)}", code, description, not_before)
        with self.lock:
            earlier = self.scheduled_events.get(self._instance(instance_id).id, [])
            self.scheduled_events[instance_id] = [*(other for other in earlier if other.code != code), event]

    def _change_tags(self, resource_id: str, tags: dict[str, str]) -> None:
        self.lag.note_tag_change(resource_id, before=self.backend.tags(resource_id))
        self.backend.store_tags(resource_id, tags)

    def _instance(self, instance_id: str) -> StoredInstance:
        if instance := self.backend.instance(instance_id):
            return instance
        raise KeyError(instance_id)

    def _live_instance(self, instance_id: str) -> StoredInstance:
        instance = self._instance(instance_id)
        if instance.state == "terminated":
            raise ValueError(f"{instance_id} is terminated, which is final.")
        return instance
