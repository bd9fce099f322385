"""The metadata that every kind of object has, made small enough to cache."""

from cloudctl.kube.decoding import Wire
from cloudctl.model.tag_rules import MAX_VALUE_LENGTH
from cloudctl.model.timestamps import parse_time
from cloudctl.runtime.memory import shared

# A reload may map any annotation to a tag, so all are cached. To save memory, each is cut one character past
# the longest tag value, which still shows that it is too long. Our own annotations get room for any record
# that we write.
_ANNOTATION_LIMIT = MAX_VALUE_LENGTH + 1
_OWN_ANNOTATION_LIMIT = 4096


class ObjectMeta(Wire):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    creation_timestamp: str | None = None
    deletion_timestamp: str | None = None
    labels: dict[str, str] = {}  # noqa: RUF012
    annotations: dict[str, str] = {}  # noqa: RUF012

    def slim_labels(self) -> dict[str, str]:
        return {shared(key): shared(value) for key, value in self.labels.items()}

    def slim_annotations(self) -> dict[str, str]:
        return {
            shared(key): value[:_OWN_ANNOTATION_LIMIT]
            if key.startswith("cloudctl/")
            else shared(value[:_ANNOTATION_LIMIT])
            for key, value in self.annotations.items()
        }


def seconds(timestamp: str | None) -> float | None:
    """A kubelet may write a time that Python cannot hold; one such Node must not spoil the whole list."""
    try:
        return parse_time(timestamp) if timestamp else None
    except ValueError:
        return None
