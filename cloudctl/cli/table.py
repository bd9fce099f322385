"""`cloudctl table`"""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from cloudctl.cli import write_utf8
from cloudctl.model.errors import ConfigError
from cloudctl.model.text import printable

NOTES_SHOWN = 10


class TableFormat(StrEnum):
    config = "config"
    values = "values"


def table(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A CSV in UTF-8.")],
    key: Annotated[
        str, typer.Option("--key", metavar="COLUMN", help="The column that rules look rows up by.")
    ],
    name: Annotated[
        str | None, typer.Option("--name", metavar="NAME", help="The table's name. Else the file's.")
    ] = None,
    output: Annotated[
        TableFormat, typer.Option("--output", "-o", help="For a config file, or as Helm values.")
    ] = TableFormat.config,
) -> None:
    """Turn a spreadsheet's CSV into a table for rules.

    Prints the config's `tables` section. Every cell stays text, so 0041 keeps its zeros. It calls neither
    AWS nor the cluster.

    \b
    Examples:
      cloudctl table teams.csv --key Team >> config.yaml
      cloudctl table export.csv --key Team --name teams -o values > teams.yaml
    """
    from cloudctl.config.files import MAX_BYTES, read_bounded
    from cloudctl.config.loader import read_layer
    from cloudctl.config.spreadsheet import read_spreadsheet

    if not key.strip():
        raise ConfigError("--key is empty. Name a column")
    sheet = read_spreadsheet(read_bounded(file), str(file), key)
    lines = [
        "tables:",
        f"  {_quoted(file.stem if name is None else name)}:",
        *(
            f"    {_quoted(row)}: {{{', '.join(f'{_quoted(a)}: {_quoted(b)}' for a, b in cells.items())}}}"
            for row, cells in sheet.rows.items()
        ),
    ]
    text = "\n".join(lines if output is TableFormat.config else ["config:", *(f"  {each}" for each in lines)])
    if len(text.encode()) >= MAX_BYTES:
        raise ConfigError(
            f"{file}: as config this is over 1 MiB. Remove the rows and columns that no rule looks up"
        )
    # What the daemon would refuse is refused here.
    read_layer("\n".join(lines).encode(), f"the config from {file}").to_config()
    for note in sheet.notes[:NOTES_SHOWN]:
        print(f"note: {printable(note)}", file=sys.stderr)
    if sheet.notes[NOTES_SHOWN:]:
        print(f"note: and {len(sheet.notes) - NOTES_SHOWN:,} more", file=sys.stderr)
    write_utf8()
    print(text)


def _quoted(text: str) -> str:
    """Helm gives types to more unquoted words than PyYAML knows of, so every one is quoted."""
    escaped = text.replace("\\", "\\\\").replace('"', '\\"')
    return '"' + "".join(each if each.isprintable() else f"\\U{ord(each):08x}" for each in escaped) + '"'
