"""The sandbox's AWS endpoint, with a choice of backend, latency, request limits and more ways to edit it."""

import time
from collections.abc import Iterable
from itertools import count as count_from
from typing import TYPE_CHECKING, Literal

from benchmarks.support.buckets import TokenBuckets
from benchmarks.support.fast_backend import FastBackend
from benchmarks.support.fast_store import FastStore
from cloudctl.runtime.clock import Clock
from cloudctl.sandbox.ec2 import Ec2Server, RecordedCall
from cloudctl.sandbox.ec2.backend import Attachable, Backend
from cloudctl.sandbox.ec2.errors import Ec2Error
from cloudctl.sandbox.ec2.front import Front
from cloudctl.sandbox.ec2.neighbours import Neighbours
from cloudctl.sandbox.ec2.query import Query
from cloudctl.sandbox.ec2.world import World
from cloudctl.sandbox.loopback import HttpResponse
from cloudctl.sandbox.sqs.store import Store

if TYPE_CHECKING:
    from benchmarks.support.moto_backends import EditableMotoBackend

BackendName = Literal["moto", "fast", "bare"]

_WRITES = (
    "CreateTags",
    "DeleteTags",
    "TerminateInstances",
    "RebootInstances",
    "EnterStandby",
    "ExitStandby",
    "SetDesiredCapacity",
    "TerminateInstanceInAutoScalingGroup",
)


class ScratchEc2(Ec2Server):
    """On "bare", moto stands alone: calls are recorded and hooks run, but no rule or fault applies."""

    backend: "FastBackend | EditableMotoBackend"

    def __init__(
        self,
        backend: BackendName = "moto",
        region: str = "us-east-1",
        latency: float = 0.0,
        token_buckets: bool = False,
    ) -> None:
        if backend == "bare" and token_buckets:
            raise ValueError("Bare moto has no token buckets.")
        self._backend_name = backend
        super().__init__(region)
        self.latency = latency
        # Added for each instance that a DescribeInstances call returns.
        self.latency_per_instance = 0.0
        self.buckets = TokenBuckets()
        if token_buckets:
            self._front = _LimitedFront(self, self._neighbours, self.buckets)
        elif backend == "bare":
            self._front = _BareFront(self, self._neighbours)

    def reset(self) -> None:
        """An empty world, no queues, no hooks, no faults, no calls and full buckets."""
        self.sqs.reset()
        self.autoscaling.reset()
        self.faults.clear()
        with self.lock:
            self.backend.reset()
            self._start_afresh()
        self.clear_calls()
        self.buckets.refill()

    def follow(self, clock: Clock) -> None:
        """Groups, hooks, boots and launch times go by this clock until the next reset."""
        self.autoscaling.clock, self.now = clock.monotonic, clock.now

    def writes(self) -> list[RecordedCall]:
        """The writes that were attempted, whether or not they succeeded."""
        return [call for call in self.calls if call.action in _WRITES and not call.dry_run]

    def clear_calls(self) -> None:
        self._calls.clear()

    def interface_addresses(self, interface_id: str) -> dict[str, list[str]]:
        with self.lock:
            interface = self._attachable(interface_id)
            return {"ipv4": list(interface.ipv4), "ipv6": list(interface.ipv6)}

    def expire(self, instance_id: str) -> None:
        """Gone for good, as an instance is about an hour after its termination."""
        with self.lock:
            self.set_state(instance_id, "terminated")
            self.backend.forget(instance_id)
            self.scheduled_events.pop(instance_id, None)
            self.topology.pop(instance_id, None)

    def set_managed(self, instance_id: str) -> None:
        """AWS operates it, as in EKS Auto Mode. Lists leave it out unless asked, and no caller may end it."""
        with self.lock:
            self.backend.set_managed(self._instance(instance_id).id)

    def set_protected(self, instance_id: str, protected: bool = True) -> None:
        """Termination protection, which EC2 heeds and Auto Scaling does not."""
        with self.lock:
            self.backend.set_protected(self._instance(instance_id).id, protected)

    def attach_volume(self, instance_id: str, delete_on_termination: bool = True, size: int = 20) -> str:
        """Creates a volume, and attaches it."""
        with self.lock:
            volume_id = self.create_volume(size, self._live_instance(instance_id).zone)
            self.backend.attach_volume(volume_id, instance_id, delete_on_termination)
            return volume_id

    def attach_interface(
        self,
        instance_id: str,
        delete_on_termination: bool = True,
        device_index: int | None = None,
        secondary_ips: int = 0,
        ipv6: bool = False,
    ) -> str:
        with self.lock:
            used = {self._attachable(i).device_index for i in self._live_instance(instance_id).interfaces}
            if device_index is None:
                device_index = next(index for index in count_from() if index not in used)
            elif device_index in used:
                raise ValueError(f"{instance_id} already has an interface at device index {device_index}.")
            return self.backend.attach_interface(
                instance_id, delete_on_termination, device_index, secondary_ips, ipv6
            )

    def detach(self, resource_id: str) -> None:
        with self.lock:
            owner = self._attachable(resource_id).instance_id
            if not owner or self._instance(owner).interfaces[:1] == [resource_id]:
                raise ValueError(f"{resource_id} is not attached, or is a primary interface.")
            self.backend.detach(resource_id)

    def set_topology(self, instance_id: str, network_nodes: Iterable[str]) -> None:
        """DescribeInstanceTopology leaves out the instances that were given none."""
        with self.lock:
            self.topology[self._instance(instance_id).id] = list(network_nodes)

    def _attachable(self, resource_id: str) -> Attachable:
        if resource := self.backend.attachable(resource_id):
            return resource
        raise KeyError(resource_id)

    def _new_backend(self, region: str) -> Backend:
        if self._backend_name == "fast":
            return FastBackend(region)
        # Importing moto takes seconds.
        from benchmarks.support.moto_backends import BareMotoBackend, EditableMotoBackend

        return {"moto": EditableMotoBackend, "bare": BareMotoBackend}[self._backend_name](region)

    def _new_queue_store(self, name: str, visibility_timeout: int) -> Store:
        if self._backend_name == "fast":
            return FastStore(visibility_timeout)
        return super()._new_queue_store(name, visibility_timeout)

    def _answer(self, query: Query, call: RecordedCall) -> HttpResponse:
        if self.latency:
            time.sleep(self.latency)
        response = super()._answer(query, call)
        if self.latency_per_instance and query.action == "DescribeInstances":
            time.sleep(self.latency_per_instance * response.body.count(b"<instanceType>"))
        return response


class _LimitedFront(Front):
    def __init__(self, world: World, neighbours: Neighbours, buckets: TokenBuckets) -> None:
        super().__init__(world, neighbours)
        self._buckets = buckets

    def _answer_ec2(self, query: Query) -> HttpResponse:
        if not self._buckets.take(query):
            raise Ec2Error("RequestLimitExceeded")
        return super()._answer_ec2(query)


class _BareFront(Front):
    def answer(self, query: Query, call: RecordedCall) -> HttpResponse:
        if query.service != "ec2":
            return self._answer_other(query)
        with self._world.lock:
            return self._world.backend.pass_through(query.params)
