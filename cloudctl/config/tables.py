"""The config's `tables`: their type, and what can be wrong with them."""

import json
from collections.abc import Iterable, Iterator, Mapping

from cloudctl.config import values
from cloudctl.config.problems import ConfigProblem, KeyPath, quoted

Rows = Mapping[str, Mapping[str, str]]
Tables = dict[values.TableText, dict[values.TableText, dict[values.TableText, values.TagValue]]]

# The chart and the leader each put the config in a ConfigMap, which holds 1 MiB.
MAX_TABLE_BYTES = 900 << 10


def folded(text: str) -> str:
    """A row's key or a column's name, as a look-up compares it."""
    return text.strip().casefold()


def columns_of(rows: Rows) -> list[str]:
    return list(dict.fromkeys(name for cells in rows.values() for name in cells))


def size_as_json(value: object) -> int:
    """In bytes, as Helm writes it, which takes six for each of < > and &."""
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    return len(text.encode(errors="replace")) + 5 * sum(map(text.count, "<>&"))


def table_problems(tables: Mapping[str, Rows]) -> Iterator[ConfigProblem]:
    if (size := size_as_json(tables)) > MAX_TABLE_BYTES:
        yield ConfigProblem(
            ("tables",),
            f"the tables take {-(-size // 1024):,} KiB as JSON, and a ConfigMap has room for "
            f"{MAX_TABLE_BYTES >> 10}. Remove the columns that no rule looks up",
        )
        return
    for name, rows in tables.items():
        yield from _alike(("tables", name), rows)
        for key, cells in rows.items():
            yield from _alike(("tables", name, key), cells)


def _alike(path: KeyPath, names: Iterable[str]) -> Iterator[ConfigProblem]:
    seen: dict[str, str] = {}
    for name in names:
        if (first := seen.setdefault(folded(name), name)) != name:
            text = f"a look-up ignores case and outer spaces, so this is {quoted(first)} again. Keep one"
            yield ConfigProblem((*path, name), text)
