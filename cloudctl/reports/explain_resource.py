"""All that is known of a volume or a network interface. A volume that has a claim is shown as that."""

from collections.abc import Sequence
from difflib import get_close_matches
from typing import Any

from cloudctl.aws.inventory import look_up
from cloudctl.config.schema import Config
from cloudctl.controllers.tagging.spec import TAGGING
from cloudctl.controllers.volume_tagging.binding import binding_of
from cloudctl.controllers.volume_tagging.spec import VOLUME_TAGGING
from cloudctl.inventory.billed import BilledResource
from cloudctl.kube.storage import Storage
from cloudctl.model.decision import Decision
from cloudctl.model.errors import ApiError, CloudctlError, Denied
from cloudctl.model.instance import Instance, Kind, Unknown, Volume
from cloudctl.model.provider_id import Skip
from cloudctl.model.storage import PersistentVolume
from cloudctl.reports.explain import any_zone, decision_entries, open_fleet
from cloudctl.reports.explain_claim import explain_claim
from cloudctl.reports.explain_tags import TagFindings, explain_tags
from cloudctl.reports.reading import ClusterView, FleetView
from cloudctl.reports.status import pause_entry


def explain_interface(config: Config, cluster: ClusterView, interface_id: str) -> dict[str, Any]:
    return _report(open_fleet(config, cluster, any_zone(cluster)), "networkInterface", interface_id)


def explain_volume(config: Config, cluster: ClusterView, volume_id: str) -> dict[str, Any]:
    try:
        storage = Storage.listed_now(cluster.transport, cluster.clock)
    except Denied as error:  # only some configs need that right, and a Node's own volume does not
        report = _report(open_fleet(config, cluster, any_zone(cluster)), "volume", volume_id)
        return report | {"warnings": [f"it is not known whether it has a claim: {error}"]}
    return _named_by(config, cluster, storage, storage.volumes.cache.claiming(volume_id), volume_id)


def explain_persistent_volume(config: Config, cluster: ClusterView, name: str) -> dict[str, Any]:
    storage = Storage.listed_now(cluster.transport, cluster.clock)
    if not (volume := storage.volumes.cache.get(name)):
        close = get_close_matches(name, [each.name for each in storage.volumes.cache.all()], n=1)
        hint = f" Did you mean pv/{close[0]}?" if close else ""
        raise CloudctlError(f"there is no PersistentVolume {name!r}.{hint}")
    # A released one may name the same volume as a bound one, whose claim then decides.
    same = storage.volumes.cache.claiming(volume.volume_id) if volume.volume_id else ()
    volumes = [volume, *(each for each in same if each is not volume)]
    return _named_by(config, cluster, storage, volumes, volume.volume_id or "")


def _named_by(
    config: Config,
    cluster: ClusterView,
    storage: Storage,
    volumes: Sequence[PersistentVolume],
    volume_id: str,
) -> dict[str, Any]:
    for each in volumes:
        if (claim := storage.claims.cache.get(each.claim_name)) and each.is_bound_to(claim):
            return explain_claim(config, cluster, claim.name)
    fleet = open_fleet(config, cluster, (volumes[0].zone if volumes else "") or any_zone(cluster))
    region = fleet.live.snapshot().scope.region
    skips = {each.name: binding_of(each, storage, region) for each in volumes}
    decisions = [
        Decision(f"pv/{name}", skip.reason, controller=VOLUME_TAGGING.name)
        for name, skip in skips.items()
        if isinstance(skip, Skip)
    ]
    is_readable = not (volumes and isinstance(volumes[0].ebs_volume(region), Skip))
    return _report(fleet, "volume", volume_id if is_readable else "", volumes, decisions)


def _report(
    fleet: FleetView,
    kind: Kind,
    resource_id: str,
    volumes: Sequence[PersistentVolume] = (),
    decisions: Sequence[Decision] = (),
) -> dict[str, Any]:
    """With no `resource_id`, it is about a PersistentVolume that names nothing in this region's EC2."""
    at, resource, found, warnings = fleet.live.snapshot(), None, TagFindings([], []), []
    try:
        resource = _read(fleet, kind, resource_id, volumes) if resource_id else None
    except ApiError as error:
        if not volumes:
            raise CloudctlError(
                f"only EC2 can say what {resource_id} is, and it cannot be asked: {error}"
            ) from error
        found.decisions.append(
            Decision("", f"EC2 gave no answer: {error}", unknown=True, controller=TAGGING.name)
        )
    else:
        if resource:
            found = explain_tags(fleet, resource)
        elif resource_id:
            unseen = f"EC2 does not show {resource_id} in account {fleet.given.account}, {at.scope.region}"
            if not volumes:
                raise CloudctlError(unseen)
            warnings.append(unseen)
    record = resource.record if resource else None
    return {
        "kind": kind,
        "id": resource_id or None,
        "state": record.state if isinstance(record, Volume) else None,
        "type": record and record.type,
        "zone": record and record.zone,
        "gib": resource and resource.size,
        "instanceId": (resource and resource.instance_id) or None,
        "node": (resource and resource.node) or None,
        "persistentVolumes": [each.name for each in volumes],
        "account": fleet.given.account or None,
        "awsNotUsed": fleet.no_aws or None,
        "region": at.scope.region,
        "paused": pause_entry(at.pause),
        "warnings": warnings,
        "tagsWereRead": resource is not None,
        "tags": found.tags,
        "decisions": decision_entries([*decisions, *found.decisions], fleet),
    }


def _read(
    fleet: FleetView, kind: Kind, resource_id: str, volumes: Sequence[PersistentVolume]
) -> BilledResource | None:
    ec2 = fleet.given.ec2
    if not (record := ec2.records(kind, [resource_id]).get(resource_id)):
        return None
    host_id = BilledResource(kind, record).instance_id
    host = look_up(ec2, {host_id: record.zone})[host_id] if host_id else None
    if isinstance(host, Unknown):
        raise host.error
    nodes = sorted(fleet.cluster.nodes.claiming(host_id), key=lambda each: each.name)
    ours = [node for node, _ in fleet.live.snapshot().scope.covered(nodes)]
    return BilledResource(
        kind,
        record,
        host if isinstance(host, Instance) else None,
        node=(ours or nodes)[0].name if nodes else "",
        claim=f"pv/{volumes[0].name}" if volumes else "",
    )
