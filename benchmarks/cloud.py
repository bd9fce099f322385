"""The stand-in EC2, with a running account of what has been read and tagged."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from benchmarks.nodes import REGION, Machine
from benchmarks.support.ec2 import ScratchEc2
from cloudctl.sandbox.ec2 import RecordedCall
from cloudctl.tags.marker import is_marker

LATENCY = 0.02
SLOW_LATENCY = 0.1
SLOW_LATENCY_PER_INSTANCE = 0.005
CLUSTER = "bench"
WANTED_TAGS = {"team": "platform", "cost-center": "4200", "environment": "production"}
LAUNCH_TAGS = {
    f"kubernetes.io/cluster/{CLUSTER}": "owned",
    "Name": f"{CLUSTER}-general",
    "aws:autoscaling:groupName": f"eks-{CLUSTER}-general",
    "aws:ec2launchtemplate:id": "lt-0123456789abcdef0",
    "eks:cluster-name": CLUSTER,
    "eks:nodegroup-name": "general",
}


class Cloud(ScratchEc2):
    def __init__(self) -> None:
        super().__init__("fast", REGION, latency=LATENCY, token_buckets=True)
        self.read: set[str] = set()
        self.tagged_at: dict[str, float] = {}
        self.last_answer = 0.0
        self.faults.after_call = self._note

    @contextmanager
    def slow(self) -> Iterator[None]:
        self.latency, self.latency_per_instance = SLOW_LATENCY, SLOW_LATENCY_PER_INSTANCE
        try:
            yield
        finally:
            self.latency, self.latency_per_instance = LATENCY, 0.0

    def throttled(self) -> int:
        return sum(call.error == "RequestLimitExceeded" for call in self.calls)

    def machines(self, count: int) -> list[Machine]:
        described = map(self.describe, self.launch(count, tags=LAUNCH_TAGS))
        return [Machine(each["id"], each["private_dns_name"], each["private_ip"]) for each in described]

    def untag(self, machines: Iterable[Machine]) -> None:
        with self.lock:
            for machine in machines:
                self.backend.store_tags(machine.instance_id, dict(LAUNCH_TAGS))

    def all_tagged(self, machines: Iterable[Machine]) -> bool:
        return all(WANTED_TAGS.items() <= self.tags(machine.instance_id).items() for machine in machines)

    def unmarked_tags(self, resource_id: str) -> dict[str, str]:
        return {key: value for key, value in self.tags(resource_id).items() if not is_marker(key)}

    def begin_run(self) -> None:
        """No contender pays for the tokens that the one before it spent."""
        self.clear_calls()
        self.read.clear()
        self.tagged_at.clear()
        self.buckets.refill()

    def calls_between(self, start: float, end: float) -> list[RecordedCall]:
        return [call for call in self.calls if start <= call.at < end and not call.is_sts]

    def _note(self, call: RecordedCall) -> None:
        self.last_answer = now = time.time()
        if call.error:
            return
        if call.action.startswith("Describe"):
            self.read.update(call.resource_ids)
        elif call.action == "CreateTags":
            for resource_id in call.resource_ids:
                self.tagged_at.setdefault(resource_id, now)
