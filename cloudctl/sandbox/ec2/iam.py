"""Enough of IAM to judge our policies. What it does not understand, it refuses to load."""

from collections.abc import Iterable, Mapping
from typing import Any

from cloudctl.sandbox.ec2.filters import wildcard_pattern

# The request's values for each condition key, by the key in lower case.
Context = Mapping[str, list[str]]

_FIELDS = {"Sid", "Effect", "Action", "Resource", "Condition"}
_STRING_OPERATORS = ("StringEquals", "StringNotEquals", "StringLike", "StringNotLike")
_OPERATORS = {"Null"} | {
    f"{qualifier}{operator}{suffix}"
    for qualifier in ("", "ForAllValues:", "ForAnyValue:")
    for operator in _STRING_OPERATORS
    for suffix in ("", "IfExists")
}
_KEYS = (
    "aws:tagkeys",
    "aws:requestedregion",
    "aws:requesttag/",
    "aws:resourcetag/",
    "ec2:resourcetag/",
    "autoscaling:resourcetag/",
)


def request_context(region: str, tags: Iterable[tuple[str, str | None]]) -> dict[str, list[str]]:
    context = {"aws:requestedregion": [region]}
    for key, value in tags:
        context.setdefault("aws:tagkeys", []).append(key)
        context[f"aws:requesttag/{key.lower()}"] = [value or ""]
    return context


def resource_context(tags: Mapping[str, str], service: str = "ec2") -> dict[str, list[str]]:
    return {
        f"{by}:resourcetag/{key.lower()}": [value] for key, value in tags.items() for by in ("aws", service)
    }


class Policy:
    def __init__(self, document: Mapping[str, Any]) -> None:
        self.document = document
        self._statements = _as_list(document["Statement"])
        for statement in self._statements:
            _check_understood(statement)

    def allows(self, action: str, resource_arn: str, context: Context) -> bool:
        effects = {s["Effect"] for s in self._statements if _applies(s, action, resource_arn, context)}
        return effects == {"Allow"}


def _as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _check_understood(statement: Mapping[str, Any]) -> None:
    if unknown := statement.keys() - _FIELDS:
        raise ValueError(f"Unknown statement fields: {sorted(unknown)}")
    if statement.get("Effect") not in ("Allow", "Deny") or not {"Action", "Resource"} <= statement.keys():
        raise ValueError(
            f"A statement needs an Effect of Allow or Deny, an Action and a Resource: {statement}"
        )
    for operator, tests in statement.get("Condition", {}).items():
        if operator not in _OPERATORS:
            raise ValueError(f"Unknown condition operator: {operator}")
        for key in tests:
            name, slash, _ = key.lower().partition("/")
            if name + slash not in _KEYS:
                raise ValueError(f"Unknown condition key: {key}")


def _applies(statement: Mapping[str, Any], action: str, resource_arn: str, context: Context) -> bool:
    return (
        _is_like(action.lower(), [pattern.lower() for pattern in _as_list(statement["Action"])])
        and _is_like(resource_arn, _as_list(statement["Resource"]))
        and all(
            _holds(operator, [str(value) for value in _as_list(wanted)], context.get(key.lower(), []))
            for operator, tests in statement.get("Condition", {}).items()
            for key, wanted in tests.items()
        )
    )


def _is_like(value: str, patterns: list[str]) -> bool:
    return any(wildcard_pattern(pattern).fullmatch(value) for pattern in patterns)


def _holds(operator: str, wanted: list[str], actual: list[str]) -> bool:
    if operator == "Null":
        return ("false" if actual else "true") in [value.lower() for value in wanted]
    qualifier, _, name = operator.rpartition(":")
    negated = "Not" in name
    if not actual:
        return qualifier == "ForAllValues" or name.endswith("IfExists") or (negated and not qualifier)
    results = [
        (_is_like(value, wanted) if "Like" in name else value in wanted) != negated for value in actual
    ]
    return all(results) if qualifier == "ForAllValues" else any(results)
