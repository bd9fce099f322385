"""Reads the config file or cloud.conf as text."""

import io
import json
import re
from pathlib import Path

from cloudctl.model.errors import ConfigError

MAX_BYTES = 1 << 20


def read_bounded(path: Path) -> bytes:
    """The file's content. Raises ConfigError if it cannot be read or is over MAX_BYTES."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except FileNotFoundError:
        raise ConfigError(f"{path}: there is no such file. Check the path, or the volume's mount") from None
    except IsADirectoryError:
        raise ConfigError(f"{path}: this is a directory. Name the file in it") from None
    except OSError as error:
        raise ConfigError(f"{path}: cannot read it: {error.strerror}") from None
    except ValueError:
        raise ConfigError(f"{str(path)!r}: this is not a path") from None
    if len(data) > MAX_BYTES:
        raise ConfigError(f"{path}: the file is larger than 1 MiB. Check that it is the right file")
    return data


def decode(data: bytes, file_name: str) -> str:
    """The text, with no byte order mark and with line feeds. Raises ConfigError if it is not text."""
    try:
        text = io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data)).read()
    except UnicodeDecodeError as error:
        line = len(re.split("\r\n?|\n", error.object[: error.start].decode(error.encoding, "replace")))
        problem = f"this is not {error.encoding[:6].upper()} text. Save the file as UTF-8"
        raise ConfigError(f"{file_name}:{line}: {problem}") from None
    if control := re.search("[\x00-\x08\x0b\x0c\x0e-\x1f]", text):
        problem = f"there is a control character ({control[0]!r}). Remove it, and save the file as UTF-8 text"
        raise ConfigError(f"{file_name}:{line_at(text, control.start())}: {problem}")
    return text.lstrip("\N{BYTE ORDER MARK}")


def line_at(text: str, offset: int) -> int:
    return text.count("\n", 0, offset) + 1
