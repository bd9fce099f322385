"""`cloudctl retire`"""

import sys
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from cloudctl.cli.options import Kubeconfig, KubeContext, Name, Namespace, seconds_of
from cloudctl.model.errors import CloudctlError, ConfigError, Conflict, Invalid, NotFound
from cloudctl.model.text import printable

if TYPE_CHECKING:
    from cloudctl.controllers.retirement.command.hazards import Hazards
    from cloudctl.kube.nodes import NodeApi
    from cloudctl.model.node import Node

NODES_SHOWN = 40
FORCE_PASSES = (
    "the windows, the cluster's breaker, the pool's breaker, protected pods and opt-outs, and the "
    "control-plane rule (one at a time, a majority left, the last one replaced)"
)


def retire(
    node: Annotated[list[str] | None, typer.Argument(metavar="NODE", help="The Nodes' names.")] = None,
    selector: Annotated[
        str | None,
        typer.Option(
            "--selector", "-l", metavar="SELECTOR", help="The Nodes with these labels. It asks first."
        ),
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show what it would do, and change nothing.")
    ] = False,
    force: Annotated[bool, typer.Option("--force", help=f"Go past {FORCE_PASSES}.")] = False,
    cancel: Annotated[bool, typer.Option("--cancel", help="Withdraw the request.")] = False,
    continue_: Annotated[
        bool, typer.Option("--continue", help="Stop waiting for the replacements of these Nodes, or of all.")
    ] = False,
    wait: Annotated[
        bool, typer.Option("--wait", help="Show progress until the end, and exit 1 on a failure.")
    ] = False,
    timeout: Annotated[
        str | None,
        typer.Option(metavar="DURATION", help="How long --wait waits, such as 30m. Else without limit."),
    ] = None,
    name: Name = None,
    namespace: Namespace = None,
    kubeconfig: Kubeconfig = None,
    context: KubeContext = None,
) -> None:
    """Have Nodes drained and their instances terminated.

    It labels the Nodes, and a daemon with retirement.enabled does the work, a few at a time. Until an
    instance is terminated, --cancel takes the request back. It needs only a kubeconfig.

    A Node waits while it has a pod with no controller, with a local PersistentVolume or with an opt-out.

    \b
    Examples:
      cloudctl retire ip-10-0-1-5.ec2.internal --wait --timeout 30m
      cloudctl retire -l eks.amazonaws.com/nodegroup=web --dry-run
      cloudctl retire -l eks.amazonaws.com/nodegroup=web --cancel
      cloudctl retire --continue
    """
    names = list(dict.fromkeys(each.removeprefix("node/") for each in node or ()))
    for is_wrong, mistake in (
        (names and selector is not None, "name Nodes or give a selector, but not both"),
        (not (names or selector is not None or continue_), "name a Node, or give a selector with -l"),
        (cancel and force, "--force cannot go with --cancel"),
        (continue_ and (cancel or force or wait), "--continue cannot go with --cancel, --force or --wait"),
        (continue_ and selector is not None, "--continue takes no selector. Name Nodes, or none for all"),
        (timeout is not None and not wait, "--timeout needs --wait"),
    ):
        if is_wrong:
            raise ConfigError(f"{mistake}.")
    # As in kubectl drain, zero means no limit.
    patience = seconds_of(timeout or "0s", "--timeout") or float("inf")

    from cloudctl.controllers.retirement.command import inquiries, request
    from cloudctl.controllers.retirement.command.hazards import hazards_of
    from cloudctl.drain.lookups import Lookups
    from cloudctl.kube.credentials import ClusterRef
    from cloudctl.kube.nodes import NodeApi
    from cloudctl.kube.transport import Transport
    from cloudctl.runtime.clock import Clock
    from cloudctl.runtime.gate import CLOSED, OPEN
    from cloudctl.state.discovery import find_installation
    from cloudctl.state.documents import Documents

    clock = Clock()
    transport = Transport(ClusterRef(kubeconfig, context), clock)
    if continue_:
        freed = inquiries.stop_waiting(
            Documents(transport, find_installation(transport, name, namespace)), names, dry_run
        )
        print(
            "\n".join(f"{printable(each.node)}: {inquiries.what_follows(each, dry_run)}" for each in freed)
            or "No slot waits for a replacement."
        )
        return
    api = NodeApi(transport, CLOSED if dry_run else OPEN)
    nodes = (
        _selected(api, selector, cancel)
        if selector is not None
        else [request.find_node(api, each) for each in names]
    )
    # A typo in one name must not leave the others asked.
    if not cancel and (problem := next(filter(None, map(request.why_not_retirable, nodes)), None)):
        raise CloudctlError(problem)
    if wait and not (cancel or dry_run):
        inquiries.read_history(transport, name, namespace)  # to fail now, and not once the Node is gone
    warning = None if cancel else inquiries.why_nothing_will_happen(transport, name, namespace)
    hazards = {} if cancel else hazards_of(nodes, Lookups(transport, clock))
    if dry_run or (selector is not None and not cancel):
        _show(nodes, "withdraw the request for" if cancel else "ask to drain and terminate", force, hazards)
    else:
        for line in (f"{name}: {line}" for name, each in hazards.items() for line in each.lines(force)):
            _tell(line)
    if not force and (protected := [name for name, each in hazards.items() if each.protected]):
        who = protected[0] + (f" and {len(protected) - 1:,} more wait" if protected[1:] else " waits")
        _tell(f"warning: {who} until nothing there is protected. To go past that, add --force.")
    if warning:
        _tell(f"warning: {warning}")
    if dry_run:
        return
    if selector is not None and not (cancel or yes):
        _confirm()
    if not cancel:
        nodes = [each for each in nodes if _ask(api, each, force, may_be_gone=selector is not None)]
        if not nodes:
            raise CloudctlError("nothing was asked for, since those Nodes are gone")
    requests = request.Requests(
        api, nodes, clock, _tell, partial(inquiries.what_holds, transport, name, namespace)
    )
    deletion_of = partial(inquiries.is_known_to_be_gone, transport, name, namespace)
    results = requests.cancel(patience if wait else None) if cancel else requests.wait(patience, deletion_of)
    for line in results if cancel or wait else ():
        print(printable(line), flush=True)


