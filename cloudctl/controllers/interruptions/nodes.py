"""Writes the record and the cordon, and shows each Node as we last saw it even while the watch lags."""

import threading
from typing import NamedTuple

from cloudctl.controllers.interruptions.record import InterruptionRecord
from cloudctl.drain.cordon import INTERRUPTION, set_cordon
from cloudctl.kube.events import Reporter
from cloudctl.kube.node_cache import NodeCache
from cloudctl.kube.nodes import NodeApi
from cloudctl.model.errors import Conflict, NotFound
from cloudctl.model.node import INTERRUPTION_ANNOTATION, Node


class NodeChanged(Conflict):
    """The Node has changed and has been read again, so a new plan can be made at once."""


class _Newer(NamedTuple):
    node: Node
    replaces: frozenset[str]  # resourceVersions


class InterruptedNodes:
    def __init__(self, cache: NodeCache, api: NodeApi, reporter: Reporter) -> None:
        self._reporter = reporter
        self._cache = cache
        self._api = api
        self._lock = threading.Lock()
        self._newer: dict[str, _Newer] = {}

    def claiming(self, instance_id: str) -> list[Node]:
        with self._lock:
            return [
                newer.node
                if (newer := self._newer.get(node.name)) and node.resource_version in newer.replaces
                else node
                for node in self._cache.claiming(instance_id)
            ]

    def on_change(self, old: Node | None, new: Node | None) -> None:
        if (
            old
            and (newer := self._newer.get(old.name))
            and not (new and new.resource_version in newer.replaces)
        ):
            with self._lock:
                if self._newer.get(old.name) is newer:
                    del self._newer[old.name]

    def save(self, node: Node, record: InterruptionRecord | None) -> Node:
        """One patch. With a record the Node is cordoned, and with None our cordon comes off."""
        edits = {INTERRUPTION_ANNOTATION: record and record.dumps(self._api.installation)}
        try:
            saved = set_cordon(self._api, node, INTERRUPTION, record is not None, edits, self._reporter)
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
