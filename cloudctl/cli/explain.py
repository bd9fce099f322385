"""`cloudctl explain`"""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated, Any

import typer

from cloudctl.cli.completion import node_names
from cloudctl.cli.history import show_entries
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
from cloudctl.cli.pause import describe_pause
from cloudctl.model.durations import format_duration
from cloudctl.model.errors import CloudctlError

if TYPE_CHECKING:
    from cloudctl.cli.terminal import Page

NODES_SHOWN = 40


def explain(
    identifier: Annotated[
        str,
        typer.Argument(
            metavar="WHAT",
            help="A Node, the ID of an instance, a volume or an interface, pvc/NAMESPACE/NAME, pv/NAME, "
            "or an Auto Scaling group.",
            autocompletion=node_names,
        ),
    ],
    config: ConfigFile = None,
    values: Values = None,
    from_cluster: FromCluster = False,
    name: Name = None,
    namespace: Namespace = None,
    kubeconfig: Kubeconfig = None,
    context: KubeContext = None,
    output: Output = Format.table,
) -> None:
    """Show each decision on a Node, a resource or a claim.

    For a Node that is gone, it shows the history and the Events that say why. Without AWS credentials it
    shows what the cluster knows. It writes nothing.

    \b
    Examples:
      cloudctl explain ip-10-0-1-5.ec2.internal --config config.yaml
      cloudctl explain ip-10-0-1-5.ec2.internal --from-cluster -o json
      cloudctl explain i-0123456789abcdef0 --from-cluster
      cloudctl explain pvc/shop/data-db-0 --config config.yaml
      cloudctl explain vol-0123456789abcdef0 --from-cluster
    """
    from cloudctl.cli.reading import choose_config

    chosen = choose_config(config, values, from_cluster, kubeconfig, context, name, namespace)

    from cloudctl.cli.terminal import Page, meter, print_json
    from cloudctl.kube.credentials import ClusterRef
    from cloudctl.reports.explain_any import explain_any
    from cloudctl.reports.reading import ClusterView

    cluster = ClusterView(ClusterRef(kubeconfig, context), meter)
    cluster.list_what_is_missing()
    report = explain_any(chosen.config, cluster, identifier)
    if "decisions" in report or report["kind"] == "group":
        chosen.note_if_default()
    if output is Format.json:
        print_json(report)
    else:
        _show(Page(), report)
    unknown = [each["reason"] for each in report.get("decisions", ()) if each["unknown"]]
    if unknown and not report["awsNotUsed"]:
        raise CloudctlError(f"the explanation is incomplete: {unknown[0]}")


def _show(page: "Page", report: dict[str, Any]) -> None:
    shows = {"node": _show_node, "instance": _show_instance, "claim": _show_claim, "group": _show_group}
    shows.get(report["kind"], _show_resource)(page, report)
    if "decisions" in report:
        _show_decisions(page, report)
    if report.get("history"):
        page.line()
        page.line("History", "bold")
        show_entries(page, report["history"], indent=2, with_node=False)
    if report["kind"] in ("node", "claim"):
        _show_events(page, report)


def _show_facts(page: "Page", title: str, facts: dict[str, Any], warnings: Iterable[str] = ()) -> None:
    page.line(title, "bold")
    for name, fact in facts.items():
        if fact:
            page.line(fact, indent=2, lead=f"{name:10}")
    for warning in warnings:
        page.line(warning, indent=2, lead=f"{'Warning':10}", lead_style="yellow")


def _circumstances(report: dict[str, Any]) -> dict[str, Any]:
    return {"AWS": _aws(report), "Paused": report["paused"] and describe_pause(report["paused"])}


def _show_events(page: "Page", report: dict[str, Any]) -> None:
    page.line()
    page.line("Events", "bold")
    for event in report["events"] or ():
        style = "yellow" if event["type"] == "Warning" else ""
        former = ", of an earlier one with this name" if event["former"] else ""
        page.line(f"{event['time']} {event['reason']} ({event['source']}){former}", style, indent=2)
        page.line(event["message"], indent=4)
    if not report["events"]:
        page.line("this identity may not read Events" if report["events"] is None else "none", indent=2)


def _show_instance(page: "Page", report: dict[str, Any]) -> None:
    if not (instance := report.get("instance")):
        _show_facts(
            page, f"Instance {report['history'][-1]['instanceId']} has no Node", {}, report["warnings"]
        )
        return
    console = f"aws ec2 get-console-output --region {report['region']} --instance-id {instance['id']}"
    facts = {
        "State": ", ".join(instance[key] for key in ("state", "type", "zone")),
        "Started": f"{format_duration(report['ageSeconds'])} ago",
        "Group": report["group"] or "none",
        "Checks": _checks(report),
        "Console": instance["state"] == "running" and f"{console} --output text",
        **_circumstances(report),
    }
    _show_facts(page, f"Instance {instance['id']}, which no Node names", facts, report["warnings"])
    _show_tags(page, "Instance tags", report["tags"], were_read=True)


def _checks(report: dict[str, Any]) -> str:
    return ", ".join(f"{check} {result}" for check, result in (report["statusChecks"] or {}).items())


def _show_claim(page: "Page", report: dict[str, Any]) -> None:
    facts = {
        "Bound to": report["persistentVolume"] or "nothing",
        "Class": report["storageClass"],
        "Volume": report["volumeId"],
        **_circumstances(report),
    }
    _show_facts(page, f"Claim {report['claim']}", facts)
    _show_tags(page, "Volume tags", report["tags"], report["tagsWereRead"])


