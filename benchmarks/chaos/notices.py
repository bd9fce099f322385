"""Plays AWS: sends notices, duplicates and garbage, takes the instances, and judges what became of each."""

import itertools
import json
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from benchmarks.chaos import settings
from benchmarks.chaos.checker import HOOK, NOTICE, OTHERS_HOOK, Violation
from benchmarks.chaos.cloud import Cloud
from benchmarks.chaos.ledger import Ledger, Machine, Timeline
from benchmarks.chaos.schedule import ANCHORS, BAITS, LIFETIME, ROUTES, Step
from cloudctl.sandbox import notices
from cloudctl.sandbox.autoscaling import LifecycleAction
from cloudctl.sandbox.cluster import ClusterAdmin, ClusterError, Object

# AWS would not wait for the cordon. The run does, since otherwise any outage would excuse a lost notice.
OVERDUE = 150.0
TAKEN_AFTER_CORDON = 4.0
HOOK_TIMEOUT = 900.0
# For the instances outside the groups. It launches nothing.
_GROUP = "loose"


@dataclass
class Sent:
    instance: str
    at: float  # by the time led
    machine: Machine | None = None
    hook: LifecycleAction | None = None
    needs_cordon: bool = True
    finished_at: float | None = None  # when the tool whose hook it is was done waiting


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
        self._followed_at = 0.0  # by the time led
        self._routes = itertools.cycle(ROUTES)
        self._begun: deque[Sent] = deque()  # by any thread
        cloud.autoscaling.observers.append(self._on_hook)
        self.actions: dict[str, Callable[[Step], object]] = {
            "spot": self._notify,
            "scale_in": self._notify,
            "scale_in_by_other": self._notify,
            "scale_in_without_node": self._scale_in_without_node,
            "noise": lambda _: self._send_noise(),
        }

    def on_nodes(self, nodes: Mapping[str, Object]) -> None:
        for name in (name for name, node in nodes.items() if is_cordoned_for_a_notice(node)):
            self._cordoned_at.setdefault(name, time.time())

    def follow(self) -> Iterator[Violation]:
        self._cloud.forget_expired()
        while self._begun:
            self._open.append(self._begun.popleft())
        passed, self._followed_at = self._ledger.time_led - self._followed_at, self._ledger.time_led
        for sent in list(self._open):
            # With no Node only EC2 can say whose the instance is, so a daemon must wait out its lies.
            if not sent.machine and self._cloud.denies(sent.instance):
                sent.at += passed
            if sent.hook and sent.hook.name == settings.OTHER_HOOK:
                yield from self._follow_others(sent, sent.hook)
            else:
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
                yield from (
                    self._judge_cordon(machine) if machine and sent.needs_cordon and not cordoned_at else ()
                )
            elif result:
                yield Violation(HOOK, f"the hook of {instance} ended in {result}")
            if not machine and sent.needs_cordon:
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

    def _follow_others(self, sent: Sent, hook: LifecycleAction) -> Iterator[Violation]:
        """Plays the other tool. It is slow, so that the hook still waits when the daemon is done."""
        machine, now = sent.machine, time.time()
        is_cordoned = not (machine and sent.needs_cordon) or machine.node in self._cordoned_at
        is_ours_open = any(each.instance == sent.instance and each is not sent for each in self._hooks())
        if hook.result or hook.heartbeats:
            self._open.remove(sent)
            what = f"ended it with {hook.result}" if hook.result else "prolonged it"
            yield Violation(OTHERS_HOOK, f"hook {hook.name} of {sent.instance} waited, and a daemon {what}")
        elif sent.finished_at and now > sent.finished_at + TAKEN_AFTER_CORDON:
            self._open.remove(sent)
            self._cloud.autoscaling.complete(hook.group, hook.name, hook.token, "", "CONTINUE")
            self._timeline.count("exercised: hooks of another tool")
        elif (is_cordoned or sent.instance in self._ledger.died_at) and not is_ours_open:
            sent.finished_at = sent.finished_at or now
        elif machine and not is_ours_open and self._ledger.time_led > sent.at + OVERDUE:
            self._open.remove(sent)
            yield Violation(NOTICE, f"{machine.node} has no cordon {OVERDUE:g} s after its notice")

    def _hooks(self) -> list[Sent]:
        return [each for each in self._open if each.hook]

    def _on_hook(self, hook: LifecycleAction) -> None:
        """A group ends a member: for the autoscaler, for a failed health check or for a daemon."""
        ledger, instance = self._ledger, hook.instance_id
        machine = next((each for each in list(ledger.machines.values()) if each.instance == instance), None)
        is_news = instance not in ledger.terminate_calls and instance not in ledger.died_at
        if is_news:
            ledger.noticed_at.setdefault(instance, time.time())
        sent = self._announce(instance, machine, hook, next(self._routes))
        sent.needs_cordon = is_news and machine is not None and machine.registered
        self._begun.append(sent)

    def _judge_cordon(self, machine: Machine) -> Iterator[Violation]:
        """The watch may only be lagging, so the Node is read."""
        with suppress(ClusterError):
            if (node := self._cluster.node(machine.node)) and not is_cordoned_for_a_notice(node):
                yield Violation(NOTICE, f"{machine.node} has no cordon, and its hook was completed")

    def _notify(self, step: Step) -> None:
        """With no machine it is for a worker, which may be retiring or have a notice already."""
        ledger = self._ledger
        if step.machine >= 0:
            machine = ledger.machines[step.machine]
        elif workers := [each for each in ledger.living(settings.WORKERS) if each.registered]:
            machine = workers[int(step.detail) % len(workers)]
        else:
            return
        if machine.instance not in ledger.died_at:
            ledger.noticed_at.setdefault(machine.instance, time.time())
            hook = {"scale_in": settings.OUR_HOOK, "scale_in_by_other": settings.OTHER_HOOK}.get(step.kind)
            self._open.append(self._send(machine.instance, machine, hook, step.detail))

    def _scale_in_without_node(self, step: Step) -> None:
        """One instance of ours that never joined, and one of another cluster."""
        (ours,) = self._cloud.launch(tags={settings.CLUSTER_TAG: "owned"})
        (theirs,) = self._cloud.launch(tags={"kubernetes.io/cluster/other": "owned"})
        if step.seconds:
            self._cloud.deny(ours, step.seconds)
        self._open.append(self._send(ours, None, settings.OUR_HOOK, step.detail))
        self._foreign.append(self._send(theirs, None, settings.OUR_HOOK, step.detail))
        self._timeline.count("exercised: hooks of another cluster")

    def _send(self, instance: str, machine: Machine | None, hook_name: str | None, via: str) -> Sent:
        begin = self._cloud.autoscaling.begin_termination
        hook = begin(instance, _GROUP, hook_name, HOOK_TIMEOUT) if hook_name else None
        return self._announce(instance, machine, hook, via)

    def _announce(
        self, instance: str, machine: Machine | None, hook: LifecycleAction | None, via: Any
    ) -> Sent:
        """Twice, as EventBridge may. With no `hook` it is a Spot warning."""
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
