"""Runs controllers: their informers first, and then the sources and the workers of each."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from cloudctl.model.notes import Notes
from cloudctl.model.problem import Problem, ProblemKind
from cloudctl.runtime.clock import Clock
from cloudctl.runtime.controller import HasIntake, HasNotes
from cloudctl.runtime.driver import Driver
from cloudctl.runtime.informer import Informer
from cloudctl.runtime.queue import Priority, WorkQueue
from cloudctl.runtime.snapshot import LiveConfig
from cloudctl.runtime.sources import Source
from cloudctl.runtime.telemetry import Metrics
from cloudctl.runtime.threads import Supervisor, heartbeat
from cloudctl.runtime.worker import Worker


class ControlLoop:
    """One controller's queue, with the sources that fill it and the workers that empty it.

    If the controller has an intake, that gets a queue, sources and workers of its own here.
    """

    def __init__(self, driver: Driver[Any, Any], live: LiveConfig, clock: Clock, metrics: Metrics) -> None:
        self.driver = driver
        self.queues: list[WorkQueue] = []
        self.sources: list[Source] = []
        self.workers: list[Worker] = []
        self._live = live.for_controller(driver.name)
        self._started = threading.Event()
        parts = {driver.name: driver}
        if isinstance(driver.controller, HasIntake):
            parts[f"{driver.name}-intake"] = driver.for_part(driver.controller.intake)
        self._controllers = [each.controller for each in parts.values()]
        for name, each in parts.items():
            self._add(each, WorkQueue(name, clock, metrics, each.controller.batching.pace), metrics)
        self.queue = self.queues[0]

    def _add(self, driver: Driver[Any, Any], queue: WorkQueue, metrics: Metrics) -> None:
        batching = driver.controller.batching
        self.queues.append(queue)
        self.sources += driver.controller.sources(queue, self._live)
        worker = Worker(queue, driver.reconcile, metrics, batching.size, batching.linger)
        self.workers.append(replace(worker, bulk_batch_size=batching.bulk_size))
        if batching.bulk_size:
            self.workers.append(replace(self.workers[-1], only=Priority.BULK))
        if batching.new_size:
            self.workers.append(replace(worker, batch_size=batching.new_size, only=Priority.NEW))

    def start(self) -> None:
        self._started.set()
        # The sources go first, so that the controller hears of each change to what it takes over.
        for source in self.sources:
            source.start()
        for controller in self._controllers:
            controller.start(self._live.snapshot())

    def on_reload(self) -> None:
        for source in self.sources if self._started.is_set() else ():
            source.on_reload()

    def stop(self) -> None:
        for queue in self.queues:
            queue.close()
        for controller in self._controllers:
            controller.stop()
        for source in self.sources:
            source.stop()

    def notes(self) -> list[Notes]:
        notes = [each.notes() for each in (*self._controllers, *self.sources) if isinstance(each, HasNotes)]
        for queue in self.queues:
            if not (errors := queue.lasting_errors()):
                continue
            key = min(errors)
            more = f" and {len(errors) - 1:,} more" if len(errors) > 1 else ""
            text = f"keeps failing for {key}{more}: {errors[key]}"
            notes.append(Notes(problems=[Problem(ProblemKind.KEEPS_FAILING, text, queue.name)]))
        return notes


class Manager:
    def __init__(
        self, loops: Sequence[ControlLoop], informers: Sequence[Informer[Any]], supervisor: Supervisor
    ) -> None:
        """Every controller waits for the first of the informers, and for those of its own sources."""
        self.loops = {loop.driver.name: loop for loop in loops}
        self.stopping = threading.Event()
        # The threads that may be in the middle of a write. The list grows until all workers have started.
        self.writers: list[threading.Thread] = []
        self._informers = informers
        self._spawn = supervisor.spawn

    def start(self, may_start: threading.Event, on_synced: Callable[[], None]) -> None:
        """The informers start at once, and the controllers only after `may_start` is set."""
        for informer in self._informers:
            self._spawn("informer", informer.run)
        self.writers.append(self._spawn("start", partial(self._start_once_synced, may_start, on_synced)))

    def stop(self) -> None:
        """Hands out no more work. Batches that are already running go on."""
        self.stopping.set()
        for informer in self._informers:
            informer.stop()
        for loop in self.loops.values():
            loop.stop()

    def problems(self) -> list[str]:
        """Why a cache may be out of date."""
        return [informer.problem for informer in self._informers if informer.problem]

    def _start_once_synced(self, may_start: threading.Event, on_synced: Callable[[], None]) -> None:
        """If a kind cannot be listed, as for want of a right, only the controllers that read it wait."""
        while not (may_start.wait(0.1) or self.stopping.is_set()):
            heartbeat()
        waiting, is_first = list(self.loops.values()), True
        while (waiting or is_first) and not self.stopping.is_set():
            heartbeat()
            if not self._informers[0].synced.wait(0.1):
                continue
            ready = [loop for loop in waiting if all(source.is_ready() for source in loop.sources)]
            waiting = [loop for loop in waiting if loop not in ready]
            for loop in ready:
                loop.start()
            if is_first:
                on_synced()
            is_first = False
            for loop in ready:
                self.writers += [self._spawn(loop.driver.name, worker.run) for worker in loop.workers]
                for source in loop.sources:
                    self._spawn(source.name, partial(source.run, self.stopping))
            self.stopping.wait(0.05)
