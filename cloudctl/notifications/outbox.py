"""The news that waits for each webhook. Only a webhook's own thread ever waits for it."""

import math
import threading
from collections.abc import Callable, Sequence
from itertools import islice

import structlog
from prometheus_client import Counter

from cloudctl.config.notifications import Webhook
from cloudctl.model.problem import Problem, ProblemKind
from cloudctl.model.timestamps import format_time
from cloudctl.notifications.messages import Sender
from cloudctl.notifications.news import DROPPED, News, ProblemChange, is_warning
from cloudctl.notifications.webhook import NotDelivered, post, read_url
from cloudctl.runtime.backoff import Backoff
from cloudctl.runtime.clock import Clock
from cloudctl.runtime.threads import sleep_or_stop
from cloudctl.state.history import Entry

log = structlog.get_logger()

POLL = 0.25
MAX_WAITING, MAX_MISSED = 1000, 200
# News waits this long for more. While more keeps coming, each message waits longer after the last.
LINGER = 4.0
SPACING = Backoff(first=5.0, limit=60.0)
WARNING_SPACING = 15.0
MAX_TRIES = 8
RETRY = Backoff(first=2.0, limit=60.0)
MAX_RETRY_AFTER = 300.0
LASTING_FAILURES = 3
# With no other news, only the word of what was dropped can show that a webhook works again.
DROPS_PERIOD = 300.0
URL_PERIOD = 10.0


