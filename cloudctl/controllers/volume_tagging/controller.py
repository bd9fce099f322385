"""Keyed by volume ID, since nothing keeps two PersistentVolumes from naming one volume."""

from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

from cloudctl.aws.ec2 import MAX_FILTER_VALUES, Ec2
from cloudctl.aws.inventory import read_in_batches
from cloudctl.controllers.volume_tagging.binding import (
    NOT_BOUND,
    Binding,
    binding_of,
    bindings_of,
    idle_reason,
)
from cloudctl.controllers.volume_tagging.plan import plan
from cloudctl.controllers.volume_tagging.watches import StorageWatches
from cloudctl.inventory.marked import find_marked
from cloudctl.kube.storage import Storage
from cloudctl.model.decision import Decision
from cloudctl.model.errors import ApiError
from cloudctl.model.instance import Volume
from cloudctl.model.provider_id import Skip
from cloudctl.runtime.clock import Clock
from cloudctl.runtime.controller import Controller
from cloudctl.runtime.preview import Previewable, PreviewKeys
from cloudctl.runtime.queue import WorkQueue
from cloudctl.runtime.snapshot import LiveConfig, Snapshot
from cloudctl.runtime.sources import Source
from cloudctl.runtime.threads import chunks
from cloudctl.runtime.worker import Outcome
from cloudctl.tags.audit import Audit, Auditable, AuditMetrics
from cloudctl.tags.decisions import decisions_of
from cloudctl.tags.engine import BATCHING, TagEngine, to_apply
from cloudctl.tags.marker import VOLUMES, Markers
from cloudctl.tags.orphan_plan import plan_removal
from cloudctl.tags.orphans import Orphans, OrphansRead, Purpose
from cloudctl.tags.plan import TagPlan, WriteHistory


class VolumesRead(NamedTuple):
    """By volume ID. A volume that EC2 does not show has no answer."""

    bindings: Mapping[str, list[Binding] | Skip]
    answers: Mapping[str, Volume | ApiError]
    markers: Markers
    history: WriteHistory
    orphans: OrphansRead = OrphansRead()


class VolumeTaggingController(Controller[VolumesRead, TagPlan | Skip], Previewable, Auditable):
    batching = BATCHING

    def __init__(
        self,
        storage: Storage,
        ec2: Ec2,
        engine: TagEngine,
        cluster_id: Callable[[], str],
        metrics: AuditMetrics,
        clock: Clock,
    ) -> None:
        self._storage = storage
        self._watches = StorageWatches(storage)
        self._ec2 = ec2
        self._engine = engine
        self._orphans = Orphans(ec2)
        self._cluster_id = cluster_id
        self._metrics = metrics
        self._clock = clock

    def sources(self, queue: WorkQueue, live: LiveConfig) -> list[Source]:
        audit = Audit(queue, live, self, self._engine, self._metrics, self._clock)
        return [*self._watches.sources(queue, live), audit]

    def markers(self, at: Snapshot) -> Markers:
        return Markers.of(at.config.name, at.config.volume_tagging.adopt_from, self._cluster_id(), VOLUMES)

    def observe(self, keys: list[str], at: Snapshot) -> VolumesRead:
        idle = idle_reason(at.config.volume_tagging)
        bindings = {key: idle or bindings_of(key, self._storage, at.scope.region) for key in keys}
        zones = {key: each[0].volume.zone for key, each in bindings.items() if not isinstance(each, Skip)}
        orphans = self._orphans.read(_purpose(at), (key for key in keys if bindings[key] == NOT_BOUND))
        if not zones and not orphans.found:
            return VolumesRead(bindings, {}, Markers(""), WriteHistory(), orphans)
        markers = self.markers(at)
        found, errors = read_in_batches(self._ec2, "volumes", self._ec2.volumes, zones, MAX_FILTER_VALUES)
        return VolumesRead(bindings, {**found, **errors}, markers, self._engine.history(keys, at), orphans)

    def plan(self, seen: VolumesRead, at: Snapshot) -> dict[str, TagPlan | Skip]:
        plans = {
            key: each
            if isinstance(each, Skip)
            else plan(each, seen.answers.get(key), seen.markers, seen.history, at)
            for key, each in seen.bindings.items()
        }
        for key, each in seen.orphans.found.items():
            plans[key] = plan_removal(each, seen.markers, seen.history, at)
        return {**plans, **seen.orphans.unknown_plans()}

    def record(
        self, keys: list[str], plans: Mapping[str, TagPlan | Skip], at: Snapshot
    ) -> dict[str, Outcome]:
        return self._engine.record(plans, at)

    def apply(self, plans: Mapping[str, TagPlan | Skip], at: Snapshot) -> dict[str, Outcome]:
        return self._engine.apply(to_apply(plans))[1]

    def audit_period(self, at: Snapshot) -> float:
        return at.config.volume_tagging.audit_period

    def is_enabled(self, at: Snapshot) -> bool:
        return at.config.volume_tagging.enabled

    def is_idle(self, at: Snapshot) -> bool:
        return idle_reason(at.config.volume_tagging) is not None

    def caches_are_current(self) -> bool:
        return not any(informer.problem for informer in self._storage)

    def keys_in_cluster(self, at: Snapshot) -> list[str]:
        return list(dict.fromkeys(each.volume_id for each in self._watches.bindings(at)))

    def orphans(self, accounted_for: Collection[str], at: Snapshot) -> list[str]:
        if not _purpose(at):
            return []
        marked = find_marked(self._ec2, self.markers(at).own, ["volume"], but=accounted_for)
        return self._orphans.note("remove", marked)

    def keys_to_preview(self, at: Snapshot) -> PreviewKeys:
        volumes = [
            each
            for each in self._storage.volumes.cache.all()
            if at.only_about in (None, self._storage.subject(each))
        ]
        found = {
            self._storage.subject(each): binding_of(each, self._storage, at.scope.region) for each in volumes
        }
        keys = dict.fromkeys(each.volume_id for each in found.values() if isinstance(each, Binding))
        left_out = {about: each for about, each in found.items() if isinstance(each, Skip)}
        if _purpose(at) and not at.only_about:
            keys |= dict.fromkeys(self.orphans(keys, at))
            left_out = {about: each for about, each in left_out.items() if each != NOT_BOUND}
        return PreviewKeys(chunks(keys, MAX_FILTER_VALUES), left_out, at_once=2)

    def describe(self, key: str, plan: TagPlan | Skip, at: Snapshot) -> list[Decision]:
        volumes = self._storage.volumes.cache.claiming(key)
        bound = (
            each for each in volumes if isinstance(binding_of(each, self._storage, at.scope.region), Binding)
        )
        names = (
            map(self._storage.subject, bound)
            if isinstance(plan, Skip)
            else (f"pvc/{each.name}" for each in plan.owners)
        )
        subjects = [each for each in names if at.only_about in (None, each)]
        if isinstance(plan, Skip):
            return [Decision(each, plan.reason, skipped=True) for each in subjects]
        return decisions_of(plan, subjects, {"volumeId": key}, "its volume is shown under")


def _purpose(at: Snapshot) -> Purpose | None:
    settings = at.config.volume_tagging
    return "remove" if settings.enabled and settings.removes_all else None
