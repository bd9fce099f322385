"""Follows the pause, and stops the writes that it forbids."""

import math
import threading
from collections.abc import Callable
from contextlib import suppress

import structlog
from prometheus_client import Gauge

from cloudctl.aws import clients
from cloudctl.kube import transport
from cloudctl.model.errors import ApiError, Denied, UnreadableState, WriteRefused
from cloudctl.model.pause import PAUSED, Pause, Span
from cloudctl.runtime.gate import Gates, WriteGate, own_gate
from cloudctl.runtime.snapshot import LiveConfig
from cloudctl.runtime.threads import sleep_or_stop
from cloudctl.state.history import History
from cloudctl.state.pause import (
    PAUSED_TIMES,
    PausedTimes,
    PauseRecord,
    read_paused_times,
    read_record,
    with_pause,
)
from cloudctl.state.pause_changes import PauseMark, changes_since
from cloudctl.state.store import StateStore

log = structlog.get_logger()

POLL = 1.0
# A call that has passed the gate may still have to connect. The pause is confirmed only after that.
SETTLE = max(transport.CONNECT_TIMEOUT, clients.CONNECT_TIMEOUT) + 1.0
_UNREAD = "the pause has not been read yet"


class PauseBrake:
    def __init__(
        self, store: StateStore, live: LiveConfig, leader_gate: WriteGate, gauge: Gauge, history: History
    ) -> None:
        self._history = history
        self._mark: PauseMark | None = None
        self._has_mark = False
        self._store = store
        self._live = live
        self._leader_gate = leader_gate
        self._gauge = gauge
        self._lock = threading.Lock()
        self._pause: Pause | None = None
        self._record_id = ""
        self._last_write_at = self._last_destroy_at = -math.inf
        self._spans: tuple[Span, ...] | None = None
        self._saved: tuple[Span, ...] = ()
        # No controller may start before this is set, or a new leader would act through a pause.
        self.has_read = threading.Event()
        self.problem = _UNREAD
        self.gates = Gates(
            write=lambda: self._pass(destroys=False), destroy=lambda: self._pass(destroys=True)
        )

    def run(self, stop: threading.Event, on_resume: Callable[[], None]) -> None:
        while not stop.is_set():
            self.step(on_resume)
            sleep_or_stop(stop, POLL)
        self._gauge.set(0)

    def step(self, on_resume: Callable[[], None]) -> None:
        """While the pause cannot be read, the last reading stands, and nothing is destroyed."""
        now = self._live.snapshot().now
        try:
            record = read_record(self._store.read)
            if self._spans is None:
                self._spans = self._saved = read_paused_times(self._store.read)
        except ApiError as error:
            self._note_failure(error)
            return
        record_id, pause = (record.id, record.in_force(now)) if record else ("", None)
        self._spans = with_pause(self._spans, pause, now)
        with self._lock:
            before, self._pause, self._record_id = self._pause, pause, record_id
        self._live.set_pause(pause, self._spans)
        self._gauge.set(pause is not None)
        self.problem = ""
        self.has_read.set()
        if pause and pause != before:
            log.warning("paused", reason=pause.reason, by=pause.by, all=pause.stops_all)
        if before and (pause is None or before.stops_all > pause.stops_all):
            log.info("resumed" if pause is None else "resumed all that a plain pause allows")
            on_resume()
        self._save_spans(self._spans)
        self._tell_history(record, now)

    def confirmed_id(self) -> str | None:
        """The ID of the record that is in force, once no call that it forbids can still start."""
        now = self._live.snapshot().monotonic
        with self._lock:
            pause = self._pause
            last = (self._last_write_at if pause.stops_all else self._last_destroy_at) if pause else -math.inf
            return self._record_id if self.has_read.is_set() and now >= last + SETTLE else None

    def _note_failure(self, error: ApiError) -> None:
        stopped = "destroyed" if self.has_read.is_set() else "written"
        fix = ". If that lasts, grant the rights of the chart's Role" if isinstance(error, Denied) else ""
        problem = f"cannot read the pause, so nothing is {stopped}: {error}{fix}"
        if self.problem in ("", _UNREAD):
            log.warning("cannot read the pause; will try again", error=problem)
        self.problem = problem

    def _pass(self, destroys: bool) -> None:
        self._leader_gate()
        own_gate.get()()
        now = self._live.snapshot().monotonic
        # Someone may have paused since the last reading.
        if (problem := self.problem) and (destroys or not self.has_read.is_set()):
            raise WriteRefused(problem)
        with self._lock:
            if self._pause and (destroys or self._pause.stops_all):
                raise WriteRefused(PAUSED)
            self._last_write_at = now
            if destroys:
                self._last_destroy_at = now

    def _tell_history(self, record: PauseRecord | None, now: float) -> None:
        with suppress(ApiError, WriteRefused):  # the next step tries again, or the next leader
            if not self._has_mark:
                self._mark, self._has_mark = self._history.pause_mark(self._store), True
            for change in changes_since(self._mark, record, now):
                self._leader_gate()
                self._history.add_pause(change)
                self._mark = change.mark

    def _save_spans(self, spans: tuple[Span, ...]) -> None:
        if spans != self._saved:
            with suppress(ApiError, UnreadableState, WriteRefused):  # the next step tries again
                self._store.update(PAUSED_TIMES, lambda _: PausedTimes(spans=spans), self._leader_gate)
                self._saved = spans
