"""All tuning of the interpreter and of malloc, and the two helpers that keep resident memory low.

The garbage collector runs on a timer, instead of after a count of new objects. With Python's defaults each
large answer from EC2 sets off a full collection, which walks every cached Node. The cost of a pass over the
cluster would then grow faster than the cluster.
"""

import atexit
import ctypes
import gc
import sys
import threading
import time
from collections.abc import Callable
from functools import lru_cache
from itertools import count
from typing import Any

from cloudctl.runtime.threads import sleep_or_stop

# The batches in hand hold fewer objects than this, so they are freed before a collection has to walk them.
OBJECTS_BETWEEN_COLLECTIONS = 500_000
PERIOD = 1.0
# This many new objects mean that a large batch is in hand. Most will be freed with it, so collections wait.
BUSY_OBJECTS = 10_000
BUSY_EVERY = 10
# While connections fail, urllib3's errors pile up in cycles, and Python keeps the memory of each peak. So
# full collections come as often as this share of a core allows, within these numbers of periods.
FULL_SHARE = 0.002
SOONEST_FULL, LATEST_FULL = 10, 60
_M_MMAP_THRESHOLD, _M_ARENA_MAX = -3, -8

# Keeps one copy of a value that most Nodes or instances share. `sys.intern` would leak on Python 3.12.
shared: Callable[[Any], Any] = lru_cache(maxsize=4096)(lambda value: value)


def drop_frames(error: BaseException) -> None:
    """For whoever catches an error for good.

    Its traceback holds the frames of the whole batch, and they hold it. Only a collection frees such a
    cycle, and Python keeps the memory of each peak.
    """
    error.__traceback__ = error.__cause__ = error.__context__ = None


def collect_rarely() -> None:
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)


def tune_for_any_command() -> None:
    collect_rarely()
    atexit.register(gc.freeze)  # or Python would walk every object several times as it exits


def tune_for_daemon() -> None:
    """Call it once the modules are loaded and before its threads are busy."""
    sys.setswitchinterval(0.001)  # a call gives way dozens of times, and waits this long for each busy thread
    gc.freeze()  # what is loaded stays, so no collection need walk it


def tune_malloc() -> None:
    """Call it before the first thread starts. A heap that exists by then stays, and later threads use it."""
    # glibc gives each thread a heap of its own, and keeps each at its peak. Python runs one thread at a time.
    if sys.platform == "linux" and (set_option := getattr(ctypes.CDLL(None), "mallopt", None)):
        set_option(_M_ARENA_MAX, 1)
        set_option(_M_MMAP_THRESHOLD, 1 << 20)  # or each page of a list would leave a hole of its size


def collect_periodically(stop: threading.Event) -> None:
    """Collects recent objects every second, and all objects as often as that is cheap.

    The first frees cycles such as an error that holds a socket. Only the second frees longer-lived ones, such
    as the errors of a slow batch, or a former leader's controllers and their cache.
    """
    full_at = SOONEST_FULL
    for turn in count(1):
        if sleep_or_stop(stop, PERIOD):
            return
        if turn >= full_at:
            began = time.thread_time()
            gc.collect()
            return_freed_memory()
            affordable = round((time.thread_time() - began) / FULL_SHARE / PERIOD)
            full_at = turn + min(LATEST_FULL, max(SOONEST_FULL, affordable))
        elif turn % BUSY_EVERY == 0 or gc.get_count()[0] < BUSY_OBJECTS:
            gc.collect(1)


def return_freed_memory() -> None:
    """glibc keeps the memory that threads free. Without a trim, resident memory rises with each peak."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(ctypes.c_size_t(0))
