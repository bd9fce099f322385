"""The tag writes that a tagger needs, with the limits that IAM can put on them. Pure."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from cloudctl.model import tag_rules
from cloudctl.model.errors import ConfigError
from cloudctl.model.instance import Instance, Kind
from cloudctl.model.permissions import Ec2Write, TagKeys
from cloudctl.tags.marker import Markers, encode

RESERVED = (*(f"{prefix}*" for prefix in tag_rules.RESERVED_PREFIXES), tag_rules.LEGACY_CLUSTER_TAG)

_Tags = list[dict[str, str]]


@dataclass(frozen=True)
class TagRights:
    # Each key that is wanted, with a value for `check` to try.
    wanted: dict[str, str]
    # The keys of an earlier config. With None they are unknown, so any key but `reserved` may go.
    earlier_keys: Collection[str] | None
    markers: Callable[[str], Markers]  # by the cluster's ID
    kinds: Sequence[Kind]
    kinds_to_clear: Sequence[Kind]
    remove_all: bool
    reserved: Sequence[str] = RESERVED
    noun: str = "Attachments"

    def writes(self) -> list[Ec2Write]:
        writes = []
        if self.wanted:
            allowed = TagKeys("StringLike", [*_literals(self.wanted), self.markers("*").own])
            writes.append(self._write("CreateTags", "Write", allowed, self._created))
        removable = {*self.wanted, *(self.earlier_keys or ())}
        if self.earlier_keys is not None:
            if self.remove_all and not removable:
                raise ConfigError(
                    "removeAll does not say which keys to remove. Give the last config that had them with "
                    "--previous, or allow removing any key with --no-strict."
                )
            allowed = TagKeys("StringLike", [*_literals(removable), *self._marker_keys("*")])
            return [*writes, self._write("DeleteTags", "Remove", allowed, lambda _: _bare(self.wanted))]
        # Markers are reserved keys, so they need a statement of their own. The daemon removes them apart too.
        unreserved, markers = (
            TagKeys("StringNotLike", self.reserved),
            TagKeys("StringLike", self._marker_keys("*")),
        )
        return [
            *writes,
            self._write("DeleteTags", "Remove", unreserved, lambda _: _bare(self.wanted)),
            self._write(
                "DeleteTags", "Unmark", markers, lambda cluster_id: _bare(self._marker_keys(cluster_id))
            ),
        ]

    def _marker_keys(self, cluster_id: str) -> list[str]:
        own, adopted = self.markers(cluster_id)
        return list(dict.fromkeys((own, *adopted)))

    def _created(self, cluster_id: str) -> _Tags:
        tags = {**dict(sorted(self.wanted.items())), self.markers(cluster_id).own: encode(self.wanted) or ""}
        return [{"Key": key, "Value": value} for key, value in tags.items()]

    def _write(self, action: str, label: str, allowed: TagKeys, tags_of: Callable[[str], _Tags]) -> Ec2Write:
        def trial(instance: Instance, cluster_id: str) -> dict[str, Any] | None:
            resources = [
                each
                for kind in self.kinds
                for each in ([instance.id] if kind == "instance" else instance.own_attachments(kind)[:1])
            ]
            tags = tags_of(cluster_id)
            return {"Resources": resources, "Tags": tags} if resources and tags else None

        kinds = self.kinds_to_clear if action == "DeleteTags" else self.kinds
        return Ec2Write(action, label, kinds, trial, allowed, self.noun)


def _literals(keys: Iterable[str]) -> list[str]:
    """A key may hold one of IAM's wildcards, so those are escaped."""
    return [re.sub(r"[*?$]", r"${\g<0>}", key) for key in sorted(keys)]


def _bare(keys: Iterable[str]) -> _Tags:
    return [{"Key": key} for key in sorted(keys)]
