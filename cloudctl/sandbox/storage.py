"""Namespaces, claims and PersistentVolumes. It plays the EBS driver and the binder, which are not run."""

from collections.abc import Mapping

from cloudctl.sandbox.cluster import ClusterAdmin, ClusterError, Object

NAMESPACES = "/api/v1/namespaces"
VOLUMES = "/api/v1/persistentvolumes"


class StorageAdmin:
    def __init__(self, cluster: ClusterAdmin) -> None:
        self._cluster = cluster

    def set_namespace(
        self, name: str, labels: Mapping[str, str | None] = {}, annotations: Mapping[str, str | None] = {}
    ) -> None:
        """Creates it if need be, and merges these into what it has. None removes a key."""
        metadata = {"labels": dict(labels), "annotations": dict(annotations)}
        try:
            self._cluster.request("PATCH", f"{NAMESPACES}/{name}", {"metadata": metadata})
        except ClusterError as error:
            if error.status != 404:
                raise
            self._cluster.request("POST", NAMESPACES, {"metadata": {"name": name}})
            self.set_namespace(name, labels, annotations)

    def add_claim(
        self,
        claim: str,
        volume_name: str,
        labels: Mapping[str, str | None] = {},
        annotations: Mapping[str, str | None] = {},
    ) -> Object:
        """`claim` is NAMESPACE/NAME."""
        namespace, name = claim.split("/")
        body = {
            "metadata": {"name": name, "labels": dict(labels), "annotations": dict(annotations)},
            "spec": {
                "accessModes": ["ReadWriteOnce"],
                "resources": {"requests": {"storage": "1Gi"}},
                "storageClassName": "gp3",
                "volumeName": volume_name,
            },
        }
        return self._cluster.request("POST", f"{NAMESPACES}/{namespace}/persistentvolumeclaims", body)

    def add_volume(
        self, name: str, volume_id: str, claim: Object | None, zone: str = "", **spec: object
    ) -> Object:
        """A PersistentVolume of the EBS driver that names that claim. `spec` replaces fields of its own."""
        in_zone = {
            "matchExpressions": [{"key": "topology.kubernetes.io/zone", "operator": "In", "values": [zone]}]
        }
        whole = {
            "accessModes": ["ReadWriteOnce"],
            "capacity": {"storage": "1Gi"},
            "storageClassName": "gp3",
            "csi": {"driver": "ebs.csi.aws.com", "volumeHandle": volume_id},
            "claimRef": claim and {key: claim["metadata"][key] for key in ("namespace", "name", "uid")},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [in_zone]}} if zone else None,
            **spec,
        }
        return self._cluster.request("POST", VOLUMES, {"metadata": {"name": name}, "spec": whole})

    def provision(
        self, claim: str, volume_id: str, labels: Mapping[str, str | None] = {}, zone: str = ""
    ) -> str:
        """A claim, and a PersistentVolume that is bound to it. Returns the PersistentVolume's name."""
        name = f"pvc-{claim.replace('/', '-')}"
        self.add_volume(name, volume_id, self.add_claim(claim, name, labels), zone)
        return name
