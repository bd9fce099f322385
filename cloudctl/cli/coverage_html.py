"""Prints `coverage -o html`. The page is built as a tree, so that a value can only ever be text."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from importlib.resources import files
from typing import Any
from xml.etree.ElementTree import Element, tostring

from cloudctl.cli import write_utf8
from cloudctl.cli.coverage_words import heading_of, note_on, owner_of, show_value
from cloudctl.cli.terminal import count, percent
from cloudctl.model.instance import KINDS
from cloudctl.model.text import printable
from cloudctl.reports.coverage import totals
from cloudctl.reports.coverage.verdicts import Coverage

ROWS_OPEN = 15
MOST_ROWS = 1000
_KIND_NAMES = {"instance": "Instance", "volume": "Volume", "networkInterface": "Interface"}
_POLICY = {
    "http-equiv": "Content-Security-Policy",
    "content": "default-src 'none'; style-src 'unsafe-inline'",
}

Content = Element | str | int


def print_html(coverage: Coverage, where: Mapping[str, Any]) -> None:
    title = f"Tag coverage of {where['cluster'] or 'the cluster'}"
    style = Element("style")
    style.text = (files("cloudctl.cli") / "coverage.css").read_text()
    head = _tag(
        "head",
        Element("meta", charset="utf-8"),
        Element("meta", _POLICY),
        Element("meta", name="viewport", content="width=device-width, initial-scale=1"),
        _tag("title", title),
        style,
    )
    when = f"{where['time'][:10]} at {where['time'][11:16]} UTC"
    body = _tag(
        "body",
        _tag("h1", title),
        _tag("p.quiet", f"{when} · account {where['account']} · {where['region']}"),
        *(_tag("p.alert", f"Incomplete: {each}") for each in coverage.inventory.errors[:1]),
        *(_tag("p.alert", each) for each in totals.misspelt_keys(coverage)),
        _tag("div.figures", *_figures(coverage)),
        _tag("h2", "Share by kind"),
        _shares(coverage),
        *(part for key in coverage.keys for part in _values(coverage, key)),
        *_gaps(coverage),
        _tag("h2", "Left out"),
        _tag("ul", *(_tag("li", each) for each in coverage.left_out)),
        _tag("p.quiet", "The figures count resources and GiB, not money."),
    )
    page = _tag("html", head, body, lang="en")
    write_utf8()
    print("<!DOCTYPE html>", tostring(page, encoding="unicode", method="html"), sep="\n")


def _figures(coverage: Coverage) -> Iterator[Element]:
    # Without --require a resource may be judged by no key, and must not then pass for tagged.
    resources = {each.resource.id: each.resource for each in coverage.verdicts}.values()
    gaps = totals.gaps_by_resource(coverage)
    complete = len(resources) - len(gaps)
    gib = totals.gib_of(resources)
    good_gib = gib - totals.gib_of(each[0].resource for each in gaps.values())
    defaults = len({each.resource.id for each in coverage.verdicts if each.state == "default"})
    keys = " and ".join(coverage.keys) if coverage.is_required else "their tags"
    for figure, text in (
        (
            _share(complete, len(resources)),
            f"{complete:,} of {count(len(resources), 'resource')} have {keys}",
        ),
        (_share(good_gib, gib), f"{good_gib:,} of {gib:,} GiB of volumes have them"),
        (
            _share(defaults, len(resources)),
            f"{defaults:,} of {len(resources):,} have a default, which names no owner",
        ),
    ):
        yield _tag("div", _tag("strong", figure), _tag("span", text))


def _shares(coverage: Coverage) -> Element:
    rows = (
        (
            _KIND_NAMES[each.kind],
            each.key,
            _bar(
                each.resources - each.gaps,
                each.resources,
                _share(each.resources - each.gaps, each.resources),
                "of",
            ),
            each.resources,
            each.states["default"],
            each.gaps,
            _tag("td.number", f"{each.gap_gib:,}" if each.gib else ""),
        )
        for each in totals.shares(coverage)
    )
    return _table(
        "shares", ("Kind", "Key", "Share", "#Resources", "#Defaults", "#Gaps", "#GiB in gaps"), list(rows)
    )


def _values(coverage: Coverage, key: str) -> Iterator[Element]:
    lacking = [each.resource for each in coverage.verdicts if each.key == key and each.value is None]
    instances = sum(each.kind == "instance" for each in lacking)
    absent = totals.ValueCount("", len(lacking), totals.gib_of(lacking), 0, [], instances)
    values = [*([absent] if lacking else ()), *totals.values(coverage, key)]
    most_instances = max((each.instances for each in values), default=0)
    most_gib = max((each.gib for each in values), default=0)

    def row(each: totals.ValueCount) -> Sequence[Content]:
        look = "gap" if not each.value.strip() else "default" if each.defaults == each.resources else ""
        return (
            _tag("td", _tag("em", "no value")) if each is absent else show_value(each.value),
            _bar(each.instances, most_instances, f"{each.instances:,}", look),
            _bar(each.gib, most_gib, f"{each.gib:,}", look),
            each.resources,
            _tag("td.quiet", note_on(each)),
        )

    yield _tag("h2", f"Totals by {key}")
    yield from _long_table(
        "values", ("Value", "Instances", "GiB of volumes", "#All resources", "Note"), list(map(row, values))
    )


def _gaps(coverage: Coverage) -> Iterator[Element]:
    yield _tag("h2", "Gaps by size")
    if not coverage.gaps:
        yield _tag("p", "There are none.")
        return
    lacking = sorted(
        totals.gaps_by_resource(coverage).values(),
        key=lambda gaps: (-(gaps[0].resource.size or 0), KINDS.index(gaps[0].resource.kind)),
    )
    largest = lacking[0][0].resource.size or 0
    rows = [
        (
            _tag("td.id", each.id),
            f"{_KIND_NAMES[each.kind]} {'' if each.record.type == 'interface' else each.record.type}".strip(),
            _bar(each.size, largest, f"{each.size:,}", "gap") if each.size else "",
            owner_of(each),
            ", ".join(gap.key + ("" if gap.state == "missing" else f" ({gap.state})") for gap in gaps),
        )
        for gaps in lacking[:MOST_ROWS]
        for each in [gaps[0].resource]
    ]
    yield from _long_table("gaps", ("Resource", "Kind", "GiB", "Where", "Lacks"), rows, len(lacking))
    yield _tag("h2", "What would close them")
    groups = totals.gap_groups(coverage)[:MOST_ROWS]
    yield _tag(
        "dl", *(part for each in groups for part in (_tag("dt", heading_of(each)), _tag("dd", each.fix)))
    )


def _share(part: int, whole: int) -> str:
    return f"{percent(part, whole):g}%" if whole else "n/a"


def _bar(part: int, whole: int, label: str, look: str = "") -> Element:
    filled = _tag("i", style=f"width:{100 * part / whole:.1f}%") if part else ""
    return _tag(f"td.bar.{look}", _tag("div", _tag("b", label), _tag("span", filled)))


def _long_table(
    look: str, headings: Sequence[str], rows: Sequence[Sequence[Content]], total: int = 0
) -> Iterator[Element]:
    yield _table(look, headings, rows[:ROWS_OPEN])
    if rest := rows[ROWS_OPEN:MOST_ROWS]:
        yield _tag("details", _tag("summary", f"{len(rest):,} more"), _table(look, headings, rest))
    if (hidden := max(total, len(rows)) - MOST_ROWS) > 0:
        yield _tag("p.quiet", f"{hidden:,} more are not shown. The wide CSV has every resource.")


def _table(look: str, headings: Sequence[str], rows: Iterable[Sequence[Content]]) -> Element:
    """A heading that starts with # is over numbers."""

    def cell(content: Content) -> Element:
        if isinstance(content, Element):
            return content
        return _tag("td.number", f"{content:,}") if isinstance(content, int) else _tag("td", content)

    head = _tag(
        "tr",
        *(_tag("th.number", each[1:]) if each.startswith("#") else _tag("th", each) for each in headings),
    )
    body = _tag("tbody", *(_tag("tr", *map(cell, row)) for row in rows))
    return _tag("div.scrolls", _tag(f"table.{look}", _tag("thead", head), body))


def _tag(name: str, *content: Element | str, **attributes: str) -> Element:
    """`name` may have classes, as in CSS. The content is either text or elements."""
    name, *classes = filter(None, name.split("."))
    element = Element(name, attributes | ({"class": " ".join(classes)} if classes else {}))
    element.text = "".join(printable(each) for each in content if isinstance(each, str))
    element.extend(each for each in content if isinstance(each, Element))
    return element
