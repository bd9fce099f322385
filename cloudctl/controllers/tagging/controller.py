"""Keyed by instance ID, so that untagging is the ordinary plan for an instance with no Node.

An orphan that is a volume or an interface is keyed by its own ID.
"""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress

from cloudctl.aws.ec2 import MAX_FILTER_VALUES
from cloudctl.aws.inventory import MAX_IDS_PER_READ, PARALLEL_READS
from cloudctl.controllers.tagging.intent import idle_reason, wanted_tags
from cloudctl.controllers.tagging.labels import write_labels
from cloudctl.controllers.tagging.memory import TaggingMemory
from cloudctl.controllers.tagging.metrics import TaggingMetrics
from cloudctl.controllers.tagging.orphans import OrphanFacts, OrphanReader, plan_orphans, purpose_of
from cloudctl.controllers.tagging.plan import plan
from cloudctl.controllers.tagging.reader import TagReader, TagsRead
from cloudctl.kube.informers import Informers
from cloudctl.kube.node_cache import named_instance
from cloudctl.kube.nodes import NodeApi
from cloudctl.model.decision import Decision
from cloudctl.model.errors import Unauthenticated
from cloudctl.model.node import Node
from cloudctl.model.provider_id import Skip
from cloudctl.model.scope import same_metadata
from cloudctl.runtime.clock import Clock
from cloudctl.runtime.controller import Controller
from cloudctl.runtime.preview import Previewable, PreviewKeys
from cloudctl.runtime.queue import Priority, WorkQueue
from cloudctl.runtime.snapshot import LiveConfig, Snapshot
from cloudctl.runtime.sources import Source, Wake, Watch
from cloudctl.runtime.threads import chunks
from cloudctl.runtime.worker import Outcome
from cloudctl.tags.audit import Audit, Auditable
from cloudctl.tags.decisions import decisions_of, id_field
from cloudctl.tags.engine import BATCHING, TagEngine, to_apply
from cloudctl.tags.plan import TagPlan
from cloudctl.tags.writer import WriteResults