def _tell(line: str) -> None:
    print(printable(line), file=sys.stderr)


def _ask(api: "NodeApi", node: "Node", force: bool, may_be_gone: bool) -> bool:
    """A pool can scale in while the question is open. That must not leave half of it asked."""
    from cloudctl.controllers.retirement.command.request import make_request

    try:
        print(printable(make_request(api, node, force)), flush=True)
    except (Conflict, Invalid, NotFound):
        if not may_be_gone or ((now := api.get(node.name)) and now.uid == node.uid):
            raise
        _tell(f"left out: {node.name} is gone")
        return False
    return True


def _selected(api: "NodeApi", selector: str, cancel: bool) -> "list[Node]":
    from cloudctl.controllers.retirement.command.request import why_not_retirable
    from cloudctl.controllers.retirement.triggers.operator import is_requested
    from cloudctl.model.selector import Selector

    try:
        if not Selector.parse(selector).requirements:
            raise ValueError("it is empty, and would match every Node")
    except ValueError as error:
        raise ConfigError(f"the selector is wrong: {error}.") from None
    matching = api.matching(selector)
    for problem in () if cancel else filter(None, map(why_not_retirable, matching)):
        _tell(f"left out: {problem}")
    nodes = [each for each in matching if (is_requested(each) if cancel else not why_not_retirable(each))]
    if not nodes:
        raise CloudctlError(
            f"no Node that matches {selector!r} {'is asked to retire' if cancel else 'can be retired'}"
        )
    return nodes


def _show(nodes: "list[Node]", what: str, force: bool, hazards: "dict[str, Hazards]") -> None:
    from cloudctl.cli.terminal import Page, count
    from cloudctl.controllers.retirement.triggers.operator import is_requested

    def is_protected(node: "Node") -> bool:
        return node.name in hazards and bool(hazards[node.name].protected)

    def notes(node: "Node") -> str:
        marks = {
            "control plane": node.is_control_plane,
            "protected": is_protected(node),
            "asked already": is_requested(node),
        }
        return ", ".join(mark for mark, applies in marks.items() if applies)

    page = Page()
    how = f", past {FORCE_PASSES}" if force else ""
    page.line(f"This would {what} {count(len(nodes), 'Node')}{how}:", "bold")
    # These must not be overlooked in a long list.
    in_order = sorted(nodes, key=lambda node: (not node.is_control_plane, not is_protected(node), node.name))
    rows = ((each.name, each.ready or "-", notes(each)) for each in in_order[:NODES_SHOWN])
    page.table(("NODE", "READY", "NOTE"), rows, indent=2)
    if len(nodes) > NODES_SHOWN:
        page.line(f"... and {len(nodes) - NODES_SHOWN:,} more", indent=2)
    for node in in_order:
        if lines := node.name in hazards and hazards[node.name].lines(force):
            page.line(f"{node.name}:", "bold")
            for line in lines:
                page.line(line, indent=2)


def _confirm() -> None:
    print("Go on? [y/N] ", end="", file=sys.stderr, flush=True)
    if (sys.stdin.readline() if sys.stdin else "").strip().lower() not in ("y", "yes"):
        raise CloudctlError("nothing was asked for. Answer y, or pass --yes.")
