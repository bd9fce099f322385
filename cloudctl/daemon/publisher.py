"""Publishes the leader's status and config, and saves its history."""

import math
import threading
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import NamedTuple

from msgspec.structs import replace

from cloudctl import __version__
from cloudctl.controllers.spec import Dependencies
from cloudctl.daemon.brake import PauseBrake
from cloudctl.daemon.node_counter import NodeCounter
from cloudctl.model.errors import ApiError, UnreadableState, WriteRefused
from cloudctl.model.notes import InstanceNote, Notes, RollNote
from cloudctl.model.problem import Problem
from cloudctl.runtime.gate import WriteGate
from cloudctl.runtime.manager import Manager
from cloudctl.runtime.snapshot import LiveConfig, Snapshot
from cloudctl.runtime.threads import sleep_or_stop
from cloudctl.state.documents import clipped
from cloudctl.state.status import (
    CONFIG,
    HEARTBEAT,
    MAX_ENTRIES,
    MAX_TEXT,
    STATUS,
    ControllerStatus,
    NodeNote,
    RunningConfig,
    Status,
    UnregisteredNote,
)

# How often it looks for a pause to confirm, and how often for any other news.
POLL = 0.25
PERIOD = 2.0
# A queue's depth flickers even at rest, so only a change of this size is news.
DEPTH_STEP = 100
# How often the state is tried out: what has a problem, and what is written too seldom to show one in time.
RECHECK_PERIOD = 10.0
TRIAL_PERIOD = 600.0
SELDOM_WRITTEN = ("state", "history", "pause")
# One fault can strike every Node, and must not push the other problems out of the list.
PROBLEMS_OF_A_KIND = 10


class Leader(NamedTuple):
    identity: str
    holds_lease: bool
    gate: WriteGate
    problems: Callable[[], Iterable[Problem]]  # of the process as a whole
    namespace: str = "kube-system"  # of the state


