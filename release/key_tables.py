"""Rewrites the tables of config keys in a page of the docs. `make generated` runs it."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from cloudctl.config.json_schema import described_schema, types_of
from cloudctl.config.values import TYPE_NAME

BEGIN = "<!-- begin generated keys -->"
END = "<!-- end generated keys -->"

_Schema = dict[str, Any]
_TYPE_NAMES = {"string": "text", "integer": "count", "object": "map"}


def key_tables() -> str:
    root = described_schema()["properties"]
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
    if "propertyNames" in (key.get("additionalProperties") or ()):
        return "map"
    if "propertyNames" in key:
        return f"{key['propertyNames'][TYPE_NAME]}: {_type(key['additionalProperties'])}"
    return str(key.get(TYPE_NAME) or _TYPE_NAMES.get(types_of(key)[0], types_of(key)[0]))


def _as_yaml(value: object) -> str:
    if isinstance(value, list):
        return f"[{', '.join(value)}]"
    if isinstance(value, str) and value[:1].isalnum():
        return value
    return f"{value:g}" if isinstance(value, float) else json.dumps(value)


def main(arguments: list[str]) -> None:
    if len(arguments) != 1:
        sys.exit("usage: python -m release.key_tables docs/reference/configuration.md")
    path = Path(arguments[0])
    try:
        path.write_text(with_fresh_tables(path.read_text(encoding="utf-8")), encoding="utf-8")
    except (OSError, ValueError) as error:
        sys.exit(f"{path}: {error}")


if __name__ == "__main__":
    main(sys.argv[1:])
