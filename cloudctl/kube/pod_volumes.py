"""Reads what a drain needs to know of volumes: a claim's PersistentVolume, and VolumeAttachments."""

from urllib.parse import quote

import msgspec

from cloudctl.kube.decoding import Wire, decode
from cloudctl.kube.list_watch import KubeListWatch
from cloudctl.kube.metadata import ObjectMeta
from cloudctl.kube.storage import WireClaim, WireVolume
from cloudctl.kube.transport import Transport
from cloudctl.model.errors import NotFound
from cloudctl.model.node import Node
from cloudctl.model.pod import Attachment, BoundVolume
from cloudctl.runtime.cache import Cache
from cloudctl.runtime.clock import Clock
from cloudctl.runtime.informer import Informer
from cloudctl.runtime.memory import shared


def volume_of_claim(transport: Transport, claim: str, node: Node) -> BoundVolume:
    namespace, _, name = claim.partition("/")
    try:
        path = f"/api/v1/namespaces/{namespace}/persistentvolumeclaims/{quote(name, safe='')}"
        if not (volume := decode(transport.get(path), WireClaim).spec.volume_name):
            return BoundVolume()
        found = decode(transport.get(f"/api/v1/persistentvolumes/{quote(volume, safe='')}"), WireVolume)
    except NotFound:
        return BoundVolume()
    return BoundVolume(volume, found.is_local_to(node))


class _AttachedSource(Wire):
    persistent_volume_name: str = ""


class _AttachmentSpec(Wire):
    node_name: str = ""
    source: _AttachedSource = msgspec.field(default_factory=_AttachedSource)


class _WireAttachment(Wire):
    metadata: ObjectMeta
    spec: _AttachmentSpec = msgspec.field(default_factory=_AttachmentSpec)

    def slim(self) -> Attachment:
        metadata, spec = self.metadata, self.spec
        return Attachment(
            metadata.name, metadata.uid, shared(spec.node_name), spec.source.persistent_volume_name
        )


def attachments_informer(transport: Transport, clock: Clock) -> Informer[Attachment]:
    """Its cache is grouped by Node. The API server cannot select them by that."""
    list_watch = KubeListWatch(transport, "/apis/storage.k8s.io/v1/volumeattachments", _WireAttachment)
    return Informer(list_watch, Cache(group_of=lambda each: each.node), clock)
