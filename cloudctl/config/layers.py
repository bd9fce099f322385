"""Merges the settings from the file, cloud.conf and flags, and validates the result."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from cloudctl.config.explanations import MAX_EXPLAINED, explain_validation
from cloudctl.config.keys import root_key
from cloudctl.config.problems import NOWHERE, ConfigProblem, KeyPath, Place, refusal
from cloudctl.config.schema import Config
from cloudctl.config.values import FLAG_TAG_KEYS

_Model = TypeVar("_Model", bound=BaseModel)


@dataclass(frozen=True)
class Setting:
    value: object
    place: Place = NOWHERE
    # A list or map can span lines, so each value in it has its own place, by full path.
    inner_places: Mapping[KeyPath, Place] = field(default_factory=dict)


@dataclass
class Layer:
    """The settings from one place. In `a | b`, b wins: maps merge by entry, and lists are replaced."""

    settings: dict[tuple[str, ...], Setting] = field(default_factory=dict)
    problems: list[ConfigProblem] = field(default_factory=list)

    def __or__(self, winner: "Layer") -> "Layer":
        return Layer(self.settings | winner.settings, self.problems + winner.problems)

    def set(self, key: str, value: object, place: Place = NOWHERE) -> None:
        """Sets a dotted key, such as `aws.region`."""
        self.settings[tuple(key.split("."))] = Setting(value, place)

    def get(self, key: str) -> object:
        """The value of a dotted key, not yet validated; None if this layer does not set it."""
        setting = self.settings.get(tuple(key.split(".")))
        return setting.value if setting else None

    def refuse(self, place: Place, text: str, path: KeyPath = ()) -> None:
        """Records a mistake, which `validate` reports with all the others."""
        self.problems.append(ConfigProblem(path, text, place))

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
        """The settings as a model. Raises one ConfigError that lists the problems with their places."""
        try:
            model = schema.model_validate(self.nested(), context=context)
        except ValidationError as error:
            mistakes = explain_validation(root_key(schema), error.errors(include_url=False))
            located = [replace(each, place=self._place(each)) for each in mistakes]
            is_partial = error.error_count() > MAX_EXPLAINED
            raise refusal(self.problems + located, is_partial) from None
        if self.problems:
            raise refusal(self.problems)
        return model

    def _place(self, problem: ConfigProblem) -> Place:
        prefixes = [problem.path[:length] for length in range(len(problem.path), -1, -1)]
        for prefix in prefixes:
            if (setting := self.settings.get(tuple(map(str, prefix)))) and setting.place != NOWHERE:
                inner = setting.inner_places
                return next((inner[each] for each in prefixes if each in inner), setting.place)
        # A conflict can name a key that was left at its default, so the nearest key that is set stands in.
        given = [key for key, setting in self.settings.items() if setting.place != NOWHERE]
        for prefix in prefixes:
            if near := [key for key in given if key[: len(prefix)] == prefix]:
                involved = (key for key in near if any(name in key for name in problem.other_keys))
                return self.settings[next(involved, near[0])].place
        return NOWHERE
