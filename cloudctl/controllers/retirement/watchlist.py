"""The signs of ill health that this leader has seen, and since when.

A kubelet stamps its conditions by its own clock, which can be far off. So a wait counts only the time for
which we have seen the sign ourselves.
"""

import threading
from collections.abc import Collection, Mapping

from cloudctl.controllers.retirement.settings import RetirementConfig, UnhealthyCondition
from cloudctl.controllers.retirement.triggers import Cause, Trigger, maintenance_trigger, may_retire_unasked
from cloudctl.kube.node_cache import NodeCache
from cloudctl.model.durations import format_duration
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
        signs: dict[object, float] = dict.fromkeys(self._unhealthy_conditions(node), now)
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
            if node and (not node.is_ready or self._unhealthy_conditions(node))
        }
        found |= {node.uid: node for each in impaired for node in nodes.claiming(each)}
        return [(node, uid in never_ready) for uid, node in found.items()]

    def triggers(
        self,
        node: Node,
        instance_id: str,
        at: Snapshot,
        health: Health | None = None,
        is_retiring: bool = False,
    ) -> list[Trigger]:
        """The automatic triggers that apply or will. `health` is a fresh read, which wins over the scans.

        If the Node is retiring already, an earlier leader may have done the waiting, so it is not done again.
        """
        settings = self._settings
        if not may_retire_unasked(node):
            return []
        with self._lock:
            since, event = self._since.get(node.uid, {}), self._events.get(instance_id)
            impaired_since = self._impaired_since.get(instance_id)

        def lasting(what: str, cause: Cause, seen_at: float | None, period: float) -> Trigger:
            if at.is_preview and not is_retiring:
                return Trigger(
                    f"{what}; the daemon first waits for that to last {format_duration(period)}", cause
                )
            due = 0.0 if is_retiring else (at.now if seen_at is None else seen_at) + period
            return Trigger(f"{what} for {format_duration(period)}", cause, due)

        found = []
        if settings.not_ready_after and not node.is_ready:
            # A preview has seen nothing yet, so it goes by the stamp.
            stamped = max(node.ready_changed or 0.0, node.created)
            seen_at = stamped if at.is_preview else since.get((node.ready, node.ready_changed), at.now)
            why = f"the Node has not been Ready for {format_duration(settings.not_ready_after)}"
            found.append(
                Trigger(why, "not_ready", 0.0 if is_retiring else seen_at + settings.not_ready_after)
            )
        for each in self._unhealthy_conditions(node):
            found.append(
                lasting(
                    f"the Node has had {each.type}={each.status}", "condition", since.get(each), each.after
                )
            )
        if settings.status_checks_after and (health.failed_check if health else impaired_since is not None):
            what = f"the instance has failed EC2's {health.failed_check if health else 'status'} check"
            found.append(lasting(what, "status_check", impaired_since, settings.status_checks_after))
        if settings.scheduled_events:
            lead_time = None if is_retiring else settings.scheduled_events_lead_time
            found += maintenance_trigger(health or Health(event), lead_time)
        return found

    def _unhealthy_conditions(self, node: Node) -> list[UnhealthyCondition]:
        return [
            each
            for each in self._settings.unhealthy_conditions
            if (each.type, each.status) in node.conditions
        ]
