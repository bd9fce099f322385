"""Runs cloudctl on a host that the run can tamper with: its wall clock and its log's reader.

The run and this process share a small file, so the daemon needs no door of its own.
"""

import atexit
import fcntl
import mmap
import os
import runpy
import struct
import sys
import threading
import time
from pathlib import Path

from benchmarks.chaos import census

CONTROLS_VARIABLE, CENSUS_VARIABLE = "CHAOS_CONTROLS", "CHAOS_CENSUS"
# The wall clock's error, and the monotonic time until which nobody reads the log.
CONTROLS = struct.Struct("dd")


def _skew_the_clock(controls: mmap.mmap) -> None:
    true_time = time.time
    time.time = lambda: true_time() + float(CONTROLS.unpack(controls)[0])


def _log_through_a_pipe(controls: mmap.mmap) -> None:
    log, (source, sink) = os.dup(2), os.pipe()
    if sys.platform == "linux":
        fcntl.fcntl(sink, fcntl.F_SETPIPE_SZ, 4096)  # so that a few lines fill it
    os.dup2(sink, 2)
    os.close(sink)
    exiting = threading.Event()

    def copy() -> None:
        while data := os.read(source, 65536):
            while time.monotonic() < CONTROLS.unpack(controls)[1] and not exiting.wait(0.1):
                pass
            os.write(log, data)

    def keep_last_words() -> None:
        exiting.set()
        os.dup2(log, 2)
        reader.join(2)

    reader = threading.Thread(target=copy, name="log reader", daemon=True)
    reader.start()
    atexit.register(keep_last_words)


def main() -> None:
    with Path(os.environ[CONTROLS_VARIABLE]).open("rb") as file:
        controls = mmap.mmap(file.fileno(), CONTROLS.size, access=mmap.ACCESS_READ)
    _skew_the_clock(controls)
    _log_through_a_pipe(controls)
    if path := os.environ.get(CENSUS_VARIABLE):
        threading.Thread(target=census.serve, args=(Path(path),), name="census", daemon=True).start()
    runpy.run_module("cloudctl", run_name="__main__")


if __name__ == "__main__":
    main()
