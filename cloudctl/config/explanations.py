"""The wording of mistakes, in place of PyYAML's and pydantic's own: the cause, then the likely fix."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import yaml

from cloudctl.config.keys import ConfigKey
from cloudctl.config.problems import ConfigProblem, Place, closest, dotted, excerpt, quoted, without_url_path

# A file can hold 50,000 mistakes, and explaining them all would take seconds.
MAX_EXPLAINED = 1000

# The fix for a syntax error is that of the first pattern found in PyYAML's message.
_SYNTAX_FIXES = {
    "nesting": "No setting is nested that deep. Check the brackets",
    "escape|hexdecimal": "Double the backslash, or use single quotes",
    "quoted scalar": "Close the quote",
    "flow": "Check the commas, and close the bracket",
    "simple key": "Write key: value, with a space after the colon",
    "a block|mapping values": "Check the indent and the colons here and just above, and quote a value that "
    "holds ': '",
    "": "Quote a value that starts with punctuation",
}
# The wording for each type of pydantic error. `explain_validation` fills in the braces.
_VALUE_TEXTS = {
    "value_error": "{error}",
    "missing": "this key is required. Add it",
    "literal_error": "{typed} is not one of the choices. Write {choices}",
    "bool_parsing": "{typed} is not a boolean. Write true or false",
    "greater_than": "must be more than {gt:g}",
    "greater_than_equal": "must be at least {ge:g}",
    "string_unicode": "{typed} is not valid Unicode. Check its escapes",
}
_WHOLE_FILE_HINTS = {
    "apiVersion": "This looks like a Kubernetes manifest; give only the config that it holds",
    "config": "This looks like a Helm values file; give only what is under config",
}
UNQUOTED_TEMPLATE = "YAML reads { as the start of keys and values. Quote a value that starts with it"
_SHAPE_WORDS: dict[type, str] = {dict: "keys and values", list: "a list", str: "a single value"}


def explain_yaml_error(error: Exception, text: str) -> tuple[int, str]:
    """The line that holds the syntax error, and the message for it."""
    if not isinstance(error, yaml.MarkedYAMLError):
        return 1, f"this is not valid YAML: {excerpt(str(error))}"
    lines = text.rstrip("\n").split("\n")
    # PyYAML notices these mistakes only further down, so report the line where the construct began.
    began_earlier = re.search("quoted scalar|simple key|flow", error.context or "")
    mark = error.context_mark if began_earlier else error.problem_mark
    line = min(mark.line + 1 if mark else 1, len(lines))
    if re.match(r" *\t", lines[line - 1]):
        key = lines[line - 1].partition(":")[0].strip()
        return line, f"{excerpt(key)}: YAML does not allow a tab as indent. Use spaces"
    for near in range(max(line - 1, 1), line + 1):
        if "\N{NO-BREAK SPACE}" in lines[near - 1].partition("#")[0]:
            return near, "this line has a no-break space, as web pages do. Use a plain space"
    if re.search(r"(?:[:,-] +|\[)\{\w+\}[^\s,\]}]", lines[line - 1]):
        return line, UNQUOTED_TEMPLATE
    if lines[line - 1].startswith("```"):
        return line, "this is a Markdown fence. Remove it"
    message = f"{error.context} {error.problem}"
    fix = next(fix for pattern, fix in _SYNTAX_FIXES.items() if re.search(pattern, message))
    return line, f"this is not valid YAML ({error.problem}). {fix}"


def explain_validation(root: ConfigKey, errors: Sequence[Mapping[str, Any]]) -> Iterator[ConfigProblem]:
    """Each mistake in the first MAX_EXPLAINED of a ValidationError's `errors()`."""
    # Whether a union's error matters depends on the next few, so we look beyond the last that we explain.
    located = [(error, *_locate(root, error)) for error in errors[: MAX_EXPLAINED + 10]]
    with_errors_inside = {key.path[:end] for _, key, _ in located for end in range(len(key.path))}
    for error, key, is_about_member in located[:MAX_EXPLAINED]:
        kind, value, context = error["type"], error["input"], error.get("ctx", {})
        shape_fits, is_type_error = type(value) in key.input_types, kind.endswith("_type")
        # When a union fails, each member reports an error. Only the member with the value's shape matters.
        if is_about_member and (key.path in with_errors_inside or (shape_fits and is_type_error)):
            continue
        if not shape_fits and kind != "missing" and (is_type_error or isinstance(value, list | dict)):
            yield ConfigProblem(key.path, explain_wrong_shape(key, value))
        elif "problem" in context:
            yield replace(context["problem"], path=key.path)
        elif kind in _VALUE_TEXTS:
            fields = {"typed": quoted(value), "choices": str(context.get("expected")).replace("'", "")}
            yield ConfigProblem(key.path, _VALUE_TEXTS[kind].format_map(context | fields))
        else:
            yield ConfigProblem(key.path, error["msg"])


def explain_wrong_shape(key: ConfigKey, value: object) -> str:
    """The message for a value that is none of the key's `input_types`."""
    if key.input_types == [str] and isinstance(key.path[-1], int):
        fix = "Write the list like [a, b], or quote the item"
    elif str in key.input_types:
        fix = "Check the indent below it, or quote the value"
    elif list in key.input_types:
        fix = f"Write [{excerpt(value) if value and isinstance(value, str) else 'a, b'}]"
        if key.child(0).children:
            fix = "Start each item with a dash, on a line of its own"
    else:
        fix = "Write each as key: value, on a line of its own" + (", indented" if key.path else "")
    found = (
        _SHAPE_WORDS[type(value)] if isinstance(value, list | dict) else quoted(without_url_path(str(value)))
    )
    return f"expected {' or '.join(_SHAPE_WORDS[each] for each in key.input_types)}, not {found}. {fix}"


def unknown_key(root: ConfigKey, section: ConfigKey, name: str, place: Place) -> ConfigProblem:
    """The problem with a name that the section does not have."""
    return ConfigProblem((*section.path, name), "unknown key", place, lambda: _key_fix(root, section, name))


def _key_fix(root: ConfigKey, section: ConfigKey, name: str) -> str:
    first, dot, rest = name.partition(".")
    if not section.path and name in _WHOLE_FILE_HINTS:
        fix = _WHOLE_FILE_HINTS[name]
    elif dot and first in section.children:
        fix = f"Write {excerpt(rest)} on its own line, indented under {first}"
    elif parents := [dotted(key.path[:-1]) for key in root.descendants() if key.path[-1] == name]:
        where = f"under {' or '.join(parents)}" if parents[0] else "at the top level"
        fix = f"It belongs {where}; check the indent"
    elif likely := closest(name, section.children):
        fix = f"Did you mean {likely}?"
    else:
        fix = f"The keys here are {', '.join(section.children)}"
    return fix


def _locate(root: ConfigKey, error: Mapping[str, Any]) -> tuple[ConfigKey, bool]:
    """The error's key, and whether the error is about one member of a union as a whole."""
    key, after_member = root, False
    for part in error["loc"]:
        if part == "[key]":  # pydantic's mark for an error in a map's key rather than in its value
            break
        # After a union's key, pydantic's `loc` names the member that it tried, so that part is skipped.
        # A conflict (an error with no input) is the exception, because the schema writes its `loc`.
        is_from_conflict = error["input"] is None and (isinstance(part, int) or part in key.children)
        if len(key.members) > 1 and not after_member and not is_from_conflict:
            after_member = True
        else:
            key, after_member = key.child(part), False
    return key, after_member