def _show_resource(page: "Page", report: dict[str, Any]) -> None:
    noun = "Volume" if report["kind"] == "volume" else "Network interface"
    size = report["gib"] and f"{report['gib']:,} GiB"
    facts = {
        "State": ", ".join(filter(None, (report["state"], report["type"], size, report["zone"]))),
        "Instance": report["tagsWereRead"] and (report["instanceId"] or "none"),
        "Node": report["node"],
        "Named by": ", ".join(f"pv/{each}" for each in report["persistentVolumes"]),
        **_circumstances(report),
    }
    title = f"{noun} {report['id']}" if report["id"] else f"PersistentVolume {report['persistentVolumes'][0]}"
    _show_facts(page, title, facts, report["warnings"])
    _show_tags(page, "Tags", report["tags"], were_read=True)


def _show_group(page: "Page", report: dict[str, Any]) -> None:
    from cloudctl.cli.terminal import count, some_of

    facts = {
        "Size": "{desired:,} desired, from {minimum:,} to {maximum:,}".format_map(report),
        "Launches": report["error"] or "; ".join(report["launchesFrom"]),
        "Awaited": report["awaitedReplacements"] and count(report["awaitedReplacements"], "replacement"),
        "No Node": report["unregistered"] and some_of(report["unregistered"]),
    }
    _show_facts(page, f"Auto Scaling group {report['name']}", facts)
    for each in report["stoppedBy"]:
        page.line(each, indent=2, lead=f"{'Waiting':10}", lead_style="yellow")
    page.line()
    page.line(count(len(report["nodes"]), "Node"), "bold")
    # In a long list, the Nodes that need a look must not be the ones that are cut off.
    nodes = sorted(report["nodes"], key=lambda each: (not each["retiring"], not _remarks(each)))
    for each in nodes[:NODES_SHOWN]:
        page.line(
            f"{each['node']}, {each['instanceId']}, {format_duration(each['ageSeconds'])} old", indent=2
        )
        for remark in _remarks(each):
            page.line(remark, "dim", indent=4)
    if rest := nodes[NODES_SHOWN:]:
        page.line(f"... and {len(rest):,} more; -o json lists them all", indent=2)


def _remarks(member: dict[str, Any]) -> list[str]:
    remarks = {
        "retiring": "retiring: {}",
        "outdated": "outdated: {}",
        "unknown": "it cannot be compared with what the group would launch",
        "tooOld": "past maxAge",
        "leftAlone": "never retired unasked: {}",
    }
    return [text.format(member[key]) for key, text in remarks.items() if member[key]]


def _show_tags(page: "Page", title: str, tags: list[dict[str, Any]], were_read: bool) -> None:
    if tags:
        page.line()
        page.line(title, "bold")
        page.table(
            ("KEY", "WANTED", "PRESENT", "SOURCE"), (_tag_row(tag, were_read) for tag in tags), indent=2
        )


def _show_node(page: "Page", report: dict[str, Any]) -> None:

    if not report["exists"]:
        _show_facts(page, f"Node {report['node']} is gone", {}, report["warnings"])
        return
    age, grace = format_duration(report["ageSeconds"]), format_duration(report["gracePeriodSeconds"])
    instance = report["instance"] or {}
    facts = {
        "Age": f"{age}, {'within' if report['young'] else 'past'} the grace period of {grace}",
        "Ready": _readiness(report),
        "Provider": report["providerID"] or "none",
        "Instance": ", ".join(instance[key] for key in ("state", "type", "zone") if instance.get(key))
        or "not looked up",
        "Checks": _checks(report),
        "Cause": instance.get("stateReason"),
        "Retiring": report["retiring"] and "{reason}: {message}".format_map(report["retiring"]),
        **_circumstances(report),
    }
    _show_facts(page, f"Node {report['node']}", facts, report["warnings"])
    _show_tags(page, "Instance tags", report["tags"], were_read="type" in instance)
    for each in report["attachments"]:
        _show_tags(page, f"Tags of {each['id']}", each["tags"], were_read=True)


def _readiness(report: dict[str, Any]) -> str:
    if report["ready"] in (None, "True"):
        return str(report["ready"] or "no such condition")
    since = f" since {report['readySince']}" if report["readySince"] else ""
    return ", ".join(filter(None, (report["ready"] + since, report["notReadyReason"])))


def _aws(report: dict[str, Any]) -> str:
    if report["awsNotUsed"]:
        return f"not asked, so what depends on it is marked unknown or ?: {report['awsNotUsed']}"
    return f"account {report['account']}, {report['region']}"


def _tag_row(tag: dict[str, Any], were_read: bool) -> tuple[str, ...]:
    wanted, present = ("-" if value is None else value or '""' for value in (tag["wanted"], tag["present"]))
    writer = "" if tag["present"] is None else "ours" if tag["ours"] else "not ours"
    return tag["key"], wanted, present if were_read else "?", ", ".join(filter(None, (tag["source"], writer)))


def _show_decisions(page: "Page", report: dict[str, Any]) -> None:
    page.line()
    page.line("Decisions", "bold")
    # Tagging decides once for each resource.
    diffs: dict[tuple[str, str], list[str]] = {}
    for each in report["decisions"]:
        verdict = each.get("action", "unknown" if each["unknown"] else "no change")
        diffs.setdefault((each["controller"], f"{verdict}: {each['reason']}"), []).extend(each["diff"])
    for (controller, decision), diff in diffs.items():
        page.line(decision, indent=2, lead=f"{controller}: ", lead_style="cyan")
        page.diff(diff, indent=4)
    if report.get("guards"):
        page.line()
        page.line("Guards that keep it", "bold")
        for guard in report["guards"]:
            page.line(guard["reason"], indent=2, lead=f"{guard['guard']}: ", lead_style="yellow")
