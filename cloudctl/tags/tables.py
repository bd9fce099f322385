"""Look-ups in the config's `tables`, and the nearest value for one that fails. Pure."""

from bisect import bisect
from collections.abc import Collection
from functools import cached_property, lru_cache

from cloudctl.config.problems import closest
from cloudctl.config.tables import Rows, columns_of, folded

_ALL_COMPARED_UP_TO = 50
_NEIGHBOURS = 4


def column_of(rows: Rows, column: str) -> dict[str, str]:
    """That column's cell in each row, by the folded key. A row that lacks the cell has an empty one."""
    spellings = {name for name in columns_of(rows) if folded(name) == folded(column)}
    return {
        folded(key): next((cells[name] for name in spellings if name in cells), "")
        for key, cells in rows.items()
    }


class KnownValues:
    """The keys of a table or a map."""

    def __init__(self, keys: Collection[str]) -> None:
        self._keys = keys
        self.nearest = lru_cache(maxsize=8192)(self._nearest)

    def _nearest(self, value: str) -> str | None:
        if len(self._keys) <= _ALL_COMPARED_UP_TO:
            return closest(value.strip(), self._keys)
        # Every Node may have a wrong value of its own, so comparing each with every key could take minutes.
        # A typo spares the start or the end of a word, so we compare the keys that sort beside it either way.
        candidates: list[str] = []
        for direction, in_order in self._sorted.items():
            at = bisect(in_order, (folded(value)[::direction], ""))
            candidates += (key for _, key in in_order[max(0, at - _NEIGHBOURS) : at + _NEIGHBOURS])
        return closest(value.strip(), candidates)

    @cached_property
    def _sorted(self) -> dict[int, list[tuple[str, str]]]:
        return {way: sorted((folded(key)[::way], key) for key in self._keys) for way in (1, -1)}
