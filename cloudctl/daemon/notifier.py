"""Gathers a term's news for the webhooks. It has a thread of its own, so that no work waits for it."""

import math
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from cloudctl.controllers.spec import Dependencies
from cloudctl.model.errors import ApiError, UnreadableState, WriteRefused
from cloudctl.model.node import Node
from cloudctl.model.notes import Notes
from cloudctl.notifications.messages import Sender, sender_of
from cloudctl.notifications.news import News
from cloudctl.notifications.outbox import Outboxes
from cloudctl.notifications.pools import PoolFinder
from cloudctl.notifications.problems import ProblemTracker
from cloudctl.notifications.rolls import RollTracker
from cloudctl.notifications.told import TOLD, Told
from cloudctl.runtime.snapshot import Snapshot
from cloudctl.runtime.threads import sleep_or_stop
from cloudctl.state.history import Entry

PERIOD = 1.0
MAX_ADDED = 10_000
ROLLS_STORED = 200
# Until it has read what was told, it could repeat that. After this long, silence is the greater harm.
READ_PATIENCE = 30.0


class _Trackers(NamedTuple):
    problems: ProblemTracker
    rolls: RollTracker


class Notifier:
    def __init__(
        self, given: Dependencies, outboxes: Outboxes, namespace: str, notes: Callable[[], Notes | None]
    ) -> None:
        """`notes` gives None before the first look, and once the controllers stop."""
        self._given = given
        self._outboxes = outboxes
        self._namespace = namespace
        self._notes = notes
        self._added: deque[tuple[Entry, Node]] = deque()
        self._pools = PoolFinder(given.ec2)
        self._trackers: _Trackers | None = None
        self._saved = Told()
        self._gives_up_at = given.clock.monotonic() + READ_PATIENCE
        given.history.on_add = self._add

    def run(self, stop: threading.Event, spawn: Callable[[str, Callable[[], None]], object]) -> None:
        while True:
            is_last = sleep_or_stop(stop, PERIOD)
            self.step(is_last)
            self._outboxes.start(spawn)
            if is_last:
                return

    def step(self, is_last: bool = False) -> None:
        at = self._given.live.snapshot()
        self._outboxes.follow(at.config.notifications.webhooks)
        if not (outboxes := self._outboxes.all()):
            return
        self._trackers = trackers = self._trackers or self._take_over(at, is_last)
        if not trackers:
            return
        news = self._gather(trackers, at, is_last)
        for each in outboxes:
            each.put(news, self._sender(at))
        # If this leader dies with word of a problem unsent, the next must not take it as told.
        is_owed = any(each.owes_a_problem() for each in outboxes)
        problems = self._saved.problems if is_owed else dict(trackers.problems.told)
        told = Told(problems=problems, rolls=dict(islice(trackers.rolls.told.items(), ROLLS_STORED)))
        if told != self._saved:
            with suppress(ApiError, UnreadableState, WriteRefused):  # the store reports the first two
                self._given.state.update(TOLD, lambda _: told, self._given.leader_gate)
                self._saved = told

    def _add(self, entry: Entry, node: Node) -> None:
        if not self._given.live.snapshot().config.notifications.webhooks:
            return
        if len(self._added) < MAX_ADDED:
            self._added.append((entry, node))
        else:
            self._given.metrics.notifications.labels("dropped").inc()

    def _take_over(self, at: Snapshot, is_last: bool) -> _Trackers | None:
        try:
            self._saved = self._given.state.read(TOLD) or Told()
        except UnreadableState:
            pass  # the store reports it
        except ApiError:
            if at.monotonic < self._gives_up_at and not is_last:
                return None
        return _Trackers(ProblemTracker(self._saved.problems, at.now), RollTracker(self._saved.rolls, at.now))

    def _gather(self, trackers: _Trackers, at: Snapshot, is_last: bool) -> list[News]:
        problems, rolls = trackers
        # The notes are read first, so that a failure's entry never comes after its problem.
        notes, told = self._notes(), problems.told.values()
        added = [self._added.popleft() for _ in range(len(self._added))]
        picked = [each for entry, node in added for each in rolls.pick(entry, node, told, at.now)]
        news: list[News] = [*rolls.starts(notes.rolls if notes else {}, math.inf if is_last else at.now)]
        news += self._pools.with_pools(picked, may_ask=not (is_last or self._given.aws.problem))
        if notes:
            news += problems.step(notes, at.now)
            news += rolls.ends(notes.rolls, told, at.now)
        return news

    def _sender(self, at: Snapshot) -> Sender:
        unnamed = f"{at.config.name} in account {self._given.account}, {at.scope.region}"
        return sender_of(at.scope.cluster_name or unnamed, at.config.name, self._namespace)
