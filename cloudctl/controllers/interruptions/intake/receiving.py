"""The sources that receive messages from SQS, and delete those that have been dealt with."""

import queue
import threading
from collections.abc import Callable
from contextlib import suppress

import structlog
from prometheus_client import Gauge

from cloudctl.aws.sqs import BATCH_LIMIT, Message, Sqs
from cloudctl.controllers.interruptions.intake.inbox import Inbox
from cloudctl.model.errors import ApiError, WriteRefused
from cloudctl.model.notes import Notes
from cloudctl.model.problem import Problem, ProblemKind
from cloudctl.runtime.backoff import Backoff
from cloudctl.runtime.clock import Clock
from cloudctl.runtime.sources import Source
from cloudctl.runtime.threads import chunks, heartbeat, in_parallel, sleep_or_stop

log = structlog.get_logger(controller="interruptions")

RECEIVERS = 6
# Well within the 20 s for which an answer may be silent.
LONG_POLL = 15
# A message that a dying leader has received is hidden from its successor for this long.
VISIBILITY = 10
# A poll that is answered sooner than this has found messages waiting, so there may be more.
AT_ONCE = 0.2
# Each second without the queue is a second of a Spot warning, so the backoff stays short.
BACKOFF = Backoff(first=0.25, limit=5.0)
# With no message to delete, no call would clear a failed delete. So it is reported only this long.
DELETE_FAILURE_MEMORY = 60.0
# A delete takes as much CPU as a cordon, so in a burst messages gather for this long and fill its ten places.
GATHER = 0.25


class QueueHealth:
    """Kept apart from EC2's, so that neither hides the other."""

    def __init__(self, gauge: Gauge) -> None:
        self._gauge = gauge
        self._lock = threading.Lock()
        self._problems: dict[str, str] = {}
        self._is_closed = False

    def note(self, verb: str, problem: object = None) -> None:
        with self._lock:
            before = self._problems.pop(verb, None)
            if problem and not self._is_closed:
                self._problems[verb] = f"cannot {verb} messages: {problem}"
            if not self._is_closed:
                self._gauge.set(bool(self._problems))
        if problem and not before:
            log.warning(f"cannot {verb} messages; will try again", error=str(problem))
        elif before and not problem:
            log.info(f"can {verb} messages again")

    def forget(self) -> None:
        with self._lock:
            self._problems.clear()
            if not self._is_closed:
                self._gauge.set(0)

    def problems(self) -> list[Problem]:
        with self._lock:
            return [Problem(ProblemKind.QUEUE, text, verb) for verb, text in self._problems.items()]

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            self._gauge.set(0)


class Receiver(Source):
    """The first receiver always polls. The others join in while `backlog` is set."""

    name = "receiver"

    def __init__(
        self,
        sqs: Sqs,
        inbox: Inbox,
        on_messages: Callable[[list[Message]], None],
        health: QueueHealth,
        backlog: threading.Event,
        clock: Clock,
        is_first: bool,
    ) -> None:
        self._sqs = sqs
        self._inbox = inbox
        self._on_messages = on_messages
        self._health = health
        self._backlog = backlog
        self._clock = clock
        self._is_first = is_first

    def run(self, stop: threading.Event) -> None:
        failures = 0
        while not stop.is_set():
            heartbeat()
            if not (self._is_first or self._backlog.wait(30.0)) or stop.is_set():
                continue
            if self._inbox.is_full or self.step(LONG_POLL if self._is_first else 1) is None:
                sleep_or_stop(stop, BACKOFF.jittered(failures) if self._health.problems() else 0.5)
                failures += 1
            else:
                failures = 0

    def step(self, wait: int) -> int | None:
        """One poll. Returns how many messages came, or None if it could not be made."""
        started, messages = self._clock.monotonic(), None
        try:
            messages = self._sqs.receive(wait, VISIBILITY)
            self._health.note("receive")
        except WriteRefused:
            # A dry run, `pause --all`, a former leader or a controller that is off must not hide messages.
            # With no calls, nothing would clear an earlier failure.
            self._health.forget()
        except ApiError as error:
            self._health.note("receive", error)
        if not messages:
            self._backlog.clear()
            return None if messages is None else 0
        if len(messages) > 1 or self._clock.monotonic() - started < AT_ONCE:
            self._backlog.set()
        self._on_messages(messages)
        return len(messages)

    def stop(self) -> None:
        self._backlog.set()  # so that the waiting receivers end


class Deleter(Source):
    """A message whose delete fails comes again, and is then a duplicate. So no delete is repeated."""

    name = "deleter"

    def __init__(self, sqs: Sqs, inbox: Inbox, health: QueueHealth, clock: Clock) -> None:
        self._sqs = sqs
        self._finished = inbox.finished
        self._health = health
        self._clock = clock
        self._tried_at = clock.monotonic()

    def run(self, stop: threading.Event) -> None:
        while not stop.is_set():
            heartbeat()
            self.step(timeout=1.0)
            stop.wait(GATHER)

    def step(self, timeout: float = 0.0) -> int:
        messages: list[Message] = []
        with suppress(queue.Empty):
            messages.append(self._finished.get(timeout=timeout))
            while True:
                messages.append(self._finished.get_nowait())
        if messages:
            problems = list(in_parallel(self._delete, chunks(messages, BATCH_LIMIT), width=4))
            self._health.note("delete", next(filter(None, problems), None))
            self._tried_at = self._clock.monotonic()
        elif self._clock.monotonic() > self._tried_at + DELETE_FAILURE_MEMORY:
            self._health.note("delete")
        return len(messages)

    def _delete(self, messages: list[Message]) -> str:
        try:
            return self._sqs.delete(messages)
        except WriteRefused:
            return ""
        except ApiError as error:
            return str(error)

    def notes(self) -> Notes:
        return Notes(problems=self._health.problems())

    def stop(self) -> None:
        self._health.close()
