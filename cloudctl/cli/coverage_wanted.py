"""Prints `coverage` without --require."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from cloudctl.cli.terminal import Page, count, percent, print_csv, print_json
from cloudctl.reports.coverage.wanted import WantedCoverage

GAPS_SHOWN = 20
REASONS_SHOWN = 5


def print_coverage(found: WantedCoverage, where: Mapping[str, Any], output: str) -> None:
    if output == "json":
        print_json(
            {
                **where,
                "shares": [each._asdict() for each in found.shares],
                "gaps": [each._asdict() for each in found.gaps],
                "notCounted": [
                    {"node": node, "reason": reason} for node, reason in found.not_counted.items()
                ],
                "leftOut": found.left_out,
            }
        )
    elif output == "csv":
        print_csv(
            ("node", "kind", "resource", "key", "wanted", "present", "state"),
            ((*gap, "missing" if gap.present is None else "different") for gap in found.gaps),
        )
    else:
        _show(found)


def _show(found: WantedCoverage) -> None:
    page = Page()
    page.table(
        ("KIND", "KEY", "SHARE", "RIGHT", "DIFFERENT", "MISSING"),
        (
            (s.kind, s.key, f"{percent(s.right, s.resources):g}%", s.right, s.different, s.missing)
            for s in found.shares
        ),
    )
    lacking: dict[tuple[str, str], list[str]] = {}
    for gap in found.gaps:
        lacking.setdefault((gap.node, gap.resource), []).append(
            gap.key + " (differs)" * (gap.present is not None)
        )
    page.line()
    if lacking:
        rows = [(node, resource, ", ".join(keys)) for (node, resource), keys in lacking.items()]
        page.table(("NODE", "RESOURCE", "LACKS"), rows[:GAPS_SHOWN])
        if len(rows) > GAPS_SHOWN:
            page.line(f"... and {len(rows) - GAPS_SHOWN:,} more; -o csv lists them all")
    else:
        page.line(
            "Every resource that was counted has its tags." if found.shares else "No resource was counted."
        )
    reasons = Counter(found.not_counted.values())
    noun = "object" if any("/" in each for each in found.not_counted) else "Node"
    if reasons:
        page.line()
        page.line(f"Not counted: {count(len(found.not_counted), noun)}", "bold")
        for reason, number in reasons.most_common(REASONS_SHOWN):
            page.line(reason, indent=2, lead=f"{count(number, noun)}: ")
        if len(reasons) > REASONS_SHOWN:
            page.line("... and more; -o json lists them all", indent=2)
    page.line()
    page.line("Left out, which --require KEY,KEY would judge", "bold")
    for each in found.left_out:
        page.line(each, indent=2, lead="- ")
