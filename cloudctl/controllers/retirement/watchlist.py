"""The signs of ill health or of being outdated that this leader has seen, and since when.

A kubelet stamps its conditions by its own clock, which can be far off. So a wait counts only the time for
which we have seen the sign ourselves.
"""

import threading
from collections.abc import Collection, Mapping

from cloudctl.controllers.retirement.operation import Operation
from cloudctl.controllers.retirement.settings import RetirementConfig
from cloudctl.controllers.retirement.triggers import find_all
from cloudctl.controllers.retirement.triggers.trigger import Difference, Signs, Trigger
from cloudctl.kube.node_cache import NodeCache
from cloudctl.model.group import Group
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
        # By instance ID. A difference is kept while a scan cannot tell, so that its wait goes on.
        self._differences: Mapping[str, Difference] = {}
        self._uncompared: Collection[str] | None = None  # None is all of them
        self._in_eks_groups: Collection[str] = ()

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

    def note_groups(self, groups: Mapping[str, Group] | None, now: float) -> list[str]:
        """As `note_events`, but only for what changes a trigger. None says that they cannot be read."""
        with self._lock:
            before = self._verdicts()
            if groups is None:
                self._uncompared = None
            else:
                earlier = self._differences
                self._uncompared = unknown = {each for group in groups.values() for each in group.unknown}
                self._differences = {each: earlier[each] for each in unknown & earlier.keys()} | {
                    each: Difference(why, earlier[each].since if each in earlier else now, now)
                    for group in groups.values()
                    for each, why in group.outdated.items()
                }
                managed = (group for group in groups.values() if group.is_eks_managed)
                self._in_eks_groups = {each for group in managed for each in group.members}
            return list({instance_id for instance_id, _, _ in before ^ self._verdicts()})

    def outdated(self, instance_id: str) -> str:
        """Why the last scan found it so. Empty if it is current, or that is not known."""
        with self._lock:
            difference = self._difference(instance_id)
        return difference.why if difference else ""

    def _is_uncompared(self, instance_id: str) -> bool:
        return self._uncompared is None or instance_id in self._uncompared

    def _difference(self, instance_id: str) -> Difference | None:
        return None if self._is_uncompared(instance_id) else self._differences.get(instance_id)

    def _verdicts(self) -> set[tuple[str, str, bool]]:
        """Each outdated instance, why, and whether it has been seen so for long enough."""
        if (after := self._settings.outdated_after) is None:
            return set()
        return {
            (instance_id, each.why, each.last_seen >= each.since + after)
            for instance_id, each in self._differences.items()
            if not self._is_uncompared(instance_id)
        }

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
            difference, is_uncompared = self._difference(instance_id), self._is_uncompared(instance_id)
            in_eks_group = instance_id in self._in_eks_groups
        of_group = difference, is_uncompared, in_eks_group
        return find_all(Signs(node, at, since, event, impaired_since, health, operation, *of_group))
