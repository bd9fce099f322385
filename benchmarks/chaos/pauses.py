"""Plays the operator who runs `cloudctl pause` and `cloudctl resume`."""

import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Self

from benchmarks.chaos import disruptions
from benchmarks.chaos.checker import Violation
from benchmarks.chaos.commands import Commands
from benchmarks.chaos.ledger import Ledger, Pause, Timeline
from benchmarks.chaos.schedule import Step
from cloudctl.sandbox.cluster import ClusterAdmin, ClusterError, Object
from cloudctl.sandbox.control_plane import ControlPlane


class Pauses:
    """The commands take seconds, so they run in order on a thread of their own.

    A pause is judged from when `pause` has exited 0 until `resume` is started. A call that was sent earlier
    may land, so the pause is not judged while `holds_calls` says that the run itself is delaying some.
    """

    def __init__(
        self,
        plane: ControlPlane,
        cloudctl: Commands,
        ledger: Ledger,
        timeline: Timeline,
        holds_calls: Callable[[], bool],
    ) -> None:
        self.violations: list[Violation] = []
        self._cluster, self._ledger, self._timeline = ClusterAdmin(plane), ledger, timeline
        self._holds_calls = holds_calls
        self._cloudctl = cloudctl
        self._operator = ThreadPoolExecutor(1)
        self._commands: list[Future[None]] = []
        self._judged: tuple[Pause, Mapping[str, Object]] | None = None
        self._closed = threading.Event()
        self._is_paused = False
        self.actions: dict[str, Callable[[Step], object]] = {
            "pause": self._start,
            "resume": lambda _: self.calm(),
        }

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        self._operator.shutdown(wait=False, cancel_futures=True)

    def is_busy(self) -> bool:
        while self._commands and self._commands[0].done():
            self._commands.pop(0).result()
        return bool(self._commands)

    def may_hold(self) -> bool:
        return self._is_paused or self.is_busy()

    def is_judging(self) -> bool:
        return self._judged is not None

    def calm(self) -> None:
        if self._is_paused:
            self._is_paused = False
            self._commands.append(self._operator.submit(self._resume))

    def _start(self, step: Step) -> None:
        self._is_paused = True
        self._commands.append(self._operator.submit(self._pause, step.detail == "all"))

    def _pause(self, stops_all: bool) -> None:
        if not self._run("pause", *["--all"] * stops_all) or self._holds_calls():
            return
        with suppress(ClusterError):
            pause = Pause(time.time(), stops_all)
            self._judged = pause, self._nodes()
            self._ledger.pauses.append(pause)
            self._timeline.count("exercised: pauses judged")

    def _resume(self) -> None:
        if self._judged:
            (pause, before), self._judged = self._judged, None
            with suppress(ClusterError):
                self.violations += disruptions.judge_paused_nodes(self._ledger, pause, before, self._nodes())
            pause.end = time.time()
        while not (self._closed.is_set() or self._run("resume")):
            self._closed.wait(1)

    def _nodes(self) -> dict[str, Object]:
        return {each["metadata"]["name"]: each for each in self._cluster.nodes()}

    def _run(self, *arguments: str) -> bool:
        done = self._cloudctl.run(*arguments)
        self._timeline.note(f"cloudctl {' '.join(arguments)} exits {done.returncode} {done.stderr.strip()}")
        return done.returncode == 0
