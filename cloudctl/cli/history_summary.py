"""The page of `cloudctl history --since`. Each part has a limit, so that any night fits a screen."""

from collections.abc import Sequence

from cloudctl.cli.terminal import Page, count, some_of
from cloudctl.reports.history_summary import Row, Summary
from cloudctl.state.history import Entry

ROWS_SHOWN, PAUSES_SHOWN, LISTS_SHOWN, WORKLOADS_SHOWN = 10, 4, 4, 3
LONGEST_FAILURE = 160


def show_summary(page: Page, summary: Summary, with_dates: bool) -> None:
    def clock(entry: Entry) -> str:
        return entry.time[5:16].replace("T", " ") if with_dates else entry.time[11:16]

    def heading(title: str, total: int, shown: int) -> None:
        if total:
            page.line()
            page.line(title + (f" (the last {shown} of {total:,})" if total > shown else ""), "bold")

    def line(entry: Entry, text: str) -> None:
        page.line(text, indent=2, lead=f"{clock(entry)}  ")

    if rows := summary.rows:
        largest = sorted(rows, key=lambda row: -row.outcomes.total())[:ROWS_SHOWN]
        page.line()
        page.line(
            "Nodes" + (f" (the {ROWS_SHOWN} largest of {len(rows):,})" if rows[ROWS_SHOWN:] else ""), "bold"
        )
        for row in (each for each in rows if each in largest):
            first, last = row.entries[0], row.entries[-1]
            until = f", until {clock(last)}" if clock(last) != clock(first) else ""
            line(first, f"{_told(row)}{until}")
    if summary.pods_moved:
        most = [f"{name} ({pods:,})" for name, pods in summary.workloads.most_common()]
        named = f": {some_of(most, WORKLOADS_SHOWN)}" if most else ""
        page.line(f"Drains moved {count(summary.pods_moved, 'pod')}{named}", indent=2)
    heading("Requests", len(summary.requests), LISTS_SHOWN)
    for alike in sorted(summary.requests[-LISTS_SHOWN:], key=lambda alike: alike[0].time):
        line(alike[0], f"{alike[0].reason}: {_nodes(alike)}")
    heading("Failures", len(summary.failures), LISTS_SHOWN)
    for alike in summary.failures[-LISTS_SHOWN:]:
        last = alike[-1]
        why = last.reason[:LONGEST_FAILURE] + ("..." if last.reason[LONGEST_FAILURE:] else "")
        line(last, f"{last.action} {_nodes(alike[::-1])}: {why}")
    heading("Pauses", len(summary.pauses), PAUSES_SHOWN)
    for each in summary.pauses[-PAUSES_SHOWN:]:
        # One that was in force at the start can be days old.
        day = f" on {each.time[:10]}" if each.time < summary.since and not with_dates else ""
        line(each, f"{each.action}{f' by {each.by}' if each.by else ''}{day}: {each.reason}")


def _told(row: Row) -> str:
    outcomes = ", ".join(
        f"{number:,} {outcome or row.kind}" for outcome, number in row.outcomes.most_common()
    )
    if row.outcomes.total() == 1:
        outcomes = f"{_nodes(row.entries)}{outcomes.removeprefix('1')}"
    kind = row.kind if row.kind in ("retirement", "interruption") else ""
    why = ": ".join(filter(None, (kind, row.cause)))
    return f"{row.pool or 'No known pool'}: {outcomes}{f' ({why})' if why else ''}"


def _nodes(entries: Sequence[Entry]) -> str:
    return some_of(list(dict.fromkeys(each.node or each.instance_id for each in entries)), 1)
