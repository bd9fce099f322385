"""Kubernetes label selectors, as `kubectl get -l` takes them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, Self

from cloudctl.model.label_rules import label_key_problem, label_value_problem

Operator = Literal["in", "notin", "exists", "absent", ">", "<"]

_WORD = r"[^ =!<>(),]"
# Split only on commas that are outside parentheses.
_TERM = re.compile(r"(?:[^,(]|\([^)]*\)?)*")
_PRESENCE = re.compile(rf"(!?) ?({_WORD}+)")
_COMPARISON = re.compile(rf"({_WORD}+) ?(==|!=|=|<|>) ?({_WORD}*)")
_MEMBERSHIP = re.compile(rf"({_WORD}+) (in|notin) ?\(([^()]*)\)")
_OPERATORS: dict[str, Operator] = {
    "=": "in",
    "==": "in",
    "in": "in",
    "!=": "notin",
    "notin": "notin",
    ">": ">",
    "<": "<",
}


@dataclass(frozen=True, slots=True)
class Requirement:
    key: str
    operator: Operator
    values: tuple[str, ...] = ()

    def matches(self, labels: Mapping[str, str]) -> bool:
        value = labels.get(self.key)
        match self.operator:
            case "in":
                return value in self.values
            case "notin":
                return value not in self.values
            case "exists":
                return value is not None
            case "absent":
                return value is None
        if value is None or not _is_int64(value):
            return False
        bound = int(self.values[0])
        return int(value) > bound if self.operator == ">" else int(value) < bound


@dataclass(frozen=True, slots=True)
class Selector:
    """Matches when every requirement does, so an empty one matches everything."""

    requirements: tuple[Requirement, ...] = ()

    @classmethod
    def parse(cls, text: str) -> Self:
        """Raises ValueError, naming the part that is wrong."""
        text = re.sub(r"[ \t\r\n]+", " ", text).strip(" ")
        requirements = []
        position = 0
        while text and position <= len(text) and (term := _TERM.match(text, position)):
            requirements.append(_requirement(term[0].strip(" ")))
            position = term.end() + 1
        return cls(tuple(requirements))

    def matches(self, labels: Mapping[str, str]) -> bool:
        return not self.requirements or all(each.matches(labels) for each in self.requirements)


@lru_cache(maxsize=256)
def _requirement(term: str) -> Requirement:
    if not term:
        raise ValueError("a comma has no requirement beside it. Remove it")
    if found := _PRESENCE.fullmatch(term):
        requirement = Requirement(found[2], "absent" if found[1] else "exists")
    elif found := _COMPARISON.fullmatch(term) or _MEMBERSHIP.fullmatch(term):
        values = tuple(value.strip(" ") for value in found[3].split(","))
        requirement = Requirement(found[1], _OPERATORS[found[2]], values)
    else:
        raise ValueError(
            f"{term[:80]!r} is not a requirement. Write key=value, key!=value, key in (a,b), key or !key"
        )
    for problem in (label_key_problem(requirement.key), *map(label_value_problem, requirement.values)):
        if problem:
            raise ValueError(f"in {term[:80]!r}, {problem}")
    if requirement.operator in "<>" and not _is_int64(requirement.values[0]):
        raise ValueError(f"in {term[:80]!r}, {requirement.operator} needs a whole number")
    return requirement


def _is_int64(text: str) -> bool:
    return text.isascii() and text.isdigit() and int(text) < 2**63
