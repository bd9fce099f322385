"""Converts a config file into a layer: text, lists and dicts for pydantic, and the line of each."""

from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel

from cloudctl.config.document import MAX_DEPTH, TOO_DEEP, read_document
from cloudctl.config.explanations import UNQUOTED_TEMPLATE, explain_wrong_shape, unknown_key
from cloudctl.config.keys import ConfigKey, root_key
from cloudctl.config.layers import Layer, Setting
from cloudctl.config.nodes import YamlNode
from cloudctl.config.problems import KeyPath, Place, dotted
from cloudctl.config.schema import Config
from cloudctl.model.errors import ConfigError


def read_layer(data: bytes, file_name: str, schema: type[BaseModel] = Config) -> Layer:
    """The file's settings. Broken syntax raises ConfigError; `Layer.validate` reports the other mistakes."""
    reader = LayerReader(root_key(schema))
    if document := read_document(data, file_name):
        reader.add(root_key(schema), document)
    return reader.layer


class LayerReader:
    """Walks the nodes and the schema together."""

    def __init__(self, root: ConfigKey) -> None:
        self.layer = Layer()
        self._root = root

    def add(self, key: ConfigKey, node: YamlNode) -> None:
        # A flag can replace one key of a section or one entry of a map, so each gets its own setting.
        if node.kind == "map" and key.shape in ("section", "map"):
            add_child = self.add if key.shape == "section" else self._add_setting
            for child, value in self._children(key, node):
                add_child(child, value)
        else:
            self._add_setting(key, node)

    def _add_setting(self, key: ConfigKey, node: YamlNode) -> None:
        places: dict[KeyPath, Place] = {}
        value = self._value(key, node, places)
        if type(value) in key.input_types:
            self.layer.settings[tuple(map(str, key.path))] = Setting(value, node.place, places)
        else:  # Layers can be merged only if their shapes agree, so this cannot wait for pydantic.
            self.layer.refuse(node.place, explain_wrong_shape(key, value), key.path)

    def _value(self, key: ConfigKey, node: YamlNode, places: dict[KeyPath, Place]) -> Any:
        """The node as text, a list or a dict. The place of each value in it is added to `places`."""
        places[key.path] = node.place
        if len(key.path) > MAX_DEPTH:  # Aliases can nest a value deeper than it is written.
            raise ConfigError(f"{node.place}: {TOO_DEEP}")
        if node.is_template and str in key.input_types:
            raise ConfigError(f"{node.place}: {dotted(key.path)}: {UNQUOTED_TEMPLATE}")
        if node.kind == "list":
            return [self._value(key.child(index), item, places) for index, item in enumerate(node.items)]
        if node.kind == "map":
            return {
                child.path[-1]: self._value(child, value, places)
                for child, value in self._children(key, node)
            }
        return self._text(key, node)

    def _children(self, key: ConfigKey, node: YamlNode) -> Iterator[tuple[ConfigKey, YamlNode]]:
        """A section's null keys are left out, to get their defaults."""
        for name, value in self._entries(key, node).items():
            child = key.child(name)
            # pydantic skips a section's check for conflicts if it sees an unknown key, so none is passed on.
            if key.children and child.annotation is Any:
                self.layer.problems.append(unknown_key(self._root, key, name, value.place))
            elif value.kind != "null" or name not in key.children:
                yield child, value

    def _entries(self, key: ConfigKey, node: YamlNode) -> dict[str, YamlNode]:
        return node.entries(key.path, self.layer.problems.append)

    def _text(self, key: ConfigKey, node: YamlNode) -> str:
        return node.text