class Outbox:
    def __init__(self, webhook: Webhook, clock: Clock, counter: Counter) -> None:
        self._webhook = webhook
        self._clock = clock
        self._counter = counter
        self._closed = threading.Event()
        self._lock = threading.Lock()
        self._sender = Sender("")
        self._waiting: list[News] = []
        self._waiting_since = self._sent_at = self._retry_at = self._url_read_at = -math.inf
        self._in_a_row = 0
        self._is_hurried = False
        self._dropped = 0  # of which the webhook has not heard
        self._missed: list[
            ProblemChange
        ] = []  # its last word of each problem, which goes with the next message
        # The message in hand: its news, how many drops it tells of, and how often it has failed.
        self._sending: list[News] = []
        self._sending_drops = self._tries = 0
        self._failure = self._url_problem = ""

    def put(self, news: Sequence[News], sender: Sender) -> None:
        wanted = [each for each in news if self._webhook.level == "info" or is_warning(each)]
        with self._lock:
            self._sender = sender
            if not self._waiting:
                self._waiting_since = self._clock.monotonic()
            self._waiting += wanted
            if (excess := len(self._waiting) - MAX_WAITING) > 0:
                by_worth = sorted(range(len(self._waiting)), key=lambda at: is_warning(self._waiting[at]))
                self._waiting = [self._waiting[at] for at in sorted(islice(by_worth, excess, None))]
                self._drop(excess)

    def run(self) -> None:
        while not sleep_or_stop(self._closed, POLL):
            self.step()

    def step(self) -> None:
        now = self._clock.monotonic()
        if now >= self._url_read_at + URL_PERIOD:
            self._url_read_at = now
            self._check_url()
        with self._lock:
            if now < self._retry_at or not (self._sending or self._take(now)):
                return
        try:
            post(self._webhook, self._sending, self._sender)
        except NotDelivered as error:
            self._note_failure(error)
        else:
            self._counter.labels("sent").inc()
            with self._lock:
                self._dropped -= self._sending_drops
                self._sending, self._failure, self._url_problem = [], "", ""

    def problems(self) -> list[Problem]:
        why, source = self._url_problem or self._failure, self._webhook.source
        text = f"cannot post to the webhook of {source}: {why}"
        return [Problem(ProblemKind.WEBHOOK, text, source)] if why else []

    def owes_a_problem(self) -> bool:
        """Whether word of a problem waits for a webhook that works."""
        with self._lock:
            news = (*self._sending, *self._waiting)
        return not self.problems() and any(isinstance(each, ProblemChange) for each in news)

    def hurry(self) -> bool:
        """What waits is sent at once. True while there is any."""
        with self._lock:
            self._is_hurried = True
            return bool(self._waiting or self._sending) and self._clock.monotonic() >= self._retry_at

    def close(self) -> None:
        self._closed.set()
        with self._lock:
            self._drop(len(self._waiting))
            self._waiting = []

    def _take(self, now: float) -> bool:
        spacing = SPACING.delay(self._in_a_row)
        if self._waiting:
            gap = min(spacing, WARNING_SPACING) if any(map(is_warning, self._waiting)) else spacing
            due = -math.inf if self._is_hurried else max(self._waiting_since + LINGER, self._sent_at + gap)
        else:
            due = self._sent_at + DROPS_PERIOD if self._dropped or self._missed else math.inf
        if now < due:
            return False
        self._in_a_row = self._in_a_row + 1 if self._waiting_since < self._sent_at + spacing else 0
        self._sending, self._missed, self._waiting = [*self._missed, *self._waiting], [], []
        self._sent_at, self._sending_drops, self._tries = now, self._dropped, 0
        if self._dropped:
            why = f"{self._dropped:,} were not delivered here. The history and the status have them"
            self._sending.append(Entry(format_time(self._clock.now(), micro=True), "", "", DROPPED, why))
        return True

    def _note_failure(self, error: NotDelivered) -> None:
        self._counter.labels("failed").inc()
        wait = max(RETRY.delay(self._tries), min(error.retry_after, MAX_RETRY_AFTER))
        self._tries += 1
        gives_up = not error.may_pass or self._tries >= MAX_TRIES
        if self._tries == 1 or gives_up:
            message = "cannot notify; " + ("the message is dropped" if gives_up else "will try again")
            log.warning(message, webhook=self._webhook.source, error=str(error))
        with self._lock:
            self._retry_at = self._clock.monotonic() + wait
            if gives_up or self._tries >= LASTING_FAILURES:
                self._failure = str(error)
            if gives_up:
                changes = {each.key: each for each in self._sending if isinstance(each, ProblemChange)}
                self._missed = [*changes.values()][-MAX_MISSED:]
                self._drop(len(self._sending) - len(self._missed) - bool(self._sending_drops))
                self._sending, self._sent_at = [], self._clock.monotonic()

    def _drop(self, number: int) -> None:
        self._dropped += number
        self._counter.labels("dropped").inc(number)

    def _check_url(self) -> None:
        """Else a Secret that is not mounted would show only when there is something to tell."""
        try:
            read_url(self._webhook)
        except NotDelivered as error:
            self._url_problem = str(error)
        else:
            self._url_problem = ""


class Outboxes:
    """One for each webhook of the config. They outlive a term, so that its last news still goes out."""

    def __init__(self, clock: Clock, counter: Counter) -> None:
        self._clock = clock
        self._counter = counter
        self._by_webhook: dict[Webhook, Outbox] = {}
        self._unstarted: list[Outbox] = []

    def all(self) -> list[Outbox]:
        return list(self._by_webhook.values())

    def follow(self, webhooks: Sequence[Webhook]) -> None:
        before = self._by_webhook
        for gone in before.keys() - set(webhooks):
            before[gone].close()
        self._by_webhook = {
            each: before.get(each) or Outbox(each, self._clock, self._counter) for each in webhooks
        }
        self._unstarted += (outbox for each, outbox in self._by_webhook.items() if each not in before)

    def start(self, spawn: Callable[[str, Callable[[], None]], object]) -> None:
        while self._unstarted:
            spawn("webhook", self._unstarted.pop().run)

    def problems(self) -> list[Problem]:
        return [problem for each in self.all() for problem in each.problems()]

    def flush(self, timeout: float) -> None:
        deadline = self._clock.monotonic() + timeout
        while sum(each.hurry() for each in self.all()) and self._clock.monotonic() < deadline:
            self._clock.sleep(0.05)
