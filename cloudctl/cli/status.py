"""`cloudctl status`"""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from cloudctl.cli.options import Format, Kubeconfig, KubeContext, Name, Namespace, Output
from cloudctl.cli.pause import describe_pause

if TYPE_CHECKING:
    from cloudctl.cli.terminal import Page

UNWELL = 3
LINES_SHOWN = 5


def status(
    output: Output = Format.table,
    exit_code: Annotated[
        bool, typer.Option("--exit-code", help="Exit 3 if nobody leads or there is a problem.")
    ] = False,
    name: Name = None,
    namespace: Namespace = None,
    kubeconfig: Kubeconfig = None,
    context: KubeContext = None,
) -> None:
    """Show whether the daemon is well, and what it waits for.

    It reads what the leader publishes in the cluster, so it needs only a kubeconfig.

    \b
    Examples:
      cloudctl status
      cloudctl status --exit-code -o json
    """
    from cloudctl.cli.installation import reach
    from cloudctl.cli.terminal import Page, print_json
    from cloudctl.reports.status import read_status

    transport, documents = reach(kubeconfig, context, name, namespace)
    report = read_status(transport, documents.where)
    if output is Format.json:
        print_json(report)
    else:
        _show(Page(), report)
    if exit_code and report["problems"]:
        raise typer.Exit(UNWELL)


def _show(page: "Page", report: dict[str, Any]) -> None:
    from cloudctl.cli.terminal import count
    from cloudctl.model.durations import format_duration
    from cloudctl.model.timestamps import parse_time

    def ago(time: str) -> str:
        return format_duration(round(max(0.0, parse_time(report["time"]) - parse_time(time))))

    problems, pause = report["problems"], report["paused"]
    verdict = count(len(problems), "problem") if problems else "well"
    page.line(f"{report['namespace']}/{report['name']}: {verdict}{', and paused' if pause else ''}", "bold")
    # An identity is the pod's name, and then a suffix that is new with each start.
    leader = (report["leader"] or "nobody").partition("_")[0]
    for label, fact, style in (
        ("Leader", leader + (f", for {ago(report['leadingSince'])}" if report["leadingSince"] else ""), ""),
        ("Version", report["version"], ""),
        (
            "Paused",
            pause and describe_pause(pause) + ("" if pause["takenUp"] else " (no leader confirms it)"),
            "yellow",
        ),
        ("Stale", report["stale"], "yellow"),
        ("As of", not report["stale"] and f"{ago(report['published'])} ago", ""),
    ):
        if fact:
            page.line(fact, style, indent=2, lead=f"{label:9}")
    if problems:
        page.line()
        page.line("Problems", "bold red")
        for each in problems[:LINES_SHOWN]:
            page.line(each, indent=2, lead="- ")
        _show_rest(page, len(problems) - LINES_SHOWN)
    if report["controllers"]:
        page.line()
        rows = (
            (
                each["name"],
                f"{each['queued']:,}",
                f"{ago(each['lastAudit'])} ago" if each["lastAudit"] else "",
            )
            for each in report["controllers"]
        )
        page.table(("CONTROLLER", "QUEUED", "LAST AUDIT"), rows)
    for title, key in (("Held", "held"), ("Retiring", "retiring"), ("Interrupted", "interrupted")):
        _show_nodes(page, title, report[key], report[f"{key}Count"])
    if instances := report["unregistered"][:LINES_SHOWN]:
        page.line()
        page.line(f"No Node: {count(report['unregisteredCount'], 'instance')}", "bold")
        for each in instances:
            group = each["group"] or "no group"
            page.line(f"{each['instanceId']}, in {group}, has run for {ago(each['since'])}", indent=2)
            page.line(each["reason"], "dim", indent=4)
        _show_rest(page, report["unregisteredCount"] - len(instances))


def _show_nodes(page: "Page", title: str, notes: list[dict[str, str]], total: int) -> None:
    from cloudctl.cli.terminal import count, some_of

    by_reason: dict[str, list[str]] = {}
    for each in notes:
        by_reason.setdefault(each["reason"], []).append(each["node"])
    shown = list(by_reason.items())[:LINES_SHOWN]
    if shown:
        page.line()
        page.line(f"{title}: {count(total, 'Node')}", "bold")
    for reason, nodes in shown:
        page.line(some_of(nodes, 2), indent=2)
        page.line(reason, "dim", indent=4)
    _show_rest(page, total - sum(len(nodes) for _, nodes in shown))


def _show_rest(page: "Page", number: int) -> None:
    if number > 0:
        page.line(f"... and {number:,} more; see -o json", indent=2)
