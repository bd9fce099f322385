"""Tagging's work beyond its Nodes: `fillOrphans`, and the part of `removeAll` that no Node leads to."""

from collections.abc import Callable, Collection
from dataclasses import replace
from typing import NamedTuple

from cloudctl.aws.ec2 import Ec2
from cloudctl.config.schema import Config
from cloudctl.controllers.account_check import AccountCheck
from cloudctl.controllers.tagging.intent import tags_without_node
from cloudctl.inventory.billed import BilledResource
from cloudctl.inventory.marked import find_marked
from cloudctl.inventory.reader import NO_CLUSTER_NAME, take_inventory
from cloudctl.kube.node_cache import NodeCache
from cloudctl.kube.storage import Storage
from cloudctl.model.errors import Unavailable
from cloudctl.model.instance import KINDS, Kind
from cloudctl.runtime.snapshot import Snapshot
from cloudctl.tags.engine import TagEngine
from cloudctl.tags.marker import Markers
from cloudctl.tags.orphan_plan import plan_fill, plan_removal
from cloudctl.tags.orphans import Orphans, OrphansRead, Purpose
from cloudctl.tags.plan import MergedTags, TagPlan, WriteHistory
from cloudctl.tags.rules import Computed, WantedTag


def purpose_of(config: Config) -> Purpose | None:
    if config.tagging.enabled and config.tagging.removes_all:
        return "remove"
    return "fill" if kinds_to_fill(config) else None


def kinds_to_fill(config: Config) -> list[Kind]:
    settings = config.tagging
    if not (settings.enabled and settings.fill_orphans) or settings.removes_all:
        return []
    listed = settings.resources if settings.wanted_keys else ()
    return [kind for kind in KINDS if kind in listed or (kind == "volume" and keys_of_claims(config))]


def keys_of_claims(config: Config) -> frozenset[str]:
    return config.volume_tagging.wanted_keys if config.volume_tagging.enabled else frozenset()


def tags_without_owner(resource: BilledResource, at: Snapshot) -> MergedTags:
    """A volume that could have had a claim gets volumeTagging's values too, and those win."""
    config, zone = at.config, resource.record.zone
    wanted: dict[str, WantedTag] = {}
    if config.tagging.enabled and resource.kind in config.tagging.resources:
        wanted.update(tags_without_node(resource.kind, zone, at.scope, config.tagging).wanted)
    if config.volume_tagging.enabled and resource.could_have_claim:
        wanted.update(config.volume_tagging.without_claim(zone, at.scope).wanted)
    return MergedTags.of([Computed.of(wanted)], frozenset())


class OrphanFacts(NamedTuple):
    read: OrphansRead = OrphansRead()
    markers: Markers = Markers("")
    history: WriteHistory = WriteHistory()


def plan_orphans(facts: OrphanFacts, at: Snapshot) -> dict[str, TagPlan]:
    read, markers, history = facts
    return read.unknown_plans() | {
        key: plan_removal(each, markers, history, at)
        if purpose_of(at.config) == "remove"
        else plan_fill(each, tags_without_owner(each, at), markers, history, at)
        for key, each in read.found.items()
    }


class OrphanReader:
    def __init__(
        self,
        nodes: NodeCache,
        list_storage: Callable[[], Storage],
        ec2: Ec2,
        engine: TagEngine,
        markers: Callable[[Snapshot], Markers],
    ) -> None:
        self._nodes = nodes
        self._list_storage = list_storage
        self._ec2 = ec2
        self._engine = engine
        self._markers = markers
        self._orphans = Orphans(ec2)

    def search(self, accounted_for: Collection[str], at: Snapshot) -> list[str]:
        if purpose_of(at.config) == "remove":
            marked = find_marked(self._ec2, self._markers(at).own, KINDS, but=accounted_for)
            return self._orphans.note("remove", marked)
        if not at.scope.cluster_name:
            raise Unavailable(f"fillOrphans: {NO_CLUSTER_NAME}")
        kinds = kinds_to_fill(at.config)
        storage = self._list_storage() if "volume" in kinds else None
        inventory = take_inventory(self._ec2, self._nodes, storage, at, kinds=kinds, only_orphans=True)
        # With the wrong name, region or account, all of another cluster would look like orphans.
        if inventory.errors:
            raise Unavailable(f"fillOrphans: {inventory.errors[0]}")
        if AccountCheck.of(inventory.of_ready_nodes).mostly_unseen:
            raise Unavailable("fillOrphans: this account does not see the instances of most Ready Nodes")
        return self._orphans.note("fill", inventory.resources)

    def takes(self, key: str, at: Snapshot) -> bool:
        """An instance's key is an orphan's only until a Node of ours names it."""
        return not key.startswith("i-") or (
            key in self._orphans.found_for(purpose_of(at.config))
            and not at.scope.covered(self._nodes.claiming(key))
        )

    def read(self, keys: Collection[str], at: Snapshot) -> OrphanFacts:
        if not keys:
            return OrphanFacts()
        read = self._orphans.read(purpose_of(at.config), keys)
        found = {key: self._with_node(each) for key, each in read.found.items()}
        return OrphanFacts(read._replace(found=found), self._markers(at), self._engine.history(keys, at))

    def _with_node(self, resource: BilledResource) -> BilledResource:
        if not (nodes := self._nodes.claiming(resource.instance_id)):
            return resource
        return replace(resource, node=nodes[0].name, is_ignored=any(each.is_ignored for each in nodes))
