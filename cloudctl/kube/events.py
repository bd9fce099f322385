"""Events about Nodes and claims. They are sent from other threads, so that no decision waits for one."""

import hashlib
import queue
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

import structlog

from cloudctl.kube.decoding import Wire, items
from cloudctl.kube.transport import Transport
from cloudctl.model.errors import ApiError, Conflict, WriteRefused
from cloudctl.model.node import Node
from cloudctl.model.storage import Claim
from cloudctl.model.text import printable
from cloudctl.model.timestamps import format_time
from cloudctl.runtime.backoff import retry_transient
from cloudctl.runtime.cache import Cache
from cloudctl.runtime.clock import Clock
from cloudctl.runtime.gate import WriteGate
from cloudctl.runtime.informer import Informer
from cloudctl.runtime.memory import drop_frames
from cloudctl.runtime.threads import heartbeat

log = structlog.get_logger()

DELETING_NODE = "DeletingNode"
BACKLOG_LIMIT = 10_000
MESSAGE_LIMIT = 1024
# A kubelet or a tenant can keep changing labels, and that must not grow our memory.
REMEMBERED_PER_OBJECT = 256

Subject = Node | Claim


def _events_path(subject_name: str) -> str:
    """A Node has no namespace, so its Events go in `default`."""
    return f"/api/v1/namespaces/{quote(subject_name.rpartition('/')[0], safe='') or 'default'}/events"


@dataclass(frozen=True)
class _Pending:
    name: str
    subject: Subject
    reason: str
    message: str
    warning: bool
    at: float


class EventRecorder:
    """Says each thing once. An Event's name comes from its content, so a restart does not repeat it."""

    def __init__(
        self, transport: Transport, gate: WriteGate, component: str, clock: Clock, on_lost: Callable[[], None]
    ) -> None:
        self._caches: dict[str, Cache[Any]] = {}  # by kind
        self._transport = transport
        self._gate = gate
        self._component = component
        self._clock = clock
        self._on_lost = on_lost
        self._lock = threading.Lock()
        self._said: dict[str, dict[str, None]] = {}  # by UID, oldest first
        self._backlog: queue.SimpleQueue[_Pending | None] = queue.SimpleQueue()

    def follow(self, kind: str, informer: Informer[Any]) -> None:
        """Call it before recording Events on a kind, so that a deleted object's are forgotten."""
        self._caches[kind] = informer.cache
        informer.subscribe(self._on_change)

    def record(
        self, subject: Subject, reason: str, message: str, *, warning: bool = False, occasion: str = ""
    ) -> bool:
        """False if it has been said. `occasion` tells apart things that truly happen twice."""
        content = "\0".join((self._component, subject.uid, reason, message, occasion))
        prefix = subject.name.rpartition("/")[2][:200].rstrip(".-")
        name = f"{prefix}.{hashlib.sha256(content.encode()).hexdigest()[:16]}"
        with self._lock:
            said = self._said.setdefault(subject.uid, {})
            if name in said:
                return False
            said[name] = None
            if len(said) > REMEMBERED_PER_OBJECT:
                del said[next(iter(said))]
            cached = self._caches[subject.kind].get(subject.name)
            if cached is None or cached.uid != subject.uid:
                # Its deletion has been reported already, so nothing else would remove this entry.
                del self._said[subject.uid]
        if self._backlog.qsize() < BACKLOG_LIMIT:
            shown = printable(message[:MESSAGE_LIMIT])[:MESSAGE_LIMIT]
            self._backlog.put(_Pending(name, subject, reason, shown, warning, self._transport.server_now()))
        else:
            self._on_lost()
        return True

    def _on_change(self, old: Subject | None, new: Subject | None) -> None:
        if old and new is None:
            with self._lock:
                self._said.pop(old.uid, None)

    def run(self) -> None:
        """Sends until `close`, and what was recorded before it."""
        while self.step(timeout=30.0):
            heartbeat()

    def close(self) -> None:
        self._backlog.put(None)

    def pending(self) -> int:
        return self._backlog.qsize()

    def step(self, timeout: float = 0.0) -> bool:
        try:
            event = self._backlog.get(timeout=timeout)
        except queue.Empty:
            return True
        if event is not None:
            self._send(event)
        return event is not None

    def _send(self, event: _Pending) -> None:
        namespace, _, name = event.subject.name.rpartition("/")
        path = _events_path(event.subject.name)
        body = {
            "metadata": {"name": event.name},
            "involvedObject": {
                "apiVersion": "v1",
                "kind": event.subject.kind,
                "namespace": namespace,
                "name": name,
                "uid": event.subject.uid,
            },
            "reason": event.reason,
            "message": event.message,
            "type": "Warning" if event.warning else "Normal",
            "source": {"component": self._component},
            "firstTimestamp": format_time(event.at),
            "lastTimestamp": format_time(event.at),
            "count": 1,
        }
        try:
            retry_transient(
                lambda: self._transport.send("POST", path, body=body, gate=self._gate), self._clock
            )
        except (Conflict, WriteRefused) as error:
            # An earlier leader has said it, or it is not ours to say.
            drop_frames(error)
        except ApiError as error:
            drop_frames(error)
            self._on_lost()
            log.warning(
                "an Event was lost", **log_fields(event.subject), reason=event.reason, error=str(error)
            )


def log_fields(subject: Subject) -> dict[str, str]:
    return {"node" if isinstance(subject, Node) else "claim": subject.name}


class Reporter:
    """Says a thing once, as an Event and in a controller's log, where the Event's reason is the message."""

    def __init__(self, events: EventRecorder, controller: str) -> None:
        self._events = events
        self._log = structlog.get_logger(controller=controller)

    def say(
        self, node: Node, reason: str, message: str, *, warning: bool = False, occasion: str = ""
    ) -> None:
        if self._events.record(node, reason, message, warning=warning, occasion=occasion):
            (self._log.warning if warning else self._log.info)(reason, node=node.name, detail=message)


class _Source(Wire):
    component: str = ""


class _Involved(Wire):
    uid: str = ""


class Event(Wire):
    involved_object: _Involved | None = None
    reason: str = ""
    message: str = ""
    type: str = ""
    source: _Source | None = None
    reporting_component: str = ""
    last_timestamp: str | None = None
    event_time: str | None = None

    @property
    def time(self) -> str:
        return self.last_timestamp or self.event_time or ""

    def is_of_another(self, subject: Subject) -> bool:
        """Whether it is about an earlier object of the same name. A kubelet gives the name as the UID."""
        return self.involved_object is not None and self.involved_object.uid not in (
            "",
            subject.uid,
            subject.name,
        )

    @property
    def component(self) -> str:
        return (self.source and self.source.component) or self.reporting_component


def events_about(transport: Transport, kind: str, *, name: str = "", reason: str = "") -> list[Event]:
    """Oldest first. A namespaced object's name is NAMESPACE/NAME."""
    terms = {"involvedObject.kind": kind, "involvedObject.name": name.rpartition("/")[2], "reason": reason}
    selector = ",".join(f"{field}={_escaped(value)}" for field, value in terms.items() if value)
    return sorted(
        items(transport, _events_path(name), Event, {"fieldSelector": selector}), key=lambda event: event.time
    )


def _escaped(value: str) -> str:
    return value.replace("\\", "\\\\").replace(",", "\\,").replace("=", "\\=")
