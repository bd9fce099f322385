"""The state as the daemon uses it: every failure is raised, and is also remembered for `status`."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import structlog

from cloudctl.model.errors import ApiError, Invalid, UnreadableState, WriteRefused
from cloudctl.model.problem import Problem, ProblemKind
from cloudctl.runtime.gate import WriteGate
from cloudctl.state.documents import TRIAL, Document, Documents, T
from cloudctl.state.pause import PAUSE

log = structlog.get_logger()


class StateStore:
    """With no `documents`, as in a dry run, it is empty and cannot be written."""

    def __init__(self, documents: Documents | None, quiet: bool = False) -> None:
        self._documents = documents
        self._quiet = quiet
        self._lock = threading.Lock()
        self._unreadable: dict[Document[Any], str] = {}
        self._unwritable: dict[str, str] = {}  # by part

    def read(self, document: Document[T]) -> T | None:
        """Raises UnreadableState or an ApiError."""
        if self._documents is None:
            return None
        with self._noting_content(document):
            return self._documents.read(document)

    def update(self, document: Document[T], change: Callable[[T | None], T], gate: WriteGate) -> None:
        """Returns only if it is saved. Raises as `read` does, or WriteRefused."""
        with self._noting_content(document), self._writing(document.part) as documents:
            documents.update(document, change, gate)

    def try_writing(self, part: str, gate: WriteGate) -> None:
        """Finds out whether a write would fail, before a decision depends on one."""
        if part in (PAUSE.part, TRIAL):
            self._try_pausing(gate)
            return
        with suppress(ApiError, WriteRefused), self._writing(part) as documents:
            documents.try_writing(part, gate)

    def problems(self) -> list[Problem]:
        with self._lock:
            texts = {each.key: text for each, text in self._unreadable.items()} | self._unwritable
        return [Problem(ProblemKind.STATE, text, subject) for subject, text in texts.items()]

    def recheck(self, gate: WriteGate) -> None:
        """Some documents are seldom used, so nothing else would notice that their problem has been mended."""
        with self._lock:
            documents, parts = list(self._unreadable), list(self._unwritable)
        for document in documents:
            with suppress(UnreadableState, ApiError):
                self.read(document)
        for part in parts:
            self.try_writing(part, gate)

    def _try_pausing(self, gate: WriteGate) -> None:
        """Only operators may write the pause, so this looks for what would refuse them."""
        if self._documents is None:
            return
        with suppress(ApiError, WriteRefused):
            # If this fails, so does the brake's read, and the brake says so.
            pause = self._documents.get(PAUSE.part)
            with suppress(Invalid), self._writing(PAUSE.part):
                if pause and pause.immutable:
                    raise Invalid("it is immutable")
            with self._writing(TRIAL) as documents:
                if pause is None:  # a quota refuses only a creation
                    documents.try_writing(TRIAL, gate)

    @contextmanager
    def _noting_content(self, document: Document[Any]) -> Iterator[None]:
        try:
            yield
        except UnreadableState as error:
            with self._lock:
                before, self._unreadable[document] = self._unreadable.get(document), str(error)
            if before != str(error) and not self._quiet:
                log.error("the stored state is left as it is", error=str(error))
            raise
        with self._lock:
            self._unreadable.pop(document, None)

    @contextmanager
    def _writing(self, part: str) -> Iterator[Documents]:
        if self._documents is None:
            raise WriteRefused("this process keeps no state")
        try:
            yield self._documents
        except ApiError as error:
            problem = self._documents.where.unwritable(part, error)
            with self._lock:
                is_new, self._unwritable[part] = part not in self._unwritable, problem
            if is_new:
                log.warning("cannot save the state; will try again", error=problem)
            raise
        with self._lock:
            self._unwritable.pop(part, None)
