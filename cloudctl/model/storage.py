"""The few fields of PersistentVolumes, their claims and Namespaces that cloudctl reads."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import ClassVar

from cloudctl.model.provider_id import Skip, zone_in_region

VOLUME_ID = re.compile(r"vol-(?:[0-9a-f]{8}|[0-9a-f]{17})")
# It is older than the field storageClassName, and Kubernetes still reads it first.
CLASS_ANNOTATION = "volume.beta.kubernetes.io/storage-class"


@dataclass(frozen=True, slots=True)
class Namespace:
    kind: ClassVar[str] = "Namespace"

    name: str
    uid: str = ""
    labels: Mapping[str, str] = field(default_factory=dict)
    annotations: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Claim:
    kind: ClassVar[str] = "PersistentVolumeClaim"

    name: str  # NAMESPACE/NAME
    uid: str = ""
    volume_name: str = ""
    labels: Mapping[str, str] = field(default_factory=dict)
    annotations: Mapping[str, str] = field(default_factory=dict)

    @property
    def namespace(self) -> str:
        return self.name.partition("/")[0]


@dataclass(frozen=True, slots=True)
class PersistentVolume:
    kind: ClassVar[str] = "PersistentVolume"

    name: str
    uid: str = ""
    created: float = 0.0
    # As the PersistentVolume gives it, which need not be a valid ID. None for storage other than EBS.
    volume_id: str | None = None
    zone: str = ""
    storage_class: str = ""
    phase: str = ""
    claim_name: str = ""  # NAMESPACE/NAME
    claim_uid: str = ""
    is_ignored: bool = False

    def ebs_volume(self, region: str) -> str | Skip:
        """The ID of its volume, if that can be sent to this region's EC2."""
        if self.volume_id is None:
            return Skip("not_ebs", "the PersistentVolume is not an EBS volume")
        if not VOLUME_ID.fullmatch(self.volume_id):
            return Skip("invalid_volume_id", f"{self.volume_id[:100]!r} is not a valid volume ID")
        if self.zone and not zone_in_region(self.zone, region):
            return Skip("other_region", f"zone {self.zone[:64]!r} is not in {region}")
        return self.volume_id

    def class_with(self, claim: Claim) -> str:
        """The claim's own field is not read: admission fills in the default class, whatever the volume is."""
        return self.storage_class or claim.annotations.get(CLASS_ANNOTATION, "")

    def is_bound_to(self, claim: Claim) -> bool:
        """A claim's author can name any PersistentVolume, so each must name the other."""
        return (claim.name, claim.uid, claim.volume_name) == (self.claim_name, self.claim_uid, self.name)
