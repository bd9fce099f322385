"""Output for people. Everything is passed as plain text, so that a tag or an Event cannot act as markup."""

import csv
import json
import os
import sys
import textwrap
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TextIO

import msgspec
from rich import progress
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from cloudctl.cli import write_utf8
from cloudctl.model.text import printable

_FORMULA_STARTS = ("=", "+", "-", "@", "\uff1d", "\uff0b", "\uff0d", "\uff20")
_DIFF_STYLES = {"+": "green", "-": "red", "~": "yellow"}


def _console(stream: TextIO) -> Console:
    on_terminal = stream.isatty()
    in_colour = on_terminal and not os.environ.get("NO_COLOR")
    return Console(
        file=stream, force_terminal=on_terminal, color_system="auto" if in_colour else None, highlight=False
    )


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def percent(part: int, whole: int) -> float:
    """To one decimal and rounded down, so that 100 means all."""
    return 1000 * part // whole / 10


def some_of(names: Sequence[str], shown: int = 3) -> str:
    rest = f" and {len(names) - shown:,} more" if len(names) > shown else ""
    return ", ".join(names[:shown]) + rest


def print_json(value: object) -> None:
    # With `indent`, the standard encoder is many times slower.
    print(msgspec.json.format(json.dumps(value), indent=2))


def print_csv(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    write_utf8()
    # Some locales split an unquoted cell at a semicolon, so every cell is quoted.
    writer = csv.writer(sys.stdout, quoting=csv.QUOTE_ALL)
    writer.writerow(headings)
    writer.writerows([_as_csv_text("" if cell is None else printable(cell)) for cell in row] for row in rows)


def _as_csv_text(value: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{value}" if value.lstrip().startswith(_FORMULA_STARTS) else value


class Page:
    """Writes to stdout, wrapped to the terminal's width."""

    def __init__(self) -> None:
        self._console = _console(sys.stdout)

    def line(
        self, text: str = "", style: str = "", *, indent: int = 0, lead: str = "", lead_style: str = ""
    ) -> None:
        """What wraps is lined up under the start of `text`, after `lead`."""
        margin = indent + len(lead)
        width = max(20, self._console.width - margin)
        first, *rest = textwrap.wrap(printable(text), width, break_on_hyphens=False) or [""]
        whole = Text.assemble(" " * indent, (lead, lead_style or style), (first, style))
        for each in rest:
            whole.append(f"\n{' ' * margin}{each}", style)
        self._console.print(whole, soft_wrap=True)

    def diff(self, lines: Iterable[str], indent: int) -> None:
        for each in lines:
            self.line(each[2:], _DIFF_STYLES.get(each[0], ""), indent=indent, lead=each[:2])

    def table(self, headings: Sequence[str], rows: Iterable[Sequence[object]], indent: int = 0) -> None:
        table = Table(*(Column(each, overflow="fold") for each in headings), box=None, pad_edge=False)
        for row in rows:
            table.add_row(*(Text(printable(cell)) for cell in row))
        options = self._console.options.update_width(self._console.width - indent)
        for segments in self._console.render_lines(table, options, pad=False):
            text = Text.assemble(" " * indent, *((each.text, each.style or "") for each in segments))
            text.rstrip()
            self._console.print(text, soft_wrap=True)


@contextmanager
def meter(title: str, total: int | None) -> Iterator[Callable[[int], None]]:
    """A progress bar on stderr, if that is a terminal. It leaves nothing behind."""
    columns = (progress.TextColumn("{task.description}"), progress.BarColumn(), progress.TaskProgressColumn())
    quiet = not sys.stderr.isatty()
    shares_screen = sys.stdout.isatty()  # results must then be printed above the bar
    with progress.Progress(
        *columns, console=_console(sys.stderr), transient=True, disable=quiet, redirect_stdout=shares_screen
    ) as bar:
        task = bar.add_task(title, total=total)
        yield lambda done: bar.advance(task, done)
