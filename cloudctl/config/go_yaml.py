"""YAML as Helm and kubectl read it, which differs from cloudctl's own reading in types and in `<<`."""

import math
import re
from dataclasses import dataclass

import yaml

from cloudctl.config.document import line_of
from cloudctl.config.problems import excerpt
from cloudctl.model.errors import ConfigError

Scalar = str | bool | int | float | None

_BOOLEANS = {
    spelling: meaning
    for meaning, words in ((True, "y yes true on"), (False, "n no false off"))
    for word in words.split()
    for spelling in (word, word.title(), word.upper())
}
_INTEGER = re.compile(r"[-+]?(?:0[xX][0-9a-fA-F]{1,16}|0[oO][0-7]{1,22}|0[bB][01]{1,64}|[1-9][0-9]{0,18})")
_OLD_OCTAL = re.compile(r"[-+]?0[0-7]{0,22}")
_FLOAT = re.compile(r"[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?")
_NOT_FINITE = re.compile(r"[-+]?\.(?:inf|Inf|INF)|\.(?:nan|NaN|NAN)")


def scalar_of(node: yaml.Node) -> Scalar:
    """The value of one of `read_documents`' scalars."""
    text: str = node.value
    if node.tag == "null":
        return None
    if isinstance(node, yaml.ScalarNode) and node.style:
        return text
    if text in _BOOLEANS:
        return _BOOLEANS[text]
    if _NOT_FINITE.fullmatch(text):
        return float(text.replace(".", ""))
    digits = text if text.startswith(("_", "._")) else text.replace("_", "")
    if _OLD_OCTAL.fullmatch(digits):
        return int(digits, 8)
    if _INTEGER.fullmatch(digits):
        return int(digits, 0)
    return float(digits) if _FLOAT.fullmatch(digits) and math.isfinite(float(digits)) else text


def key_of(node: yaml.Node) -> str:
    """A key is typed like a value and then written as text again, so 0042 becomes 34."""
    value = scalar_of(node)
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:g}" if isinstance(value, float) else "null" if value is None else str(value)


@dataclass(frozen=True)
class Value:
    node: yaml.Node
    file_name: str
    # A list's item and a document have no key.
    key: yaml.Node | None = None

    @property
    def origin(self) -> str:
        return f"{self.file_name}:{line_of(self.key or self.node)}"

    @property
    def is_map(self) -> bool:
        return isinstance(self.node, yaml.MappingNode)

    @property
    def is_list(self) -> bool:
        return isinstance(self.node, yaml.SequenceNode)

    @property
    def is_null(self) -> bool:
        return self.node.tag == "null"

    def items(self) -> list["Value"]:
        """Empty unless this is a list."""
        return [Value(item, self.file_name) for item in self.node.value] if self.is_list else []

    def entries(self) -> dict[str, "Value"]:
        """Empty unless this is a map. A `<<` also replaces the keys that are written above it."""
        entries: dict[str, Value] = {}
        own_lines: dict[str, int] = {}
        for key, node in self.node.value if self.is_map else ():
            value = Value(node, self.file_name, key)
            if not isinstance(key, yaml.ScalarNode):
                raise ConfigError(f"{value.origin}: a key must be text. Quote it, or render the template")
            if key.tag == "merge":
                for source in reversed(value.items()) if value.is_list else [value]:
                    if not source.is_map:
                        raise ConfigError(f"{value.origin}: <<: only keys and values can be merged")
                    entries |= source.entries()
            elif key.value in own_lines:
                problem = f"this key is already set on line {own_lines[key.value]}. Keep one of the two"
                raise ConfigError(f"{value.origin}: {excerpt(key.value)}: {problem}")
            else:
                entries[key.value], own_lines[key.value] = value, line_of(key)
        return entries

    def at(self, *path: str) -> "Value | None":
        """What these keys lead to; None if one is absent or null."""
        value = self
        for name in path:
            if (inner := value.entries().get(name)) is None or inner.is_null:
                return None
            value = inner
        return value
