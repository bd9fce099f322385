"""Reads a table from a CSV, as spreadsheets save it. Only `cloudctl table` does this, never the daemon."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import NamedTuple

from cloudctl.config.document import MAX_VALUES
from cloudctl.config.problems import closest, excerpt, quoted
from cloudctl.config.tables import folded
from cloudctl.model.errors import ConfigError
from cloudctl.model.tag_rules import value_problem

SEPARATORS = ",;\t|"
# How far down the header is looked for, below a title.
HEADER_WITHIN = 50
# A tag cannot hold a line break or a tab, and a no-break space would split one value in two on the bill.
_ODD_SPACE = re.compile(r"\r\n|[^\S ]")
_SAVE_AS = 'Save it as "CSV UTF-8"'


class Spreadsheet(NamedTuple):
    rows: dict[str, dict[str, str]]
    notes: list[str]  # what was left out


class _Row(NamedTuple):
    number: int  # as the spreadsheet shows it
    cells: list[str]


def read_spreadsheet(data: bytes, file_name: str, key_column: str) -> Spreadsheet:
    """Raises ConfigError, with the row or the way to save the file."""
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise ConfigError(f"{file_name}: this is not UTF-8 text. {_SAVE_AS}") from None
    if "\0" in text:
        raise ConfigError(f"{file_name}: this is not UTF-8 text. {_SAVE_AS}")
    separator, header = _find_header(text, file_name, key_column)
    names = _Columns(header, key_column, file_name)
    rows: dict[str, dict[str, str]] = {}
    first_with: dict[str, tuple[int, str]] = {}
    notes, values = [], 0
    for row in islice(_rows(text, separator, file_name), header.number, None):
        if not any(row.cells) or names.is_repeated_in(row):
            continue
        key, cells = names.split(row)
        if not key:
            notes.append(f"row {row.number} is left out, since its {excerpt(key_column)} is empty")
            continue
        number, first = first_with.setdefault(folded(key), (row.number, key))
        if rows.setdefault(first, cells) != cells:
            raise ConfigError(
                f"{file_name}: row {row.number}: {quoted(key)} is also in row {number}, with other values. "
                "Keep one of the two"
            )
        values += (1 + len(cells)) * (number == row.number)
        if values > MAX_VALUES:
            raise ConfigError(
                f"{file_name}: row {row.number}: there are over {MAX_VALUES:,} cells, which is more than a "
                "config may have. Remove the rows and columns that no rule looks up"
            )
    # Such a row is most often a heading or a footnote.
    for number, key in first_with.values():
        if not rows[key]:
            del rows[key]
            notes.append(f"row {number} is left out, since it has only {quoted(key)}")
    if not rows:
        raise ConfigError(
            f"{file_name}: no row below the header, which is row {header.number}, has a key and a value"
        )
    return Spreadsheet(rows, notes)


def _rows(text: str, separator: str, file_name: str) -> Iterator[_Row]:
    # A strict reader would refuse a space after a closing quote. A lenient one takes the rest of the file for
    # one cell if a quote is never closed, which we see by its taking this last line too.
    lines = chain(io.StringIO(text, newline=""), ["\0"])
    number = 0
    try:
        for number, cells in enumerate(csv.reader(lines, delimiter=separator, skipinitialspace=True), 1):
            if cells == ["\0"]:
                return
            if cells and cells[-1].endswith("\0"):
                raise ConfigError(f"{file_name}: row {number}: a quote is never closed. {_SAVE_AS}")
            yield _Row(number, [_ODD_SPACE.sub(" ", cell.strip()) for cell in cells])
    except csv.Error as error:
        raise ConfigError(f"{file_name}: row {number + 1}: {error}. Check its quotes") from None


def _find_header(text: str, file_name: str, key_column: str) -> tuple[str, _Row]:
    """The first row that names the key's column and another, whichever separator makes it so."""
    top: list[tuple[str, _Row]] = []
    errors = []
    for separator in SEPARATORS:
        try:
            top.extend((separator, row) for row in islice(_rows(text, separator, file_name), HEADER_WITHIN))
        except ConfigError as error:
            errors.append(error)  # it may be the wrong separator, or a row below the header
    top.sort(key=lambda each: (each[1].number, -_filled(each[1])))
    for separator, row in top:
        if _filled(row) > 1 and folded(key_column) in map(folded, row.cells):
            return separator, row
    if len(errors) == len(SEPARATORS):
        raise errors[0]
    widest = max((row for _, row in top), key=_filled, default=_Row(0, []))
    if _filled(widest) < 2:
        raise ConfigError(
            f"{file_name}: no row has two cells, with a comma, semicolon or tab between them. {_SAVE_AS}"
        )
    names = list(filter(None, widest.cells))
    likely = closest(key_column, names)
    fix = f"Did you mean {quoted(likely)}?" if likely else "Name one of them with --key"
    shown = ", ".join(map(quoted, names[:20]))
    raise ConfigError(
        f"{file_name}: there is no column {quoted(key_column)}. Row {widest.number} has {shown}. {fix}"
    )


def _filled(row: _Row) -> int:
    return sum(map(bool, row.cells))


class _Columns:
    def __init__(self, row: _Row, key_column: str, file_name: str) -> None:
        self._file_name = file_name
        self._names = row.cells
        self._folded = list(map(folded, row.cells))
        self._key_at = self._folded.index(folded(key_column))
        seen = set()
        for name in filter(None, row.cells):
            if folded(name) in seen:
                raise self._error(row, f"two columns are named {quoted(name)}. Rename one")
            if problem := value_problem(name):
                raise self._error(row, f"{quoted(name)} cannot be a column's name: {problem}")
            seen.add(folded(name))

    def is_repeated_in(self, row: _Row) -> bool:
        """As when two files were joined."""
        return list(map(folded, row.cells)) == self._folded

    def split(self, row: _Row) -> tuple[str, dict[str, str]]:
        """The key, and the other cells that are not empty."""
        key, cells = "", {}
        for at, cell in enumerate(row.cells):
            if not cell:
                continue
            if at >= len(self._names):
                raise self._error(
                    row, f"{quoted(cell)} is beyond the last column. Quote a cell that holds the separator"
                )
            if not (name := self._names[at]):
                raise self._error(row, f"{quoted(cell)} is in column {at + 1}, which has no name. Name it")
            if problem := value_problem(cell):
                raise self._error(row, f"{excerpt(name)}: {problem}. Change the cell, or remove the column")
            if at == self._key_at:
                key = cell
            else:
                cells[name] = cell
        return key, cells

    def _error(self, row: _Row, problem: str) -> ConfigError:
        return ConfigError(f"{self._file_name}: row {row.number}: {problem}")
