"""The wording that the formats of `coverage` share."""

from cloudctl.cli.terminal import Page, count
from cloudctl.inventory.billed import BilledResource
from cloudctl.reports.coverage.totals import GapGroup, ValueCount, gib_of
from cloudctl.reports.coverage.verdicts import Coverage

_IS = {"unknown": "is unknown", "default": "is only a default", "different": "is missing or different"}


def owner_of(resource: BilledResource) -> str:
    if resource.claim or resource.node:
        return resource.claim or (f"perhaps {resource.node}" if resource.guessed_by else resource.node)
    if resource.kind == "instance":
        return "no Node"
    return f"on {resource.instance_id}" if resource.instance_id else "on no instance"


def heading_of(group: GapGroup) -> str:
    size = f", {gib:,} GiB" if (gib := gib_of(group.resources)) else ""
    lack = _IS.get(group.state, "is missing")
    return f"{' or '.join(group.keys)} {lack} on {count(len(group.resources), 'resource')}{size}"


def note_on(value: ValueCount) -> str:
    if not value.value.strip():
        return "a gap"
    defaults = ["the default" if value.defaults == value.resources else f"{value.defaults:,} by default"]
    return "; ".join([*defaults[: value.defaults], *(f"like {other!r}" for other in value.similar[:2])])


def show_value(value: str) -> str:
    """Quotes show an empty value, and spaces at either end."""
    return value if value == value.strip() != "" else repr(value)


def show_left_out(page: Page, coverage: Coverage) -> None:
    page.line()
    page.line("Left out", "bold")
    for each in coverage.left_out:
        page.line(each, indent=2, lead="- ")
