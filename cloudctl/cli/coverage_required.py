"""Prints `coverage --require`."""

from collections.abc import Mapping, Sequence
from typing import Any

from cloudctl.cli.coverage_words import heading_of, note_on, owner_of, show_left_out, show_value
from cloudctl.cli.terminal import Page, count, percent, print_csv, stream_json
from cloudctl.reports.coverage import totals
from cloudctl.reports.coverage.verdicts import Coverage, TagVerdict

VALUES_SHOWN = 12
FIXES_SHOWN = 12
RESOURCES_SHOWN = 3
_COLUMNS = ("node", "claim", "kind", "resource", "gib", "key", "present", "state", "fix")


def print_required(judged: Coverage, where: Mapping[str, Any], output: str, list_all: bool) -> None:
    if output == "csv":
        print_csv(_COLUMNS, map(_row, judged.verdicts if list_all else judged.gaps))
    elif output == "json":
        total = len(judged.inventory.resources)
        stream_json(
            {
                **where,
                "required": judged.keys,
                "resources": total,
                "complete": judged.complete,
                "percent": percent(judged.complete, total) if total else None,
                "shares": list(map(_share_entry, totals.shares(judged))),
                "values": {
                    key: [each._asdict() for each in totals.values(judged, key)] for key in judged.keys
                },
                "gaps": judged.gaps,
                **({"inventory": judged.verdicts} if list_all else {}),
                "leftOut": judged.left_out,
                "notes": totals.misspelt_keys(judged),
                "errors": list(dict.fromkeys(judged.inventory.errors)),
            },
            _entry,
        )
    else:
        _show(Page(), judged, where, list_all)


def _row(verdict: TagVerdict) -> tuple[object, ...]:
    each = verdict.resource
    what = each.node, each.claim, each.kind, each.id, each.size
    return *what, verdict.key, verdict.value, verdict.state, verdict.fix


def _entry(verdict: TagVerdict) -> dict[str, object]:
    return dict(zip(_COLUMNS, _row(verdict), strict=True))


def _share_entry(share: totals.KeyShare) -> dict[str, Any]:
    gib, gap_gib = share.gib, share.gap_gib
    return {
        "kind": share.kind,
        "key": share.key,
        "resources": share.resources,
        "tagged": share.states["tagged"],
        "defaults": share.states["default"],
        "gaps": share.gaps,
        "percent": percent(share.resources - share.gaps, share.resources),
        **({"gib": gib, "gapGib": gap_gib, "gibPercent": percent(gib - gap_gib, gib)} if gib else {}),
    }


def _show(page: Page, judged: Coverage, where: Mapping[str, Any], list_all: bool) -> None:
    page.table(
        ("KIND", "KEY", "SHARE", "TAGGED", "DEFAULT", "GAPS", "BY SIZE"),
        (
            (
                *(each["kind"], each["key"], f"{each['percent']:g}%"),
                *(each["tagged"], each["defaults"], each["gaps"]),
                f"{each['gibPercent']:g}% of {each['gib']:,} GiB" if "gib" in each else "",
            )
            for each in map(_share_entry, totals.shares(judged))
        ),
    )
    for key in judged.keys:
        _show_values(page, key, totals.values(judged, key))
    if list_all:
        _show_inventory(page, judged)
    _show_gaps(page, totals.gap_groups(judged))
    show_left_out(page, judged)
    total = len(judged.inventory.resources)
    share = f"{percent(judged.complete, total):g}%: " if total else ""
    incomplete = "Incomplete. " if judged.inventory.errors else ""
    page.line()
    page.line(f"{incomplete}{share}{judged.complete:,} of {count(total, 'resource')} have every key.", "bold")
    for note in totals.misspelt_keys(judged):
        page.line(note, "yellow")
    page.line(f"Cluster {where['cluster'] or 'unknown'}; account {where['account']}, {where['region']}.")


def _show_values(page: Page, key: str, values: Sequence[totals.ValueCount]) -> None:
    # A misspelling is often rare, so a value with a note is shown ahead of more common ones.
    shown = {each.value for each in sorted(values, key=lambda each: not note_on(each))[:VALUES_SHOWN]}
    if values:
        page.line()
        page.line(f"Values of {key}", "bold")
        rows = (
            (show_value(each.value), each.resources, f"{each.gib:,}", note_on(each))
            for each in values
            if each.value in shown
        )
        page.table(("VALUE", "RESOURCES", "GIB", "NOTE"), rows, indent=2)
    if len(values) > len(shown):
        page.line(f"... and {len(values) - len(shown):,} more; -o json lists them all", indent=2)


def _show_inventory(page: Page, judged: Coverage) -> None:
    page.line()
    page.line("Inventory", "bold")
    for each in judged.inventory.resources:
        tags = ", ".join(
            f"{key}={each.tags[key]!r}" if key in each.tags else f"no {key}" for key in judged.keys
        )
        page.line(f"({owner_of(each)}): {tags}", indent=2, lead=f"{each.id} ")


def _show_gaps(page: Page, groups: Sequence[totals.GapGroup]) -> None:
    if groups:
        page.line()
        page.line("Gaps", "bold")
    for group in groups[:FIXES_SHOWN]:
        page.line(heading_of(group), indent=2)
        for resource in group.resources[:RESOURCES_SHOWN]:
            size = f", {resource.size:,} GiB" if resource.size else ""
            page.line(owner_of(resource) + size, indent=4, lead=f"{resource.id:21}  ")
        if len(group.resources) > RESOURCES_SHOWN:
            page.line(f"... and {len(group.resources) - RESOURCES_SHOWN:,} more", indent=4)
        page.line(group.fix, indent=4, lead="fix: ", lead_style="bold")
    if len(groups) > FIXES_SHOWN:
        page.line("... and more; -o csv lists them all", indent=2)
