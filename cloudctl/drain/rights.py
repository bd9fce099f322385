"""The rights that a drain needs."""

from cloudctl.model.permissions import Access

DRAIN_RIGHTS = (
    Access("list", "pods"),
    Access("watch", "pods"),
    Access("create", "pods/eviction"),
    Access("list", "poddisruptionbudgets", "policy"),
    Access("get", "persistentvolumeclaims"),
    Access("get", "persistentvolumes"),
    Access("list", "volumeattachments", "storage.k8s.io"),
    Access("watch", "volumeattachments", "storage.k8s.io"),
)
