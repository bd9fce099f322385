"""The endpoint: takes requests, records them and runs the hooks."""

import os
import time
import traceback
from collections.abc import Callable
from functools import partial
from typing import Self

from cloudctl.sandbox.autoscaling import AutoScalingService
from cloudctl.sandbox.autoscaling.protocol import group_arn
from cloudctl.sandbox.ec2.answers import error_answer
from cloudctl.sandbox.ec2.backend import Backend
from cloudctl.sandbox.ec2.calls import DropCall, RecordedCall
from cloudctl.sandbox.ec2.errors import Ec2Error
from cloudctl.sandbox.ec2.front import Front
from cloudctl.sandbox.ec2.naming import ACCOUNT_ID, partition
from cloudctl.sandbox.ec2.neighbours import Neighbours
from cloudctl.sandbox.ec2.query import Query
from cloudctl.sandbox.ec2.world import World
from cloudctl.sandbox.loopback import HttpRequest, HttpResponse, serve_http
from cloudctl.sandbox.service_error import ServiceError
from cloudctl.sandbox.sqs import SqsService
from cloudctl.sandbox.sqs.store import Store


class Ec2Server(World):
    """EC2, STS, SQS and Auto Scaling at one loopback URL."""

    account_id = ACCOUNT_ID
    port: int

    def __init__(self, region: str = "us-east-1") -> None:
        super().__init__(self._new_backend(region), region)
        # It sees each request first. What it answers is no call, and None leaves the request to EC2.
        self.side_door: Callable[[HttpRequest], HttpResponse | None] | None = None
        self.sqs = SqsService(lambda: self.url, partition(region), region, ACCOUNT_ID, self._new_queue_store)
        self.autoscaling = AutoScalingService(self, partial(group_arn, partition(region), region, ACCOUNT_ID))
        self._neighbours = Neighbours(self.sqs, self.autoscaling, self.faults)
        self._front = Front(self, self._neighbours)
        self._calls: list[RecordedCall] = []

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
    def calls(self) -> list[RecordedCall]:
        """Every call so far in order of arrival, other services' and failed ones included."""
        return self._calls.copy()

    def count(self, *actions: str) -> int:
        """The calls of these actions or, with none given, of every EC2 action."""
        return sum(call.action in actions if actions else call.service == "ec2" for call in self.calls)

    def _new_backend(self, region: str) -> Backend:
        from cloudctl.sandbox.ec2.moto_backend import MotoBackend  # importing moto takes seconds

        return MotoBackend(region)

    def _new_queue_store(self, name: str, visibility_timeout: int) -> Store:
        from cloudctl.sandbox.sqs.moto_store import MotoStore

        return MotoStore.create(ACCOUNT_ID, self.region, name, visibility_timeout)

    def _serve(self, request: HttpRequest) -> HttpResponse | None:
        if self.side_door and (answered := self.side_door(request)):
            return answered
        arrived = time.time()
        query = Query(request, self.region)
        call = RecordedCall(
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
            if after := self.faults.after_call:
                after(call)
        except DropCall:
            call.error = "Dropped"
            return None
        return response

    def _answer(self, query: Query, call: RecordedCall) -> HttpResponse:
        try:
            if query.service in ("ec2", "autoscaling"):
                self.autoscaling.step()
            return self._front.answer(query, call)
        except ServiceError as error:
            failure = error
        except Exception as error:
            traceback.print_exc()
            failure = Ec2Error("InternalError", f"The sandbox failed: {error!r}")
        call.error = failure.code
        return error_answer(failure, query.service)
