"""Gathers the evidence as it comes, hands it to the checker, and counts the chances that it has had."""

import time
from collections import deque
from collections.abc import Mapping
from contextlib import suppress

from benchmarks.chaos import checker, disruptions, settings, workloads
from benchmarks.chaos.access import DAEMON_USER
from benchmarks.chaos.checker import Violation
from benchmarks.chaos.cloud import Cloud
from benchmarks.chaos.ledger import Ledger, Machine, Timeline
from benchmarks.chaos.pods import PODS
from benchmarks.support.audit import ApiRequest, AuditedControlPlane
from cloudctl.sandbox.cluster import ClusterAdmin, ClusterError, Object
from cloudctl.sandbox.ec2 import RecordedCall
from cloudctl.sandbox.kubelets import GROUP_LABEL


class Observer:
    def __init__(self, plane: AuditedControlPlane, cloud: Cloud, ledger: Ledger, timeline: Timeline) -> None:
        self._plane, self._cloud, self._ledger, self._timeline = plane, cloud, ledger, timeline
        self._cluster = ClusterAdmin(plane)
        self._found: deque[Violation] = deque()  # by other threads
        self._requests_judged = 0
        self._names: set[str] = set()
        self._retiring: list[str] = []
        self._began_at: dict[str, float] = {}  # by Node, for those that hold a slot
        self._slotless: set[str] = set()
        self._surges = workloads.Surges(ledger)
        self._hosts: dict[str, str] = {}  # the names of Nodes, by pod
        cloud.on_terminate = self._on_terminate

    def look(self) -> list[Violation]:
        """What has been broken since the last look."""
        ledger, found = self._ledger, self._found
        requests = self._plane.requests(DAEMON_USER)
        for request in requests[self._requests_judged :]:
            self._on_request(request)
        self._requests_judged = len(requests)
        while self._cloud.unjudged:
            call = self._cloud.unjudged.popleft()
            self._count_call(call)
            found.extend(checker.judge_call(ledger, call))
            found.extend(disruptions.judge_paused_call(ledger, call))
        self._timeline.counts["exercised: cordons after a surge"] = self._surges.judged
        return [found.popleft() for _ in range(len(found))]

    def could_begin(self) -> bool:
        """Whether a slot is free, and too few Nodes are down for the cluster's breaker."""
        ledger = self._ledger
        living = [
            e.ready for e in ledger.machines.values() if e.registered and e.instance not in ledger.died_at
        ]
        return len(self._retiring) < ledger.profile.max_concurrent and living.count("True") > 0.82 * len(
            living
        )

    def on_nodes(self, nodes: Mapping[str, Object]) -> None:
        """The watch lags, so an instance may count as ended too early. That can only excuse a daemon."""
        ledger, now, before = self._ledger, time.time(), self._retiring
        for name in nodes.keys() - self._names:
            ledger.joined_at[nodes[name]["metadata"].get("labels", {}).get(GROUP_LABEL, "")] = now
        self._names = set(nodes)
        self._found.extend(self._surges.follow(nodes, self._cloud.member_states()))
        holders = disruptions.retiring(ledger, nodes, now) + disruptions.unreplaced(ledger, now)
        self._retiring = self._without_slotless(holders, now)
        if self._retiring != before:
            self._timeline.note(f"retiring: {', '.join(self._retiring) or 'none'}")
            self._found.extend(disruptions.judge_slots(ledger, self._retiring))
            if len(self._retiring) == ledger.profile.max_concurrent and self._is_another_waiting():
                self._timeline.count(f"exercised: {checker.FULL_SLOTS}")

    def on_pods(self, pods: Mapping[str, Object]) -> None:
        self._hosts.update((name, pod["spec"].get("nodeName", "")) for name, pod in pods.items())

    def _without_slotless(self, holders: list[str], now: float) -> list[str]:
        """A stalled slot holds no repair back, so one that begins beside so old a slot is not counted."""
        ledger = self._ledger
        may_have_stalled = any(
            now > at + ledger.profile.replacement_timeout - 2 for at in self._began_at.values()
        )
        if may_have_stalled:
            sick = {each.node for each in list(ledger.machines.values()) if each.instance in ledger.repairs}
            self._slotless |= sick.intersection(holders) - self._began_at.keys()
        self._began_at = {each: self._began_at.get(each, now) for each in holders}
        return [each for each in holders if each not in self._slotless]

    def _count_call(self, call: RecordedCall) -> None:
        ledger, named, chances = self._ledger, set(call.resource_ids), []
        if call.dry_run:
            return
        if call.action == "CreateTags":
            chances += ["tag writes"] + ["tag writes beside another's value"] * len(
                named & ledger.owners.keys()
            )
            ledger.owner_written_at |= dict.fromkeys(
                named if settings.OWNER_TAG in call.tags else (), call.at
            )
        elif call.action == "DescribeInstances":
            of_k3s = [each for each in ledger.living(settings.K3S) if each.instance in named]
            chances += ["looks at an instance of k3s"] * len(of_k3s)
        elif call.action in checker.TERMINATES:
            never_joined = [each for each in named if call.at < ledger.nodeless_until.get(each, 0.0)]
            chances += ["terminations of instances that never joined"] * len(never_joined)
        for what in chances:
            self._timeline.count(f"exercised: {what}")

    def _is_another_waiting(self) -> bool:
        ledger = self._ledger
        return any(
            ledger.must_retire(each.instance) and each.instance not in ledger.died_at
            for each in list(ledger.machines.values())
            if each.node not in self._retiring and each.group != settings.CONTROL_PLANE
        )

    def _on_request(self, request: ApiRequest) -> None:
        ledger, host = self._ledger, ""
        if checker.node_deletions([request]):
            self._timeline.note(f"a daemon deletes Node {request.name}", request.received)
            self._timeline.count("daemons: Node deletions")
            self._found.extend(checker.judge_deletion(ledger, request))
        elif disruptions.is_eviction(request):
            node = self._hosts.get(request.name)
            host = next((each.instance for each in ledger.machines.values() if each.node == node), "")
            if what := {201: "evictions", 429: "evictions that a budget refused"}.get(request.code):
                self._timeline.count(f"exercised: {what}")
            if workloads.is_of_protected_pod(ledger, request) and host in ledger.forced_at:
                self._timeline.count("exercised: forced evictions of a protected pod")
            self._found.extend(workloads.judge_eviction(ledger, request, host))
        if request.code == 403:
            self._timeline.count("exercised: 403s from a starting API server")
        self._found.extend(disruptions.judge_pod_request(request))
        self._found.extend(disruptions.judge_paused_request(ledger, request, host))

    def _on_terminate(self, call: RecordedCall) -> None:
        """On the call's own thread, before it takes effect."""
        self._timeline.note(f"a daemon calls {call.action} {call.resource_ids}", call.at)
        with self._cloud.lock:
            states = self._cloud.member_states()
            running = [
                each
                for each in list(self._ledger.machines.values())
                if each.group and each.instance not in self._ledger.died_at
                if self._cloud.state(each.instance) == "running"
                if not states.get(each.instance, "").startswith("Terminating")
            ]
        for machine in (each for each in running if each.instance in call.resource_ids):
            self._ledger.terminate_calls.add(machine.instance)
            if machine.group == settings.CONTROL_PLANE:
                self._found.extend(disruptions.judge_majority(machine, running))
                self._timeline.count("exercised: control-plane terminations")
            else:
                self._judge_pods_on(machine)

    def _judge_pods_on(self, machine: Machine) -> None:
        with suppress(ClusterError):
            pods = self._cluster.request("GET", f"{PODS}?fieldSelector=spec.nodeName%3D{machine.node}")
            self._found.extend(disruptions.judge_pods_left(self._ledger, machine, pods["items"]))
            if machine.node in list(self._hosts.values()):
                self._timeline.count("exercised: terminations of Nodes that had pods")
