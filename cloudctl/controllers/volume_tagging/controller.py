"""Keyed by volume ID, since nothing keeps two PersistentVolumes from naming one volume."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from cloudctl.aws.ec2 import MAX_FILTER_VALUES, Ec2
from cloudctl.aws.inventory import read_in_batches
from cloudctl.controllers.volume_tagging.binding import IGNORED, NOT_BOUND, Binding, binding_of, idle_reason
from cloudctl.controllers.volume_tagging.plan import plan
from cloudctl.controllers.volume_tagging.watches import StorageWatches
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
from cloudctl.tags.plan import TagPlan, WriteHistory


class VolumesRead(NamedTuple):
    """By volume ID. A volume that EC2 does not show has no answer."""

    bindings: Mapping[str, list[Binding] | Skip]
    answers: Mapping[str, Volume | ApiError]
    markers: Markers
    history: WriteHistory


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
        self._cluster_id = cluster_id
        self._metrics = metrics
        self._clock = clock

    def sources(self, queue: WorkQueue, live: LiveConfig) -> list[Source]:
        audit = Audit(queue, live, self, self._engine, self._metrics, self._clock)
        return [*self._watches.sources(queue, live), audit]

    def markers(self, at: Snapshot) -> Markers:
        return Markers.of(at.config.name, at.config.volume_tagging.adopt_from, self._cluster_id(), VOLUMES)

    def observe(self, keys: list[str], at: Snapshot) -> VolumesRead:
        bindings = {key: idle_reason(at.config.volume_tagging) or self._bindings_of(key, at) for key in keys}
        zones = {key: each[0].volume.zone for key, each in bindings.items() if not isinstance(each, Skip)}
        if not zones:
            return VolumesRead(bindings, {}, Markers(""), WriteHistory())
        markers = self.markers(at)
        found, errors = read_in_batches(self._ec2, "volumes", self._ec2.volumes, zones, MAX_FILTER_VALUES)
        return VolumesRead(bindings, {**found, **errors}, markers, self._engine.history(zones, at))

    def _bindings_of(self, volume_id: str, at: Snapshot) -> list[Binding] | Skip:
        claimants = self._storage.volumes.cache.claiming(volume_id)
        found = [binding_of(each, self._storage, at.scope.region) for each in claimants]
        return (
            IGNORED
            if IGNORED in found
            else [each for each in found if isinstance(each, Binding)] or NOT_BOUND
        )

    def plan(self, seen: VolumesRead, at: Snapshot) -> dict[str, TagPlan | Skip]:
        return {
            key: each
            if isinstance(each, Skip)
            else plan(each, seen.answers.get(key), seen.markers, seen.history, at)
            for key, each in seen.bindings.items()
        }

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
