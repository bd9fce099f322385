"""Parses a YAML or JSON file into nodes, within bounds on depth and size.

`yaml.load` would turn 0042, 1.10 and `no` into other values, and `yaml.compose` has no bounds. So the nodes
are built here, from the parser's events.
"""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from itertools import islice, takewhile
from typing import Any, NamedTuple

import yaml

from cloudctl.config.explanations import explain_yaml_error
from cloudctl.config.files import decode, line_at
from cloudctl.config.nodes import Kind, YamlNode
from cloudctl.config.problems import Place, excerpt
from cloudctl.model.errors import ConfigError

MAX_DEPTH = 20
MAX_VALUES = 50_000
_TOO_DEEP = "this is nested more than {} deep. No setting needs that many levels"
TOO_DEEP = _TOO_DEEP.format(MAX_DEPTH)

# Only libyaml accepts tabs between the words of a line, so it is used where PyYAML has it.
_PARSER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_CORE_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("str", "int", "float", "bool", "null", "map", "seq")}
_SPECIAL_WORDS: dict[str, Kind] = {"<<": "merge", **dict.fromkeys(("", "~", "null", "Null", "NULL"), "null")}
_JSON_START = re.compile(r'\s*(?:\{\s*["}/]|/[/*])')
_JSON_STRING = re.compile(r'("(?:[^"\\]+|\\.)*+")(\s*)(:?)')


class Bounds(NamedTuple):
    depth: int
    values: int


OWN = Bounds(MAX_DEPTH, MAX_VALUES)
# Manifests and a parent chart's values also hold other programs' settings, so they get more room.
FOREIGN = Bounds(60, 100_000)


def length_in_values(text: str) -> int:
    """A map's entry is one value. But aliases can repeat a long text many times, so that counts as more."""
    return len(text) // 256


def read_document(data: bytes, file_name: str, bounds: Bounds = OWN) -> YamlNode | None:
    """The file's one document, or None if it is empty. Raises ConfigError at the first syntax error."""
    return next(iter(_read(data, file_name, bounds, only_one=True)), None)


def read_documents(data: bytes, file_name: str) -> list[YamlNode]:
    """Every document that is not empty, in a file of manifests."""
    return _read(data, file_name, FOREIGN, only_one=False)


def _read(data: bytes, file_name: str, bounds: Bounds, only_one: bool) -> list[YamlNode]:
    text = decode(data, file_name)
    as_yaml = _Composer(text, file_name, bounds)
    try:
        json.loads(text, parse_int=str)
    except RecursionError:
        # `json` gives no line for too much nesting, and the composer does.
        return as_yaml.documents(only_one)
    except json.JSONDecodeError as error:
        if not _JSON_START.match(text):
            return as_yaml.documents(only_one)
        # YAML would take a // or /* comment for part of a value, so such a file is not read as YAML.
        if text.startswith(("//", "/*"), error.pos):
            problem = "JSON has no comments. Remove it, or use YAML and #"
        else:
            with suppress(ConfigError):  # JSON with a trailing comma or a # comment is still valid YAML.
                return as_yaml.documents(only_one)
            problem = (
                f"this is not valid JSON ({error.msg}). Check the commas, quotes and brackets up to here"
            )
        raise ConfigError(f"{file_name}:{error.lineno}: {problem}") from None
    return _read_json(text, file_name, bounds)


def _read_json(text: str, file_name: str, bounds: Bounds) -> list[YamlNode]:
    # `json` gives no line numbers, and PyYAML refuses some valid JSON: an escaped emoji, some tabs, a line
    # break before a colon. So PyYAML reads an outline, in which the strings are empty, and `json` reads them.
    parts = _JSON_STRING.split(text)
    literals, spaces, colons = parts[1::4], parts[2::4], parts[3::4]
    parts[1::4], parts[2::4], parts[3::4] = ['""'] * len(literals), colons, spaces
    outline = "".join(parts).replace("\t", " ")
    # A table has tens of thousands of strings, so one call reads them all.
    strings = iter(json.loads(f"[{','.join(literals)}]"))

    def scalar_text(in_outline: str) -> str:
        return "" if in_outline == "null" else in_outline or next(strings)

    return _Composer(outline, file_name, bounds, scalar_text).documents(only_one=True)


