"""The config's JSON Schema for editors.

An editor gives 0042 and `true` a type before it checks them, but cloudctl reads every scalar as text. So this
is the chart's schema, widened to each type that a valid value can seem to have.
"""

import re
from typing import Any

from cloudctl.config.json_schema import json_schema
from cloudctl.config.values import NUMBER

_Schema = dict[str, Any]

# YAML 1.2, which editors follow, reads these as text.
_BOOLEAN_WORDS = "|".join(
    spelling
    for word in ("true", "false", "yes", "no", "on", "off", "y", "n")
    for spelling in dict.fromkeys((word, word.title(), word.upper()))
)


def editor_schema() -> _Schema:
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "cloudctl's config",
        **_widened(json_schema()),
    }


def _widened(schema: _Schema) -> _Schema:
    schema = dict(schema)
    if "anyOf" in schema:
        return schema | {"anyOf": [_widened(each) for each in schema["anyOf"]]}
    for inner in ("items", "additionalProperties"):
        if isinstance(schema.get(inner), dict):
            schema[inner] = _widened(schema[inner])
    if "properties" in schema:
        schema["properties"] = {name: _widened(each) for name, each in schema["properties"].items()}
    return schema if "enum" in schema else schema | _other_types(schema)


def _other_types(schema: _Schema) -> _Schema:
    types = schema["type"] if isinstance(schema["type"], list) else [schema["type"]]
    if "boolean" in types:
        return {"type": [*types, "string"], "pattern": f"^(?:{_BOOLEAN_WORDS})$"}
    if "integer" in types or "number" in types:
        return {} if "string" in types else {"type": [*types, "string"], "pattern": f"^{NUMBER.pattern}$"}
    if "string" not in types:
        return {}
    if _allows(schema, "123456789012"):
        return {"type": [*types, "number", *(["boolean"] if _allows(schema, "true") else [])]}
    if _allows(schema, "0"):  # the one duration that needs no unit
        return {"type": [*types, "number"], "minimum": 0, "maximum": 0}
    return {}


def _allows(schema: _Schema, text: str) -> bool:
    is_refused = "not" in schema and re.search(schema["not"]["pattern"], text)
    return bool(re.search(schema.get("pattern", ""), text)) and not is_refused
