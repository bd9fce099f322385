"""Merges the settings from the file, cloud.conf and flags, and validates the result."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from cloudctl.config.explanations import explain_validation
from cloudctl.config.keys import root_key
from cloudctl.config.problems import ConfigProblem, KeyPath, refusal
from cloudctl.config.schema import Config
from cloudctl.config.values import FLAG_TAG_KEYS

_Model = TypeVar("_Model", bound=BaseModel)


@dataclass(frozen=True)
class Setting:
    value: object
    # `file:line` or a flag; empty for a default.
    origin: str = ""
    # A list or map can span lines, so each value in it has its own origin, by full path.
    inner_origins: Mapping[KeyPath, str] = field(default_factory=dict)


@dataclass
class Layer:
    """The settings from one place. In `a | b`, b wins: maps merge by entry, and lists are replaced."""

    settings: dict[tuple[str, ...], Setting] = field(default_factory=dict)
    problems: list[ConfigProblem] = field(default_factory=list)

    def __or__(self, winner: "Layer") -> "Layer":
        return Layer(self.settings | winner.settings, self.problems + winner.problems)

    def set(self, key: str, value: object, origin: str = "") -> None:
        """Sets a dotted key, such as `aws.region`."""
        self.settings[tuple(key.split("."))] = Setting(value, origin)

    def get(self, key: str) -> object:
        """The value of a dotted key, not yet validated; None if this layer does not set it."""
        setting = self.settings.get(tuple(key.split(".")))
        return setting.value if setting else None

    def refuse(self, origin: str, text: str, path: KeyPath = ()) -> None:
        """Records a mistake, which `validate` reports with all the others."""
        self.problems.append(ConfigProblem(path, text, origin))

    def nested(self) -> dict[str, Any]:
        """The settings as dicts within dicts, as a file would hold them."""
        document: dict[str, Any] = {}
        for path, setting in self.settings.items():
            section = document
            for name in path[:-1]:
                section = section.setdefault(name, {})
            section[path[-1]] = setting.value
        return document

    def to_config(self, flag_tag_keys: Collection[str] = ()) -> Config:
        """Validates as a Config. Only --tags may name a cluster tag, so `flag_tag_keys` lists its keys."""
        return self.validate(Config, {FLAG_TAG_KEYS: flag_tag_keys})

    def validate(self, schema: type[_Model], context: object = None) -> _Model:
        """The settings as a model. Raises one ConfigError that lists every problem with its origin."""
        try:
            model = schema.model_validate(self.nested(), context=context)
        except ValidationError as error:
            mistakes = explain_validation(root_key(schema), error.errors())
            located = [replace(each, origin=self._origin(each.path, each.text)) for each in mistakes]
            raise refusal(self.problems + located) from None
        if self.problems:
            raise refusal(self.problems)
        return model

    def _origin(self, path: KeyPath, text: str) -> str:
        prefixes = [path[:length] for length in range(len(path), -1, -1)]
        for prefix in prefixes:
            if (setting := self.settings.get(tuple(map(str, prefix)))) and setting.origin:
                inner = setting.inner_origins
                return next((inner[each] for each in prefixes if each in inner), setting.origin)
        # A conflict can name a key that was left at its default, which has no origin. So use the origin of
        # the nearest key that is set, preferably one that the message mentions.
        given = [key for key, setting in self.settings.items() if setting.origin]
        for prefix in prefixes:
            if near := [key for key in given if key[: len(prefix)] == prefix]:
                return self.settings[next((key for key in near if key[-1] in text), near[0])].origin
        return ""
