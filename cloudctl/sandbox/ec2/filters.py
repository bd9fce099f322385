"""The filters of Describe calls: any value of a filter may match, and every filter must."""

import re
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from typing import Generic, TypeVar

from cloudctl.sandbox.ec2.errors import Ec2Error, invalid_value

MAX_FILTER_VALUES = 200

T = TypeVar("T")
Field = Callable[[T], Iterable[str]]


@lru_cache(maxsize=1024)
def wildcard_pattern(pattern: str) -> re.Pattern[str]:
    """* is any run of characters, ? is one, and a backslash makes the next one literal."""
    parts = re.findall(r"\\.|\*+|.", pattern, re.DOTALL)
    regex = "".join(".*" if p[0] == "*" else "." if p == "?" else re.escape(p[-1]) for p in parts)
    return re.compile(regex, re.DOTALL)


def is_literal(value: str) -> bool:
    return not any(special in value for special in "*?\\")


def invalid_filter(name: str) -> Ec2Error:
    return invalid_value(f"The filter '{name}' is invalid")


def check_filter_size(filters: list[tuple[str, list[str]]]) -> None:
    if sum(len(values) for _, values in filters) > MAX_FILTER_VALUES:
        raise Ec2Error(
            "FilterLimitExceeded",
            f"The maximum number of filter values specified on a single call is {MAX_FILTER_VALUES}",
        )


def _matcher(values: list[str]) -> Callable[[str], bool]:
    literals = {value for value in values if is_literal(value)}
    patterns = [wildcard_pattern(value) for value in values if value not in literals]
    if not patterns:
        return literals.__contains__
    return lambda value: value in literals or any(pattern.fullmatch(value) for pattern in patterns)


class FilterSet(Generic[T]):
    """The request's filters over one type of item. Those that `fields` cannot answer are in `unknown`."""

    def __init__(
        self,
        filters: list[tuple[str, list[str]]],
        fields: Mapping[str, Field[T]],
        tags_of: Callable[[T], Mapping[str, str]] | None = None,
    ) -> None:
        self.unknown: list[tuple[str, list[str]]] = []
        self._tests: list[tuple[Field[T], Callable[[str], bool]]] = []
        for name, values in filters:
            if field := fields.get(name) or (tags_of and _tag_field(name, tags_of)):
                self._tests.append((field, _matcher(values)))
            else:
                self.unknown.append((name, values))

    def refuse_unknown(self) -> None:
        if self.unknown:
            raise invalid_filter(self.unknown[0][0])

    def matches(self, item: T) -> bool:
        return all(any(map(accepts, field(item))) for field, accepts in self._tests)


def _tag_field(name: str, tags_of: Callable[[T], Mapping[str, str]]) -> Field[T] | None:
    if name == "tag-key":
        return tags_of
    if name == "tag-value":
        return lambda item: tags_of(item).values()
    if name.startswith("tag:"):
        return lambda item: [value for key, value in tags_of(item).items() if key == name[4:]]
    return None
