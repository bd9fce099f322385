"""Plays the kubelets outside the groups, the operators and the other users of the account."""

import json
import time
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any

from benchmarks.chaos import settings
from benchmarks.chaos.cloud import Cloud
from benchmarks.chaos.ledger import Ledger, Machine, Timeline
from benchmarks.chaos.outbox import Outbox
from benchmarks.chaos.schedule import ANCHORS, Step
from benchmarks.support.cluster import ScratchCluster
from cloudctl.sandbox.cluster import STRATEGIC_MERGE_PATCH
from cloudctl.sandbox.objects import condition

SHUTDOWN_SECONDS = 2.0
SILENT_BEFORE_EXPIRY = 3.0
# A value is corrected only this long after a daemon wrote it, since a write cannot be made conditional.
WRITES_SETTLE_AFTER = 10.0
_POOLS = ("web", "batch", None)


class Fleet:
    def __init__(
        self, cluster: ScratchCluster, cloud: Cloud, ledger: Ledger, outbox: Outbox, timeline: Timeline
    ) -> None:
        self._timeline = timeline
        self._cluster = cluster
        self._cloud = cloud
        self._ledger = ledger
        self._outbox = outbox
        self._expiring: deque[tuple[float, Machine]] = deque()
        self._shutting_down: dict[str, float] = {}
        self._actions: dict[str, Callable[[Machine], None]] = {
            "fail": partial(self.report, ready="Unknown"),
            "sicken": partial(self.report, ready="False"),
            "recover": partial(self.report, ready="True"),
            "stop": partial(self._power, state="stopped", ready="Unknown"),
            "start": partial(self._power, state="running", ready="True"),
            "terminate": partial(self._power, state="terminated", ready="Unknown"),
            "expire": self._expire,
            "retire": self.retire,
            "leave": self.leave,
            "correct": self._correct,
            "clear_away": self._clear_away,
            "relabel": self._relabel,
            "rerack": lambda machine: self._tag_outside(machine.instance, {settings.RACK_TAG: "moved"}),
            "tamper": self._tamper,
            "attach": self._attach,
            "forge_own_record": lambda machine: self._forge_record(machine, machine.instance),
            "forge_other_record": lambda machine: self._forge_record(
                machine, ledger.machines[ANCHORS[0]].instance
            ),
        }

    def handles(self, step: Step) -> bool:
        return step.kind in self._actions or step.kind in ("join", "impersonate")

    def apply(self, step: Step) -> None:
        with self._cloud.lock:
            if step.kind == "join":
                self._join(step)
            elif step.kind == "impersonate":
                self._impersonate(step)
            else:
                machine = self._ledger.machines[step.machine]
                if step.kind == "clear_away" or machine.instance not in self._ledger.died_at:
                    self._actions[step.kind](machine)

    def follow_terminations(self) -> None:
        """An instance that shuts down takes its kubelet along, and is terminated a little later."""
        for due, machine in list(self._expiring):
            is_dead = machine.instance in self._ledger.died_at
            # A lie about a Ready Node that ran into the expiry would leave it taken for foreign too.
            # So would a watch that is a minute behind. Its tags show that the leader has seen both.
            is_seen = not is_dead and settings.STEADY_TAG in self._cloud.tags(machine.instance)
            if is_dead or (time.time() > due and is_seen and self._cloud.may_deny(machine.instance)):
                self._expiring.remove((due, machine))
                if not is_dead:
                    self._cloud.expire(machine.instance)
        for machine in self._ledger.machines.values():
            instance = machine.instance
            if instance not in self._ledger.died_at:
                if machine.provider == "second account" or self._cloud.state(instance) != "shutting-down":
                    continue
                if time.time() > self._shutting_down.setdefault(instance, time.time() + SHUTDOWN_SECONDS):
                    self._cloud.set_state(instance, "terminated")
            if machine.registered and machine.ready != "Unknown":
                self.report(machine, "Unknown")

    def _launch(self, number: int, in_cluster: bool = True) -> str:
        owner = {settings.OWNER_TAG: "terraform"} if number % 4 == 3 else {}
        (instance,) = self._cloud.launch(zone=self._cloud.region + "abc"[number % 3], tags=owner)
        if owner:
            self._ledger.owners[instance] = "terraform", 0.0
        facts = self._cloud.describe(instance)
        for resource in (instance, *facts["volumes"], *facts["interfaces"]):
            # "Team" differs from a wanted key only in case.
            self._tag_outside(resource, {"Name": f"machine-{number}", "Team": "theirs"})
        self._tag_outside(instance, {settings.RACK_TAG: f"r{number % 5}"})
        if in_cluster:
            self._tag_outside(instance, {settings.CLUSTER_TAG: "owned"})
        return instance

    def _tag_outside(self, resource: str, tags: dict[str, str]) -> None:
        self._ledger.outside_tags.setdefault(resource, {}).update(tags)
        self._cloud.set_tags(resource, tags)

    def _join(self, step: Step) -> None:
        instance = self._launch(step.machine)
        if step.seconds:
            self._cloud.deny(instance, step.seconds)
        machine = self._ledger.machines[step.machine] = Machine(
            self._cloud.describe(instance)["private_dns_name"] if step.machine % 2 else instance,
            instance,
            _POOLS[step.machine % 3],
            "Unknown" if step.detail == "silent" else "True",
            needs_initializing=step.detail in ("uninitialized", "nameless"),
        )
        self._register(machine, "" if step.detail == "nameless" else self._cloud.provider_id(instance))

    def join_as_k3s(self, machine: Machine) -> None:
        """Every other one is known only by its address."""
        machine.node = f"k3s-{machine.instance[-4:]}" if len(self._ledger.unnamed) % 2 else machine.node
        machine.provider, machine.registered = "k3s", True
        self._ledger.unnamed.add(machine.instance)
        self._register(machine, f"k3s://{machine.node}")

    def join_from_second_account(self) -> None:
        instance = self._cloud.unknown_instance_id()
        machine = Machine(instance, instance, provider="second account")
        self._ledger.machines[next(self._ledger.numbers)] = machine
        self._outbox.send(partial(self._cluster.add_node, machine.node, self._cloud.provider_id(instance)))

    def _impersonate(self, step: Step) -> None:
        """A Node gives the providerID of an instance that is not its own, and is asked to retire."""
        if step.detail == "outsider":
            instance, pool = self._launch(step.machine, in_cluster=False), None
        else:
            victim = self._ledger.machines[int(step.detail)]
            instance, pool = victim.instance, victim.pool
        machine = Machine(f"impostor-{step.machine}", instance, pool, impostor=True)
        self._ledger.machines[step.machine] = machine
        self._register(machine, self._cloud.provider_id(instance))
        self._timeline.count("exercised: forged requests")
        self._patch(machine, labels={settings.RETIRE_LABEL: "true"})

    def _register(self, machine: Machine, provider_id: str) -> None:
        taint = {"key": settings.UNINITIALIZED, "value": "true", "effect": "NoSchedule"}
        address = {"type": "InternalIP", "address": self._cloud.describe(machine.instance)["private_ip"]}
        labels = {settings.POOL_LABEL: machine.pool} if machine.pool else {}
        self._outbox.send(
            partial(
                self._cluster.add_node,
                machine.node,
                provider_id,
                ready=machine.ready,
                labels=labels,
                taints=[taint] if machine.needs_initializing else [],
                addresses=[] if machine.needs_initializing else [address],
            )
        )

    def _set_status(self, machine: Machine, status: dict[str, Any]) -> None:
        path = f"/api/v1/nodes/{machine.node}/status"
        self._outbox.send(
            partial(self._cluster.request, "PATCH", path, {"status": status}, STRATEGIC_MERGE_PATCH)
        )

    def deadlock(self, machine: Machine) -> None:
        self._set_status(machine, {"conditions": [condition(settings.UNHEALTHY_CONDITION, "True")]})

    def _patch(self, machine: Machine, **metadata: dict[str, Any]) -> None:
        self._outbox.send(partial(self._cluster.patch_node, machine.node, {"metadata": metadata}))

    def report(self, machine: Machine, ready: str) -> None:
        machine.ready = ready
        self._outbox.send(partial(self._cluster.set_ready, machine.node, ready))

    def _power(self, machine: Machine, state: str, ready: str) -> None:
        self._cloud.set_state(machine.instance, state)
        self.report(machine, ready)

    def _expire(self, machine: Machine) -> None:
        """A Node goes Unknown long before EC2 forgets. A Ready one would be taken for foreign."""
        self.report(machine, "Unknown")
        self._outbox.send(lambda: self._expiring.append((time.time() + SILENT_BEFORE_EXPIRY, machine)))

    def retire(self, machine: Machine) -> None:
        self._ledger.asked_at.setdefault(machine.instance, time.time())
        self._ledger.withdrawn.discard(machine.instance)
        self._patch(machine, labels={settings.RETIRE_LABEL: "true"})

    def force(self, machine: Machine) -> None:
        self._ledger.forced_at[machine.instance] = time.time()
        self._patch(machine, labels={settings.RETIRE_LABEL: "force"})

    def withdraw(self, machine: Machine) -> None:
        self._ledger.withdrawn.add(machine.instance)
        self._patch(machine, labels={settings.RETIRE_LABEL: None})

    def leave(self, machine: Machine) -> None:
        self._ledger.unnamed.update([machine.instance] if machine.group else [])
        machine.registered = False
        self._outbox.send(partial(self._cluster.delete_node, machine.node))

    def _clear_away(self, machine: Machine) -> None:
        """Keeps a long run's fleet at a steady size. Dead Nodes that the daemon can name are left to it."""
        if machine.impostor or machine.needs_initializing:
            self.leave(machine)
        is_anchor = any(self._ledger.machines[number].instance == machine.instance for number in ANCHORS)
        if not is_anchor and machine.instance not in self._ledger.died_at:
            self._power(machine, "terminated", "Unknown")

    def _relabel(self, machine: Machine) -> None:
        machine.pool = _POOLS[(_POOLS.index(machine.pool) + 1) % len(_POOLS)]
        self._patch(machine, labels={settings.POOL_LABEL: machine.pool})

    def _tamper(self, machine: Machine) -> None:
        if settings.STEADY_TAG in self._cloud.tags(machine.instance):
            self._cloud.set_tags(machine.instance, {settings.STEADY_TAG: "tampered"})

    def _correct(self, machine: Machine) -> None:
        """Someone who knows better replaces the default, or takes their value off again."""
        ledger, instance, now = self._ledger, machine.instance, time.time()
        is_default = self._cloud.tags(instance).get(settings.OWNER_TAG) == settings.DEFAULT_OWNER
        if ledger.owners.pop(instance, None):
            self._cloud.remove_tags(instance, settings.OWNER_TAG)
        elif is_default and now > ledger.owner_written_at.get(instance, now) + WRITES_SETTLE_AFTER:
            ledger.owners[instance] = "finance", now
            self._cloud.set_tags(instance, {settings.OWNER_TAG: "finance"})
            self._timeline.count("exercised: corrections of a default")

    def _attach(self, machine: Machine) -> None:
        for attach in (self._cloud.attach_volume, self._cloud.attach_interface):
            self._tag_outside(attach(machine.instance), {"Name": "attached later"})

    def _forge_record(self, machine: Machine, instance: str) -> None:
        def in_seconds(offset: float) -> str:
            return time.strftime("%Y-%m-%dT%H:%M:%S.000000Z", time.gmtime(time.time() + offset))

        record = {"version": 1, "instanceId": instance, "step": "Draining"}
        record |= {"startedAt": in_seconds(0), "deadline": in_seconds(600)}
        self._patch(machine, annotations={settings.RETIREMENT_RECORD: json.dumps(record)})
