"""The endpoint: takes requests, records them and runs the hooks."""

import os
import time
import traceback
from collections.abc import Callable
from typing import Literal, Self

from cloudctl.sandbox.autoscaling import AutoScaling
from cloudctl.sandbox.ec2.answers import error_answer
from cloudctl.sandbox.ec2.backend import Backend
from cloudctl.sandbox.ec2.buckets import TokenBuckets
from cloudctl.sandbox.ec2.calls import Call, DropCall
from cloudctl.sandbox.ec2.errors import Ec2Error
from cloudctl.sandbox.ec2.fast_backend import FastBackend
from cloudctl.sandbox.ec2.front import Front
from cloudctl.sandbox.ec2.naming import ACCOUNT_ID, partition
from cloudctl.sandbox.ec2.neighbours import Neighbours
from cloudctl.sandbox.ec2.query import Query
from cloudctl.sandbox.ec2.world import World
from cloudctl.sandbox.loopback import HttpRequest, HttpResponse, serve_http
from cloudctl.sandbox.service_error import ServiceError
from cloudctl.sandbox.sqs import Sqs

BackendName = Literal["moto", "fast", "bare"]

_WRITES = ("CreateTags", "DeleteTags", "TerminateInstances")


class Ec2Server(World):
    """EC2, STS, SQS and Auto Scaling at one loopback URL.

    "bare" is moto with nothing in front: calls are recorded and the hooks run, but no rule or fault applies.
    """

    account_id = ACCOUNT_ID
    port: int

    def __init__(
        self,
        backend: BackendName = "moto",
        region: str = "us-east-1",
        latency: float = 0.0,
        token_buckets: bool = False,
    ) -> None:
        if backend == "bare" and token_buckets:
            raise ValueError("Bare moto has no token buckets.")
        super().__init__(_make_backend(backend, region), region)
        self.latency = latency
        # Added for each instance that a DescribeInstances call returns.
        self.latency_per_instance = 0.0
        # It sees each request first. What it answers is no call, and None leaves the request to EC2.
        self.side_door: Callable[[HttpRequest], HttpResponse | None] | None = None
        self._is_bare = backend == "bare"
        self._buckets = TokenBuckets() if token_buckets else None
        self.sqs = Sqs(lambda: self.url, partition(region), region, ACCOUNT_ID, on_moto=backend != "fast")
        self.autoscaling = AutoScaling(self._scale_in, self.lock)
        self._front = Front(self, self._buckets, Neighbours(self.sqs, self.autoscaling, self.faults))
        self._calls: list[Call] = []

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self) -> None:
        self._server = serve_http(self._serve)
        self.port = self._server.port

    def stop(self) -> None:
        self._server.stop()
        self.faults.clear()
        self.sqs.reset()

    def reset(self) -> None:
        """An empty world, no queues, no hooks, no faults, no calls and full buckets."""
        self.sqs.reset()
        self.autoscaling.reset()
        super().reset()
        self.clear_calls()
        if self._buckets:
            self._buckets.refill()

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    def environment(self) -> dict[str, str]:
        """Variables that point an AWS client here, and away from real credentials and instance metadata."""
        return {
            "AWS_ACCESS_KEY_ID": "sandbox",
            "AWS_SECRET_ACCESS_KEY": "sandbox",
            "AWS_REGION": self.region,
            "AWS_DEFAULT_REGION": self.region,
            "AWS_ENDPOINT_URL": self.url,
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        }

    @property
    def calls(self) -> list[Call]:
        """Every call so far in order of arrival, other services' and failed ones included."""
        return self._calls.copy()

    def count(self, *actions: str) -> int:
        """The calls of these actions or, with none given, of every EC2 action."""
        return sum(call.action in actions if actions else call.service == "ec2" for call in self.calls)

    def writes(self) -> list[Call]:
        """The writes that were attempted, whether or not they succeeded."""
        return [call for call in self.calls if call.action in _WRITES and not call.dry_run]

    def clear_calls(self) -> None:
        self._calls.clear()

    def _scale_in(self, instance_id: str) -> None:
        if self.backend.instance(instance_id):
            self.set_state(instance_id, "terminated")

    def _serve(self, request: HttpRequest) -> HttpResponse | None:
        if self.side_door and (answered := self.side_door(request)):
            return answered
        arrived = time.time()
        query = Query(request, self.region)
        call = Call(
            query.action,
            query.named_ids,
            dict(query.tags),
            arrived,
            query.access_key,
            query.dry_run,
            query.service,
        )
        self._calls.append(call)
        try:
            if before := self.faults.before_call:
                before(call)
            response = self._answer(query, call)
            if self.latency_per_instance and query.action == "DescribeInstances":
                time.sleep(self.latency_per_instance * response.body.count(b"<instanceType>"))
            if after := self.faults.after_call:
                after(call)
        except DropCall:
            call.error = "Dropped"
            return None
        return response

    def _answer(self, query: Query, call: Call) -> HttpResponse:
        if self.latency:
            time.sleep(self.latency)
        try:
            if query.service == "ec2":
                self.autoscaling.step()
            return self._front.answer_bare(query) if self._is_bare else self._front.answer(query, call)
        except ServiceError as error:
            failure = error
        except Exception as error:
            traceback.print_exc()
            failure = Ec2Error("InternalError", f"The sandbox failed: {error!r}")
        call.error = failure.code
        return error_answer(failure, query.service)


def _make_backend(name: BackendName, region: str) -> Backend:
    if name == "fast":
        return FastBackend(region)
    if name not in ("moto", "bare"):
        raise ValueError(f"No such backend: {name}. Choose moto, fast or bare.")
    from cloudctl.sandbox.ec2.moto_backend import MotoBackend  # importing moto takes seconds

    return MotoBackend(region, corrected=name == "moto")
