"""How a mistake in the settings is described, whether it is in a file or in a flag."""

import difflib
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from cloudctl.model.errors import ConfigError

KeyPath = tuple[str | int, ...]

_MAX_SHOWN_PROBLEMS = 30
_MAX_SHOWN_LENGTH = 80
# Comparing two words can take the cube of their length. Long names share their start, so the end is kept.
_MAX_COMPARED_LENGTH = 32
_URL = re.compile(r"[\w.:/-]*\w\.[A-Za-z]+/[^\s']*|\w+://[^\s']*")


class Place(NamedTuple):
    """Where a setting is written. A default is written nowhere."""

    file: str = ""
    line: int = 0
    # A flag, or a name in cloud.conf.
    name: str = ""

    def __str__(self) -> str:
        start = f"{self.file}:{self.line}" if self.line else self.file
        return ": ".join(filter(None, (start, self.name)))


NOWHERE = Place()


@dataclass(frozen=True)
class ConfigProblem:
    """One mistake. It prints as `place: key: text`, and the text gives the cause and then the fix."""

    path: KeyPath
    text: str
    # The schema cannot know it, so `Layer` fills it in.
    place: Place = NOWHERE
    # A fix that takes a search is given apart from the text, so that only problems that are shown pay for it.
    find_fix: Callable[[], str] | None = field(default=None, compare=False)
    # The other keys of a conflict. If `path` was left at its default, the place is that of one of these.
    other_keys: tuple[str, ...] = ()

    def __str__(self) -> str:
        text = f"{self.text}. {self.find_fix()}" if self.find_fix else self.text
        said = ": ".join(part for part in (str(self.place), dotted(self.path), text) if part)
        # A webhook's URL is a secret even where it is put by mistake, and this reaches the log.
        return _URL.sub("(a URL)", said) if self.path[:1] == ("notifications",) else said


def refusal(problems: Iterable[ConfigProblem], is_partial: bool = False) -> ConfigError:
    """One error with a line for each problem, in the order of files and lines."""
    distinct = sorted(dict.fromkeys(problems), key=lambda each: (each.place.file, each.place.line))
    lines = list(map(str, distinct[:_MAX_SHOWN_PROBLEMS]))
    if is_partial:
        lines.append("and many more")
    elif len(distinct) > len(lines):
        lines.append(f"and {len(distinct) - len(lines)} more")
    return ConfigError("\n".join(lines))


def dotted(path: KeyPath) -> str:
    """The path as a message shows it, such as `tagging.resources[1]`."""
    parts = (f"[{part}]" if isinstance(part, int) else f".{excerpt(part)}" for part in path)
    return "".join(parts).removeprefix(".")


def without_url_path(text: str) -> str:
    """For text where no URL belongs. It may be a webhook's, whose path is a secret."""
    return re.sub(r"(://[^/\s]*/)\S+", r"\1...", text)


def excerpt(text: str) -> str:
    """A user's text, shortened and escaped to fit on one line of a message."""
    text = without_url_path(text)
    if len(text) > _MAX_SHOWN_LENGTH:
        text = f"{text[:_MAX_SHOWN_LENGTH]}..."
    return text if text.isprintable() and text.strip() else repr(text)


def quoted(value: object) -> str:
    """A user's value in quotes, cut short if it is long."""
    text = str(value)
    return repr(text if len(text) <= _MAX_SHOWN_LENGTH else f"{text[:_MAX_SHOWN_LENGTH]}...")


def closest(word: str, choices: Iterable[str]) -> str | None:
    """The choice that the word most likely misspells, or None if none is close."""
    by_letters = {_letters(choice): choice for choice in choices}
    matches = difflib.get_close_matches(_letters(word), by_letters, n=1, cutoff=0.7)
    return by_letters[matches[0]] if matches else None


def _letters(word: str) -> str:
    return word.lower().replace("_", "").replace("-", "")[-_MAX_COMPARED_LENGTH:]
