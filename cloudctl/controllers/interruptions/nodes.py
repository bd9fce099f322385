"""Writes the record and the cordon, and shows each Node as we last saw it even while the watch lags."""

import threading
from collections.abc import Callable, Mapping
from typing import NamedTuple

from cloudctl.controllers.interruptions.record import InterruptionRecord
from cloudctl.drain.cordon import INTERRUPTION, set_cordon
from cloudctl.kube.events import Reporter
from cloudctl.kube.node_cache import NodeCache
from cloudctl.kube.nodes import NodeApi
from cloudctl.model.errors import ApiError, Conflict, NotFound, WriteRefused
from cloudctl.model.node import INTERRUPTION_ANNOTATION, Node
from cloudctl.runtime.snapshot import Snapshot
from cloudctl.runtime.threads import in_parallel
from cloudctl.runtime.worker import Outcome, Postpone, Retry

LONGEST_BACKOFF = 5.0


class NodeChanged(Conflict):
    """The Node has changed and has been read again, so a new plan can be made at once."""


class _Newer(NamedTuple):
    node: Node
    replaces: frozenset[str]  # resourceVersions


class InterruptedNodes:
    def __init__(self, cache: NodeCache, api: NodeApi, reporter: Reporter) -> None:
        self._cache = cache
        self._api = api
        self._reporter = reporter
        self._lock = threading.Lock()
        self._newer: dict[str, _Newer] = {}

    def claiming(self, instance_id: str) -> list[Node]:
        with self._lock:
            return list(map(self._latest, self._cache.claiming(instance_id)))

    def all(self) -> list[Node]:
        with self._lock:
            return list(map(self._latest, self._cache.all()))

    def _latest(self, cached: Node) -> Node:
        newer = self._newer.get(cached.name)
        return newer.node if newer and cached.resource_version in newer.replaces else cached

    def on_change(self, old: Node | None, new: Node | None) -> None:
        if (
            old
            and (newer := self._newer.get(old.name))
            and not (new and new.resource_version in newer.replaces)
        ):
            with self._lock:
                if self._newer.get(old.name) is newer:
                    del self._newer[old.name]

    def save(self, node: Node, record: InterruptionRecord | None, at: Snapshot) -> Node:
        """One patch. With a record the Node is cordoned, and with None our cordon comes off."""
        edits = {INTERRUPTION_ANNOTATION: record and record.dumps(self._api.installation)}
        # The pods of a Node that is only cordoned stay, and must go on getting traffic.
        excludes = record is not None and record.asks_for_drain(at.config.interruptions, at.now)
        try:
            saved = set_cordon(
                self._api, node, INTERRUPTION, record is not None, edits, self._reporter, excludes=excludes
            )
            saved = saved or self._api.update(node, annotations=edits)
        except NotFound as error:
            raise Conflict("the Node has been deleted") from error
        except Conflict as error:
            fresh = self._api.get(node.name)
            if fresh is None or fresh.uid != node.uid or fresh.resource_version == node.resource_version:
                raise
            self._note(node, fresh)
            raise NodeChanged(str(error)) from error
        self._note(node, saved)
        return saved

    def _note(self, old: Node, new: Node) -> None:
        with self._lock:
            before = self._newer.pop(old.name, None)
            replaces = frozenset([old.resource_version, *(before.replaces if before else ())])
            if (cached := self._cache.get(old.name)) and cached.resource_version in replaces:
                self._newer[old.name] = _Newer(new, replaces)


def attempt_all(writes: Mapping[str, Callable[[], None]]) -> dict[str, Outcome]:
    """Makes them side by side. Returns what to do with each key whose write failed."""

    def attempt(write: Callable[[], None]) -> Outcome | None:
        try:
            write()
        except NodeChanged:
            return Postpone()
        except (ApiError, WriteRefused) as error:
            return Retry(error, at_most=LONGEST_BACKOFF)
        return None

    failures = zip(writes, in_parallel(attempt, list(writes.values())), strict=True)
    return {key: outcome for key, outcome in failures if outcome is not None}
