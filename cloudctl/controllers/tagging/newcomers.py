"""Finds the Nodes that have only just joined while a long first list is still going on."""

import math

from cloudctl.model.node import Node
from cloudctl.runtime.informer import Informer
from cloudctl.runtime.queue import Priority, WorkQueue
from cloudctl.runtime.snapshot import LiveConfig
from cloudctl.runtime.sources import Source

# How long before the list began. An older Node is late already, and is first in the backlog anyway.
JUST_JOINED = 5.0


class Newcomers(Source):
    """It serves until the controller's watch starts. `plan` decides what may be written so early."""

    def __init__(self, queue: WorkQueue, live: LiveConfig, informer: Informer[Node]) -> None:
        self._queue = queue
        self._live = live
        self._informer = informer
        self._since = math.inf

    def start_early(self) -> None:
        self._informer.subscribe_to_first_pages(self._on_page)
        self._informer.subscribe(self._on_change)

    def start(self) -> None:
        self._since = math.inf

    def _on_page(self, nodes: list[Node]) -> None:
        self._since = min(self._since, self._live.snapshot().now - JUST_JOINED)
        self._offer(nodes)

    def _on_change(self, old: Node | None, new: Node | None) -> None:
        if new and not old:
            self._offer([new])

    def _offer(self, nodes: list[Node]) -> None:
        if young := [node for node in nodes if node.created >= self._since]:
            covered = self._live.snapshot().scope.covered(young)
            self._queue.add((named.instance_id for _, named in covered), Priority.NEW)
