"""The stored history, as commands show it."""

from collections.abc import Iterable
from typing import Any

import msgspec

from cloudctl.state.documents import Documents
from cloudctl.state.history import HISTORY, Entries, Entry


def history_entries(documents: Documents, about: str | None = None) -> list[dict[str, Any]] | None:
    """As `in_order`. None if no history is stored."""
    stored = documents.read(HISTORY)
    return None if stored is None else as_json(in_order(stored, about))


def in_order(stored: Entries, about: str | None = None) -> list[Entry]:
    """Oldest first. `about` is a Node's name or an instance ID."""
    entries = (each for each in stored.entries if about in (None, each.node, each.instance_id))
    return sorted(entries, key=lambda each: each.time)


def as_json(entries: Iterable[Entry]) -> list[dict[str, Any]]:
    return list(map(msgspec.to_builtins, entries))
