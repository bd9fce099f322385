"""A change of a Namespace costs as much as that Namespace has PersistentVolumes."""

from cloudctl.kube.storage import Storage
from cloudctl.model.storage import PersistentVolume

NAMESPACES = [f"tenant-{number}" for number in range(10)]


def test_relabelling_every_namespace_looks_at_each_volume_a_few_times(start, volumes, storage, monkeypatch):
    for name in NAMESPACES:
        storage.set_namespace(name, {"team": "old"})
    ids = [volumes.bound(f"{name}/data") for name in NAMESPACES]
    leader = start()
    for name in NAMESPACES:
        storage.set_namespace(name, {"team": name})
    looks, field = [], PersistentVolume.claim_name
    with monkeypatch.context() as patch:
        counted = property(lambda volume: looks.append(volume.name) or field.__get__(volume))
        patch.setattr(PersistentVolume, "claim_name", counted)
        Storage.of(leader.given.informers).namespaces.relist()
    assert len(ids) <= len(looks) <= 4 * len(ids)
    leader.settle()
    assert [volumes.tags(each)["Team"] for each in ids] == NAMESPACES


def test_a_volume_that_moves_follows_its_new_namespace(start, volumes, storage):
    storage.set_namespace("lab", {"team": "research"})
    volume, stays = volumes.bound("shop/data"), volumes.bound("shop/logs")
    leader = start()
    storage.delete_volume("pvc-shop-data")
    leader.settle()
    storage.add_volume("moved", volume, storage.add_claim("lab/data", "moved"))
    leader.settle()
    storage.set_namespace("lab", {"team": "science"})
    storage.set_namespace("shop", {"team": "sales"})
    leader.settle()
    assert volumes.tags(volume) == {"Team": "science"}
    assert volumes.tags(stays) == {"Team": "sales"}
