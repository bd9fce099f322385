"""Requests to the API server: raw bytes, a bound on every wait, and our own errors."""

import io
import json
import math
import re
import shutil
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlencode

import msgspec
import urllib3

from cloudctl.kube.client import Client
from cloudctl.kube.credentials import ClusterRef
from cloudctl.kube.server_clock import ServerClock
from cloudctl.model import errors
from cloudctl.runtime.backoff import retry_transient
from cloudctl.runtime.clock import Clock
from cloudctl.runtime.deadline import answer_within
from cloudctl.runtime.gate import WriteGate
from cloudctl.runtime.threads import heartbeat

CONNECT_TIMEOUT = 5.0
READ_TIMEOUT = 30.0
# The API server itself gives up on a request after a minute.
REQUEST_TIMEOUT = 70.0
# The API server's own flow control never asks for a longer wait than this.
RETRY_AFTER_LIMIT = 32.0
# Credentials are read again after a 401, but not for every request of a burst.
RECONNECT_INTERVAL = 5.0

JSON = "application/json"
MERGE_PATCH = "application/merge-patch+json"
STRATEGIC_PATCH = "application/strategic-merge-patch+json"

_ERRORS: dict[int, type[errors.ApiError]] = {
    400: errors.Invalid,
    401: errors.Unauthenticated,
    403: errors.Denied,
    404: errors.NotFound,
    409: errors.Conflict,
    410: errors.Expired,
    413: errors.Invalid,
    422: errors.Invalid,
    429: errors.Throttled,
}


class _Cause(msgspec.Struct):
    reason: str = ""
    message: str = ""


class _Details(msgspec.Struct):
    causes: tuple[_Cause, ...] = ()


class ApiStatus(msgspec.Struct):
    code: int = 0
    message: str = ""
    details: _Details | None = None

    @property
    def full_message(self) -> str:
        """Only the cause of a refused eviction names the budget."""
        causes = self.details.causes if self.details else ()
        return " ".join(
            (self.message, *(each.message for each in causes if each.reason == "DisruptionBudget"))
        )

    def as_error(self) -> errors.ApiError:
        kind = _ERRORS.get(self.code, errors.Unavailable)
        if self.code == 422 and "metadata.uid" in self.message:
            kind = errors.Conflict  # a patch for an object that has been replaced
        elif "Too large resource version" in self.message:
            kind = errors.Expired  # etcd was restored from a backup
        elif self.code == 401:
            self.message += ": check the credentials, and the exec plugin if the kubeconfig has one"
        return kind(f"the API server answered {self.code}: {self.message}", code=str(self.code))


