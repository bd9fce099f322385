"""Structured logs on stderr. The level and the format can change while the process runs."""

import json
import logging
import sys
from collections.abc import Callable
from typing import Any

import structlog
from structlog.typing import EventDict

from cloudctl.model.text import printable, printable_lines


def _as_text(_: Any, __: str, entry: EventDict) -> str:
    """Users' text could forge a log line, so every value that is not a plain word is quoted."""

    def show(value: object) -> str:
        plain = isinstance(value, str) and value.isprintable() and value and not set(value) & set(' "=')
        return str(value) if plain else json.dumps(value, default=str)

    head = f"{entry.pop('time')[11:19]} {entry.pop('level').upper():7} {printable(entry.pop('message'))}"
    traceback = entry.pop("exception", "")
    line = " ".join([head, *(f"{key}={show(value)}" for key, value in entry.items())])
    return printable_lines(f"{line}\n{traceback}") if traceback else line


_encode = json.JSONEncoder(default=repr).encode


def _as_json(_: Any, __: str, entry: EventDict) -> str:
    return _encode(entry)


class _LibraryHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        structlog.get_logger().warning("a library reports", library=record.name, text=record.getMessage())


def configure_logs(level: str, style: str) -> None:
    as_text = style == "text" or (style == "auto" and sys.stderr.isatty())
    render: Callable[..., Any] = _as_text if as_text else _as_json
    structlog.configure(
        processors=[
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso", key="time"),
            structlog.processors.format_exc_info,
            structlog.processors.EventRenamer("message"),
            render,
        ],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda *_: structlog.WriteLogger(sys.stderr),
    )
    # Libraries stay at warning: their debug logs hold credentials.
    logging.basicConfig(level=logging.WARNING, handlers=[_LibraryHandler()], force=True)
