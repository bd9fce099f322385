"""What the taggers would do to each resource."""

from collections.abc import Iterator
from typing import NamedTuple

from cloudctl.controllers.tagging.spec import TAGGING
from cloudctl.controllers.volume_tagging.spec import VOLUME_TAGGING
from cloudctl.kube.node_cache import named_instance
from cloudctl.kube.storage import Storage
from cloudctl.model.provider_id import Skip
from cloudctl.reports.reading import FleetView
from cloudctl.tags.plan import TagPlan


class PlannedResource(NamedTuple):
    about: str  # a Node's name, pvc/NAMESPACE/NAME or pv/NAME
    resource_id: str  # of the instance or the volume that it names, if any
    plan: TagPlan | Skip


def node_plans(fleet: FleetView) -> Iterator[PlannedResource]:
    (preview,) = fleet.previews([TAGGING])
    for node in fleet.cluster.nodes.all():
        instance_id = named_instance(node) or ""
        yield PlannedResource(
            node.name, instance_id, preview.left_out.get(node.name) or preview.plans[instance_id]
        )


def volume_plans(fleet: FleetView) -> Iterator[PlannedResource]:
    (preview,) = fleet.previews([VOLUME_TAGGING])
    storage = Storage.of(fleet.cluster.informers)
    for volume in storage.volumes.cache.all():
        about, volume_id = storage.subject(volume), volume.volume_id or ""
        yield PlannedResource(about, volume_id, preview.left_out.get(about) or preview.plans[volume_id])
