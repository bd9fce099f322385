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
# Hooks with no Node can stay in hand for long, so they get only this much of that room.
NODELESS_CAPACITY = 1_000
# How many warnings for instances with no Node are remembered, in case one registers in time.
UNMATCHED_KEPT = 2_000


class PendingNotice(NamedTuple):
    notice: Notice
    message: Message | None  # None if it has been deleted already
    received: float  # by the API server's clock
    # A Node of ours names the instance or has named it, or its tags show that it is the cluster's.
    is_ours: bool = False

    @property
    def key(self) -> object:
        return self.message.id if self.message else (self.notice.kind, self.notice.hook)

    @property
    def is_strangers_hook(self) -> bool:
        return self.notice.hook is not None and not self.is_ours


class Inbox:
    """The receivers, the informer, the workers and the heartbeats share it."""

    def __init__(self, counter: Counter) -> None:
        self._counter = counter
        self._lock = threading.Lock()
        self._held: dict[str, dict[object, PendingNotice]] = {}  # by instance ID, and then by key
        self._count = self._nodeless = 0
        self._unmatched: dict[str, PendingNotice] = {}
        # Messages that have been dealt with, and may be deleted.
        self.finished: queue.SimpleQueue[Message] = queue.SimpleQueue()

    @property
    def is_full(self) -> bool:
        return self._count >= CAPACITY

    @property
    def has_room_for_nodeless(self) -> bool:
        return self._nodeless < NODELESS_CAPACITY

    def put(self, pending: PendingNotice) -> None:
        with self._lock:
            self._replace(pending, pending)

    def renew(self, instance_id: str, message: Message) -> bool:
        """True if the message is in hand already. Only its latest receipt deletes it, so that is kept."""
        with self._lock:
            if earlier := self._held.get(instance_id, {}).get(message.id):
                self._replace(earlier, earlier._replace(message=message))
            return earlier is not None

    def mark_ours(self, instance_id: str) -> None:
        with self._lock:
            for each in list(self._held.get(instance_id, {}).values()):
                self._replace(each, each._replace(is_ours=True))

    def of(self, instance_id: str) -> list[PendingNotice]:
        with self._lock:
            return list(self._held.get(instance_id, {}).values())

    def all(self) -> list[PendingNotice]:
        with self._lock:
            return [each for held in self._held.values() for each in held.values()]

    def settle(self, settled: Iterable[tuple[PendingNotice, Fate]]) -> None:
        """A deferred notice stays in hand, though its message goes."""
        for pending, fate in settled:
            notice = pending.notice
            with self._lock:
                latest = self._replace(pending, None)
                if fate == "deferred":
                    waiting = pending._replace(message=None)
                    self._replace(waiting, waiting)
                if fate == "not_ours" and notice.deadline and pending.message:
                    self._unmatched[notice.instance_id] = pending._replace(message=None)
                    if len(self._unmatched) > UNMATCHED_KEPT:
                        del self._unmatched[next(iter(self._unmatched))]
            if latest and latest.message:
                self.finish(latest.message, notice.kind, fate, instance=notice.instance_id)

    def finish(self, message: Message, kind: Kind, fate: Fate, **details: object) -> None:
        self._counter.labels(kind, fate).inc()
        # Every cluster's queue gets the whole account's notices, so most discards are normal.
        say = log.warning if fate == "invalid" else log.info if fate in ("expired", "left") else log.debug
        say("message taken from the queue", kind=kind, outcome=fate, messageId=message.id, **details)
        self.finished.put(message)

    def recall(self, instance_id: str) -> bool:
        """Takes up again a warning that came before its Node. True if the instance has notices in hand."""
        with self._lock:
            if pending := self._unmatched.pop(instance_id, None):
                self._replace(pending, pending)
            return instance_id in self._held

    def _replace(self, like: PendingNotice, new: PendingNotice | None) -> PendingNotice | None:
        """Returns what was held under that one's key."""
        held = self._held.setdefault(like.notice.instance_id, {})
        old = held.get(like.key)
        if new:
            held[like.key] = new
        else:
            held.pop(like.key, None)
        if not held:
            del self._held[like.notice.instance_id]
        self._count += bool(new) - bool(old)
        self._nodeless += bool(new and new.is_strangers_hook) - bool(old and old.is_strangers_hook)
        return old
