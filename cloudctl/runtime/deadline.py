"""Limits the total time of an HTTP answer.

urllib3 limits only each read, so an answer that keeps trickling in would never time out.
"""

import http.client
import io
import math
import socket
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any


@dataclass
class _Deadline:
    at: float


_deadline = ContextVar[_Deadline | None]("deadline", default=None)


@contextmanager
def answer_within(seconds: float) -> Iterator[None]:
    """Each request that this thread starts inside the block must be read in full by the deadline."""
    token = _deadline.set(_Deadline(time.monotonic() + seconds))
    try:
        yield
    finally:
        _deadline.reset(token)


def extend_deadline(seconds: float) -> None:
    """For time in which the answer was waiting for us, and not we for the answer."""
    if deadline := _deadline.get():
        deadline.at += seconds


def with_deadlines(pools: Mapping[str, Any]) -> dict[str, Any]:
    """Given urllib3's pool class for each scheme, returns classes that obey `answer_within`."""

    def bounded(pool: Any) -> Any:
        connection = type(
            pool.ConnectionCls.__name__, (pool.ConnectionCls,), {"response_class": DeadlineResponse}
        )
        return type(pool.__name__, (pool,), {"ConnectionCls": connection})

    return {scheme: bounded(pool) for scheme, pool in pools.items()}


class DeadlineResponse(http.client.HTTPResponse):
    def __init__(self, sock: socket.socket, *arguments: Any, **options: Any) -> None:
        super().__init__(sock, *arguments, **options)
        if (deadline := _deadline.get()) and deadline.at < math.inf:
            self.fp = io.BufferedReader(_Reader(self.fp.detach(), sock, deadline))


class _Reader(io.RawIOBase):
    def __init__(self, raw: io.RawIOBase, sock: socket.socket, deadline: _Deadline) -> None:
        self._raw, self._socket, self._deadline = raw, sock, deadline
        self._silence_limit = sock.gettimeout() or math.inf

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int | None:
        if (left := self._deadline.at - time.monotonic()) <= 0:
            raise TimeoutError("the answer took too long")
        self._socket.settimeout(min(left, self._silence_limit))
        return self._raw.readinto(buffer)

    def close(self) -> None:
        self._raw.close()
        super().close()
