"""What is generated from the schema: the chart's JSON Schema and the docs' tables of keys.

`python -m cloudctl.config.reference docs/reference/configuration.md` rewrites the tables.
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from cloudctl.config.problems import KeyPath
from cloudctl.config.schema import Config
from cloudctl.config.values import TYPE_NAME
from cloudctl.model.durations import format_duration

BEGIN = "<!-- begin generated keys -->"
END = "<!-- end generated keys -->"

_Schema = dict[str, Any]
_TYPE_NAMES = {"string": "text", "integer": "count", "object": "map"}


def json_schema() -> dict[str, Any]:
    """Draft 7, with no references, so that it can be placed anywhere in another schema."""
    schema: _Schema = _without_titles(_described_schema())
    return schema


def types_at(schema: _Schema, path: KeyPath) -> set[str]:
    """The JSON types that `json_schema()` allows there; none if it has no such place."""
    if "anyOf" in schema:
        return {kind for each in schema["anyOf"] for kind in types_at(each, path)}
    if not path:
        return set(_types(schema))
    if isinstance(path[0], int):
        inner = schema.get("items")
    else:
        inner = schema.get("properties", {}).get(path[0], schema.get("additionalProperties"))
    return types_at(inner, path[1:]) if isinstance(inner, dict) else set()


def key_tables() -> str:
    root = _described_schema()["properties"]
    sections = {name: key for name, key in root.items() if "properties" in key}
    parts = ["### Top level", _table({name: key for name, key in root.items() if name not in sections})]
    for name, section in sections.items():
        parts += [f"### `{name}`", section["description"], _table(section["properties"])]
    return "\n\n".join(parts)


def with_fresh_tables(document: str) -> str:
    before, _, rest = document.partition(BEGIN)
    _, end, after = rest.partition(END)
    if not end:
        raise ValueError(f"it needs the line {BEGIN} and, below that, {END}")
    return f"{before}{BEGIN}\n\n{key_tables()}\n\n{END}{after}"


def _described_schema() -> _Schema:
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
        key["type"] = [*_types(key), "null"]
    return key


def _types(key: _Schema) -> list[str]:
    return key["type"] if isinstance(key["type"], list) else [key["type"]]


def _without_titles(schema: Any) -> Any:
    if isinstance(schema, list):
        return list(map(_without_titles, schema))
    if not isinstance(schema, dict):
        return schema
    return {name: _without_titles(each) for name, each in schema.items() if name not in ("title", TYPE_NAME)}


def _table(keys: _Schema) -> str:
    return "\n".join(["| Key | Type | Default | Meaning |", "|---|---|---|---|", *_rows(keys, "")])


def _rows(keys: _Schema, prefix: str) -> Iterator[str]:
    for name, key in keys.items():
        if "properties" in key:
            yield from _rows(key["properties"], f"{prefix}{name}.")
            continue
        default = f"`{_as_yaml(key['default'])}`" if "default" in key else "required"
        yield f"| `{prefix}{name}` | {_type(key)} | {default} | {key['description']} |"
        if "properties" in key.get("items", ()):
            yield from _rows(key["items"]["properties"], f"{prefix}{name}[].")


def _type(key: _Schema) -> str:
    if "anyOf" in key:
        return " or ".join(_type(each) for each in key["anyOf"] if each["type"] != "null")
    if "enum" in key:
        return ", ".join(f"`{choice}`" for choice in key["enum"] if choice)
    if "items" in key:
        return f"list of {_type(key['items'])}"
    if "propertyNames" in key:
        return f"{key['propertyNames'][TYPE_NAME]}: {_type(key['additionalProperties'])}"
    return str(key.get(TYPE_NAME) or _TYPE_NAMES.get(_types(key)[0], _types(key)[0]))


def _as_yaml(value: object) -> str:
    if isinstance(value, list):
        return f"[{', '.join(value)}]"
    if isinstance(value, str) and value[:1].isalnum():
        return value
    return f"{value:g}" if isinstance(value, float) else json.dumps(value)


def main(arguments: list[str]) -> None:
    if len(arguments) != 1:
        sys.exit("usage: python -m cloudctl.config.reference docs/reference/configuration.md")
    path = Path(arguments[0])
    try:
        path.write_text(with_fresh_tables(path.read_text(encoding="utf-8")), encoding="utf-8")
    except (OSError, ValueError) as error:
        sys.exit(f"{path}: {error}")


if __name__ == "__main__":
    main(sys.argv[1:])
