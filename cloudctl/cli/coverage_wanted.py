"""Prints `coverage` without --require."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from cloudctl.cli.coverage_words import show_left_out
from cloudctl.cli.terminal import Page, count, percent, print_csv, stream_json
from cloudctl.reports.coverage import totals
from cloudctl.reports.coverage.verdicts import Coverage, TagVerdict

GAPS_SHOWN = 20
REASONS_SHOWN = 5
_COLUMNS = ("node", "kind", "resource", "key", "wanted", "present", "state")
_NOTES = {"different": " (differs)", "unknown": " (unknown)", "default": " (default)", "empty": " (empty)"}


def print_wanted(found: Coverage, where: Mapping[str, Any], output: str) -> None:
    if output == "json":
        stream_json(
            {
                **where,
                "shares": list(map(_share_entry, totals.shares(found))),
                "gaps": found.gaps,
                "notCounted": [
                    {"node": node, "reason": reason} for node, reason in found.not_counted.items()
                ],
                "leftOut": found.left_out,
                "errors": list(dict.fromkeys(found.inventory.errors)),
            },
            lambda gap: dict(zip(_COLUMNS, _row(gap), strict=True), fix=gap.fix),
        )
    elif output == "csv":
        print_csv(_COLUMNS, map(_row, found.gaps))
    else:
        _show(found)


def _row(gap: TagVerdict) -> tuple[object, ...]:
    each = gap.resource
    return each.claim or each.node, each.kind, each.id, gap.key, gap.wanted, gap.value, gap.state


def _share_entry(share: totals.KeyShare) -> dict[str, Any]:
    missing = share.states["missing"]
    return {
        "kind": share.kind,
        "key": share.key,
        "resources": share.resources,
        "right": share.resources - share.gaps,
        "different": share.gaps - missing,
        "missing": missing,
    }


def _show(found: Coverage) -> None:
    page = Page()
    shares = list(map(_share_entry, totals.shares(found)))
    page.table(
        ("KIND", "KEY", "SHARE", "RIGHT", "DIFFERENT", "MISSING"),
        (
            (
                s["kind"],
                s["key"],
                f"{percent(s['right'], s['resources']):g}%",
                s["right"],
                s["different"],
                s["missing"],
            )
            for s in shares
        ),
    )
    page.line()
    if found.gaps:
        lacking = sorted(
            totals.gaps_by_resource(found).values(), key=lambda gaps: -(gaps[0].resource.size or 0)
        )
        rows = (
            (
                gaps[0].resource.claim or gaps[0].resource.node or "-",
                gaps[0].resource.id,
                ", ".join(each.key + _NOTES.get(each.state, "") for each in gaps),
            )
            for gaps in lacking[:GAPS_SHOWN]
        )
        page.table(("NODE", "RESOURCE", "LACKS"), rows)
        if len(lacking) > GAPS_SHOWN:
            page.line(f"... and {len(lacking) - GAPS_SHOWN:,} more; -o csv lists them all")
        page.line("--require KEY,KEY says what would close each gap.")
    else:
        page.line("Every resource that was counted has its tags." if shares else "No resource was counted.")
    if found.inventory.errors:
        page.line("Incomplete. Not all could be read, so there may be more gaps.", "bold")
    reasons = Counter(found.not_counted.values())
    noun = "object" if any("/" in each for each in found.not_counted) else "Node"
    if reasons:
        page.line()
        page.line(f"Not counted: {count(len(found.not_counted), noun)}", "bold")
        for reason, number in reasons.most_common(REASONS_SHOWN):
            page.line(reason, indent=2, lead=f"{count(number, noun)}: ")
        if len(reasons) > REASONS_SHOWN:
            page.line("... and more; -o json lists them all", indent=2)
    show_left_out(page, found)