class Transport:
    """The constructor only reads the kubeconfig. An exec plugin runs at the first request."""

    def __init__(self, cluster: ClusterRef, clock: Clock) -> None:
        self.cluster = cluster
        # Once it is set, no request waits out a Retry-After or a hanging exec plugin.
        self.stopping = threading.Event()
        self.server_clock = ServerClock(clock)
        self._clock = clock
        self._lock = threading.Lock()
        self._held_until = -math.inf
        self._client = self._connect()
        self._connected_at = clock.monotonic()
        self.host = self._client.host

    def server_now(self) -> float:
        """Seconds since the epoch by the API server's clock, or by ours until it has answered."""
        return self.server_clock.now()

    def clock_skew(self) -> float:
        """How far our clock is ahead of the API server's."""
        return self._clock.now() - self.server_now()

    def is_held(self) -> bool:
        """Whether the API server has asked us to wait."""
        return self._clock.monotonic() < self._held_until

    def get(self, path: str, query: Mapping[str, str] | None = None) -> bytes:
        return retry_transient(lambda: self.send("GET", path, query=query), self._clock)

    def send(self, method: str, path: str, *, timeout: float = REQUEST_TIMEOUT, **options: Any) -> bytes:
        """One attempt, with the options of `open`. Here `timeout` is for the whole answer."""
        with self.open(
            method, path, timeout=min(READ_TIMEOUT, timeout), whole=timeout, **options
        ) as response:
            # `response.data` would hold a page of Nodes twice: in chunks, and joined.
            shutil.copyfileobj(response, answer := io.BytesIO())
            return answer.getvalue()

    @contextmanager
    def open(
        self,
        method: str,
        path: str,
        *,
        query: Mapping[str, str] | None = None,
        body: object = None,
        content_type: str = JSON,
        timeout: float = READ_TIMEOUT,
        whole: float = math.inf,
        gate: WriteGate | None = None,
        paced: bool = True,
    ) -> Iterator[urllib3.BaseHTTPResponse]:
        """Sends one request. `timeout` limits each silence, and `whole` the entire answer.

        Network errors are raised as Unavailable, including those that come while the caller reads.

        After a 429, `paced` requests wait for its Retry-After. The others neither wait nor cause a wait.
        """
        assert method == "GET" or gate is not None, "every write passes a gate"
        heartbeat()
        if paced:
            self._wait_while_held(gate)
        client = self._client
        pool, headers = client.prepare()
        headers.update({"Accept": JSON, "Content-Type": content_type})
        # The Lease may have been lost while we waited for a Retry-After or for credentials, so the gate is
        # checked last.
        if gate:
            gate()
        response, sent_at = None, self._clock.monotonic()
        try:
            with answer_within(whole):
                response = pool.urlopen(
                    method,
                    client.host + path + (f"?{urlencode(query)}" if query else ""),
                    body=None if body is None else json.dumps(body),
                    headers=headers,
                    timeout=urllib3.Timeout(connect=min(CONNECT_TIMEOUT, timeout), read=timeout),
                    redirect=False,
                    preload_content=False,
                )
            if response.status >= 300:
                raise self._refusal(path, response, paced)
            # A refusal may come from a proxy, which has its own clock. So only a success's Date is used.
            self.server_clock.observe(response.headers.get("Date", ""), sent_at)
            yield response
        except (urllib3.exceptions.HTTPError, OSError) as error:
            # Whatever silenced one connection has probably silenced the idle ones too.
            pool.clear()
            raise errors.Unavailable(
                f"cannot reach the API server at {self.host}: {_cause(error)}"
            ) from error
        finally:
            if response is not None:
                response.close()
                response.release_conn()

    def _wait_while_held(self, gate: WriteGate | None) -> None:
        # Other threads' 429s can prolong the hold, so one request's wait has its own bound.
        latest = self._clock.monotonic() + RETRY_AFTER_LIMIT
        while (left := min(self._held_until, latest) - self._clock.monotonic()) > 0:
            if self.stopping.is_set():
                raise errors.Throttled("the API server asked us to wait, and this process is stopping")
            self._clock.sleep(min(left, 0.25))
            heartbeat()
            if gate:
                gate()

    def _refusal(self, path: str, response: urllib3.BaseHTTPResponse, paced: bool) -> errors.ApiError:
        if response.status == 401:
            self._reconnect()
        try:
            message, is_status = msgspec.json.decode(response.data, type=ApiStatus).full_message, True
        except msgspec.DecodeError:
            message, is_status = response.data[:200].decode(errors="replace"), False
        # A 429 for an eviction can have two causes. A budget or a webhook answers with a Status, which
        # concerns one pod. Flow control answers in plain text, which concerns every request.
        is_about_one_pod = is_status and path.endswith("/eviction")
        asked = response.headers.get("Retry-After")
        if response.status == 429 and asked and paced and not is_about_one_pod:
            seconds = min(float(asked) if asked.isdecimal() else 1.0, RETRY_AFTER_LIMIT)
            with self._lock:
                self._held_until = max(self._held_until, self._clock.monotonic() + seconds)
        return ApiStatus(response.status, message).as_error()

    def _connect(self) -> Client:
        return Client(self.cluster, self._clock, lambda: self.stopping.is_set())

    def _reconnect(self) -> None:
        with self._lock:
            if self._clock.monotonic() - self._connected_at >= RECONNECT_INTERVAL:
                self._connected_at = self._clock.monotonic()
                try:
                    self._client = self._connect()
                except errors.ConfigError as error:
                    raise errors.Unauthenticated(str(error)) from error
                self.host = self._client.host


def _cause(error: Exception) -> str:
    text = getattr(error, "reason", None) or error
    return " ".join(re.sub(r"\w*Connection(Pool)?\(.*?\): |<\w+\..*?>[:,] ", "", str(text)).split())
