"""Lists and watches one kind of object, for an informer."""

import random
import select
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Generic, Protocol, TypeVar

import msgspec
import urllib3

from cloudctl.kube.decoding import Wire, decode, pages
from cloudctl.kube.transport import ApiStatus, Transport
from cloudctl.model.errors import Unavailable
from cloudctl.runtime.cache import R
from cloudctl.runtime.informer import RecordPage, WatchEvent
from cloudctl.runtime.threads import one_ahead

R_co = TypeVar("R_co", covariant=True)

# The server is asked to end each watch well within this, so a longer silence means a dead connection.
SILENCE_LIMIT = 75.0
# Waking for each event of a busy watch costs more than the event does. So once a watch has worked off a
# backlog, it lets events gather for this long.
GATHER = 0.05
PROBE_LIMIT = 5.0


class _WireEvent(Wire):
    type: str
    object: msgspec.Raw


class _HasResourceVersion(Protocol):
    """The part of an object's metadata that a watch needs: the position to resume from."""

    @property
    def resource_version(self) -> str: ...


class WireObject(Protocol[R_co]):
    """An object as the API server sends it, in a type that msgspec can decode.

    A bookmark is decoded as this type too and has only a resourceVersion, so every other field needs a
    default. `slim` gives the record that is cached. It must not raise, or one bad object would stop the
    informer.
    """

    @property
    def metadata(self) -> _HasResourceVersion: ...
    def slim(self) -> R_co: ...


class KubeListWatch(Generic[R]):
    def __init__(
        self, transport: Transport, path: str, wire: type[WireObject[R]], silence_limit: float = SILENCE_LIMIT
    ) -> None:
        self._path = path
        self._wire = wire
        self._transport = transport
        self._silence_limit = silence_limit
        self._response: urllib3.BaseHTTPResponse | None = None
        self._interrupted = False

    def list(self) -> Iterator[RecordPage[R]]:
        # The server takes longer to encode a page than we take to read it, so it is kept busy meanwhile.
        for page in one_ahead(pages(self._transport, self._path, self._wire)):
            records = [each.slim() for each in page.items or ()]
            yield RecordPage(records, page.metadata.resource_version)

    def watch(self, position: str) -> Iterator[WatchEvent[R]]:
        query = {
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": position,
            "timeoutSeconds": str(max(1, int(self._silence_limit * random.uniform(0.6, 0.8)))),
        }
        with self._transport.open(
            "GET", self._path, query=query, timeout=self._silence_limit
        ) as self._response:
            if self._interrupted:
                return
            yield WatchEvent("bookmark", None, position)
            yield from map(self._event_of, _lines(self._response))

    def _event_of(self, line: bytes) -> WatchEvent[R]:
        event = decode(line, _WireEvent)
        if event.type == "ERROR":
            raise decode(event.object, ApiStatus).as_error()
        sent = decode(event.object, self._wire)
        reached = sent.metadata.resource_version
        if event.type == "BOOKMARK":
            return WatchEvent("bookmark", None, reached)
        return WatchEvent("delete" if event.type == "DELETED" else "put", sent.slim(), reached)

    def probe(self, position: str) -> str:
        query = {"watch": "true", "resourceVersion": position, "timeoutSeconds": "1"}
        events = self._transport.send("GET", self._path, query=query, timeout=PROBE_LIMIT).splitlines()
        return self._event_of(events[-1]).position if events else position

    def interrupt(self) -> None:
        self._interrupted = True
        if self._response is not None:
            with suppress(ValueError, RuntimeError, OSError):  # it has already ended
                self._response.shutdown()


def _lines(response: urllib3.BaseHTTPResponse) -> Iterator[bytes]:
    unfinished, was_behind, socket = b"", False, select.poll()
    socket.register(response.fileno(), select.POLLIN)
    # The API server sends chunks, which are far cheaper to read whole. A proxy may pass on a plain stream.
    for data in response.read_chunked() if response.chunked else iter(response.read1, b""):
        *whole, unfinished = (unfinished + data).split(b"\n")
        yield from filter(None, whole)
        if socket.poll(0):
            was_behind = True
        elif was_behind and not unfinished:
            was_behind = False
            time.sleep(GATHER)
    if unfinished:
        raise Unavailable("the watch was cut off in the middle of an event")
