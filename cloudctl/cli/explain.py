"""`cloudctl explain`"""

from typing import TYPE_CHECKING, Annotated, Any

import typer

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
from cloudctl.model.errors import ApiError, CloudctlError

if TYPE_CHECKING:
    from cloudctl.cli.terminal import Page
    from cloudctl.config.schema import Config
    from cloudctl.reports.reading import ClusterView


def explain(
    node: Annotated[
        str, typer.Argument(metavar="NODE", help="A Node's name, an instance ID, or pvc/NAMESPACE/NAME.")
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
    """Show each decision on a Node, an instance or a claim.

    For a Node that is gone, it shows the history and the Events that say why. Without AWS credentials it
    shows what the cluster knows. It writes nothing.

    \b
    Examples:
      cloudctl explain ip-10-0-1-5.ec2.internal --config config.yaml
      cloudctl explain ip-10-0-1-5.ec2.internal --from-cluster -o json
      cloudctl explain i-0123456789abcdef0 --from-cluster
      cloudctl explain pvc/shop/data-db-0 --config config.yaml
    """
    from cloudctl.cli.reading import choose_config

    chosen = choose_config(config, values, from_cluster, kubeconfig, context, name, namespace)
    settings = chosen.config

    from cloudctl.cli.terminal import Page, meter, print_json
    from cloudctl.kube.credentials import ClusterRef
    from cloudctl.reports.explain_claim import explain_claim
    from cloudctl.reports.reading import ClusterView

    cluster = ClusterView(ClusterRef(kubeconfig, context), meter)
    cluster.list_what_is_missing()
    if node.startswith("pvc/"):
        report = explain_claim(settings, cluster, node.removeprefix("pvc/"))
    else:
        # `kubectl get nodes -o name` prints names with this prefix.
        report = _explain_node(settings, cluster, node.removeprefix("node/"))
    if "decisions" in report:
        chosen.note_if_default()
    if output is Format.json:
        print_json(report)
    else:
        _show(Page(), report)
    unknown = [each["reason"] for each in report.get("decisions", ()) if each["unknown"]]
    if unknown and not report["awsNotUsed"]:
        raise CloudctlError(f"the explanation is incomplete: {unknown[0]}")


def _explain_node(settings: "Config", cluster: "ClusterView", name: str) -> dict[str, Any]:
    from difflib import get_close_matches

    from cloudctl.model.provider_id import INSTANCE_ID
    from cloudctl.reports.explain import explain_node, recent_events, recent_history
    from cloudctl.reports.explain_instance import explain_instance

    claiming = cluster.nodes.claiming(name)
    if node := cluster.nodes.get(name) or (claiming[0] if len(claiming) == 1 else None):
        return explain_node(settings, cluster, node)
    if name and "/" not in name and not claiming:
        is_instance, failure = INSTANCE_ID.fullmatch(name), None
        try:
            if is_instance and (report := explain_instance(settings, cluster, name)):
                return report
        except ApiError as error:  # the cluster may know enough
            failure = error
        history, warnings = recent_history(settings, cluster, name)
        warnings += [f"EC2 cannot say whether the instance still runs: {failure}"] if failure else []
        # It may have been named by its instance.
        gone = next((each["node"] for each in reversed(history) if each["node"]), "" if history else name)
        events = recent_events(cluster.transport, "Node", gone) if gone else []
        if history or events:
            return {"node": gone, "exists": False, "warnings": warnings, "history": history, "events": events}
        if is_instance:
            why = f"EC2 cannot be asked: {failure}" if failure else "EC2 has ended it, or does not know it"
            raise CloudctlError(f"no Node, history entry or Event names {name}, and {why}")
    names = [each.name for each in claiming] or get_close_matches(
        name, [each.name for each in cluster.nodes.all()], n=1
    )
    hint = f" Did you mean {names[0]}?" if names else ""
    raise CloudctlError(f"there is no Node {name!r}, and neither the history nor an Event names one.{hint}")


def _show(page: "Page", report: dict[str, Any]) -> None:
    if "claim" in report:
        _show_claim(page, report)
    elif not report["node"]:
        _show_instance(page, report)
    else:
        page.line(f"Node {report['node']}{'' if report['exists'] else ' is gone'}", "bold")
    if report.get("exists"):
        _show_facts(page, report)
    if not report.get("exists", True):
        for warning in report["warnings"]:
            page.line(warning, indent=2, lead=f"{'Warning':10}", lead_style="yellow")
    if "decisions" in report:
        _show_decisions(page, report)
    if report.get("history"):
        page.line()
        page.line("History", "bold")
        show_entries(page, report["history"], indent=2, with_node=False)
    if "claim" in report or report["node"]:
        _show_events(page, report)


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
    from cloudctl.model.durations import format_duration

    if not (instance := report.get("instance")):
        page.line(f"Instance {report['history'][-1]['instanceId']} has no Node", "bold")
        return
    page.line(f"Instance {instance['id']}, which no Node names", "bold")
    console = f"aws ec2 get-console-output --region {report['region']} --instance-id {instance['id']}"
    for name, fact in (
        ("State", ", ".join(instance[key] for key in ("state", "type", "zone"))),
        ("Started", f"{format_duration(report['ageSeconds'])} ago"),
        ("Group", report["group"] or "none"),
        ("Checks", _checks(report)),
        ("Console", instance["state"] == "running" and f"{console} --output text"),
        ("AWS", _aws(report)),
        ("Paused", report["paused"] and describe_pause(report["paused"])),
    ):
        if fact:
            page.line(fact, indent=2, lead=f"{name:10}")


def _checks(report: dict[str, Any]) -> str:
    return ", ".join(f"{check} {result}" for check, result in (report["statusChecks"] or {}).items())


def _show_claim(page: "Page", report: dict[str, Any]) -> None:
    page.line(f"Claim {report['claim']}", "bold")
    for name, fact in (
        ("Bound to", report["persistentVolume"] or "nothing"),
        ("Class", report["storageClass"]),
        ("Volume", report["volumeId"]),
        ("AWS", _aws(report)),
        ("Paused", report["paused"] and describe_pause(report["paused"])),
    ):
        if fact:
            page.line(fact, indent=2, lead=f"{name:10}")
    _show_tags(page, "Volume tags", report["tags"], report["tagsWereRead"])


def _show_tags(page: "Page", title: str, tags: list[dict[str, Any]], were_read: bool) -> None:
    if tags:
        page.line()
        page.line(title, "bold")
        page.table(
            ("KEY", "WANTED", "PRESENT", "SOURCE"), (_tag_row(tag, were_read) for tag in tags), indent=2
        )


def _show_facts(page: "Page", report: dict[str, Any]) -> None:
    from cloudctl.model.durations import format_duration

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
        "AWS": _aws(report),
        "Paused": report["paused"] and describe_pause(report["paused"]),
    }
    for name, fact in facts.items():
        if fact:
            page.line(fact, indent=2, lead=f"{name:10}")
    for warning in report["warnings"]:
        page.line(warning, indent=2, lead=f"{'Warning':10}", lead_style="yellow")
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
