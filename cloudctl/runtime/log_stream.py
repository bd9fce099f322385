"""The daemon's stderr. A write to it never waits and never fails, so a stuck log cannot stop the work."""

import io
import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TextIO

MAX_BUFFERED_BYTES = 4 << 20
# How long a process that is exiting waits for its last lines to be read.
DRAIN_LIMIT = 2.0
# The rest after each write. A burst of lines then wakes the thread once, and not for every line.
REST = 0.02


class LogStream(io.TextIOBase):
    """Buffers text for a thread that writes it to `target`. Lines that are lost go to `count_dropped`."""

    def __init__(self, target: TextIO | None, count_dropped: Callable[[int], object]) -> None:
        # None if stderr was closed at start. A socket may have its descriptor by now, so nothing is written.
        self._target = target
        self._count_dropped = count_dropped
        self._changed = threading.Condition()
        self._waiting: list[bytes] = []
        self._buffered = 0  # the bytes that wait, and those that are being written
        threading.Thread(target=self._run, name="log", daemon=True).start()

    def isatty(self) -> bool:
        return self._target is not None and self._target.isatty()

    def write(self, text: str) -> int:
        data = text.encode(errors="backslashreplace")
        with self._changed:
            if self._buffered + len(data) > MAX_BUFFERED_BYTES:
                self._count_dropped(data.count(b"\n"))
            else:
                self._waiting.append(data)
                self._buffered += len(data)
                self._changed.notify_all()
        return len(text)

    def drain(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._buffered == 0, DRAIN_LIMIT)

    def _run(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting)
                data, self._waiting = b"".join(self._waiting), []
            unwritten = data
            # At exit Python waits for the lock of the target's buffer, and a stuck write would hold that
            # lock. So this writes straight to the descriptor.
            with suppress(OSError):
                while unwritten and self._target:
                    unwritten = unwritten[os.write(self._target.fileno(), unwritten) :]
            self._count_dropped(unwritten.count(b"\n"))
            with self._changed:
                self._buffered -= len(data)
                self._changed.notify_all()
            time.sleep(REST)
