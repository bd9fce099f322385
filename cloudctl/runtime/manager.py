"""Runs controllers: their informers first, and then the sources and the workers of each."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from cloudctl.model.notes import Notes
from cloudctl.runtime.clock import Clock
from cloudctl.runtime.controller import HasNotes
from cloudctl.runtime.driver import Driver
from cloudctl.runtime.informer import Informer
from cloudctl.runtime.queue import Priority, WorkQueue
from cloudctl.runtime.snapshot import LiveConfig
from cloudctl.runtime.telemetry import Metrics
from cloudctl.runtime.threads import Supervisor, heartbeat
from cloudctl.runtime.worker import Worker


class ControlLoop:
    """One controller's queue, with the sources that fill it and the workers that empty it."""

    def __init__(self, driver: Driver[Any, Any], live: LiveConfig, clock: Clock, metrics: Metrics) -> None:
        live = live.for_controller(driver.name)
        batching = driver.controller.batching
        self.driver = driver
        self.queue = WorkQueue(driver.name, clock, metrics, batching.pace)
        self.sources = driver.controller.sources(self.queue, live)
        worker = Worker(self.queue, driver.reconcile, metrics, batching.size, batching.linger)
        self.workers = [replace(worker, bulk_batch_size=batching.bulk_size)]
        if batching.bulk_size:
            self.workers.append(replace(self.workers[0], only=Priority.BULK))
        if batching.new_size:
            self.workers.append(replace(worker, batch_size=batching.new_size, only=Priority.NEW))
        self._live = live
        self._started = threading.Event()

    def start(self) -> None:
        self._started.set()
        # The sources go first, so that the controller hears of each change to what it takes over.
        for source in self.sources:
            source.start()
        self.driver.controller.start(self._live.snapshot())

    def on_reload(self) -> None:
        for source in self.sources if self._started.is_set() else ():
            source.on_reload()

    def stop(self) -> None:
        self.queue.close()
        self.driver.controller.stop()
        for source in self.sources:
            source.stop()

    def notes(self) -> list[Notes]:
        notes = [
            each.notes() for each in (self.driver.controller, *self.sources) if isinstance(each, HasNotes)
        ]
        if errors := self.queue.lasting_errors():
            key = min(errors)
            more = f" and {len(errors) - 1:,} more" if len(errors) > 1 else ""
            notes.append(Notes(problems=[f"keeps failing for {key}{more}: {errors[key]}"]))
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
