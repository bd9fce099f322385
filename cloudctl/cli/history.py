"""`cloudctl history`"""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Annotated, Any

import typer

from cloudctl.cli.completion import node_names
from cloudctl.cli.options import Format, Kubeconfig, KubeContext, Name, Namespace, Output
from cloudctl.model.errors import CloudctlError

if TYPE_CHECKING:
    from cloudctl.cli.terminal import Page

ENTRIES_SHOWN = 30


def history(
    node: Annotated[
        str | None,
        typer.Argument(metavar="NODE", help="A Node's name, or an instance ID.", autocompletion=node_names),
    ] = None,
    output: Output = Format.table,
    name: Name = None,
    namespace: Namespace = None,
    kubeconfig: Kubeconfig = None,
    context: KubeContext = None,
) -> None:
    """Show what was done to Nodes, with the evidence.

    The daemon keeps at least the last 1,000. The newest comes last. It needs only a kubeconfig.

    \b
    Examples:
      cloudctl history
      cloudctl history ip-10-0-1-5.ec2.internal -o json
    """
    from cloudctl.cli.installation import reach
    from cloudctl.cli.terminal import Page, print_json
    from cloudctl.reports.history import history_entries
    from cloudctl.state.status import STATUS

    _, documents = reach(kubeconfig, context, name, namespace)
    entries = history_entries(documents, node and node.removeprefix("node/"))
    if entries is None and documents.read(STATUS) is None:
        raise CloudctlError(f"no daemon keeps a history in {documents.where}. Check --name and --namespace.")
    if output is Format.json:
        print_json({"entries": entries or []})
        return
    page = Page()
    if not entries:
        page.line(f"The history of {documents.where} has nothing{f' about {node}' if node else ' yet'}.")
        return
    if len(entries) > ENTRIES_SHOWN:
        page.line(f"... {len(entries) - ENTRIES_SHOWN:,} earlier; -o json lists them all")
    show_entries(page, entries[-ENTRIES_SHOWN:])


def show_entries(
    page: "Page", entries: Iterable[Mapping[str, Any]], indent: int = 0, with_node: bool = True
) -> None:
    for each in entries:
        node = each["node"] if with_node else "(an earlier Node with this name)" if each["former"] else ""
        page.line(f"{each['time'][:19]}Z {each['action']} {node}".rstrip(), "bold", indent=indent)
        reason = (
            each["reason"]
            if each["instanceId"] in each["reason"]
            else f"{each['instanceId']}: {each['reason']}"
        )
        page.line(reason, indent=indent + 2)
        if "stateReason" in each:
            page.line(each["stateReason"], indent=indent + 2, lead="EC2: ")
