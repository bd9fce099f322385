"""Prints `coverage --require`."""

from collections.abc import Mapping, Sequence
from typing import Any

from cloudctl.cli.terminal import Page, count, percent, print_csv, print_json
from cloudctl.reports.coverage.advice import KEYS
from cloudctl.reports.coverage.inventory import BilledResource
from cloudctl.reports.coverage.required import KeyShare, RequiredCoverage, TagVerdict, ValueCount

VALUES_SHOWN = 12
FIXES_SHOWN = 12
RESOURCES_SHOWN = 3
_COLUMNS = ("node", "claim", "kind", "resource", "gib", "key", "present", "state", "fix")


def print_judgement(judged: RequiredCoverage, where: Mapping[str, Any], output: str, list_all: bool) -> None:
    gaps = [each for each in judged.verdicts if each.is_gap]
    if output == "csv":
        print_csv(_COLUMNS, map(_row, judged.verdicts if list_all else gaps))
    elif output == "json":
        total = len(judged.inventory.resources)
        everything = (
            {"inventory": [dict(zip(_COLUMNS, _row(each), strict=True)) for each in judged.verdicts]}
            if list_all
            else {}
        )
        print_json(
            {
                **where,
                "required": judged.keys,
                "resources": total,
                "complete": judged.complete,
                "percent": percent(judged.complete, total) if total else None,
                "shares": list(map(_share_entry, judged.shares())),
                "values": {key: [each._asdict() for each in judged.values(key)] for key in judged.keys},
                "gaps": [dict(zip(_COLUMNS, _row(each), strict=True)) for each in gaps],
                **everything,
                "leftOut": _left_out(judged),
                "errors": list(dict.fromkeys(judged.inventory.errors)),
            }
        )
    else:
        _show(Page(), judged, gaps, where, list_all)


def _row(verdict: TagVerdict) -> tuple[object, ...]:
    each = verdict.resource
    return (
        each.node,
        each.claim,
        each.kind,
        each.id,
        each.size,
        verdict.key,
        verdict.value,
        verdict.state,
        verdict.fix,
    )


def _share_entry(share: KeyShare) -> dict[str, Any]:
    entry = share._asdict()
    gib, gap_gib = entry.pop("gib"), entry.pop("gap_gib")
    by_size = {"gib": gib, "gapGib": gap_gib, "gibPercent": percent(gib - gap_gib, gib)} if gib else {}
    return {**entry, "percent": percent(share.resources - share.gaps, share.resources), **by_size}


def _left_out(judged: RequiredCoverage) -> list[str]:
    return [f"{what}: {number:,}" if number else what for what, number in judged.inventory.left_out.items()]


def _show(
    page: Page, judged: RequiredCoverage, gaps: Sequence[TagVerdict], where: Mapping[str, Any], list_all: bool
) -> None:
    shares = map(_share_entry, judged.shares())
    page.table(
        ("KIND", "KEY", "SHARE", "TAGGED", "DEFAULT", "GAPS", "BY SIZE"),
        (
            (
                *(
                    each["kind"],
                    each["key"],
                    f"{each['percent']:g}%",
                    each["tagged"],
                    each["defaults"],
                    each["gaps"],
                ),
                f"{each['gibPercent']:g}% of {each['gib']:,} GiB" if "gib" in each else "",
            )
            for each in shares
        ),
    )
    for key in judged.keys:
        _show_values(page, key, judged.values(key))
    if list_all:
        _show_inventory(page, judged)
    _show_gaps(page, gaps, judged.keys)
    if left_out := _left_out(judged):
        page.line()
        page.line("Left out", "bold")
        for each in left_out:
            page.line(each, indent=2)
    total = len(judged.inventory.resources)
    share = f"{percent(judged.complete, total):g}%: " if total else ""
    incomplete = "Incomplete. " if judged.inventory.errors else ""
    page.line()
    page.line(f"{incomplete}{share}{judged.complete:,} of {count(total, 'resource')} have every key.", "bold")
    page.line(f"Cluster {where['cluster'] or 'unknown'}; account {where['account']}, {where['region']}.")


def _show_values(page: Page, key: str, values: Sequence[ValueCount]) -> None:
    def note(each: ValueCount) -> str:
        if not each.value.strip():
            return "a gap"
        defaults = ["the default" if each.defaults == each.resources else f"{each.defaults:,} by default"]
        return "; ".join([*defaults[: each.defaults], *(f"like {other!r}" for other in each.similar[:2])])

    # A misspelling is often rare, so a value with a note is shown ahead of more common ones.
    shown = {each.value for each in sorted(values, key=lambda each: not note(each))[:VALUES_SHOWN]}
    if values:
        page.line()
        page.line(f"Values of {key}", "bold")
        rows = (
            (
                each.value if each.value == each.value.strip() != "" else repr(each.value),
                each.resources,
                f"{each.gib:,}",
                note(each),
            )
            for each in values
            if each.value in shown
        )
        page.table(("VALUE", "RESOURCES", "GIB", "NOTE"), rows, indent=2)
    if len(values) > len(shown):
        page.line(f"... and {len(values) - len(shown):,} more; -o json lists them all", indent=2)


def _show_inventory(page: Page, judged: RequiredCoverage) -> None:
    page.line()
    page.line("Inventory", "bold")
    for each in judged.inventory.resources:
        tags = ", ".join(
            f"{key}={each.tags[key]!r}" if key in each.tags else f"no {key}" for key in judged.keys
        )
        page.line(f"({each.claim or _node_of(each) or 'no Node'}): {tags}", indent=2, lead=f"{each.id} ")


def _show_gaps(page: Page, gaps: Sequence[TagVerdict], required: Sequence[str]) -> None:
    by_advice: dict[str, list[TagVerdict]] = {}
    for each in gaps:
        by_advice.setdefault(each.advice, []).append(each)
    if by_advice:
        page.line()
        page.line("Gaps", "bold")
    for advice, group in sorted(by_advice.items(), key=lambda each: -len(each[1]))[:FIXES_SHOWN]:
        resources = sorted({each.resource.id: each.resource for each in group}.values(), key=_prominence)
        keys = sorted({each.key for each in group}, key=required.index)
        gib = sum(each.size or 0 for each in resources)
        size = f", {gib:,} GiB" if gib else ""
        page.line(f"{' or '.join(keys)} is missing on {count(len(resources), 'resource')}{size}", indent=2)
        for resource in resources[:RESOURCES_SHOWN]:
            page.line(_whose(resource), indent=4, lead=f"{resource.id:21}  ")
        if len(resources) > RESOURCES_SHOWN:
            page.line(f"... and {len(resources) - RESOURCES_SHOWN:,} more", indent=4)
        page.line(advice.replace(KEYS, " and ".join(keys)), indent=4, lead="fix: ", lead_style="bold")
    if len(by_advice) > FIXES_SHOWN:
        page.line("... and more; -o csv lists them all", indent=2)


def _prominence(resource: BilledResource) -> tuple[bool, int]:
    """An instance with no Node can be found only by its ID, so it comes first. Large volumes come next."""
    return resource.kind != "instance" or bool(resource.node), -(resource.size or 0)


def _node_of(resource: BilledResource) -> str:
    return f"perhaps {resource.node}" if resource.guessed_by else resource.node


def _whose(resource: BilledResource) -> str:
    unnamed = "no Node" if resource.kind == "instance" else f"on {resource.instance_id}"
    owner = resource.claim or _node_of(resource) or unnamed
    return f"{owner}, {resource.size:,} GiB" if resource.size else owner