class Publisher:
    def __init__(
        self, leader: Leader, given: Dependencies, live: LiveConfig, manager: Manager, brake: PauseBrake
    ) -> None:
        self._leader = leader
        self._given = given
        self._live = live
        self._manager = manager
        self._brake = brake
        self._since = live.snapshot().now
        self._looked_at = self._written_at = -math.inf
        self._pause_id = ""
        self._news: Status | None = None
        self._config: object = None
        self._config_written_at = self._rechecked_at = self._tried_at = -math.inf
        self._node_counter = NodeCounter(given.informers.nodes, given.metrics.nodes)
        self.notes: Notes | None = None  # of all the controllers, at the last look
        # Read at each scrape, since a publisher that hangs sets no gauge.
        began = given.clock.monotonic()
        given.metrics.status_age.set_function(lambda: given.clock.monotonic() - max(began, self._written_at))

    def run(self, stop: threading.Event) -> None:
        """Once `stop` is set, it saves what is left."""
        while not sleep_or_stop(stop, POLL):
            has_confirmation = self._brake.confirmed_id() not in (None, self._pause_id)
            if has_confirmation or self._given.clock.monotonic() >= self._looked_at + PERIOD:
                self.step()
        self.step(stopped=True)

    def step(self, stopped: bool = False) -> None:
        at = self._live.snapshot()
        self._looked_at = at.monotonic
        confirmed = self._brake.confirmed_id()
        self._pause_id = self._pause_id if confirmed is None else confirmed
        if not stopped:
            self._try_state(at)
        save_history = partial(self._given.history.save, self._given.state)
        # The status goes last, so that it names any trouble with the other two.
        for save in (partial(self._save_config, at), save_history, partial(self._save_status, at, stopped)):
            # The store reports the first two. The third means that another process leads by now.
            with suppress(ApiError, UnreadableState, WriteRefused):
                save()
        if stopped:
            self._node_counter.stop()
            self._given.metrics.problems.set(0)
            self._given.metrics.status_age.set_function(lambda: 0)

    def _try_state(self, at: Snapshot) -> None:
        store, gate = self._given.state, self._leader.gate
        if at.monotonic >= self._rechecked_at + RECHECK_PERIOD:
            self._rechecked_at = at.monotonic
            store.recheck(gate)
        if at.monotonic >= self._tried_at + TRIAL_PERIOD:
            self._tried_at = at.monotonic
            for part in SELDOM_WRITTEN:
                store.try_writing(part, gate)

    def _save_config(self, at: Snapshot) -> None:
        # Someone may have deleted it. If it is as it should be, that costs one read.
        if self._config != (at.config, at.scope) or at.monotonic >= self._config_written_at + HEARTBEAT:
            settings = at.config.model_dump(mode="json", by_alias=True, exclude_defaults=True)
            # A command on another machine could not find these two as the pod did.
            settings["aws"] = {**settings.get("aws", {}), "region": at.scope.region}
            settings["clusterName"] = at.scope.cluster_name
            self._given.state.update(CONFIG, lambda _: RunningConfig(config=settings), self._leader.gate)
            self._config, self._config_written_at = (at.config, at.scope), at.monotonic

    def _save_status(self, at: Snapshot, stopped: bool) -> None:
        status = self._status(at, stopped)
        self._given.metrics.problems.set(len(status.problems))
        coarse = tuple(replace(each, queued=each.queued // DEPTH_STEP) for each in status.controllers)
        news = replace(status, controllers=coarse)
        if news != self._news or at.monotonic >= self._written_at + HEARTBEAT:
            stamped = replace(status, published=at.now, clock_skew=round(self._given.transport.clock_skew()))
            self._given.state.update(STATUS, lambda _: stamped, self._leader.gate)
            self._news, self._written_at = news, at.monotonic

    def _status(self, at: Snapshot, stopped: bool) -> Status:
        given = self._given
        controllers: list[ControllerStatus] = []
        held: dict[str, str] = {}
        retiring: dict[str, str] = {}
        interrupted: dict[str, str] = {}
        unregistered: list[InstanceNote] = []
        rolls: dict[str, RollNote] = {}
        problems = [*self._leader.problems(), *given.state.problems(), *self._node_counter.problems(at)]
        problems += given.drainer.problems()
        for name, loop in self._manager.loops.items():
            if loop.driver.is_enabled(at.config):
                notes = loop.notes()
                last_audit = next(filter(None, (each.last_audit for each in notes)), None)
                queued = sum(each.depth() for each in loop.queues)
                controllers.append(ControllerStatus(name, queued, last_audit))
                for each in notes:
                    held |= sorted(each.held.items())
                    retiring |= each.retiring
                    interrupted |= sorted(each.interrupted.items())
                    unregistered += each.unregistered
                    rolls |= each.rolls
                    problems += (problem._replace(controller=name) for problem in each.problems)
        # Controllers forget their problems as they stop, which is no sign that those have ended.
        self.notes = None if self._manager.stopping.is_set() else Notes(rolls=rolls, problems=problems)
        return Status(
            leader=self._leader.identity,
            release=__version__,
            leading_since=self._since,
            holds_lease=self._leader.holds_lease,
            stopped=stopped,
            pause_id=self._pause_id,
            controllers=tuple(controllers),
            held=_notes(held),
            held_count=len(held),
            retiring=_notes(retiring),
            retiring_count=len(retiring),
            interrupted=_notes(interrupted),
            interrupted_count=len(interrupted),
            unregistered=tuple(
                UnregisteredNote(*each._replace(reason=clipped(each.reason, MAX_TEXT)))
                for each in unregistered[:MAX_ENTRIES]
            ),
            unregistered_count=len(unregistered),
            problems=_listed(problems),
        )


def _listed(problems: Iterable[Problem]) -> tuple[str, ...]:
    by_kind: dict[tuple[str, str], dict[str, None]] = {}
    for each in problems:
        by_kind.setdefault((each.controller, each.kind), {})[str(each)] = None
    texts = dict.fromkeys(text for same in by_kind.values() for text in islice(same, PROBLEMS_OF_A_KIND))
    return tuple(clipped(each, MAX_TEXT) for each in islice(texts, MAX_ENTRIES))


def _notes(reasons: Mapping[str, str]) -> tuple[NodeNote, ...]:
    return tuple(
        NodeNote(node, clipped(reason, MAX_TEXT)) for node, reason in islice(reasons.items(), MAX_ENTRIES)
    )
