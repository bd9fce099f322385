"""Plays the tenants and the EBS driver: claims and their volumes come, change and go."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from benchmarks.chaos import settings
from benchmarks.chaos.cloud import Cloud
from benchmarks.chaos.ledger import Ledger
from benchmarks.chaos.outbox import Outbox
from benchmarks.chaos.schedule import Step
from benchmarks.support.storage import ScratchStorage
from cloudctl.sandbox.cluster import ClusterAdmin
from cloudctl.sandbox.storage import NAMESPACES

_NAMESPACE = "shop"
_APPS = ("cart", "search", None)
_OWNERS = ("Payments", "Sales", None)


@dataclass
class _Disk:
    volume: str
    app: str | None


class Disks:
    def __init__(self, cluster: ClusterAdmin, cloud: Cloud, ledger: Ledger, outbox: Outbox) -> None:
        self._cluster, self._cloud, self._ledger, self._outbox = cluster, cloud, ledger, outbox
        self._storage = ScratchStorage(cluster)
        self._disks: dict[str, _Disk] = {}  # by the name of the claim, which is also its PersistentVolume's
        self._owner: str | None = None
        self._change_owner()
        self.actions: dict[str, Callable[[Step], object]] = {
            "provision": lambda step: self._provision(step.detail),
            "relabel_claim": lambda step: self._relabel(step.detail),
            "tamper_with_volume": lambda step: self._tamper(step.detail),
            "release": lambda step: self._release(step.detail),
            "relabel_namespace": lambda _: self._change_owner(),
        }

    def unsettled(self) -> Iterator[str]:
        for name, disk in self._disks.items():
            wanted = {settings.TENANT_TAG: (self._owner or "shared").lower()}
            wanted[settings.STEADY_TAG] = settings.STEADY_VALUE
            wanted[settings.OWNER_TAG] = self._ledger.owner_of(disk.volume) or settings.DEFAULT_OWNER
            wanted |= {settings.APP_TAG: disk.app} if disk.app else {}
            tags = self._cloud.tags(disk.volume)
            ours = {key: value for key, value in tags.items() if key in self._ledger.ever_wanted}
            if ours != wanted:
                yield f"{disk.volume} of claim {name} has {ours}, and should have {wanted}"
            if self._ledger.volume_marker_key not in tags:
                yield f"{disk.volume} of claim {name} lacks the marker"

    def _provision(self, name: str) -> None:
        disk = self._disks[name] = _Disk(self._cloud.create_volume(), _APPS[0])
        self._ledger.outside_tags[disk.volume] = {"CSIVolumeName": name, "app": "theirs"}
        tags = dict(self._ledger.outside_tags[disk.volume])
        if len(self._disks) % 2:
            tags[settings.OWNER_TAG], self._ledger.owners[disk.volume] = "provisioner", ("provisioner", 0.0)
        with self._cloud.lock:  # it is made with these, so no read can lack them
            self._cloud.backend.store_tags(disk.volume, tags)
        self._outbox.send(partial(self._storage.add_claim, f"{_NAMESPACE}/{name}", name, {"app": disk.app}))
        self._outbox.send(partial(self._bind, name, disk.volume))

    def _bind(self, name: str, volume: str) -> None:
        claim = self._cluster.request("GET", f"{NAMESPACES}/{_NAMESPACE}/persistentvolumeclaims/{name}")
        self._storage.add_volume(name, volume, claim, f"{self._cloud.region}a")

    def _relabel(self, name: str) -> None:
        disk = self._disks[name]
        disk.app = _APPS[_APPS.index(disk.app) - 1]
        self._outbox.send(partial(self._storage.label_claim, f"{_NAMESPACE}/{name}", {"app": disk.app}))

    def _tamper(self, name: str) -> None:
        with self._cloud.lock:
            if settings.STEADY_TAG in self._cloud.tags(volume := self._disks[name].volume):
                self._cloud.set_tags(volume, {settings.STEADY_TAG: "tampered"})

    def _release(self, name: str) -> None:
        del self._disks[name]
        self._outbox.send(partial(self._storage.delete_claim, f"{_NAMESPACE}/{name}"))
        self._outbox.send(partial(self._storage.delete_volume, name))

    def _change_owner(self) -> None:
        self._owner = _OWNERS[_OWNERS.index(self._owner) - 1]
        self._outbox.send(partial(self._storage.set_namespace, _NAMESPACE, {"owner": self._owner}))
