"""`cloudctl fleet`"""

import sys
from collections import Counter
from typing import TYPE_CHECKING, Annotated, Any

import typer

from cloudctl.cli.options import (
    ConfigFile,
    Format,
    FromCluster,
    Kubeconfig,
    KubeContext,
    Name,
    Namespace,
    Output,
    Values,
)
from cloudctl.model.durations import format_duration
from cloudctl.model.errors import CloudctlError
from cloudctl.model.timestamps import format_time

if TYPE_CHECKING:
    from cloudctl.cli.terminal import Page
    from cloudctl.reports.fleet import FleetReport, GroupReport

HAS_FINDINGS = 3
GROUPS_SHOWN = 40
GROUPS_EXPLAINED = 10
LINES_OF_A_KIND = 3


def fleet(
    config: ConfigFile = None,
    values: Values = None,
    from_cluster: FromCluster = False,
    name: Name = None,
    namespace: Namespace = None,
    kubeconfig: Kubeconfig = None,
    context: KubeContext = None,
    output: Output = Format.table,
    exit_code: Annotated[
        bool,
        typer.Option(
            "--exit-code", help="Exit 3 if a Node is outdated or past maxAge, or an instance has no Node."
        ),
    ] = False,
) -> None:
    """Show the Auto Scaling groups, and how their rolls stand.

    A Node is outdated if its group would now launch another image, instance type or user data. This writes
    nothing, and needs no daemon.

    \b
    Examples:
      cloudctl fleet --from-cluster
      cloudctl fleet --config config.yaml --exit-code -o json
    """
    from cloudctl.cli.reading import choose_config

    chosen = choose_config(config, values, from_cluster, kubeconfig, context, name, namespace)

    from cloudctl.cli.terminal import Page, count, meter, print_json
    from cloudctl.kube.credentials import ClusterRef
    from cloudctl.reports.fleet import read_fleet
    from cloudctl.reports.reading import ClusterView, FleetView

    report = read_fleet(FleetView(chosen.config, ClusterView(ClusterRef(kubeconfig, context), meter)))
    chosen.note_if_default()
    if output is Format.json:
        print_json(_as_json(report))
        if report.others_too_old:
            print(f"note: {_about_others(report)}", file=sys.stderr)
    else:
        _show(Page(), report)
    if unread := [each.group for each in report.groups if each.nodes and each.group.launch_problem]:
        first = f"{unread[0].name}: {unread[0].launch_problem}"
        raise CloudctlError(f"this is incomplete for {count(len(unread), 'group')}, as for {first}")
    if exit_code and report.has_findings:
        raise typer.Exit(HAS_FINDINGS)


def _as_json(report: "FleetReport") -> dict[str, Any]:
    groups = [
        {
            "name": group.name,
            "desired": group.desired,
            "nodes": [each.as_json(report.at.now) for each in nodes],
            "error": group.launch_problem or None,
            "awaitedReplacements": roll.awaited,
            "stoppedBy": list(roll.stopped_by),
        }
        for group, nodes, roll in report.groups
    ]
    unregistered = [
        {"instanceId": instance.id, "group": group or None, "since": format_time(instance.launched)}
        for instance, group in report.unregistered
    ]
    return {"groups": groups, "unregistered": unregistered}


def _show(page: "Page", report: "FleetReport") -> None:
    from cloudctl.cli.terminal import count

    now, without_node = report.at.now, Counter(each.group for each in report.unregistered)
    notes = {each.group.name: _notes(each) for each in report.groups}
    # In a long list, the groups that need a look must not be the ones that are cut off.
    groups = sorted(report.groups, key=lambda each: (not each.roll.stopped_by, not notes[each.group.name]))
    rows = [
        (
            each.group.name,
            f"{each.group.desired:,}",
            f"{len(each.nodes):,}",
            f"{sum(bool(member.outdated) for member in each.nodes):,}",
            _age(now - each.nodes[0].node.created) if each.nodes else "-",
            f"{without_node[each.group.name]:,}",
            _progress(each),
        )
        for each in groups[:GROUPS_SHOWN]
    ]
    if rows:
        page.table(("GROUP", "DESIRED", "NODES", "OUTDATED", "OLDEST", "NO NODE", "ROLL"), rows)
    else:
        page.line(f"No Auto Scaling group has the tag kubernetes.io/cluster/{report.at.scope.cluster_name}.")
    if rest := groups[GROUPS_SHOWN:]:
        page.line(f"... and {count(len(rest), 'group')} more; -o json lists them all")
    sections = [(each.group.name, lines) for each in groups if (lines := notes[each.group.name])]
    if rest_noted := sections[GROUPS_EXPLAINED:]:
        sections[GROUPS_EXPLAINED:] = [(f"... and {count(len(rest_noted), 'group')} more; see -o json", [])]
    instances = [
        f"{instance.id}, in {group or 'no group'}, has run for {_age(now - instance.launched)}"
        for instance, group in report.unregistered
    ]
    for title, lines in (
        ("Instances with no Node", instances),
        ("The daemon's problems", [*report.problems]),
    ):
        sections += [(title, _first(lines, 5))] if lines else []
    for title, lines in sections:
        page.line()
        page.line(title, "bold")
        for line in lines:
            page.line(line, indent=2)
    if report.others:
        page.line()
        page.line(_about_others(report))


def _notes(report: "GroupReport") -> list[str]:
    group, nodes, roll = report
    reasons = Counter(each.outdated for each in nodes if each.outdated).most_common()
    lines = _first([f"{number:,} outdated: {why}" for why, number in reasons])
    if too_old := sum(each.is_too_old for each in nodes):
        lines.append(f"{too_old:,} past maxAge; the oldest is {nodes[0].node.name}")
    if unknown := sum(each.is_unknown for each in nodes):
        lines.append(f"{unknown:,} unknown: {group.launch_problem or 'what launched them cannot be read'}")
    return lines + _first([f"Waiting: {each}" for each in roll.stopped_by])


def _first(lines: list[str], shown: int = LINES_OF_A_KIND) -> list[str]:
    return lines[:shown] + ([f"... and {len(lines) - shown:,} more"] if lines[shown:] else [])


def _progress(report: "GroupReport") -> str:
    _, nodes, roll = report
    doing = [f"{number:,} {reason.lower()}" for reason, number in sorted(roll.phases.items())]
    doing += [f"{roll.awaited:,} awaited"] if roll.awaited else []
    if not (doing or any(each.is_due for each in nodes)):
        return "-"
    done = sum(not (each.is_due or each.is_unknown or each.node.retiring) for each in nodes)
    return ", ".join((f"{done:,} done", *doing))


def _about_others(report: "FleetReport") -> str:
    from cloudctl.cli.terminal import count, some_of

    too_old = f" Past maxAge: {some_of(report.others_too_old)}." if report.others_too_old else ""
    return f"In no group with the cluster's tag: {count(report.others, 'Node')}.{too_old}"


def _age(seconds: float) -> str:
    for unit, size in (("d", 86400), ("h", 3600), ("m", 60)):
        if seconds >= 2 * size:
            return f"{seconds // size:.0f}{unit}"
    return format_duration(max(0, round(seconds)))
