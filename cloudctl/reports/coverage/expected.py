"""What the config asks of each resource. The taggers' own plans run on the inventory, with no call."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cache

from cloudctl.config.schema import Config
from cloudctl.controllers.tagging import intent as of_nodes
from cloudctl.controllers.tagging import orphans
from cloudctl.controllers.tagging.plan import InstanceFacts
from cloudctl.controllers.tagging.plan import plan as plan_instance
from cloudctl.controllers.volume_tagging import binding as of_claims
from cloudctl.controllers.volume_tagging.plan import plan as plan_volume
from cloudctl.inventory.billed import BilledResource, Inventory
from cloudctl.kube.node_cache import NodeCache
from cloudctl.kube.storage import Storage
from cloudctl.model.instance import Kind, Volume
from cloudctl.model.provider_id import Skip
from cloudctl.runtime.snapshot import Snapshot
from cloudctl.tags.marker import VOLUMES, Markers
from cloudctl.tags.orphan_plan import plan_fill
from cloudctl.tags.plan import MergedTags, TagPlan, WriteHistory
from cloudctl.tags.resource_plan import Resource, ResourcePlan


@dataclass(frozen=True, slots=True)
class Expected:
    # From its Node or claim; or else the values that need neither.
    asked: MergedTags = field(default_factory=MergedTags)
    plans: tuple[ResourcePlan, ...] = ()  # one for each tagger that reaches it
    left: str = ""  # why a tagger leaves it alone
    # With no owner to give values, these keys are expected all the same.
    keys: frozenset[str] = frozenset()


def _node_plan(
    instance_id: str, facts: InstanceFacts, nodes: NodeCache, markers: Markers, at: Snapshot
) -> TagPlan | Skip:
    intent = of_nodes.intent_for(instance_id, nodes.claiming(instance_id), at.scope, at.config.tagging)
    return intent if isinstance(intent, Skip) else plan_instance(intent, facts, markers, WriteHistory(), at)


def _claim_plan(
    volume_id: str, volume: Volume, storage: Storage, markers: Markers, at: Snapshot
) -> TagPlan | Skip:
    idle = of_claims.idle_reason(at.config.volume_tagging)
    bindings = idle or of_claims.bindings_of(volume_id, storage, at.scope.region)
    return (
        bindings if isinstance(bindings, Skip) else plan_volume(bindings, volume, markers, WriteHistory(), at)
    )


class Expectations:
    def __init__(
        self, inventory: Inventory, nodes: NodeCache, storage: Storage, cluster_id: str, at: Snapshot
    ) -> None:
        config = at.config
        self._nodes, self._storage, self._at = nodes, storage, at
        self._inventory = inventory
        self._markers = Markers.of(config.name, config.tagging.adopt_from, cluster_id)
        self._volume_markers = Markers.of(config.name, config.volume_tagging.adopt_from, cluster_id, VOLUMES)
        self._general_keys = cache(lambda kind, of_claim: _general_keys(config, kind, of_claim))
        attached: dict[str, list[Resource]] = {key: [] for key in inventory.answers}
        for each in inventory.resources:
            is_tagged = each.kind != "instance" and each.kind in config.tagging.resources
            if is_tagged and each.instance_id in attached and not each.outlives_instance:
                attached[each.instance_id].append(Resource(each.id, each.kind, each.tags))
        self._of_instances = {
            key: _node_plan(key, InstanceFacts(answer, tuple(attached[key])), nodes, self._markers, at)
            for key, answer in inventory.answers.items()
        }

    def of(self, resource: BilledResource) -> Expected:
        at, found = self._at, Expected()
        plans = [self._of_instances.get(resource.instance_id)]
        if resource.claim and isinstance(resource.record, Volume):
            plans.append(_claim_plan(resource.id, resource.record, self._storage, self._volume_markers, at))
        for plan in filter(None, plans):
            if isinstance(plan, Skip) or plan.verdict != "apply":
                found = replace(found, left=plan.reason)
            elif resource.kind in plan.wanted:
                own = tuple(each for each in plan.resources if each.resource.id == resource.id)
                asked = _together(found.asked, plan.wanted[resource.kind]) if own else found.asked
                found = replace(found, asked=asked, plans=found.plans + own)
        return found if found.plans else self._unreached(resource, found.left)

    def _unreached(self, resource: BilledResource, left: str) -> Expected:
        at, settings = self._at, self._at.config.tagging
        covered = at.scope.covered(self._nodes.claiming(resource.instance_id))
        if covered and settings.enabled and settings.wanted_keys and not resource.could_have_claim:
            asked = of_nodes.wanted_tags(*covered[0], resource.kind, at.scope, settings)
            return Expected(MergedTags.of([asked], frozenset()), left=left)
        keys = self._general_keys(resource.kind, resource.could_have_claim)
        # No selector can match an orphan, so with only such rules it would never be a gap.
        if resource.is_orphan and not keys:
            keys = orphans.keys_of_claims(at.config).union(settings.wanted_keys if settings.enabled else ())
        found = Expected(orphans.tags_without_owner(resource, at), left=left, keys=keys)
        if not (resource.is_orphan and resource.kind in orphans.kinds_to_fill(at.config)):
            return found
        plan = plan_fill(resource, found.asked, self._markers, WriteHistory(), at)
        return replace(found, plans=plan.resources, left="" if plan.resources else plan.reason)

    def not_counted(self) -> Iterator[tuple[str, str]]:
        """The Nodes and PersistentVolumes that lead to nothing on the bill, each with why."""
        at, storage = self._at, self._storage
        counted = {each.id for each in self._inventory.resources}
        guessed = {each.node for each in self._inventory.resources if each.guessed_by}
        for node in self._nodes.all():
            named, instance_id = at.scope.instance_of(node), node.provider_id.rpartition("/")[2]
            if instance_id in counted or node.name in guessed:
                continue
            if isinstance(named, Skip):
                yield node.name, named.reason
            elif not isinstance(plan := self._of_instances[named.instance_id], Skip):
                yield node.name, plan.reason
            else:
                yield node.name, "EC2 shows no live instance for it"
        for volume in storage.volumes.cache.all():
            if isinstance(volume_id := volume.ebs_volume(at.scope.region), Skip):
                yield storage.subject(volume), volume_id.reason
            elif volume_id not in counted:
                yield storage.subject(volume), "EC2 shows no live volume for it"


def _together(first: MergedTags, second: MergedTags) -> MergedTags:
    if not (first.wanted or first.unknown or first.disputed):
        return second
    return MergedTags(
        {**second.wanted, **first.wanted},
        first.disputed | second.disputed,
        unknown={**second.unknown, **first.unknown},
    )


def _general_keys(config: Config, kind: Kind, of_claim: bool) -> frozenset[str]:
    """The keys that no selector limits to some Nodes or claims."""
    tagging, volumes = config.tagging, config.volume_tagging
    for_nodes = {*tagging.tags, *tagging.from_labels.values(), *tagging.from_annotations.values()}
    for rule in tagging.rules:
        if kind in (rule.resources or [kind]) and not rule.selector.requirements:
            for_nodes.update(rule.tags)
    for_claims = {
        key
        for rule in volumes.rules
        if not any(each.requirements for each in rule.selectors)
        for key in rule.tags
    }
    if not tagging.enabled:
        for_nodes.clear()
    # A config that tags only claims still says by which keys the bill is split.
    return frozenset(for_nodes.union(for_claims if volumes.enabled and (of_claim or not for_nodes) else ()))
