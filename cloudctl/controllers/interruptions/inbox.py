"""The notices that have been received, and are not yet on a Node."""

import queue
import threading
from collections.abc import Iterable
from typing import NamedTuple

import structlog
from prometheus_client import Counter

from cloudctl.aws.sqs import Message
from cloudctl.controllers.interruptions.notice import Fate, Kind, Notice

log = structlog.get_logger(controller="interruptions")

# With this many in hand no more are received. They are safe in the queue.
CAPACITY = 10_000
# How many warnings for instances with no Node are remembered, in case one registers in time.
UNMATCHED_KEPT = 2_000


class PendingNotice(NamedTuple):
    notice: Notice
    message: Message | None  # None if it has been deleted already


class Inbox:
    """The receivers, the informer and the workers share it."""

    def __init__(self, counter: Counter) -> None:
        self._counter = counter
        self._lock = threading.Lock()
        self._held: dict[
            str, dict[str | Notice, PendingNotice]
        ] = {}  # by instance ID, and then by any message's ID
        self._count = 0
        self._unmatched: dict[str, Notice] = {}
        # Messages that have been dealt with, and may be deleted.
        self.finished: queue.SimpleQueue[Message] = queue.SimpleQueue()

    @property
    def is_full(self) -> bool:
        return self._count >= CAPACITY

    def put(self, notice: Notice, message: Message | None) -> None:
        """A message that comes again replaces itself, since only its latest receipt deletes it."""
        with self._lock:
            held, key = self._held.setdefault(notice.instance_id, {}), message.id if message else notice
            self._count += key not in held
            held[key] = PendingNotice(notice, message)

    def of(self, instance_id: str) -> list[PendingNotice]:
        with self._lock:
            return list(self._held.get(instance_id, {}).values())

    def instance_ids(self) -> list[str]:
        with self._lock:
            return list(self._held)

    def settle(self, settled: Iterable[tuple[PendingNotice, Fate]]) -> None:
        for (notice, message), fate in settled:
            with self._lock:
                held = self._held.get(notice.instance_id, {})
                latest = held.pop(message.id if message else notice, None)
                self._count -= latest is not None
                if not held:
                    self._held.pop(notice.instance_id, None)
                if fate == "not_ours" and notice.deadline and message:
                    self._unmatched[notice.instance_id] = notice
                    if len(self._unmatched) > UNMATCHED_KEPT:
                        del self._unmatched[next(iter(self._unmatched))]
            if latest and latest.message:
                self.finish(latest.message, notice.kind, fate, instance=notice.instance_id)

    def finish(self, message: Message, kind: Kind, fate: Fate, **details: object) -> None:
        self._counter.labels(kind, fate).inc()
        # Every cluster's queue gets the whole account's notices, so most discards are normal.
        say = log.warning if fate == "invalid" else log.info if fate == "expired" else log.debug
        say("message taken from the queue", kind=kind, outcome=fate, messageId=message.id, **details)
        self.finished.put(message)

    def recall(self, instance_id: str) -> bool:
        """Takes up again a warning that came before its Node. True if the instance has notices in hand."""
        with self._lock:
            notice = self._unmatched.pop(instance_id, None)
        if notice:
            self.put(notice, None)
        return instance_id in self._held
