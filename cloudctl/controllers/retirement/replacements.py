"""The leader's access to the stored waits."""

import threading
from collections.abc import Callable

from cloudctl.controllers.retirement.continues import GivenUp, continued, read_waits
from cloudctl.controllers.retirement.waits import WAITS, Waits
from cloudctl.runtime.gate import WriteGate
from cloudctl.state.store import StateStore


class Replacements:
    """`retire --continue` changes what is in force, so that is read afresh for each batch.

    A wait is never kept in memory alone. It would end with its leader, whose own pod a roll evicts.
    """

    def __init__(self, store: StateStore, gate: WriteGate) -> None:
        self._store = store
        self._gate = gate
        self._lock = threading.Lock()
        self._last: Waits | None = None
        self._given_up: GivenUp = ()

    def read(self) -> Waits:
        """Raises UnreadableState or an ApiError."""
        # Waits that cannot be read are forgotten, so that each counts as new and is woken once they can.
        stored = None
        try:
            stored, self._given_up = read_waits(self._store.read)
        finally:
            with self._lock:
                self._last = stored
        return stored

    def save_given_up(self) -> GivenUp:
        """Those of the last read, which it returns. Raises as `change` does."""
        if given_up := self._given_up:
            self.change(lambda waits: continued(waits, given_up))
            self._given_up = ()
        return given_up

    def are_known(self) -> bool:
        """Whether the last read succeeded."""
        with self._lock:
            return self._last is not None

    def last_read(self) -> Waits:
        with self._lock:
            return self._last or Waits()

    def change(self, change: Callable[[Waits], Waits]) -> None:
        """Raises as `read` does, unless it is saved."""
        self._store.update(WAITS, lambda stored: change(stored or Waits()), self._gate)
        with self._lock:
            self._last = self._last and change(self._last)
