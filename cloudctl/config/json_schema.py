"""The config's JSON Schema, as the chart holds it."""

from typing import Any

from cloudctl.config.problems import KeyPath
from cloudctl.config.schema import Config
from cloudctl.config.values import TYPE_NAME
from cloudctl.model.durations import format_duration

_Schema = dict[str, Any]


def json_schema() -> dict[str, Any]:
    """Draft 7, with no references, so that it can be placed anywhere in another schema."""
    schema: _Schema = _without_titles(described_schema())
    return schema


def types_at(schema: _Schema, path: KeyPath) -> set[str]:
    """The JSON types that `json_schema()` allows there; none if it has no such place."""
    if "anyOf" in schema:
        return {kind for each in schema["anyOf"] for kind in types_at(each, path)}
    if not path:
        return set(types_of(schema))
    if isinstance(path[0], int):
        inner = schema.get("items")
    else:
        inner = schema.get("properties", {}).get(path[0], schema.get("additionalProperties"))
    return types_at(inner, path[1:]) if isinstance(inner, dict) else set()


def described_schema() -> _Schema:
    """It also has titles, and the docs' name for each kind of value."""
    schema = Config.model_json_schema()
    return _resolve(schema, schema.pop("$defs"))


def _resolve(key: _Schema, definitions: _Schema, nullable: bool = True) -> _Schema:
    """With references written out. A section's key and a map's entry may be null."""
    key = dict(key)
    if "$ref" in key:
        key = definitions[key.pop("$ref").rpartition("/")[2]] | key
    members = [
        _resolve(each, definitions, False) for each in key.pop("anyOf", ()) if each.get("type") != "null"
    ]
    if len(members) > 1:
        return key | {"anyOf": [*members, {"type": "null"}] if nullable else members}
    for inner in ("items", "additionalProperties"):
        if isinstance(key.get(inner), dict):
            key[inner] = _resolve(key[inner], definitions, inner == "additionalProperties")
    if "properties" in key:
        required = key.get("required", ())
        key["properties"] = {
            name: _resolve(each, definitions, name not in required)
            for name, each in key["properties"].items()
        }
    key |= members[0] if members else {}
    if key["type"] == "array" and key.get("default"):  # a list that is empty by default may be empty
        key |= {"minItems": 1, "uniqueItems": True}
    if key.get(TYPE_NAME) == "duration" and key.get("default") is not None:
        key["default"] = format_duration(key["default"])
    if nullable:
        key |= {"enum": [*key["enum"], None]} if "enum" in key else {}
        key["type"] = [*types_of(key), "null"]
    return key


def types_of(key: _Schema) -> list[str]:
    return key["type"] if isinstance(key["type"], list) else [key["type"]]


def _without_titles(schema: Any) -> Any:
    if isinstance(schema, list):
        return list(map(_without_titles, schema))
    if not isinstance(schema, dict):
        return schema
    return {name: _without_titles(each) for name, each in schema.items() if name not in ("title", TYPE_NAME)}
