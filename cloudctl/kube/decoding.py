"""Bytes from the API server into typed values, skipping every field that a type does not name."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, Generic, TypeVar

import msgspec

from cloudctl.kube.transport import Transport
from cloudctl.model.errors import Unavailable

T = TypeVar("T")

PAGE_SIZE = 500
# Room for several times the 150,000 pods of the largest supported cluster.
MAX_PAGES = 1000
# Far deeper than any field that is read.
MAX_DEPTH = 50
_STRING_OR_BRACKET = re.compile(rb'"(?:[^"\\]+|\\.)*+"|([{\[])|([}\]])')


class Wire(msgspec.Struct, rename="camel", gc=False):
    pass


class ListMeta(Wire):
    resource_version: str = ""
    next_page: str = msgspec.field(name="continue", default="")


class ListPage(Wire, Generic[T]):
    metadata: ListMeta
    items: list[T] | None


def decode(data: bytes | msgspec.Raw, kind: type[T]) -> T:
    try:
        try:
            return msgspec.json.decode(data, type=kind)
        except RecursionError:
            # Whoever can write an object can nest its `managedFields` deeper than msgspec can even skip.
            return msgspec.json.decode(_shallow(bytes(data)), type=kind)
    except msgspec.DecodeError as error:
        raise Unavailable(f"cannot read the API server's answer: {error}") from error


def _shallow(data: bytes) -> bytes:
    """Empties the objects and arrays that lie at MAX_DEPTH."""
    kept, start, depth = [], 0, 0
    for token in _STRING_OR_BRACKET.finditer(data):
        opens, closes = token.groups()
        depth += bool(opens)
        if opens and depth == MAX_DEPTH:
            kept.append(data[start : token.end()])
        elif closes and depth == MAX_DEPTH:
            start = token.start()
        depth -= bool(closes)
    return b"".join([*kept, data[start:]])


def pages(
    transport: Transport, path: str, kind: type[T], query: Mapping[str, str] = {}
) -> Iterator[ListPage[T]]:
    page_type: Any = ListPage[kind]  # type: ignore[valid-type]
    position: dict[str, str] = {}
    tokens: set[str] = set()
    for _ in range(MAX_PAGES):
        page: ListPage[T] = decode(
            transport.get(path, {**query, "limit": str(PAGE_SIZE), **position}), page_type
        )
        yield page
        if not (token := page.metadata.next_page):
            return
        if token in tokens:
            raise Unavailable(f"the API server's list of {path} does not end: it repeats a continue token")
        tokens.add(token)
        position = {"continue": token}
    raise Unavailable(f"the API server's list of {path} does not end within {MAX_PAGES} pages")


def items(transport: Transport, path: str, kind: type[T], query: Mapping[str, str] = {}) -> list[T]:
    return [item for page in pages(transport, path, kind, query) for item in page.items or ()]
