"""Changes and removes the claims and PersistentVolumes of a test or a benchmark."""

from collections.abc import Mapping

from cloudctl.sandbox.cluster import ClusterAdmin, Object
from cloudctl.sandbox.storage import NAMESPACES, VOLUMES, StorageAdmin


class ScratchStorage(StorageAdmin):
    def __init__(self, cluster: ClusterAdmin) -> None:
        super().__init__(cluster)
        self._keys_set: dict[str, tuple[set[str], set[str]]] = {}

    def set_namespace(
        self, name: str, labels: Mapping[str, str | None] = {}, annotations: Mapping[str, str | None] = {}
    ) -> None:
        label_keys, annotation_keys = self._keys_set.setdefault(name, (set(), set()))
        label_keys.update(labels)
        annotation_keys.update(annotations)
        super().set_namespace(name, labels, annotations)

    def label_claim(self, claim: str, labels: Mapping[str, str | None]) -> None:
        self._cluster.request("PATCH", _claim_path(claim), {"metadata": {"labels": dict(labels)}})

    def set_phase(self, volume_name: str, phase: str) -> None:
        self._cluster.request("PATCH", f"{VOLUMES}/{volume_name}/status", {"status": {"phase": phase}})

    def delete_claim(self, claim: str) -> None:
        self._delete(_claim_path(claim))

    def delete_volume(self, name: str) -> None:
        self._delete(f"{VOLUMES}/{name}")

    def events(self, claim: str) -> list[Object]:
        namespace, name = claim.split("/")
        listed = self._cluster.request("GET", f"{NAMESPACES}/{namespace}/events")["items"]
        return [each for each in listed if each["involvedObject"]["name"] == name]

    def clear(self) -> None:
        """Removes claims and PersistentVolumes. Namespaces cannot go here, so they lose their labels."""
        for name, (labels, annotations) in self._keys_set.items():
            self.set_namespace(name, dict.fromkeys(labels), dict.fromkeys(annotations))
            self._cluster.request("DELETE", f"{NAMESPACES}/{name}/events")
        for each in self._cluster.request("GET", "/api/v1/persistentvolumeclaims")["items"]:
            self.delete_claim("{namespace}/{name}".format_map(each["metadata"]))
        for each in self._cluster.request("GET", VOLUMES)["items"]:
            self.delete_volume(each["metadata"]["name"])

    def _delete(self, path: str) -> None:
        # Admission adds a finalizer, and no controller here takes it off.
        self._cluster.request("PATCH", path, {"metadata": {"finalizers": None}})
        self._cluster.request("DELETE", path)


def _claim_path(claim: str) -> str:
    namespace, name = claim.split("/")
    return f"{NAMESPACES}/{namespace}/persistentvolumeclaims/{name}"
