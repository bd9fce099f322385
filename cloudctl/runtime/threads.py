"""Threads that can be asked whether they are alive and making progress."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import suppress
from contextvars import copy_context
from dataclasses import dataclass
from itertools import islice
from typing import TypeVar

from cloudctl.runtime.clock import Clock

T = TypeVar("T")
R = TypeVar("R")

# Every call and every wait sends a heartbeat, and every call times out well before this. So a thread with no
# heartbeat for this long is stuck.
STUCK_AFTER = 300.0
# The API server takes Node writes about twice as fast from eight threads as from one.
PARALLEL_WRITES = 8

_current = threading.local()


@dataclass(eq=False)
class _Watched:
    name: str
    clock: Clock
    last_heartbeat: float


def heartbeat() -> None:
    """Says that the calling thread is making progress."""
    if watched := getattr(_current, "watched", None):
        watched.last_heartbeat = watched.clock.monotonic()


def sleep_or_stop(stop: threading.Event, seconds: float) -> bool:
    """Sleeps, and sends heartbeats meanwhile. True if `stop` was set."""
    while seconds > 0 and not stop.is_set():
        heartbeat()
        stop.wait(min(seconds, 30.0))
        seconds -= 30.0
    heartbeat()
    return stop.is_set()


def in_parallel(work: Callable[[T], R], items: Sequence[T], width: int = PARALLEL_WRITES) -> Iterator[R]:
    """Maps over a batch on a few threads, in order. Their progress counts as the caller's.

    Python waits for a ThreadPoolExecutor's threads at exit, even if their calls hang. So this uses daemon
    threads instead.
    """
    if min(len(items), width) <= 1:
        yield from map(work, items)
        return
    results: list[Future[R]] = [Future() for _ in items]
    waiting = deque(zip(items, results, strict=True))
    watched = getattr(_current, "watched", None)

    def drain() -> None:
        _current.watched = watched
        with suppress(IndexError):  # none is left
            while True:
                item, result = waiting.popleft()
                try:
                    result.set_result(work(item))
                except BaseException as error:
                    result.set_exception(error)
                heartbeat()

    threads = [
        threading.Thread(target=copy_context().run, args=(drain,), name="batch", daemon=True)
        for _ in items[:width]
    ]
    for thread in threads:
        thread.start()
    try:
        for result in results:
            yield result.result()
    except KeyboardInterrupt:
        threads.clear()  # Ctrl-C must not wait for a call that hangs
        raise
    finally:
        waiting.clear()
        for thread in threads:
            thread.join()


def one_ahead(items: Iterator[T]) -> Iterator[T]:
    """The same items. While the caller works on one, another thread fetches the next."""
    upcoming = list(islice(items, 1))
    while upcoming:
        steps = in_parallel(list, [upcoming, islice(items, 1)])
        yield from next(steps)
        (upcoming,) = steps


def chunks(items: Iterable[T], size: int) -> list[list[T]]:
    whole = list(items)
    return [whole[start : start + size] for start in range(0, len(whole), size)]


class Supervisor:
    """Starts threads and watches them. An exception that ends one goes to `on_death`, with its name."""

    def __init__(self, clock: Clock, on_death: Callable[[str, BaseException], None]) -> None:
        self._clock = clock
        self._on_death = on_death
        self._watched: set[_Watched] = set()

    def spawn(self, name: str, target: Callable[[], None]) -> threading.Thread:
        watched = _Watched(name, self._clock, self._clock.monotonic())
        self._watched.add(watched)

        def run() -> None:
            _current.watched = watched
            try:
                target()
            except BaseException as error:
                self._on_death(name, error)
            finally:
                self._watched.discard(watched)

        thread = threading.Thread(target=run, name=name, daemon=True)
        thread.start()
        return thread

    def problems(self) -> list[str]:
        now = self._clock.monotonic()
        stuck = (each for each in self._watched.copy() if now - each.last_heartbeat > STUCK_AFTER)
        return sorted(f"thread {each.name} is stuck" for each in stuck)
