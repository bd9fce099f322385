"""Keeps our hooks waiting, each until its deadline.

While the API server is away nobody can lead, and a hook that timed out would take its Node undrained. A
heartbeat harms nothing, so those of the hooks in hand go on after the term.
"""

import threading
from collections.abc import Callable, Mapping
from contextlib import suppress

from cloudctl.aws.autoscaling import AutoScaling
from cloudctl.aws.session import AwsSession
from cloudctl.controllers.interruptions.hooks.calls import PERIOD, EndedHooks, HookCalls, WaitingHook
from cloudctl.controllers.interruptions.hooks.definitions import HookDefinitions
from cloudctl.controllers.interruptions.intake.inbox import Inbox
from cloudctl.controllers.interruptions.notice import Hook
from cloudctl.model.errors import ApiError, WriteRefused
from cloudctl.model.notes import Notes
from cloudctl.model.pause import PAUSED, Pause
from cloudctl.model.problem import Problem
from cloudctl.runtime.clock import Clock
from cloudctl.runtime.gate import WriteGate
from cloudctl.runtime.queue import WorkQueue
from cloudctl.runtime.snapshot import LiveConfig, Snapshot
from cloudctl.runtime.sources import Source, Timer
from cloudctl.runtime.threads import heartbeat, sleep_or_stop
from cloudctl.state.pause import read_pause
from cloudctl.state.store import StateStore

# No hook has a shorter timeout. It is assumed if the real one cannot be read.
SHORTEST_TIMEOUT = 30.0
# A change of leader must fit between a heartbeat and the timeout.
SHARE_OF_TIMEOUT = 1 / 5
# Most hooks leave the inbox sooner than this, and those with no Node then need no heartbeat at all.
INBOX_PATIENCE = 5.0
PAUSE_POLL = 1.0


class Heartbeats:
    """It must not refer to the caches, which would then outlive the term too."""

    def __init__(
        self,
        aws: AwsSession,
        gate: WriteGate,
        inbox: Inbox,
        ended: EndedHooks,
        definitions: HookDefinitions,
        state: StateStore,
        clock: Clock,
        is_dry_run: bool,
    ) -> None:
        self._term_gate = gate
        self._calls = HookCalls("send a heartbeat for", AutoScaling(aws, self._gate).heartbeat, clock)
        self._inbox = inbox
        self._ended = ended
        self._definitions = definitions
        self._state = state
        self._clock = clock
        self._is_dry_run = is_dry_run
        self._recorded: dict[str, Mapping[Hook, float]] = {}  # the deadlines, by instance ID
        self._after_term: dict[WaitingHook, float] | None = None
        self._pause: Pause | None = None  # followed only after the term

    def sources(self, queue: WorkQueue, live: LiveConfig) -> list[Source]:
        return [
            _LastingTimer(queue, live, self, self._clock),
            _AfterTerm(live, self._follow_pause, PAUSE_POLL, self._clock),
        ]

    def keep_waiting(self, instance_id: str, deadlines: Mapping[Hook, float]) -> None:
        """Replaces the hooks that the instance's records have."""
        if deadlines:
            self._recorded[instance_id] = deadlines
        else:
            self._recorded.pop(instance_id, None)

    def end_term(self, at: Snapshot) -> None:
        self._pause = at.pause
        self._after_term = {} if self._is_dry_run else self._in_hand(at, patience=0.0)

    def send(self, at: Snapshot) -> list[str]:
        """Makes the calls that are due. Returns the instances of the hooks that turn out to be over."""
        answers = self._calls.send(self._wanted(at))
        for action, waits in answers.items():
            if waits:
                known = self._definitions.of(action.hook.group).get(action.hook.name)
                timeout = known.heartbeat if known else SHORTEST_TIMEOUT
                self._calls.repeat_at(action, at.monotonic + timeout * SHARE_OF_TIMEOUT)
            else:
                self._ended.add(action)
        return [action.instance_id for action, waits in answers.items() if not waits]

    def send_after_term(self, at: Snapshot) -> bool:
        """False once no hook is left."""
        self.send(at)
        self._after_term = self._wanted(at)
        return bool(self._after_term)

    def problems(self) -> list[Problem]:
        return self._calls.problems()

    def _follow_pause(self, at: Snapshot) -> bool:
        """The brake has ended with the term. While the pause cannot be read, the last reading stands."""
        if self._after_term:
            with suppress(ApiError):
                _, self._pause = read_pause(self._state.read, at.now)
        return self._after_term != {}

    def _gate(self) -> None:
        if self._after_term is None:
            self._term_gate()
        elif self._pause and self._pause.stops_all:
            raise WriteRefused(PAUSED)

    def _wanted(self, at: Snapshot) -> dict[WaitingHook, float]:
        settings, left = at.config.interruptions, self._after_term
        return {
            action: deadline
            for action, deadline in (self._in_hand(at, INBOX_PATIENCE) if left is None else left).items()
            if settings.enabled and settings.owns_hook(action.hook.name)
            if at.now < deadline and action not in self._ended
        }

    def _in_hand(self, at: Snapshot, patience: float) -> dict[WaitingHook, float]:
        timeout = at.config.interruptions.drain_timeout
        unsaved = {
            WaitingHook(each.notice.instance_id, each.notice.hook): each.received + timeout
            for each in self._inbox.all()
            if each.notice.hook and each.is_ours and at.now >= each.received + patience
        }
        return unsaved | {
            WaitingHook(instance_id, hook): deadline
            for instance_id, deadlines in self._recorded.copy().items()
            for hook, deadline in deadlines.items()
        }


class _AfterTerm(Source):
    """Once the term is over, repeats `step` until that returns False."""

    name = "after the term"

    def __init__(
        self, live: LiveConfig, step: Callable[[Snapshot], bool], period: float, clock: Clock
    ) -> None:
        self._live = live
        self._step = step
        self._period = period
        self._clock = clock

    def run(self, stop: threading.Event) -> None:
        while not sleep_or_stop(stop, 30.0):
            pass
        while self._step(self._live.snapshot()):
            heartbeat()
            self._clock.sleep(self._period)


class _LastingTimer(Timer):
    name = "heartbeats"

    def __init__(self, queue: WorkQueue, live: LiveConfig, heartbeats: Heartbeats, clock: Clock) -> None:
        super().__init__(queue, live, PERIOD, heartbeats.send)
        self._heartbeats = heartbeats
        self._rest = _AfterTerm(live, heartbeats.send_after_term, PERIOD, clock)

    def run(self, stop: threading.Event) -> None:
        super().run(stop)
        self._heartbeats.end_term(self._live.snapshot())
        self._rest.run(stop)

    def notes(self) -> Notes:
        return Notes(problems=self._heartbeats.problems())
