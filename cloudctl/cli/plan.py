"""`cloudctl plan`"""

from collections import Counter
from typing import TYPE_CHECKING, Annotated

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
from cloudctl.model.errors import CloudctlError

if TYPE_CHECKING:
    from cloudctl.cli.terminal import Page
    from cloudctl.model.decision import Decision

WOULD_CHANGE = 3
GROUPS_SHOWN = 40


def plan(
    config: ConfigFile = None,
    values: Values = None,
    from_cluster: FromCluster = False,
    name: Name = None,
    namespace: Namespace = None,
    kubeconfig: Kubeconfig = None,
    context: KubeContext = None,
    output: Output = Format.table,
    exit_code: Annotated[bool, typer.Option("--exit-code", help="Exit 3 if anything would change.")] = False,
) -> None:
    """Show what the daemon would do now.

    It writes nothing. Nodes that get the same change are shown together; -o json lists each.

    \b
    Examples:
      cloudctl plan --config config.yaml
      cloudctl plan --from-cluster
      cloudctl plan --config config.yaml --exit-code -o json
    """
    from cloudctl.cli.reading import choose_config

    chosen = choose_config(config, values, from_cluster, kubeconfig, context, name, namespace)
    settings = chosen.config

    from cloudctl.cli.pause import describe_pause
    from cloudctl.cli.terminal import Page, count, meter, print_json
    from cloudctl.kube.credentials import ClusterRef
    from cloudctl.model.durations import format_duration
    from cloudctl.reports.plan import as_entry, decide, tag_writes
    from cloudctl.reports.reading import ClusterView, FleetView
    from cloudctl.reports.status import pause_entry
    from cloudctl.reports.warnings import cluster_warnings, config_warnings, node_warnings

    cluster = ClusterView(ClusterRef(kubeconfig, context), meter)
    fleet = FleetView(settings, cluster)
    chosen.note_if_default()
    decisions = decide(fleet)
    at = fleet.live.snapshot()
    warnings = [
        *config_warnings(settings),
        *cluster_warnings(settings, cluster.informers, cluster.transport),
        *node_warnings(settings, at.scope, cluster.nodes.all(), at.now),
    ]
    pause = at.pause
    writes = tag_writes(decisions, settings.aws)
    changes = [each for each in decisions if each.action]
    skipped = [each for each in decisions if each.skipped]
    unknown = [each for each in decisions if each.unknown]
    if output is Format.json:
        print_json(
            {
                "changes": list(map(as_entry, changes)),
                "skipped": list(map(as_entry, skipped)),
                "paused": pause_entry(pause),
                "tagWrites": writes._asdict(),
                "warnings": [
                    {"setting": each.check, "detail": each.detail, "fix": each.fix} for each in warnings
                ],
            }
        )
    else:
        page = Page()
        if entry := pause_entry(pause):
            page.line(describe_pause(entry), lead="Paused: ", lead_style="bold yellow")
        for each in warnings:
            page.line(f"{each.check}: {each.detail}. {each.fix}", lead="warning: ", lead_style="yellow")
        if warnings or pause:
            page.line()
        _show(page, changes, skipped, complete=not unknown)
        if writes.calls:
            took = f"{format_duration(writes.seconds)} at" if writes.seconds else "not held back by"
            rate = f"aws.tagWritesPerSecond ({settings.aws.tag_writes_per_second:g})"
            page.line(f"The tags take about {count(writes.calls, 'EC2 write')}: {took} {rate}.")
        where = f"account {fleet.given.account}, {fleet.given.aws.region}"
        page.line(f"{count(len(cluster.nodes.all()), 'Node')} read; {where}.")
    if unknown:
        subjects = {each.about for each in unknown}
        nodes = count(len(subjects), "object" if any("/" in each for each in subjects) else "Node")
        raise CloudctlError(f"the plan is incomplete for {nodes}: {unknown[0].reason}")
    if exit_code and changes:
        raise typer.Exit(WOULD_CHANGE)


def _show(page: "Page", changes: "list[Decision]", skipped: "list[Decision]", complete: bool) -> None:
    from cloudctl.cli.terminal import some_of
    from cloudctl.reports.plan import group_changes, group_skipped

    for title, groups in (("Changes", group_changes(changes)), ("Skipped", group_skipped(skipped))):
        if groups:
            page.line(title, "bold")
        shown: Counter[str] = Counter()
        for group in groups:
            shown[group.controller] += 1
            if shown[group.controller] <= GROUPS_SHOWN:
                page.line(some_of(group.subjects), indent=2, lead=f"{group.controller}: ", lead_style="cyan")
                page.diff(map(str, group.changes), indent=4)
                page.line(group.reason, "dim", indent=4, lead="# ")
        for controller, total in shown.items():
            if total > GROUPS_SHOWN:
                page.line(
                    f"{controller}: and {total - GROUPS_SHOWN} more groups; -o json lists them all", indent=2
                )
        if groups:
            page.line()
    totals = Counter(each.counted_as or f"to {each.action}" for each in changes)
    actions = ", ".join(f"{number:,} {what}" for what, number in totals.items())
    title = "Plan" if complete else "Incomplete plan"
    page.line(f"{title}: {actions or 'no changes'}; {len(skipped):,} skipped.", "bold")
