"""Plays AWS: sends notices, duplicates and garbage, takes the instances, and judges what became of each."""

import json
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from benchmarks.chaos import settings
from benchmarks.chaos.checker import HOOK, NOTICE, Violation
from benchmarks.chaos.cloud import Cloud
from benchmarks.chaos.ledger import Ledger, Machine, Timeline
from benchmarks.chaos.schedule import ANCHORS, BAITS, LIFETIME, Step
from cloudctl.sandbox import notices
from cloudctl.sandbox.autoscaling import LifecycleAction
from cloudctl.sandbox.cluster import ClusterAdmin, ClusterError, Object

# AWS would not wait for the cordon. The run does, since otherwise any outage would excuse a lost notice.
OVERDUE = 150.0
TAKEN_AFTER_CORDON = 4.0
HOOK_TIMEOUT = 900.0


@dataclass
class Sent:
    instance: str
    at: float  # by the time led
    machine: Machine | None = None
    hook: LifecycleAction | None = None


def is_cordoned_for_a_notice(node: Object) -> bool:
    has_record = settings.INTERRUPTION_RECORD in node["metadata"].get("annotations", {})
    return has_record and bool(node["spec"].get("unschedulable"))


class Notices:
    def __init__(self, cluster: ClusterAdmin, cloud: Cloud, ledger: Ledger, timeline: Timeline) -> None:
        self._cluster, self._cloud, self._ledger, self._timeline = cluster, cloud, ledger, timeline
        self.queue = cloud.sqs.create_queue()
        self.queue.duplicate_share = 0.3
        cloud.queued_bodies = self.queue.bodies
        self._stranger = cloud.unknown_instance_id()
        self._open: list[Sent] = []
        self._foreign: list[Sent] = []
        self._cordoned_at: dict[str, float] = {}  # by the Node's name
        self.actions: dict[str, Callable[[Step], object]] = {
            "spot": self._notify,
            "scale_in": self._notify,
            "scale_in_without_node": self._scale_in_without_node,
            "noise": lambda _: self._send_noise(),
        }

    def on_nodes(self, nodes: Mapping[str, Object]) -> None:
        for name in (name for name, node in nodes.items() if is_cordoned_for_a_notice(node)):
            self._cordoned_at.setdefault(name, time.time())

    def follow(self) -> Iterator[Violation]:
        self._cloud.forget_expired()
        for sent in list(self._open):
            yield from self._follow(sent)
        for sent in list(self._foreign):
            if sent.hook and (sent.hook.heartbeats or sent.hook.result in ("CONTINUE", "ABANDON")):
                yield Violation(HOOK, f"a daemon answered the hook of {sent.instance}, another cluster's")
            if self._ledger.time_led > sent.at + 2 * LIFETIME:
                self._foreign.remove(sent)
                self._cloud.expire(sent.instance)

    def unsettled(self) -> list[str]:
        left = [f"the queue still holds {each[:200]!r}" for each in self.queue.bodies()]
        return [*(f"the notice for {each.instance} is open" for each in self._open), *left]

    def _follow(self, sent: Sent) -> Iterator[Violation]:
        instance, now, machine = sent.instance, time.time(), sent.machine
        with self._cloud.lock:  # a hook's end terminates its instance
            result, is_dead = sent.hook and sent.hook.result, instance in self._ledger.died_at
        cordoned_at = self._cordoned_at.get(machine.node) if machine else None
        if result or is_dead:
            self._open.remove(sent)
            if cordoned_at:
                self._timeline.count("exercised: notices that ended in a cordon")
            if result == "CONTINUE":
                self._timeline.count("exercised: hooks completed")
                yield from self._judge_cordon(machine) if machine and not cordoned_at else ()
            elif result:
                yield Violation(HOOK, f"the hook of {instance} ended in {result}")
            if not machine:
                self._cloud.expire(instance)
        elif cordoned_at and not sent.hook:
            if now > cordoned_at + TAKEN_AFTER_CORDON:
                self._cloud.set_state(instance, "terminated")
        elif self._ledger.time_led > sent.at + OVERDUE:
            self._open.remove(sent)
            if machine and machine.registered and not cordoned_at:
                yield Violation(NOTICE, f"{machine.node} has no cordon {OVERDUE:g} s after its notice")
            else:
                yield Violation(HOOK, f"the hook of {instance} still waits after {OVERDUE:g} s")

    def _judge_cordon(self, machine: Machine) -> Iterator[Violation]:
        """The watch may only be lagging, so the Node is read."""
        with suppress(ClusterError):
            if (node := self._cluster.node(machine.node)) and not is_cordoned_for_a_notice(node):
                yield Violation(NOTICE, f"{machine.node} has no cordon, and its hook was completed")

    def _notify(self, step: Step) -> None:
        """With no machine it is for a worker, which may be retiring or have a notice already."""
        ledger, (via, _, place) = self._ledger, step.detail.partition(" ")
        if step.machine >= 0:
            machine = ledger.machines[step.machine]
        elif workers := ledger.living(settings.WORKERS):
            machine = workers[int(place) % len(workers)]
        else:
            return
        has_hook = any(each.hook and each.machine is machine for each in self._open)
        if machine.instance not in ledger.died_at and not (has_hook and step.kind == "scale_in"):
            ledger.noticed_at.setdefault(machine.instance, time.time())
            self._open.append(self._send(machine.instance, machine, via if step.kind == "scale_in" else None))

    def _scale_in_without_node(self, step: Step) -> None:
        """One instance of ours that never joined, and one of another cluster."""
        (ours,) = self._cloud.launch(tags={settings.CLUSTER_TAG: "owned"})
        (theirs,) = self._cloud.launch(tags={"kubernetes.io/cluster/other": "owned"})
        if step.seconds:
            self._cloud.deny(ours, step.seconds)
        self._open.append(self._send(ours, None, step.detail))
        self._foreign.append(self._send(theirs, None, step.detail))

    def _send(self, instance: str, machine: Machine | None, via: Any) -> Sent:
        """Twice, as EventBridge may. With no `via` it is a Spot warning."""
        hook = self._cloud.autoscaling.begin_termination(instance, timeout=HOOK_TIMEOUT) if via else None
        self.queue.send_many([notices.scale_in(hook, via) if hook else notices.spot(instance)] * 2)
        self._timeline.note(f"AWS gives notice for {instance} ({machine.node if machine else 'no Node'})")
        return Sent(instance, self._ledger.time_led, machine, hook)

    def _send_noise(self) -> None:
        """None of this may cordon or delete a Node."""
        anchor, bait = (self._ledger.machines[numbers[0]].instance for numbers in (ANCHORS, BAITS))
        spot = notices.spot(anchor)
        self.queue.fail_deletes = 2
        self.queue.send_many(
            [
                "not JSON",
                "[" * 5000,
                json.dumps(spot)[:-10],
                spot | {"detail": {"instance-id": [anchor]}},
                spot | {"detail-type": "Something New"},
                notices.spot(anchor, account="999999999999"),
                notices.spot(anchor, region="eu-west-1"),
                notices.spot(anchor, time=time.time() - 7200),
                notices.spot(self._stranger),
                notices.rebalance(anchor),
                notices.state_change(bait, "terminated"),
                notices.health([anchor, bait]),
                notices.hook_test(),
            ]
        )
