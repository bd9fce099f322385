"""Takes the inventory.

A search by tag returns 1,000 resources a call, and a read by ID only 200. So each kind is searched first,
and only what the search did not show is read by ID.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from cloudctl.aws.ec2 import MAX_FILTER_VALUES, Ec2
from cloudctl.aws.inventory import look_up, read_in_batches
from cloudctl.inventory.billed import BilledResource, Inventory, clusters_of
from cloudctl.kube.node_cache import NodeCache
from cloudctl.kube.storage import Storage
from cloudctl.model.errors import ApiError
from cloudctl.model.instance import KINDS, Answer, Ec2Record, Instance, Kind, Unknown
from cloudctl.model.provider_id import ProviderId, Skip, parse_provider_id, zone_in_region
from cloudctl.model.tag_rules import CLUSTER_TAG_PREFIX, CNI_CLUSTER_TAG, LEGACY_CLUSTER_TAG
from cloudctl.runtime.preview import Meter, no_meter
from cloudctl.runtime.snapshot import Snapshot

NO_CLUSTER_NAME = "what has no Node or PersistentVolume cannot be found, since clusterName is not set"
_YOUNG = "young instances, whose Node may yet come"
_TITLES: dict[Kind, str] = {"volume": "Reading volumes", "networkInterface": "Reading interfaces"}


def take_inventory(
    ec2: Ec2,
    nodes: NodeCache,
    storage: Storage | None,
    at: Snapshot,
    *,
    markers: Collection[str] = (),
    kinds: Collection[Kind] = KINDS,
    only_orphans: bool = False,
    meter: Meter = no_meter,
) -> Inventory:
    """`markers` are further tag keys that name the cluster. Only volumes need `storage`."""
    reader = _InventoryReader(ec2, at, markers, only_orphans, meter, Inventory(at.scope.cluster_name))
    instances = reader.instances(nodes)
    attachments = [
        each
        for kind in _TITLES
        if kind in kinds
        for each in reader.attachments(kind, instances, storage if kind == "volume" else None)
    ]
    inventory = reader.inventory
    for each in (*instances, *attachments):
        if each.is_orphan and each.host and _is_young(each.host, at):
            inventory.left_out[_YOUNG] += each.kind == "instance"
        elif each.kind in kinds and (each.is_orphan or not only_orphans):
            inventory.resources.append(each)
    return inventory


def _is_young(instance: Instance, at: Snapshot) -> bool:
    return instance.state == "pending" or at.now < instance.launched + at.scope.grace_period


@dataclass
class _InventoryReader:
    ec2: Ec2
    at: Snapshot
    markers: Collection[str]
    only_orphans: bool
    meter: Meter
    inventory: Inventory

    def instances(self, nodes: NodeCache) -> list[BilledResource]:
        """Every Node counts, since neither nodeSelector nor an annotation takes an instance off the bill."""
        inventory, region = self.inventory, self.at.scope.region
        named, unplaced, outside = [], {}, f"Nodes outside {region}"
        for node in nodes.all():
            provider_id = parse_provider_id(node.provider_id)
            if not isinstance(provider_id, ProviderId):
                unplaced[node.name] = "Nodes that name no EC2 instance"
            elif provider_id.zone and not zone_in_region(provider_id.zone, region):
                unplaced[node.name] = outside
            else:
                named.append((node, provider_id))
        # A name is unique only within a region, so the tags here may be another cluster's.
        if not named and outside in unplaced.values():
            inventory.errors.append(f"the region is {region}, but the Nodes' instances are all outside it")
        found = self._read_instances(dict(provider_id for _, provider_id in named))
        inventory.of_ready_nodes = [
            inventory.answers[each.instance_id] for node, each in named if node.is_ready
        ]

        node_of = {each.instance_id: node.name for node, each in named}
        possible = nodes.possible_nodes([each for each in found if each.id not in node_of])
        placed = {each.node.name for candidates in possible.values() for each in candidates}
        inventory.left_out.update(why for node, why in unplaced.items() if node not in placed)
        return [
            BilledResource("instance", each, each, possible[each.id][0].node.name, possible[each.id][0].sign)
            if each.id in possible
            else BilledResource("instance", each, each, node_of.get(each.id, ""))
            for each in found
        ]

    def _read_instances(self, zones: Mapping[str, str]) -> list[Instance]:
        """The live instances that are in `zones`, or that a tag shows to be the cluster's."""
        inventory = self.inventory
        answers: dict[str, Answer] = {}
        with self.meter("Reading instances", len(zones)) as advance:
            if not inventory.cluster_name:
                # Some of the Nodes' own instances say which cluster this is.
                sample = list(zones.items())[:: len(zones) // MAX_FILTER_VALUES + 1]
                answers = look_up(self.ec2, dict(sample))
                inventory.cluster_name = _most_named(answers.values())
            searched = self._search("instance", zones, advance)
            answers |= {key: each for key, each in searched.items() if isinstance(each, Instance)}
            answers |= look_up(self.ec2, {key: zone for key, zone in zones.items() if key not in answers})
        inventory.answers = of_nodes = {key: answers[key] for key in zones}
        live = {
            key: each
            for key, each in (of_nodes | answers).items()
            if isinstance(each, Instance) and not each.is_ending
        }
        inventory.errors += (str(each.error) for each in of_nodes.values() if isinstance(each, Unknown))
        if gone := sum(key not in live and not isinstance(each, Unknown) for key, each in of_nodes.items()):
            inventory.left_out["Nodes whose instance is terminated, or unknown to EC2"] = gone
        name, theirs = inventory.cluster_name, _names(of_nodes.values())
        if not name:
            inventory.left_out[NO_CLUSTER_NAME] = 0
        elif theirs and name not in theirs:
            inventory.errors.append(f"clusterName is {name}, but the Nodes' instances are of {min(theirs)}")
        return list(live.values())

    def attachments(
        self, kind: Kind, instances: Sequence[BilledResource], storage: Storage | None
    ) -> Iterator[BilledResource]:
        """The volumes, or the interfaces."""
        owners = {key: each for each in instances for key in _attached_to(each.host, kind)}
        claims, ignored = self._persistent_volumes(storage) if storage else ({}, set())
        expected = dict.fromkeys(claims, "") | {key: each.record.zone for key, each in owners.items()}

        def has_owner(key: str) -> bool:
            return claims.get(key, "").startswith("pvc/") or (key in owners and not owners[key].is_orphan)

        wanted = {key: zone for key, zone in expected.items() if not (self.only_orphans and has_owner(key))}
        with self.meter(_TITLES[kind], len(wanted)) as advance:
            records = self._search(kind, expected, advance)
            read = partial(self._read_by_id, kind, advance)
            rest = {key: zone for key, zone in wanted.items() if key not in records}
            more, errors = read_in_batches(self.ec2, f"{kind} records", read, rest, MAX_FILTER_VALUES)
        self.inventory.errors += map(str, errors.values())
        if unseen := len(rest) - len(more) - len(errors):
            self.inventory.left_out["volumes and interfaces that EC2 does not show"] += unseen
        records |= more
        hosts = {each.id: each for each in instances}
        for key in dict.fromkeys((*owners, *claims, *records)):
            if (record := records.get(key)) is None or record.is_ending:
                continue
            billed = BilledResource(kind, record, claim=claims.get(key, ""), is_ignored=key in ignored)
            # It may have been attached since the instances were read.
            if owner := owners.get(key) or hosts.get(billed.instance_id):
                yield replace(billed, host=owner.host, node=owner.node, guessed_by=owner.guessed_by)
            # With only our marker, and on another's instance, it would have moved on.
            elif billed.claim or clusters_of(record) or not billed.instance_id:
                yield billed

    def _persistent_volumes(self, storage: Storage) -> tuple[dict[str, str], set[str]]:
        """Each volume's `BilledResource.claim` by its ID, and the volumes that are ignored."""
        claims: dict[str, str] = {}
        ignored = set()
        for volume in storage.volumes.cache.all():
            if isinstance(volume_id := volume.ebs_volume(self.at.scope.region), Skip):
                self.inventory.left_out["PersistentVolumes that name no EBS volume of this region"] += 1
                continue
            # A released one may name the same volume as a bound one.
            if not claims.get(volume_id, "").startswith("pvc/"):
                claims[volume_id] = storage.subject(volume)
            if volume.is_ignored:
                ignored.add(volume_id)
        return claims, ignored

    def _search(
        self, kind: Kind, expected: Collection[str], advance: Callable[[int], None]
    ) -> dict[str, Ec2Record]:
        name = self.inventory.cluster_name
        # EC2 matches all filters at once, so each way to name a cluster takes a search of its own.
        searches = {"tag-key": [*self.markers, *([CLUSTER_TAG_PREFIX + name] if name else ())]}
        if name:
            searches[f"tag:{LEGACY_CLUSTER_TAG}"] = [name]
        if name and kind == "networkInterface":
            searches[f"tag:{CNI_CLUSTER_TAG}"] = [name]
        found: dict[str, Ec2Record] = {}
        try:
            for field, values in searches.items():
                for record in self.ec2.search(kind, field, values) if values else ():
                    if record.id in expected:
                        advance(record.id not in found)
                    # Our marker stays on what has moved to another cluster.
                    elif (clusters := clusters_of(record)) and name not in clusters:
                        continue
                    found[record.id] = record
        except ApiError as error:
            self.inventory.errors.append(str(error))
        return found

    def _read_by_id(self, kind: Kind, advance: Callable[[int], None], ids: list[str]) -> dict[str, Ec2Record]:
        records = self.ec2.records(kind, ids)
        advance(len(ids))
        return records


def _attached_to(instance: Instance | None, kind: Kind) -> Sequence[str]:
    if instance is None:
        return ()
    return instance.volumes if kind == "volume" else [each.id for each in instance.interfaces]


def _names(answers: Iterable[Answer]) -> Counter[str]:
    return Counter(name for each in answers if isinstance(each, Instance) for name in clusters_of(each))


def _most_named(answers: Iterable[Answer]) -> str:
    return next((name for name, _ in _names(answers).most_common(1)), "")
