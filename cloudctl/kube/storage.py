"""Follows PersistentVolumes, their claims and Namespaces."""

from typing import NamedTuple

import msgspec

from cloudctl.kube.decoding import Wire
from cloudctl.kube.informers import Informers
from cloudctl.kube.metadata import ObjectMeta, seconds
from cloudctl.kube.transport import Transport
from cloudctl.model.node import IGNORE_ANNOTATION, Node, is_true
from cloudctl.model.storage import CLASS_ANNOTATION, Claim, Namespace, PersistentVolume
from cloudctl.runtime.cache import Cache
from cloudctl.runtime.clock import Clock
from cloudctl.runtime.informer import Informer
from cloudctl.runtime.memory import shared

_EBS_DRIVERS = ("ebs.csi.aws.com", "ebs.csi.eks.amazonaws.com")
_ZONE_KEYS = (
    "topology.kubernetes.io/zone",
    "topology.ebs.csi.aws.com/zone",
    "failure-domain.beta.kubernetes.io/zone",
)


class _Csi(Wire):
    driver: str = ""
    volume_handle: str = ""


class _InTree(Wire):
    volume_id: str = msgspec.field(name="volumeID", default="")


class _Reference(Wire):
    namespace: str = ""
    name: str = ""
    uid: str = ""


class _Expression(Wire):
    key: str = ""
    operator: str = ""
    values: tuple[str, ...] = ()


class _Term(Wire):
    match_expressions: tuple[_Expression, ...] = ()
    match_fields: tuple[_Expression, ...] = ()


class _Required(Wire):
    node_selector_terms: tuple[_Term, ...] = ()


class _Affinity(Wire):
    required: _Required = msgspec.field(default_factory=_Required)


class _VolumeSpec(Wire):
    csi: _Csi | None = None
    aws_elastic_block_store: _InTree | None = None
    local: Wire | None = None
    host_path: Wire | None = None
    claim_ref: _Reference | None = None
    storage_class_name: str = ""
    node_affinity: _Affinity = msgspec.field(default_factory=_Affinity)


class _PhaseStatus(Wire):
    phase: str = ""


class WireVolume(Wire):
    metadata: ObjectMeta
    spec: _VolumeSpec = msgspec.field(default_factory=_VolumeSpec)
    status: _PhaseStatus = msgspec.field(default_factory=_PhaseStatus)

    def is_local_to(self, node: Node) -> bool:
        """A driver for local disks, such as TopoLVM, shows that only by tying its volumes to one Node."""
        names = {node.name, node.labels.get("kubernetes.io/hostname", node.name)}

        def names_only_it(term: _Term) -> bool:
            needs = (*term.match_expressions, *term.match_fields)
            return any(each.operator == "In" and names.issuperset(each.values) for each in needs)

        terms = self.spec.node_affinity.required.node_selector_terms
        return bool(self.spec.local or self.spec.host_path or (terms and all(map(names_only_it, terms))))

    def slim(self) -> PersistentVolume:
        metadata, spec, claim = self.metadata, self.spec, self.spec.claim_ref
        volume_id = spec.csi.volume_handle if spec.csi and spec.csi.driver in _EBS_DRIVERS else None
        zone = ""
        if spec.aws_elastic_block_store:
            # vol-..., aws:///vol-... or aws://ZONE/vol-...
            zone, _, volume_id = spec.aws_elastic_block_store.volume_id.removeprefix("aws://").rpartition("/")
        zones = (
            value
            for term in spec.node_affinity.required.node_selector_terms
            for each in term.match_expressions
            if each.key in _ZONE_KEYS and each.operator == "In"
            for value in each.values
        )
        return PersistentVolume(
            name=metadata.name,
            uid=metadata.uid,
            created=seconds(metadata.creation_timestamp) or 0.0,
            volume_id=volume_id,
            zone=shared(zone.strip("/") or next(zones, "")),
            storage_class=shared(metadata.annotations.get(CLASS_ANNOTATION, spec.storage_class_name)),
            phase=shared(self.status.phase),
            claim_name=f"{claim.namespace}/{claim.name}" if claim else "",
            claim_uid=claim.uid if claim else "",
            is_ignored=is_true(metadata.annotations, IGNORE_ANNOTATION),
        )


class _ClaimSpec(Wire):
    volume_name: str = ""


class WireClaim(Wire):
    metadata: ObjectMeta
    spec: _ClaimSpec = msgspec.field(default_factory=_ClaimSpec)

    def slim(self) -> Claim:
        metadata = self.metadata
        name = f"{metadata.namespace}/{metadata.name}"
        return Claim(
            name, metadata.uid, self.spec.volume_name, metadata.slim_labels(), metadata.slim_annotations()
        )


class _WireNamespace(Wire):
    metadata: ObjectMeta

    def slim(self) -> Namespace:
        metadata = self.metadata
        return Namespace(metadata.name, metadata.uid, metadata.slim_labels(), metadata.slim_annotations())


def persistent_volumes(informers: Informers) -> Informer[PersistentVolume]:
    """Its cache is indexed by volume ID, and grouped by the claim's Namespace."""
    return informers.of(
        "/api/v1/persistentvolumes",
        WireVolume,
        lambda: Cache(lambda each: each.volume_id, lambda each: each.claim_name.partition("/")[0]),
    )


class Storage(NamedTuple):
    volumes: Informer[PersistentVolume]
    claims: Informer[Claim]
    namespaces: Informer[Namespace]

    @classmethod
    def of(cls, informers: Informers) -> "Storage":
        return cls(
            persistent_volumes(informers),
            informers.of("/api/v1/persistentvolumeclaims", WireClaim, Cache),
            informers.of("/api/v1/namespaces", _WireNamespace, Cache),
        )

    @classmethod
    def listed_now(cls, transport: Transport, clock: Clock) -> "Storage":
        """With no Namespaces and no watch, for a reader that looks only now and then."""
        storage = cls.of(Informers(transport, clock))
        storage.volumes.relist()
        storage.claims.relist()
        return storage

    def subject(self, volume: PersistentVolume) -> str:
        """People know a volume by its claim, so decisions are about that if it has one."""
        claim = self.claims.cache.get(volume.claim_name)
        return f"pvc/{claim.name}" if claim and volume.is_bound_to(claim) else f"pv/{volume.name}"
