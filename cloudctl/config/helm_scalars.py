"""The types that Helm gives to unquoted text. Go's YAML differs from PyYAML's here, as in `y` and `1e3`."""

import math
import re

from cloudctl.config.nodes import YamlNode

Scalar = str | bool | int | float | None

_BOOLEANS = {
    spelling: meaning
    for meaning, words in ((True, "y yes true on"), (False, "n no false off"))
    for word in words.split()
    for spelling in (word, word.title(), word.upper())
}
_INTEGER = re.compile(r"[-+]?(?:0[xX][0-9a-fA-F]{1,16}|0[oO][0-7]{1,22}|0[bB][01]{1,64}|[1-9][0-9]{0,18})")
_OLD_OCTAL = re.compile(r"[-+]?0[0-7]{0,22}")
_FLOAT = re.compile(r"[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?")
_NOT_FINITE = re.compile(r"[-+]?\.(?:inf|Inf|INF)|\.(?:nan|NaN|NAN)")


def scalar_of(node: YamlNode) -> Scalar:
    text = node.text
    if node.kind == "null":
        return None
    if node.kind == "quoted":
        return text
    if text in _BOOLEANS:
        return _BOOLEANS[text]
    if _NOT_FINITE.fullmatch(text):
        return float(text.replace(".", ""))
    digits = text if text.startswith(("_", "._")) else text.replace("_", "")
    if _OLD_OCTAL.fullmatch(digits):
        return int(digits, 8)
    if _INTEGER.fullmatch(digits):
        return int(digits, 0)
    return float(digits) if _FLOAT.fullmatch(digits) and math.isfinite(float(digits)) else text


def key_of(node: YamlNode) -> str:
    """A key is typed like a value and then written as text again, so 0042 becomes 34."""
    value = scalar_of(node)
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:g}" if isinstance(value, float) else "null" if value is None else str(value)