class TaggingController(Controller[tuple[TagsRead, OrphanFacts], TagPlan | Skip], Previewable, Auditable):
    batching = BATCHING._replace(bulk_size=PARALLEL_READS * MAX_IDS_PER_READ)

    def __init__(
        self,
        informers: Informers,
        reader: TagReader,
        orphans: OrphanReader,
        engine: TagEngine,
        memory: TaggingMemory,
        node_api: NodeApi,
        metrics: TaggingMetrics,
        clock: Clock,
        server_now: Callable[[], float],
    ) -> None:
        self._informer = informers.nodes
        self._nodes = informers.node_cache
        self.reader = reader
        self._orphans = orphans
        self._engine = engine
        self._memory = memory
        self._node_api = node_api
        self._metrics = metrics
        self._clock = clock
        self._server_now = server_now

    def sources(self, queue: WorkQueue, live: LiveConfig) -> list[Source]:
        return [
            Watch(queue, live, self._informer, self._all_keys, self._on_change),
            Audit(queue, live, self, self._engine, self._metrics.audit, self._clock),
        ]

    def _all_keys(self, at: Snapshot) -> Iterator[Wake]:
        return (Wake(each, Priority.BULK) for each in self.reader.in_writing_order(at))

    def _on_change(self, old: Node | None, new: Node | None, at: Snapshot) -> Iterator[Wake]:
        # A heartbeat changes neither labels nor annotations, so it returns before any rule is rendered.
        if same_metadata(old, new) or _asks_for(old, at) == _asks_for(new, at):
            return
        covers = at.scope.covers
        is_new = new is not None and covers(new) and not (old and covers(old))
        for node in filter(None, (old, new)):
            if (instance_id := named_instance(node)) is None:
                continue
            if is_deleted := new is None and covers(node):
                self._memory.note_node_deleted(instance_id, at.monotonic, at.scope.grace_period)
            if is_deleted or self._nodes.claiming(instance_id):
                yield Wake(instance_id, Priority.NEW if is_new else Priority.LIVE)

    def observe(self, keys: list[str], at: Snapshot) -> tuple[TagsRead, OrphanFacts]:
        orphans = {key for key in keys if self._orphans.takes(key, at)}
        of_nodes = self.reader.read((key for key in keys if key not in orphans), at)
        return of_nodes, self._orphans.read(sorted(orphans), at)

    def plan(self, seen: tuple[TagsRead, OrphanFacts], at: Snapshot) -> dict[str, TagPlan | Skip]:
        read, orphans = seen
        of_nodes = {
            key: intent
            if isinstance(intent, Skip)
            else plan(intent, read.facts[key], read.markers, read.history, at)
            for key, intent in read.intents.items()
        }
        return {**of_nodes, **plan_orphans(orphans, at)}

    def record(
        self, keys: list[str], plans: Mapping[str, TagPlan | Skip], at: Snapshot
    ) -> dict[str, Outcome]:
        return self._engine.record(plans, at)

    def apply(self, plans: Mapping[str, TagPlan | Skip], at: Snapshot) -> dict[str, Outcome]:
        due, settings = to_apply(plans), at.config.tagging
        results, outcomes = self._engine.apply(due)
        for each in due.values():
            if (
                each.owners
                and isinstance(node := each.owners[0], Node)
                and _got_first_tags(each, results, at)
            ):
                self._metrics.delay.observe(max(0.0, self._server_now() - node.created))
        return outcomes | write_labels(self._node_api, due, results, settings.to_labels)

    def audit_period(self, at: Snapshot) -> float:
        return at.config.tagging.audit_period

    def is_enabled(self, at: Snapshot) -> bool:
        return at.config.tagging.enabled

    def is_idle(self, at: Snapshot) -> bool:
        return idle_reason(at.config.tagging) is not None and not purpose_of(at.config)

    def caches_are_current(self) -> bool:
        return not self._informer.problem

    def keys_in_cluster(self, at: Snapshot) -> list[str]:
        return self.reader.node_instances(at)

    def search_for_markers(self, at: Snapshot) -> None:
        if not idle_reason(at.config.tagging):
            self.reader.search_for_markers(at)

    def orphans(self, accounted_for: Collection[str], at: Snapshot) -> list[str]:
        search = self._orphans.search if purpose_of(at.config) else self.reader.orphans
        return search(accounted_for, at)

    def keys_to_preview(self, at: Snapshot) -> PreviewKeys:
        # `explain` works without credentials. The read that follows then fails too, and its plan says so.
        with suppress(*[Unauthenticated] if at.only_about else ()):
            self.search_for_markers(at)
        nodes = [node for node in self._nodes.all() if at.only_about in (None, node.name)]
        instance_ids = dict.fromkeys(named.instance_id for _, named in at.scope.covered(nodes))
        return PreviewKeys(
            chunks(instance_ids, MAX_FILTER_VALUES),
            at.scope.left_out(nodes),
            at_once=PARALLEL_READS,
            more_batches=lambda plans: self._orphans_to_preview(plans, at),
        )

    def _orphans_to_preview(self, plans: Mapping[str, TagPlan | Skip], at: Snapshot) -> list[list[str]]:
        """What has no Node, which the daemon finds by an audit."""
        seen = {
            each.resource.id
            for plan in plans.values()
            if isinstance(plan, TagPlan)
            for each in plan.resources
        }
        return [] if at.only_about else chunks(self.orphans(seen, at), MAX_FILTER_VALUES)

    def describe(self, key: str, plan: TagPlan | Skip, at: Snapshot) -> list[Decision]:
        nodes = filter(at.scope.covers, self._nodes.claiming(key)) if isinstance(plan, Skip) else plan.owners
        names = [node.name for node in nodes if at.only_about in (None, node.name)]
        if isinstance(plan, Skip):
            return [Decision(name, plan.reason, skipped=True) for name in names or [""]]
        names = names or [plan.left_for]
        return decisions_of(plan, names, id_field(key), "its instance is shown under Node")


def _asks_for(node: Node | None, at: Snapshot) -> object:
    """All that tagging takes from a Node. Only a change of this wakes it."""
    if node is None or isinstance(named := at.scope.instance_of(node), Skip):
        return node and named
    settings = at.config.tagging
    wanted = [wanted_tags(node, named, kind, at.scope, settings).effect for kind in settings.resources]
    return named, wanted, [node.labels.get(label) for label in settings.to_labels.values()]


def _got_first_tags(plan: TagPlan, results: WriteResults, at: Snapshot) -> bool:
    return any(
        results.written[each.resource.id]
        and each.resource.kind == at.config.tagging.resources[0]
        and not (each.marker_key in each.resource.tags or each.adopted)
        for each in plan.resources
    )
