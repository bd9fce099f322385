"""Writes plain values as the XML of AWS's query protocols."""

from collections.abc import Mapping
from datetime import UTC, datetime
from xml.sax.saxutils import escape


def elements(fields: Mapping[str, object], item: str) -> str:
    """A field that is None is left out. `item` names a list's elements, which differs by service."""
    return "".join(
        f"<{name}>{_content(value, item)}</{name}>" for name, value in fields.items() if value is not None
    )


def moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


def _content(value: object, item: str) -> str:
    if isinstance(value, str):
        return escape(value)
    if isinstance(value, dict):
        return elements(value, item)
    if isinstance(value, list):
        return "".join(f"<{item}>{_content(each, item)}</{item}>" for each in value)
    if isinstance(value, datetime):
        return value.isoformat(timespec="milliseconds").replace("+00:00", "Z")
    return str(value).lower()
