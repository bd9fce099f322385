"""Ends an instance that never joined. It is decided again on fresh reads, and counted before the call."""

from collections.abc import Mapping

import structlog

from cloudctl.aws.ec2 import Ec2
from cloudctl.aws.group_calls import GroupCalls
from cloudctl.controllers.unregistered.plan import WATCH_IS_BEHIND, InstancePlan, ScanEvidence, plan_scan
from cloudctl.controllers.unregistered.reader import ScanReader
from cloudctl.controllers.unregistered.streaks import STREAKS, Streak, Streaks, extended
from cloudctl.controllers.unregistered.witness import Witness
from cloudctl.kube.informers import Informers
from cloudctl.model.errors import ApiError, Conflict, Unavailable, WriteRefused
from cloudctl.model.node import Node
from cloudctl.runtime.gate import Gates, WriteGate
from cloudctl.runtime.snapshot import Snapshot
from cloudctl.state.history import History
from cloudctl.state.store import StateStore

log = structlog.get_logger(controller="unregistered")

ACTION = "terminate-unregistered"
# The cause often lies some lines before the end, and the instance will not be there to ask.
CONSOLE_CHARACTERS = 2000


class InstanceTerminator:
    def __init__(
        self,
        informers: Informers,
        reader: ScanReader,
        witness: Witness,
        ec2: Ec2,
        calls: GroupCalls,
        store: StateStore,
        history: History,
        gates: Gates,
    ) -> None:
        self._informer = informers.nodes
        self._nodes = informers.node_cache
        self._reader = reader
        self._witness = witness
        self._ec2 = ec2
        self._calls = calls
        self._store = store
        self._history = history
        self._gates = gates
        self._unanswered: set[str] = set()  # the history has these already

    def save_streaks(self, streaks: Mapping[str, Streak], gate: WriteGate | None = None) -> None:
        self._store.update(STREAKS, lambda _: Streaks(groups=dict(streaks)), gate or self._gates.write)

    def terminate(self, instance_id: str, at: Snapshot) -> None:
        """Raises Conflict if the second read no longer calls for it."""
        console = self._console(instance_id)
        if not self._informer.is_current():
            raise Unavailable(f"{instance_id} is not terminated, since {WATCH_IS_BEHIND}")
        seen = self._reader.read([instance_id], at)
        if not (doomed := plan_scan(seen, at).doomed):
            raise Conflict(f"{instance_id} has changed since the scan")
        planned = doomed[0]
        self._count(planned, seen, at)
        try:
            self._refuse_if_joined(planned, at)
            # It can hold secrets, so it goes nowhere else.
            log.warning("never joined", instance=instance_id, group=planned.group, console=console)
            self._calls.terminate(instance_id)
        except Unavailable:
            if instance_id not in self._unanswered:
                self._unanswered.add(instance_id)
                self._record(planned, f"{planned.reason}. AWS did not answer, so it may still run")
            raise
        except (ApiError, WriteRefused):  # this call has not landed
            self.save_streaks(seen.streaks)
            raise
        self._reader.note_terminated(instance_id)
        self._record(planned, planned.reason)
        log.info("terminated", instance=instance_id, group=planned.group, reason=planned.reason)

    def _console(self, instance_id: str) -> str:
        try:
            return self._ec2.console_tail(instance_id, CONSOLE_CHARACTERS) or "(empty)"
        except ApiError as error:
            return f"(it cannot be read: {error})"

    def _count(self, planned: InstancePlan, seen: ScanEvidence, at: Snapshot) -> None:
        """An earlier try may have counted it."""
        name, instance_id = planned.group, planned.instance.id
        streak = seen.streaks.get(name)
        if streak and instance_id in streak.instance_ids:
            return
        streak = extended(streak, instance_id, seen.groups[name], seen.newest[name], at.now)
        self.save_streaks({**seen.streaks, name: streak}, self._gates.destroy)

    def _refuse_if_joined(self, planned: InstancePlan, at: Snapshot) -> None:
        """The reads and the count can take seconds, and this takes no call."""
        instance = planned.instance
        if self._informer.problem:
            raise Conflict(f"{instance.id} is not terminated, since {WATCH_IS_BEHIND}")
        has_node = self._nodes.possible_nodes([instance])
        if has_node or not self._witness.pasts([instance], at)[instance.id].never_joined:
            raise Conflict(f"{instance.id} has joined since the scan")

    def _record(self, planned: InstancePlan, reason: str) -> None:
        self._history.add(Node("", ""), planned.instance.id, ACTION, reason, group=planned.group)
