"""The ownership marker: one tag that lists the keys which an installation wrote. This is stored data.

Version 1 is `v1:` and then, sorted and run together, five characters for each key: the start of the
URL-safe Base64 of the key's SHA-256. That fits 49 keys in a tag value, and equal sets give equal values.

A value that must not replace another's is recorded too, while there is room, by two more such entries: one
for the key and a NUL, and one for the key, a NUL, `=` and the value. A release that does not know of these
takes them for keys that are gone, and drops them.
"""

import base64
import hashlib
import re
from collections.abc import Collection, Iterable
from functools import lru_cache
from typing import NamedTuple

from cloudctl.model.tag_rules import MARKER_KEY_PATTERN, MARKER_PREFIX, MAX_VALUE_LENGTH

# Follows the installation's name in the key of volumeTagging's marker. The key keeps the usual form, so that
# a release which has no volumeTagging takes it for another installation's, and leaves its keys alone.
VOLUMES = "--volumes"

_VERSION = "v1:"
_WIDTH = 5
_MAX_ENTRIES = (MAX_VALUE_LENGTH - len(_VERSION)) // _WIDTH
_WELL_FORMED = re.compile(rf"{_VERSION}((?:[A-Za-z0-9_-]{{{_WIDTH}}})*)")
_MARKER_KEY = re.compile(MARKER_KEY_PATTERN)


def marker_key(name: str, cluster_id: str) -> str:
    return f"{MARKER_PREFIX}{name}:{cluster_id}"


def marker_of_tagging(key: str) -> str:
    """Given either tagger's marker key, that of the same installation's tagging."""
    return key.replace(f"{VOLUMES}:", ":")


def is_marker(key: str) -> bool:
    return key.startswith(MARKER_PREFIX) and _MARKER_KEY.fullmatch(key) is not None


class Markers(NamedTuple):
    """The marker keys that one tagger acts on."""

    own: str
    adopted: Collection[str] = ()

    @classmethod
    def of(cls, name: str, adopt_from: Iterable[str], cluster_id: str, suffix: str = "") -> "Markers":
        """An entry of `adopt_from` is a whole key, or the name of an installation in this cluster."""
        adopted = [each if is_marker(each) else marker_key(each + suffix, cluster_id) for each in adopt_from]
        return cls(marker_key(name + suffix, cluster_id), adopted)


def advice_on_conflict(theirs: str, ours: str) -> str:
    """What to do about a key that we want and that another marker lists."""
    (_, their_name, their_cluster), (_, our_name, our_cluster) = theirs.split(":"), ours.split(":")
    their_base, our_base = their_name.removesuffix(VOLUMES), our_name.removesuffix(VOLUMES)
    if (their_base, their_cluster) == (our_base, our_cluster):
        return "Both tagging and volumeTagging want this key on this volume. Set it in only one"
    for_volumes = our_name.endswith(VOLUMES)
    entry = (
        their_base if their_cluster == our_cluster and their_name.endswith(VOLUMES) == for_volumes else theirs
    )
    served, section = ("volume", "volumeTagging") if for_volumes else ("Node", "tagging")
    return f"If that installation no longer serves this {served}, add {entry} to {section}.adoptFrom"


@lru_cache(maxsize=1024)
def digest(key: str) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(key.encode()).digest()).decode()[:_WIDTH]


def encode(keys: Iterable[str], recorded: Iterable[tuple[str, str]] = ()) -> str | None:
    """None for no keys: the marker then goes. `recorded` has some of the keys, each with its value."""
    digests = set(map(digest, keys))
    for key, value in sorted(recorded):
        if len(digests) + 2 <= _MAX_ENTRIES:
            digests.update((digest(f"{key}\0"), digest(f"{key}\0={value}")))
    return _VERSION + "".join(sorted(digests)) if digests else None


def records_value(listed: Collection[str], key: str) -> bool:
    return digest(f"{key}\0") in listed


def claims(listed: Collection[str], key: str, value: str) -> bool:
    """Whether a marker with these digests lists the key, and records no other value for it."""
    return digest(key) in listed and (not records_value(listed, key) or digest(f"{key}\0={value}") in listed)


@lru_cache(maxsize=1024)
def decode(value: str) -> frozenset[str] | None:
    """The digests, or None if the value is malformed or of a newer version."""
    if not (match := _WELL_FORMED.fullmatch(value)):
        return None
    return frozenset(match[1][start : start + _WIDTH] for start in range(0, len(match[1]), _WIDTH))
