"""Splits arguments into flags and values the way Go's pflag does."""

import csv
import re
from collections import deque
from collections.abc import Sequence

from cloudctl.config.problems import NOWHERE, ConfigProblem, Place, closest, excerpt, quoted, refusal
from cloudctl.config.upstream.known_flags import BOOLEANS, KNOWN

# Each flag's values, in the order given.
Flags = dict[str, list[str]]

TRUE_WORDS = ("1", "t", "T", "true", "True", "TRUE")
FALSE_WORDS = ("0", "f", "F", "false", "False", "FALSE")
# cloudctl's own flags never reach this parser, but a misspelt one does, so these are offered as fixes.
_OWN_FLAGS = ("config", "context", "dry-run", "help")


def parse_flags(arguments: Sequence[str], place: Place = NOWHERE) -> Flags:
    flags: Flags = {}
    problems = []
    rest = deque(argument for argument in arguments if argument != "--")
    while rest:
        argument = rest.popleft()
        try:
            name, value = _take_flag(argument, rest)
            flags.setdefault(name, []).append(value)
        except ValueError as error:
            flag = excerpt(argument.partition("=")[0])
            problems.append(ConfigProblem((), str(error), place._replace(name=flag)))
    if problems:
        raise refusal(problems)
    return flags


def split_list(value: str) -> list[str]:
    """pflag reads a list as a line of CSV, so quotes protect a comma."""
    try:
        return next(csv.reader([value], strict=True), [])
    except csv.Error:
        raise ValueError(f"{quoted(value)} is not a comma-separated list. Check its quotes") from None


def split_pairs(value: str) -> dict[str, str]:
    # pflag reads a value with one equals sign as one pair, even if it holds commas.
    items = [value.strip('"')] if value.count("=") <= 1 else split_list(value)
    pairs = {}
    for item in items:
        key, equals, text = item.partition("=")
        if not equals:
            raise ValueError(
                f'{quoted(item)} is not key=value. Write a=1,b=2, or a=1,"b=2,3" to keep a comma'
            )
        pairs[key] = text
    return pairs


def _take_flag(argument: str, rest: deque[str]) -> tuple[str, str]:
    if short := re.fullmatch(r"-v(?:=(.*)|([0-9]+))?", argument):
        argument = "--v" if argument == "-v" else f"--v={short[1] or short[2] or ''}"
    if not argument.startswith("-"):
        raise ValueError("this is neither a flag nor a flag's value. Write --flag=value, or --config FILE")
    spelling, equals, value = argument.partition("=")
    name = spelling.removeprefix("--").replace("_", "-")
    if name not in KNOWN:
        if not equals and rest and not rest[0].startswith("-"):
            rest.popleft()  # This is most likely the unknown flag's value, so it gets no error of its own.
        raise ValueError(_unknown(name))
    if name in BOOLEANS:
        if not equals:
            value = rest.popleft() if rest and rest[0] in TRUE_WORDS + FALSE_WORDS else "true"
        if value not in TRUE_WORDS + FALSE_WORDS:
            raise ValueError(f"{quoted(value)} is not a boolean. Write true or false")
    elif not equals:
        if not rest or rest[0].startswith("--"):
            raise ValueError(f"it needs a value. Write --{name}=VALUE")
        value = rest.popleft()
    return name, value


def _unknown(name: str) -> str:
    if name == "version":
        return "this command has no such flag. Run cloudctl --version"
    if " " in name and name.split(" ")[0] in KNOWN:
        return "the flag and its value came as one argument. Join them with ="
    if likely := closest(name, sorted((*KNOWN, *_OWN_FLAGS))):
        return f"unknown flag. Did you mean --{likely}?"
    return "unknown flag: neither this command nor aws-cloud-controller-manager has it"
