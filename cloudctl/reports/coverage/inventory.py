"""Everything in EC2 that the cluster pays for, whether or not cloudctl would tag it."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

from cloudctl.aws.ec2 import MAX_FILTER_VALUES, Ec2
from cloudctl.aws.inventory import look_up, read_in_batches
from cloudctl.controllers.account_check import AccountCheck
from cloudctl.kube.storage import Storage
from cloudctl.model.instance import Instance, Kind, Missing, Unknown
from cloudctl.model.possible_nodes import Sign
from cloudctl.model.provider_id import ProviderId, Skip, parse_provider_id, zone_in_region
from cloudctl.model.tag_rules import CLUSTER_TAG_PREFIX, LEGACY_CLUSTER_TAG, clusters_named
from cloudctl.reports.reading import FleetView


@dataclass(frozen=True, slots=True)
class BilledResource:
    id: str
    kind: Kind
    tags: Mapping[str, str] = field(default_factory=dict)
    size: int | None = None  # of a volume, in GiB
    instance_id: str = ""  # itself, or the one that it is attached to
    node: str = ""
    guessed_by: Sign | None = None  # set if that Node only could be the instance
    claim: str = ""  # pvc/NAMESPACE/NAME, or pv/NAME for a PersistentVolume that is not bound
    outlives_instance: bool = False


@dataclass
class Inventory:
    cluster_name: str = ""
    resources: list[BilledResource] = field(default_factory=list)
    left_out: Counter[str] = field(default_factory=Counter)  # why, and how many
    errors: list[str] = field(default_factory=list)


def take_inventory(fleet: FleetView) -> Inventory:
    ec2, scope = fleet.given.ec2, fleet.live.snapshot().scope
    inventory = Inventory()
    with fleet.cluster.meter("Reading EC2", None):
        instances, node_of, unplaced = _nodes_instances(fleet, inventory)
        # With no name in the config, the Nodes' own instances say which cluster this is.
        named = Counter(name for each in instances.values() for name in clusters_named(each.tags))
        inventory.cluster_name = name = scope.cluster_name or next(iter(dict(named.most_common(1))), "")
        if name and named and name not in named:
            inventory.errors.append(f"clusterName is {name}, but the Nodes' instances are of {min(named)}")
        if name:
            for search, value in (
                ("tag-key", CLUSTER_TAG_PREFIX + name),
                (f"tag:{LEGACY_CLUSTER_TAG}", name),
            ):
                instances |= {
                    each.id: each for each in ec2.instances_matching(search, [value]) if not each.is_ending
                }
        else:
            inventory.left_out["instances with no Node cannot be found, since clusterName is not set"] = 0
        possible = fleet.cluster.nodes.possible_nodes(
            [each for each in instances.values() if each.id not in node_of]
        )
        placed = {each.node.name for candidates in possible.values() for each in candidates}
        inventory.left_out.update(why for node, why in unplaced.items() if node not in placed)
        expected: dict[str, BilledResource] = {}
        for instance in instances.values():
            billed = BilledResource(
                instance.id, "instance", instance.tags, None, instance.id, node_of.get(instance.id, "")
            )
            if instance.id in possible:
                likeliest = possible[instance.id][0]
                billed = replace(billed, node=likeliest.node.name, guessed_by=likeliest.sign)
            inventory.resources.append(billed)
            attached: dict[Kind, list[str]] = {
                "volume": list(instance.volumes),
                "networkInterface": [each.id for each in instance.interfaces],
            }
            for kind, ids in attached.items():
                own = instance.own_attachments(kind)
                expected |= {
                    each: replace(billed, id=each, kind=kind, outlives_instance=each not in own)
                    for each in ids
                }
        _add_persistent_volumes(fleet, expected, inventory)
        _read_attachments(ec2, instances, expected, inventory)
    return inventory


class _OfNodes(NamedTuple):
    instances: dict[str, Instance]
    node_of: dict[str, str]  # by instance ID
    unplaced: dict[str, str]  # by Node name: why its providerID leads to no instance here


def _nodes_instances(fleet: FleetView, inventory: Inventory) -> _OfNodes:
    """Of every Node, since neither nodeSelector nor an annotation takes an instance off the bill."""
    region = fleet.given.aws.region
    named, unplaced = [], {}
    for node in fleet.cluster.nodes.all():
        provider_id = parse_provider_id(node.provider_id)
        if not isinstance(provider_id, ProviderId):
            unplaced[node.name] = "Nodes that name no EC2 instance"
        elif provider_id.zone and not zone_in_region(provider_id.zone, region):
            unplaced[node.name] = f"Nodes outside {region}"
        else:
            named.append((node, provider_id))
    answers = look_up(fleet.given.ec2, dict(provider_id for _, provider_id in named))
    inventory.errors += (str(each.error) for each in answers.values() if isinstance(each, Unknown))
    instances = {
        key: each for key, each in answers.items() if isinstance(each, Instance) and not each.is_ending
    }
    if gone := sum(isinstance(each, Missing | Instance) for each in answers.values()) - len(instances):
        inventory.left_out["Nodes whose instance is terminated, or unknown to EC2"] = gone
    of_ready = [answers[each.instance_id] for node, each in named if node.is_ready]
    if not inventory.errors and AccountCheck.of(of_ready).mostly_unseen:
        inventory.errors.append(
            f"account {fleet.given.account} does not see the instances of most Ready Nodes"
        )
    return _OfNodes(instances, {each.instance_id: node.name for node, each in named}, unplaced)


def _add_persistent_volumes(
    fleet: FleetView, expected: dict[str, BilledResource], inventory: Inventory
) -> None:
    storage = Storage.of(fleet.cluster.informers)
    fleet.cluster.informers.list_once()
    # A bound one goes last, so that it names a volume which a released one names too.
    for volume in sorted(
        storage.volumes.cache.all(), key=lambda each: storage.subject(each).startswith("pvc/")
    ):
        if isinstance(volume_id := volume.ebs_volume(fleet.given.aws.region), Skip):
            inventory.left_out["PersistentVolumes that name no EBS volume of this region"] += 1
        else:
            known = expected.get(volume_id, BilledResource(volume_id, "volume"))
            expected[volume_id] = replace(known, claim=storage.subject(volume))


def _read_attachments(
    ec2: Ec2, instances: Mapping[str, Instance], expected: Mapping[str, BilledResource], inventory: Inventory
) -> None:
    zones = {each.id: each.zone for each in instances.values()}
    wanted = {key: zones.get(each.instance_id, "") for key, each in expected.items() if each.kind == "volume"}
    volumes, volume_errors = read_in_batches(ec2, "volumes", ec2.volumes, wanted, MAX_FILTER_VALUES)
    read = partial(ec2.attachment_tags, "networkInterface")
    interfaces, errors = read_in_batches(ec2, "networkInterface", read, zones, MAX_FILTER_VALUES)
    inventory.errors += map(str, (*volume_errors.values(), *errors.values()))
    for key, each in expected.items():
        if (volume := volumes.get(key)) and not volume.is_ending:
            inventory.resources.append(replace(each, tags=volume.tags, size=volume.size))
        elif key in interfaces:
            inventory.resources.append(replace(each, tags=interfaces[key]))
        else:
            inventory.left_out["volumes and interfaces that EC2 does not show"] += 1
