"""Follows an answer's pages."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from cloudctl.model.errors import Unavailable

# At 1,000 items a page, this is several times what the largest cluster needs.
MAX_PAGES = 1000


def pages(
    read: Callable[[str, dict[str, Any]], Any], action: str, request: Mapping[str, Any]
) -> Iterator[Any]:
    tokens: set[str] = set()
    following: dict[str, str] = {}
    while len(tokens) < MAX_PAGES:
        page = read(action, {**request, **following})
        yield page
        # Even an empty page may have a successor.
        if not (token := page.get("NextToken")):
            return
        if token in tokens:
            raise Unavailable(f"{action}: AWS gave the same NextToken twice, so its pages would never end")
        tokens.add(token)
        following = {"NextToken": token}
    raise Unavailable(f"{action}: AWS's answer did not end within {MAX_PAGES:,} pages")
