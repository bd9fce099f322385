"""The base classes of the config's sections."""

from collections.abc import Iterator
from typing import ClassVar, Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from pydantic.alias_generators import to_camel

from cloudctl.config.problems import ConfigProblem, KeyPath

MINUTE = 60.0


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", alias_generator=to_camel, defer_build=True)

    # Whether an edit of the section takes effect without a restart.
    reloadable: ClassVar[bool] = False

    def _conflicts(self) -> Iterator[ConfigProblem]:
        """What is wrong between keys that are each valid."""
        return iter(())

    def _doubts(self) -> Iterator[ConfigProblem]:
        """What is allowed, but is likely a mistake."""
        return iter(())

    def doubts(self, path: KeyPath = ()) -> Iterator[ConfigProblem]:
        """Those of this section and of the sections inside it."""
        yield from (ConfigProblem((*path, *each.path), each.text) for each in self._doubts())
        for name, field in type(self).model_fields.items():
            value, inner = getattr(self, name), (*path, field.alias or name)
            if isinstance(value, Section):
                yield from value.doubts(inner)
            for number, item in enumerate(value) if isinstance(value, tuple) else ():
                if isinstance(item, Section):
                    yield from item.doubts((*inner, number))

    @model_validator(mode="before")
    @classmethod
    def _null_is_the_default(cls, data: object) -> object:
        if isinstance(data, dict):
            known = {field.alias for field in cls.model_fields.values()}
            return {key: value for key, value in data.items() if value is not None or key not in known}
        return data

    @model_validator(mode="after")
    def _refuse_conflicts(self) -> Self:
        if conflicts := list(self._conflicts()):
            # Unlike a ValueError, this keeps each conflict apart and names its key.
            raise ValidationError.from_exception_data(
                type(self).__name__,
                [
                    {
                        "type": "value_error",
                        "loc": each.path,
                        "input": None,
                        "ctx": {"error": each.text, "problem": each},
                    }
                    for each in conflicts
                ],
            )
        return self


class ControllerSection(Section):
    # Whether a reload can switch the controller on. It is then built even while it is off, so it must need
    # no rights to stand idle.
    starts_on_reload: ClassVar[bool] = False

    enabled: bool = False

    @property
    def is_built(self) -> bool:
        """Whether a daemon that starts with this section builds the controller."""
        return self.enabled or self.starts_on_reload
