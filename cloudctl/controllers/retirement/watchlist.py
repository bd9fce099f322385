"""The signs of ill health that this leader has seen, and since when.

A kubelet stamps its conditions by its own clock, which can be far off. So a wait counts only the time for
which we have seen the sign ourselves.
"""

import threading
from collections.abc import Collection, Mapping

from cloudctl.controllers.retirement.operation import Operation
from cloudctl.controllers.retirement.settings import RetirementConfig
from cloudctl.controllers.retirement.triggers import find_all
from cloudctl.controllers.retirement.triggers.trigger import Signs, Trigger
from cloudctl.kube.node_cache import NodeCache
from cloudctl.model.instance import Health, ScheduledEvent
from cloudctl.model.node import Node
from cloudctl.runtime.snapshot import Snapshot

# A kubelet registers its Node as not Ready, so that condition is stamped within this long of the creation.
REGISTRATION_TIME = 5.0


def _shows_never_ready(node: Node) -> bool:
    """Unknown does not tell what came before it, unless the control plane says that nothing did."""
    if node.ready == "False":
        return (node.ready_changed or 0.0) <= node.created + REGISTRATION_TIME
    return not node.ready or node.not_ready_reason.startswith("NodeStatusNeverUpdated")


class Watchlist:
    """The informer, the timers and the worker share it."""

    def __init__(self, settings: RetirementConfig) -> None:
        self._settings = settings
        self._lock = threading.Lock()
        self._since: dict[str, dict[object, float]] = {}  # by Node UID, and then by sign
        # The names of the Nodes that are not Ready or have an unhealthy condition, by UID.
        self._ailing: dict[str, str] = {}
        self._never_ready: set[str] = set()  # UIDs
        self._events: Mapping[str, ScheduledEvent] = {}
        self._impaired_since: Mapping[str, float] = {}

    def note_events(self, events: Mapping[str, ScheduledEvent]) -> list[str]:
        """Takes the result of a scan. Returns the instances for which something has changed."""
        with self._lock:
            before, self._events = self._events, events
        return [each for each in {*before, *events} if before.get(each) != events.get(each)]

    def note_impaired(self, instance_ids: Collection[str], now: float) -> list[str]:
        """As `note_events`."""
        with self._lock:
            before = self._impaired_since
            self._impaired_since = {each: before.get(each, now) for each in instance_ids}
        return list(before.keys() ^ instance_ids)

    def note_node(self, node: Node, now: float, just_changed: bool = False) -> None:
        signs: dict[object, float] = dict.fromkeys(self._settings.unhealthy_conditions_of(node), now)
        is_ailing = bool(signs) or not node.is_ready
        if not node.is_ready and self._settings.not_ready_after:
            # The control plane stamps Unknown, so that stamp can be trusted for the time before we looked.
            is_vouched = not (just_changed or node.kubelet_reports)
            signs[node.ready, node.ready_changed] = (
                max(node.ready_changed or 0.0, node.created) if is_vouched else now
            )
        with self._lock:
            before = self._since.pop(node.uid, {})
            if signs:
                self._since[node.uid] = {sign: before.get(sign, since) for sign, since in signs.items()}
            is_first_sight = not (just_changed or node.uid in self._ailing)
            if node.is_ready:
                self._never_ready.discard(node.uid)
            elif is_first_sight and _shows_never_ready(node):
                self._never_ready.add(node.uid)
            if is_ailing:
                self._ailing[node.uid] = node.name
            else:
                self._ailing.pop(node.uid, None)

    def forget(self, node: Node) -> None:
        with self._lock:
            self._since.pop(node.uid, None)
            self._ailing.pop(node.uid, None)
            self._never_ready.discard(node.uid)

    def unhealthy(self, nodes: NodeCache) -> list[tuple[Node, bool]]:
        """The Nodes with a sign of ill health, and whether each was never Ready. It visits no other Node."""
        with self._lock:
            names, never_ready, impaired = (
                [*self._ailing.values()],
                {*self._never_ready},
                self._impaired_since,
            )
        found = {
            node.uid: node
            for node in map(nodes.get, names)
            if node and (not node.is_ready or self._settings.unhealthy_conditions_of(node))
        }
        found |= {node.uid: node for each in impaired for node in nodes.claiming(each)}
        return [(node, uid in never_ready) for uid, node in found.items()]

    def triggers(
        self,
        node: Node,
        instance_id: str,
        at: Snapshot,
        health: Health | None = None,
        operation: Operation | None = None,
    ) -> list[Trigger]:
        """Those that apply or will."""
        with self._lock:
            since, event = self._since.get(node.uid, {}), self._events.get(instance_id)
            impaired_since = self._impaired_since.get(instance_id)
        return find_all(Signs(node, at, since, event, impaired_since, health, operation))
