"""Which volumes a change of a PersistentVolume, a claim or a Namespace concerns."""

from collections.abc import Iterator

from cloudctl.controllers.volume_tagging.binding import Binding, binding_of, inputs_of, wanted_tags
from cloudctl.kube.storage import Storage
from cloudctl.model.storage import Claim, Namespace, PersistentVolume
from cloudctl.runtime.queue import Priority, WorkQueue
from cloudctl.runtime.snapshot import LiveConfig, Snapshot
from cloudctl.runtime.sources import Source, Wake, Watch
from cloudctl.tags.plan import grouped_by_tags


class StorageWatches:
    def __init__(self, storage: Storage) -> None:
        self._storage = storage

    def sources(self, queue: WorkQueue, live: LiveConfig) -> list[Source]:
        volumes, claims, namespaces = self._storage
        # The PersistentVolumes lead to every key. They go last, so that no change is missed meanwhile.
        return [
            Watch(queue, live, namespaces, lambda at: (), self._on_namespace),
            Watch(queue, live, claims, lambda at: (), self._on_claim),
            Watch(queue, live, volumes, self._all_keys, self._on_volume),
        ]

    def bindings(self, at: Snapshot) -> list[Binding]:
        found = (
            binding_of(each, self._storage, at.scope.region) for each in self._storage.volumes.cache.all()
        )
        return [each for each in found if isinstance(each, Binding)]

    def _all_keys(self, at: Snapshot) -> Iterator[Wake]:
        newest_first = sorted(self.bindings(at), key=lambda each: -each.volume.created)
        asked = (
            (each.volume_id, wanted_tags(each, each.volume.zone, at.scope, at.config.volume_tagging))
            for each in newest_first
        )
        return (Wake(volume_id, Priority.BULK) for volume_id in grouped_by_tags(asked))

    def _on_volume(
        self, old: PersistentVolume | None, new: PersistentVolume | None, at: Snapshot
    ) -> Iterator[Wake]:
        # Even once it is deleted or unbound, another PersistentVolume may name the same volume.
        for volume_id in {each.volume_id for each in (old, new) if each and each.volume_id}:
            if any(self._binding(each, at) for each in self._storage.volumes.cache.claiming(volume_id)):
                is_new = new is not None and (old is None or old.claim_uid != new.claim_uid)
                yield Wake(volume_id, Priority.NEW if is_new else Priority.LIVE)

    def _on_claim(self, old: Claim | None, new: Claim | None, at: Snapshot) -> Iterator[Wake]:
        claim = new or old
        volume = self._storage.volumes.cache.get(claim.volume_name) if claim else None
        if not (claim and volume and volume.is_bound_to(claim)):
            return
        if new is None:
            yield from self._on_volume(volume, volume, at)
        elif binding := self._binding(volume, at):
            if old is None or not volume.is_bound_to(old):
                yield Wake(binding.volume_id, Priority.NEW)
            elif _differ(binding._replace(claim=old), binding, at):
                yield Wake(binding.volume_id)

    def _on_namespace(self, old: Namespace | None, new: Namespace | None, at: Snapshot) -> Iterator[Wake]:
        if new is None:
            return
        for volume in self._storage.volumes.cache.in_group(new.name):
            binding = self._binding(volume, at)
            if binding and (old is None or _differ(binding._replace(namespace=old), binding, at)):
                yield Wake(binding.volume_id)

    def _binding(self, volume: PersistentVolume, at: Snapshot) -> Binding | None:
        binding = binding_of(volume, self._storage, at.scope.region)
        return binding if isinstance(binding, Binding) else None


def _differ(before: Binding, after: Binding, at: Snapshot) -> bool:
    """Whether anything that a rule reads has changed."""
    settings = at.config.volume_tagging
    return inputs_of(before, "", at.scope, settings) != inputs_of(after, "", at.scope, settings)
