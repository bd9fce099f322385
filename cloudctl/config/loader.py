"""Converts a config file into a layer: text, lists and dicts for pydantic, and the line of each."""

from collections.abc import Iterator
from typing import Any

import yaml
from pydantic import BaseModel

from cloudctl.config.document import MAX_DEPTH, TOO_DEEP, line_of, read_document
from cloudctl.config.explanations import UNQUOTED_TEMPLATE, explain_wrong_shape, unknown_key
from cloudctl.config.keys import ConfigKey, root_key
from cloudctl.config.layers import Layer, Setting
from cloudctl.config.problems import KeyPath, dotted
from cloudctl.config.schema import Config
from cloudctl.model.errors import ConfigError


def read_layer(data: bytes, file_name: str, schema: type[BaseModel] = Config) -> Layer:
    """The file's settings. Broken syntax raises ConfigError; `Layer.validate` reports the other mistakes."""
    converter = _Converter(file_name, root_key(schema))
    if document := read_document(data, file_name):
        converter.add(root_key(schema), document, line_of(document))
    return converter.layer


def is_unquoted_template(node: yaml.Node) -> bool:
    """YAML reads `{zone}` as a map of one key with no value."""
    is_braced = isinstance(node, yaml.MappingNode) and bool(node.flow_style)
    return is_braced and len(node.value) == 1 and node.value[0][1].value == ""


class _Converter:
    def __init__(self, file_name: str, root: ConfigKey) -> None:
        self.layer = Layer()
        self._file_name, self._root = file_name, root

    def add(self, key: ConfigKey, node: yaml.Node, line: int) -> None:
        # A flag can replace one key of a section or one entry of a map, so each gets its own setting.
        if isinstance(node, yaml.MappingNode) and key.shape in ("section", "map"):
            add_child = self.add if key.shape == "section" else self._add_setting
            for child, value, at in self._children(key, node):
                add_child(child, value, at)
        else:
            self._add_setting(key, node, line)

    def _add_setting(self, key: ConfigKey, node: yaml.Node, line: int) -> None:
        origins: dict[KeyPath, str] = {}
        value = self._value(key, node, line, origins)
        if type(value) in key.input_types:
            self.layer.settings[tuple(map(str, key.path))] = Setting(value, origins[key.path], origins)
        else:  # Layers can be merged only if their shapes agree, so this cannot wait for pydantic.
            self._refuse(line, explain_wrong_shape(key, value), key.path)

    def _value(self, key: ConfigKey, node: yaml.Node, line: int, origins: dict[KeyPath, str]) -> Any:
        """The node as text, a list or a dict. The origin of each value in it is added to `origins`."""
        origins[key.path] = f"{self._file_name}:{line}"
        if len(key.path) > MAX_DEPTH:  # Aliases can nest a value deeper than it is written.
            raise ConfigError(f"{origins[key.path]}: {TOO_DEEP}")
        if str in key.input_types and is_unquoted_template(node):
            raise ConfigError(f"{origins[key.path]}: {dotted(key.path)}: {UNQUOTED_TEMPLATE}")
        if isinstance(node, yaml.SequenceNode):
            items = enumerate(node.value)
            return [self._value(key.child(index), item, line_of(item), origins) for index, item in items]
        if isinstance(node, yaml.MappingNode):
            children = self._children(key, node)
            return {child.path[-1]: self._value(child, value, at, origins) for child, value, at in children}
        return node.value

    def _children(self, key: ConfigKey, node: yaml.Node) -> Iterator[tuple[ConfigKey, yaml.Node, int]]:
        """Each key with its value and line. A section's null keys are left out, to get their defaults."""
        for name, (value, line) in self._entries(key.path, node).items():
            child = key.child(name)
            # pydantic skips a section's check for conflicts if it sees an unknown key, so none is passed on.
            if key.children and child.annotation is Any:
                self.layer.problems.append(unknown_key(self._root, key, name, f"{self._file_name}:{line}"))
            elif value.tag != "null" or name not in key.children:
                yield child, value, line

    def _entries(self, path: KeyPath, node: yaml.Node) -> dict[str, tuple[yaml.Node, int]]:
        """Each name's value and line, with `<<` resolved: own names win, then the earliest merged ones."""
        own: dict[str, tuple[yaml.Node, int]] = {}
        merged: dict[str, tuple[yaml.Node, int]] = {}
        for name, value in node.value:
            line = line_of(name)
            if not isinstance(name, yaml.ScalarNode):
                found = "a list" if isinstance(name, yaml.SequenceNode) else "keys and values"
                self._refuse(line, f"a key must be text, not {found}. Quote it", path)
            elif name.tag == "merge":
                for source in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                    if isinstance(source, yaml.MappingNode):
                        merged = self._entries(path, source) | merged
                    else:
                        self._refuse(line, "only keys and values can be merged", (*path, "<<"))
            elif name.value in own:
                problem = f"this key is already set on line {own[name.value][1]}. Keep one of the two"
                self._refuse(line, problem, (*path, name.value))
            else:
                own[name.value] = (value, line)
        return merged | own

    def _refuse(self, line: int, problem: str, path: KeyPath) -> None:
        self.layer.refuse(f"{self._file_name}:{line}", problem, path)
