"""`cloudctl history`"""

import math
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated, Any

import typer

from cloudctl.cli.completion import node_names
from cloudctl.cli.options import Format, Kubeconfig, KubeContext, Name, Namespace, Output
from cloudctl.model.durations import parse_duration
from cloudctl.model.errors import CloudctlError
from cloudctl.model.timestamps import format_time

if TYPE_CHECKING:
    from cloudctl.cli.terminal import Page

ENTRIES_SHOWN = 30
_DAY = 24 * 3600
_LATEST = 1e11  # much later, and a time has no date


def history(
    node: Annotated[
        str | None,
        typer.Argument(metavar="NODE", help="A Node's name, or an instance ID.", autocompletion=node_names),
    ] = None,
    since: Annotated[
        str | None,
        typer.Option(metavar="WHEN", help="Sum up what happened in the last 12h or 2d, or since a UTC time."),
    ] = None,
    output: Output = Format.table,
    name: Name = None,
    namespace: Namespace = None,
    kubeconfig: Kubeconfig = None,
    context: KubeContext = None,
) -> None:
    """Show what was done to Nodes, who asked, and the pauses.

    The daemon keeps at least the last 1,000 entries. The newest comes last. It needs only a kubeconfig.

    \b
    Examples:
      cloudctl history
      cloudctl history --since 12h
      cloudctl history ip-10-0-1-5.ec2.internal -o json
    """
    asked = None if since is None else _read_since(since)

    from cloudctl.cli.history_summary import show_summary
    from cloudctl.cli.installation import reach
    from cloudctl.cli.terminal import Page, print_json
    from cloudctl.reports.history import as_json, in_order
    from cloudctl.reports.history_summary import summarise
    from cloudctl.state.history import HISTORY, Entries
    from cloudctl.state.status import STATUS

    transport, documents = reach(kubeconfig, context, name, namespace)
    stored = documents.read(HISTORY)
    if stored is None and documents.read(STATUS) is None:
        raise CloudctlError(f"no daemon keeps a history in {documents.where}. Check --name and --namespace.")
    stored, now = stored or Entries(), transport.server_now()
    start = asked.timestamp() if isinstance(asked, datetime) else now - (math.inf if asked is None else asked)
    first = format_time(min(max(start, 0.0), _LATEST), micro=True)
    entries = [each for each in in_order(stored, node and node.removeprefix("node/")) if each.time >= first]
    oldest = stored.entries[0].time if stored.entries and stored.lacks_older else ""
    pushed_out_before = oldest if oldest > first else None
    if output is Format.json:
        print_json({"entries": as_json(entries), "pushedOutBefore": pushed_out_before})
        return
    page = Page()
    if pushed_out_before and (node or since):
        page.line(f"Entries from before {pushed_out_before[:19]}Z have been pushed out.", "yellow")
    if not entries:
        when = f" since {first[:19]}Z" if since else "" if node else " yet"
        page.line(f"The history of {documents.where} has nothing{f' about {node}' if node else ''}{when}.")
    elif since and not node:
        page.line(f"Since {first[:19]}Z, in UTC. `cloudctl history NODE` and -o json have it all.")
    if node:
        show_entries(page, as_json(entries))
    elif since:
        show_summary(page, summarise(in_order(stored), first), with_dates=now - start > _DAY + 60)
    else:
        if (earlier := len(entries) - ENTRIES_SHOWN) > 0:
            page.line(f"... {earlier:,} earlier; --since sums them up, and -o json lists them all")
        show_entries(page, as_json(entries[-ENTRIES_SHOWN:]))


def _read_since(text: str) -> float | datetime:
    """Seconds ago, or a time."""
    with suppress(ValueError):
        return parse_duration(text)
    with suppress(ValueError):
        time = datetime.fromisoformat(text)
        return time if time.tzinfo else time.replace(tzinfo=UTC)
    raise typer.BadParameter(
        f"{text!r} is neither a duration, such as 12h or 2d, nor a time, such as 2026-01-31T22:00Z",
        param_hint="--since",
    )


def show_entries(
    page: "Page", entries: Iterable[Mapping[str, Any]], indent: int = 0, with_node: bool = True
) -> None:
    for each in entries:
        node = each["node"] if with_node else "(an earlier Node with this name)" if each["former"] else ""
        by = f"by {each['by']}" if "by" in each and not each["node"] else ""  # of a pause
        page.line(f"{each['time'][:19]}Z {each['action']} {node or by}".rstrip(), "bold", indent=indent)
        reason = (
            each["reason"]
            if each["instanceId"] in each["reason"]
            else f"{each['instanceId']}: {each['reason']}"
        )
        page.line(reason, indent=indent + 2)
        if "stateReason" in each:
            page.line(each["stateReason"], indent=indent + 2, lead="EC2: ")
        moved = [f"{name} ({pods:,})" for name, pods in each.get("workloads", {}).items()]
        moved += [f"pods of other workloads ({each['otherPods']:,})"] if "otherPods" in each else []
        if moved:
            page.line(", ".join(moved), indent=indent + 2, lead="Moved: ")