class _Composer:
    def __init__(
        self, text: str, file_name: str, bounds: Bounds, scalar_text: Callable[[str], str] = str
    ) -> None:
        self._text, self._file_name, self._scalar_text = text, file_name, scalar_text
        self._bounds = bounds
        self._events = yaml.parse(text, _PARSER)
        self._values = 0
        # Each anchor's node and count of values. It is added when its node ends, so no node contains itself.
        self._anchors: dict[str | None, tuple[YamlNode, int]] = {}

    def documents(self, only_one: bool) -> list[YamlNode]:
        # PyYAML refuses these characters too, but it gives no line.
        if found := re.search("[\x7f-\x9f\ufffe\uffff]", self._text):
            problem = f"YAML forbids the character {found[0]!r}. Remove it"
            raise self._error(line_at(self._text, found.start()), problem)
        try:
            roots = (self._compose(event, 1) for event in self._events if isinstance(event, yaml.NodeEvent))
            documents = list(islice((root for root in roots if root.kind != "null"), 2 if only_one else None))
        except (yaml.YAMLError, UnicodeError) as error:
            raise self._error(*explain_yaml_error(error, self._text)) from None
        if only_one and documents[1:]:
            raise self._error(
                documents[1].place.line, "a second document starts here. Remove the --- above it"
            )
        return documents

    def _compose(self, event: Any, depth: int, is_key: bool = False) -> YamlNode:
        line, values_before = event.start_mark.line + 1, self._values
        place = Place(self._file_name, line)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                problem = f"the alias {excerpt(f'*{event.anchor}')} has no finished anchor before it"
                raise self._error(line, f"{problem}. If it is text, quote it")
            node, size = self._anchors[event.anchor]
            self._count(size, depth, line)
            return replace(node)
        # YAML reads the unquoted selector `!spot` as a type with no value, which would select every Node.
        if event.tag and event.tag not in _CORE_TAGS:
            problem = f"YAML reads {excerpt(event.tag)} as a type, not as text. Quote the value"
            raise self._error(line, problem)
        self._count(length_in_values(getattr(event, "value", "")) + (not is_key), depth, line)
        if isinstance(event, yaml.ScalarEvent):
            is_quoted = event.style or event.tag == "tag:yaml.org,2002:str"
            kind = "quoted" if is_quoted else _SPECIAL_WORDS.get(event.value, "plain")
            node = YamlNode(kind, place, self._scalar_text(event.value))
        else:
            inner_events = takewhile(lambda each: isinstance(each, yaml.NodeEvent), self._events)
            if isinstance(event, yaml.SequenceStartEvent):
                node = YamlNode(
                    "list", place, children=[self._compose(each, depth + 1) for each in inner_events]
                )
            else:
                entries = [self._entry(each, depth + 1, event.flow_style) for each in inner_events]
                is_template = (
                    event.flow_style and len(entries) == 1 and entries[0].is_scalar and not entries[0].text
                )
                node = YamlNode("map", place, children=entries, is_template=is_template)
        if event.anchor:
            self._anchors[event.anchor] = (replace(node), self._values - values_before + is_key)
        return node

    def _entry(self, key_event: Any, depth: int, in_braces: bool) -> YamlNode:
        key = self._compose(key_event, depth, is_key=True)
        event: Any = next(self._events)
        # YAML reads {team:web} as the key "team:web" with no value, which nobody means.
        if (
            in_braces
            and getattr(event, "value", None) == ""
            and not event.style
            and re.search("[:=]", key.text)
        ):
            problem = f"{excerpt(key.text)}: YAML reads this as a key with no value"
            fix = "Write key: value, with a space after the colon, or quote a template"
            raise self._error(key.place.line, f"{problem}. {fix}")
        value = self._compose(event, depth)
        value.key, value.place = key, key.place
        return value

    def _count(self, values: int, depth: int, line: int) -> None:
        self._values += values
        if depth > self._bounds.depth:
            raise self._error(line, _TOO_DEEP.format(self._bounds.depth))
        if self._values > self._bounds.values:
            problem = f"with its aliases expanded, the file has over {self._bounds.values} values"
            raise self._error(line, f"{problem}. Check that it is the right file")

    def _error(self, line: int, problem: str) -> ConfigError:
        return ConfigError(f"{self._file_name}:{line}: {problem}")
