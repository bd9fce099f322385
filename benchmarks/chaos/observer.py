"""Gathers the evidence as it comes, hands it to the checker, and counts the chances that it has had."""

import time
from collections import deque
from collections.abc import Mapping
from contextlib import suppress

from benchmarks.chaos import checker, disruptions, settings
from benchmarks.chaos.checker import Violation
from benchmarks.chaos.cloud import Cloud
from benchmarks.chaos.ledger import Ledger, Machine, Timeline
from benchmarks.chaos.pods import PODS
from benchmarks.support.audit import ApiRequest, AuditedControlPlane
from cloudctl.sandbox.cluster import ClusterAdmin, ClusterError, Object
from cloudctl.sandbox.control_plane import DAEMON_USER
from cloudctl.sandbox.ec2 import RecordedCall


class Observer:
    def __init__(self, plane: AuditedControlPlane, cloud: Cloud, ledger: Ledger, timeline: Timeline) -> None:
        self._plane, self._cloud, self._ledger, self._timeline = plane, cloud, ledger, timeline
        self._cluster = ClusterAdmin(plane)
        self._found: deque[Violation] = deque()  # by other threads
        self._requests_judged = 0
        self._names: set[str] = set()
        self._retiring: list[str] = []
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
            found.extend(checker.judge_call(ledger, call))
            found.extend(disruptions.judge_paused_call(ledger, call))
        return [found.popleft() for _ in range(len(found))]

    def on_nodes(self, nodes: Mapping[str, Object]) -> None:
        """The watch lags, so an instance may count as ended too early. That can only excuse a daemon."""
        ledger, now, before = self._ledger, time.time(), self._retiring
        for name in nodes.keys() - self._names:
            ledger.joined_at[nodes[name]["metadata"].get("labels", {}).get(settings.GROUP_LABEL, "")] = now
        self._names = set(nodes)
        self._retiring = disruptions.retiring(ledger, nodes, now) + disruptions.unreplaced(ledger, now)
        if self._retiring != before:
            self._timeline.note(f"retiring: {', '.join(self._retiring) or 'none'}")
            self._found.extend(disruptions.judge_slots(self._retiring))
            if len(self._retiring) == settings.MAX_CONCURRENT and self._is_another_waiting():
                self._timeline.count(f"exercised: {checker.FULL_SLOTS}")

    def on_pods(self, pods: Mapping[str, Object]) -> None:
        self._hosts.update((name, pod["spec"].get("nodeName", "")) for name, pod in pods.items())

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
        self._found.extend(disruptions.judge_pod_request(request))
        self._found.extend(disruptions.judge_paused_request(ledger, request, host))

    def _on_terminate(self, call: RecordedCall) -> None:
        """On the call's own thread, before it takes effect."""
        self._timeline.note(f"a daemon calls TerminateInstances {call.resource_ids}", call.at)
        with self._cloud.lock:
            running = [
                each
                for each in list(self._ledger.machines.values())
                if each.group and each.instance not in self._ledger.died_at
                if self._cloud.state(each.instance) == "running"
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
