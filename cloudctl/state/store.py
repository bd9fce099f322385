"""The state as the controllers see it. They must go on working when it cannot be used."""

import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import structlog

from cloudctl.model.errors import ApiError, Denied, Invalid, NotFound, UnreadableState
from cloudctl.runtime.clock import Clock
from cloudctl.runtime.gate import WriteGate
from cloudctl.state.documents import Document, Documents, T

log = structlog.get_logger()

# A missing right seldom appears, so a refused request waits before it is repeated: twice as long each time.
FIRST_REFUSAL_WAIT, LAST_REFUSAL_WAIT = 2.0, 60.0
RECHECK_AFTER = 90.0


class RefusedState(UnreadableState):
    """There is no right to read it."""


class _Refusal(NamedTuple):
    until: float
    wait: float
    text: str


class _Problem(NamedTuple):
    document: Document[Any]
    text: str
    seen_at: float


class StateStore:
    """An error that may pass is raised. One that lasts, such as a missing right, is noted in `problems`."""

    def __init__(self, documents: Documents | None, clock: Clock, quiet: bool = False) -> None:
        self._documents = documents
        self._clock = clock
        self._lock = threading.Lock()
        self._refused: dict[tuple[str, bool], _Refusal] = {}  # by (key, is a write)
        self._last_seen: dict[str, Any] = {}  # a document's content, or its UnreadableState
        self._problems: dict[str, _Problem] = {}
        self._quiet = quiet
        self._has_said_refusal = quiet

    def read(self, document: Document[T]) -> T | None:
        """Raises UnreadableState or its subclass RefusedState, as only the caller knows what is safe."""
        stored = self.read_or_last(document)
        with self._lock:
            refusal = self._refused.get((document.key, False))
        if refusal:
            raise RefusedState(refusal.text)
        return stored

    def read_or_last(self, document: Document[T]) -> T | None:
        """Losing a right must not lift a pause. So here a refused read gives the last reading, if any."""
        self._attempt(document, False, lambda documents: documents.read(document))
        with self._lock:
            last: T | UnreadableState | None = self._last_seen.get(document.key)
        if isinstance(last, UnreadableState):
            raise UnreadableState(str(last))
        return last

    def update(self, document: Document[T], change: Callable[[T | None], T], gate: WriteGate) -> bool:
        """False if it cannot be saved, and trying again soon would not help."""
        return self._attempt(document, True, lambda documents: documents.update(document, change, gate))

    def problem(self, document: Document[Any]) -> str | None:
        with self._lock:
            return self._problems[document.key].text if document.key in self._problems else None

    def problems(self) -> list[str]:
        with self._lock:
            return [each.text for each in self._problems.values()]

    def recheck(self) -> None:
        """Some documents are seldom used, so nothing else would notice that their problem has been mended."""
        with self._lock:
            now = self._clock.monotonic()
            due = [each.document for each in self._problems.values() if now - each.seen_at >= RECHECK_AFTER]
        for document in due:
            with suppress(UnreadableState, ApiError):
                self.read(document)

    def _attempt(self, document: Document[T], writes: bool, call: Callable[[Documents], T | None]) -> bool:
        key, now = document.key, self._clock.monotonic()
        with self._lock:
            refusal = self._refused.get((key, writes))
        if self._documents is None or (refusal and now < refusal.until):
            return False
        try:
            result = call(self._documents)
        except UnreadableState as error:
            with self._lock:
                before = self._problems.get(key)
                if not (before and before.text == str(error)) and not self._quiet:
                    log.error("the stored state is left as it is", error=str(error))
                self._problems[key], self._last_seen[key] = _Problem(document, str(error), now), error
                self._refused.pop((key, writes), None)
            return False
        except (Denied, Invalid, NotFound) as error:
            wait = min(2 * refusal.wait, LAST_REFUSAL_WAIT) if refusal else FIRST_REFUSAL_WAIT
            text = f"cannot {'save' if writes else 'read'} {key}: {error}"
            with self._lock:
                self._refused[key, writes] = _Refusal(now + wait, wait, text)
                self._problems[key] = _Problem(document, text, now)
                has_said, self._has_said_refusal = self._has_said_refusal, True
            if not has_said:
                log.warning(
                    "cannot keep state in the cluster, so status, pause and history do not work; "
                    "upgrading the chart grants the rights",
                    error=str(error),
                )
            return False
        with self._lock:
            self._last_seen[key] = result
            self._problems.pop(key, None)
            self._refused.pop((key, writes), None)
        return True
