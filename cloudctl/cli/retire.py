"""`cloudctl retire`"""

import sys
from collections import Counter
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from cloudctl.cli.completion import node_names
from cloudctl.cli.options import (
    ConfigFile,
    FromCluster,
    Kubeconfig,
    KubeContext,
    Name,
    Namespace,
    Values,
    seconds_of,
)
from cloudctl.model.errors import CloudctlError, ConfigError, Conflict, Invalid, NotFound
from cloudctl.model.text import printable

if TYPE_CHECKING:
    from cloudctl.config.schema import Config
    from cloudctl.controllers.retirement.asker import Asker
    from cloudctl.controllers.retirement.command.hazards import Hazards
    from cloudctl.kube.credentials import ClusterRef
    from cloudctl.kube.nodes import NodeApi
    from cloudctl.model.node import Node
    from cloudctl.reports.fleet import GroupNode

NODES_SHOWN = 40
FORCE_PASSES = (
    "the windows, the cluster's breaker, the pool's breaker, protected pods and opt-outs, a roll that "
    "has stalled or tries its first Node, and the "
    "control-plane rule (one at a time, a majority left, the last one replaced)"
)


def retire(
    node: Annotated[
        list[str] | None, typer.Argument(metavar="NODE", help="The Nodes' names.", autocompletion=node_names)
    ] = None,
    selector: Annotated[
        str | None,
        typer.Option(
            "--selector", "-l", metavar="SELECTOR", help="The Nodes with these labels. It asks first."
        ),
    ] = None,
    outdated: Annotated[
        bool,
        typer.Option("--outdated", help="The Nodes that `fleet` calls outdated, within -l. It asks first."),
    ] = False,
    reason: Annotated[
        str, typer.Option(metavar="TEXT", help="Why. It goes into the history, with your name.")
    ] = "",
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
        bool, typer.Option("--wait", help="Show progress until each is replaced, and exit 1 on a failure.")
    ] = False,
    timeout: Annotated[
        str | None,
        typer.Option(metavar="DURATION", help="How long --wait waits, such as 30m. Else without limit."),
    ] = None,
    config: ConfigFile = None,
    values: Values = None,
    from_cluster: FromCluster = False,
    name: Name = None,
    namespace: Namespace = None,
    kubeconfig: Kubeconfig = None,
    context: KubeContext = None,
) -> None:
    """Have Nodes drained and their instances terminated.

    It labels the Nodes, and a daemon with retirement.enabled does the work, a few at a time. Until an
    instance is terminated, --cancel takes the request back. It needs only a kubeconfig, but
    --outdated reads AWS too, and takes its config as `plan` does.

    A Node waits while it has a pod with no controller, with a local PersistentVolume or with an opt-out.

    \b
    Examples:
      cloudctl retire ip-10-0-1-5.ec2.internal --reason "bad disk" --wait
      cloudctl retire -l eks.amazonaws.com/nodegroup=web --dry-run
      cloudctl retire -l eks.amazonaws.com/nodegroup=web --cancel
      cloudctl retire --outdated --from-cluster --wait
      cloudctl retire --continue
    """
    names = list(dict.fromkeys(each.removeprefix("node/") for each in node or ()))
    is_search = outdated or selector is not None
    for is_wrong, mistake in (
        (names and selector is not None, "name Nodes or give a selector, but not both"),
        (not (names or is_search or continue_), "name a Node, or give a selector with -l, or --outdated"),
        (outdated and (names or continue_), "--outdated cannot go with Nodes' names or --continue"),
        ((config or values or from_cluster) and not outdated, "only --outdated takes a config"),
        (cancel and force, "--force cannot go with --cancel"),
        (continue_ and (cancel or force or wait), "--continue cannot go with --cancel, --force or --wait"),
        (continue_ and selector is not None, "--continue takes no selector. Name Nodes, or none for all"),
        (timeout is not None and not wait, "--timeout needs --wait"),
    ):
        if is_wrong:
            raise ConfigError(f"{mistake}.")
    # As in kubectl drain, zero means no limit.
    patience = seconds_of(timeout or "0s", "--timeout") or float("inf")

    from cloudctl.cli.terminal import meter
    from cloudctl.controllers.retirement.asker import MAX_REASON
    from cloudctl.controllers.retirement.command import inquiries, request
    from cloudctl.controllers.retirement.command.hazards import hazards_of
    from cloudctl.drain.lookups import Lookups
    from cloudctl.kube.credentials import ClusterRef
    from cloudctl.kube.nodes import NodeApi
    from cloudctl.kube.transport import Transport
    from cloudctl.runtime.clock import Clock
    from cloudctl.runtime.gate import CLOSED, OPEN
    from cloudctl.state.discovery import find_installation
    from cloudctl.state.documents import Documents, clipped

    reason = " ".join(reason.split())
    if clipped(reason, MAX_REASON) != clipped(reason, 2 * MAX_REASON):
        raise ConfigError(f"--reason is too long. It takes {MAX_REASON} bytes.")
    clock = Clock()
    transport = Transport(ClusterRef(kubeconfig, context), clock)
    if continue_:
        documents = Documents(transport, find_installation(transport, name, namespace))
        freed = inquiries.stop_waiting(documents, names, inquiries.who_asks(transport, reason), dry_run)
        print(
            "\n".join(f"{printable(each.node)}: {inquiries.what_follows(each, dry_run)}" for each in freed)
            or "No slot waits for a replacement."
        )
        return
    api = NodeApi(transport, CLOSED if dry_run else OPEN)
    if selector is not None:
        _check_selector(selector)
    found: dict[str, GroupNode] = {}
    if outdated:
        from cloudctl.cli.reading import choose_config

        installation = name if from_cluster else None
        chosen = choose_config(config, values, from_cluster, kubeconfig, context, installation, namespace)
        found = _outdated(chosen.config, ClusterRef(kubeconfig, context), selector)
        chosen.note_if_default()
        if not found:
            print(f"No Node {f'that matches {selector!r} ' if selector else ''}is outdated.")
            return
        nodes = _usable([each.node for each in found.values()], "outdated Node", cancel)
    elif selector is not None:
        nodes = _usable(api.matching(selector), f"Node that matches {selector!r}", cancel)
    else:
        nodes = [request.find_node(api, each) for each in names]
    # A typo in one name must not leave the others asked.
    if not cancel and (problem := next(filter(None, map(request.why_not_retirable, nodes)), None)):
        raise CloudctlError(problem)
    read_waits = None
    if wait and not (cancel or dry_run):
        inquiries.read_history(transport, name, namespace)  # to fail now, and not once the Node is gone
        read_waits = inquiries.waits_reader(transport, name, namespace)
    warning = None if cancel else inquiries.why_nothing_will_happen(transport, name, namespace)
    hazards = {} if cancel else hazards_of(nodes, Lookups(transport, clock))
    if dry_run or (is_search and not cancel):
        what = "withdraw the request for" if cancel else "ask to drain and terminate"
        _show(nodes, what, force, hazards, found)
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
    if is_search and not (cancel or yes):
        _confirm()
    asker = inquiries.who_asks(transport, reason)
    if not cancel:
        nodes = [each for each in nodes if _ask(api, each, force, asker, may_be_gone=is_search)]
        if not nodes:
            raise CloudctlError("nothing was asked for, since those Nodes are gone")
    requests = request.Requests(
        api, nodes, clock, _tell, partial(inquiries.what_holds, transport, name, namespace)
    )
    if cancel:
        for line in requests.cancel(patience if wait else None, asker.dumps(transport.server_now())):
            print(printable(line), flush=True)
    elif read_waits:
        deletion_of = partial(inquiries.is_known_to_be_gone, transport, name, namespace)
        read_problems = partial(inquiries.read_problems, transport, name, namespace)
        with meter("Retiring", len(nodes) if nodes[1:] else None) as advance:
            for line in requests.wait(patience, deletion_of, read_waits, read_problems):
                print(printable(line), flush=True)
                advance(1)


def _tell(line: str) -> None:
    print(printable(line), file=sys.stderr)


def _ask(api: "NodeApi", node: "Node", force: bool, asker: "Asker", may_be_gone: bool) -> bool:
    """A pool can scale in while the question is open. That must not leave half of it asked."""
    from cloudctl.controllers.retirement.command.request import make_request

    try:
        print(printable(make_request(api, node, force, asker)), flush=True)
    except (Conflict, Invalid, NotFound):
        if not may_be_gone or ((now := api.get(node.name)) and now.uid == node.uid):
            raise
        _tell(f"left out: {node.name} is gone")
        return False
    return True


def _check_selector(selector: str) -> None:
    from cloudctl.model.selector import Selector

    try:
        if not Selector.parse(selector).requirements:
            raise ValueError("it is empty, and would match every Node")
    except ValueError as error:
        raise ConfigError(f"the selector is wrong: {error}.") from None


def _outdated(config: "Config", cluster: "ClusterRef", selector: str | None) -> "dict[str, GroupNode]":
    from cloudctl.cli.terminal import meter
    from cloudctl.model.selector import Selector
    from cloudctl.reports.fleet import read_outdated
    from cloudctl.reports.reading import ClusterView, FleetView

    nodes, unread = read_outdated(FleetView(config, ClusterView(cluster, meter)))
    for group, why in unread.items():
        _tell(f"warning: cannot tell which Nodes of the group {group} are outdated: {why}")
    within = Selector.parse(selector or "")
    found = {each.node.name: each for each in nodes if within.matches(each.node.labels)}
    if unread and not found:
        raise CloudctlError("no Node is known to be outdated, but not every group could be compared")
    return found


def _usable(found: "list[Node]", kind: str, cancel: bool) -> "list[Node]":
    from cloudctl.controllers.retirement.command.request import why_not_retirable
    from cloudctl.controllers.retirement.triggers.operator import is_requested

    for problem in () if cancel else filter(None, map(why_not_retirable, found)):
        _tell(f"left out: {problem}")
    nodes = [each for each in found if (is_requested(each) if cancel else not why_not_retirable(each))]
    if not nodes:
        raise CloudctlError(f"no {kind} {'is asked to retire' if cancel else 'can be retired'}")
    return nodes


def _show(
    nodes: "list[Node]",
    what: str,
    force: bool,
    hazards: "dict[str, Hazards]",
    outdated: "dict[str, GroupNode]",
) -> None:
    from cloudctl.cli.terminal import Page, count
    from cloudctl.controllers.retirement.triggers.operator import is_requested

    def is_protected(node: "Node") -> bool:
        return node.name in hazards and bool(hazards[node.name].protected)

    def left_alone(node: "Node") -> str:
        return outdated[node.name].left_alone if node.name in outdated else ""

    def notes(node: "Node") -> str:
        marks = {
            "control plane": node.is_control_plane,
            "never retired unasked": bool(left_alone(node)),
            "protected": is_protected(node),
            "asked already": is_requested(node),
        }
        return ", ".join(mark for mark, applies in marks.items() if applies)

    page = Page()
    how = f", past {FORCE_PASSES}" if force else ""
    page.line(f"This would {what} {count(len(nodes), 'Node')}{how}:", "bold")
    # These must not be overlooked in a long list.
    in_order = sorted(
        nodes,
        key=lambda node: (not (node.is_control_plane or left_alone(node)), not is_protected(node), node.name),
    )
    rows = ((each.name, each.ready or "-", notes(each)) for each in in_order[:NODES_SHOWN])
    page.table(("NODE", "READY", "NOTE"), rows, indent=2)
    if len(nodes) > NODES_SHOWN:
        page.line(f"... and {len(nodes) - NODES_SHOWN:,} more", indent=2)
    reasons = Counter(f"outdated: {outdated[each.name].outdated}" for each in nodes if outdated)
    reasons.update(f"never retired unasked: {why}" for why in map(left_alone, nodes) if why)
    for why, number in reasons.most_common(NODES_SHOWN):
        page.line(f"{number:,} {why}")
    for node in in_order:
        if lines := node.name in hazards and hazards[node.name].lines(force):
            page.line(f"{node.name}:", "bold")
            for line in lines:
                page.line(line, indent=2)


def _confirm() -> None:
    print("Go on? [y/N] ", end="", file=sys.stderr, flush=True)
    if (sys.stdin.readline() if sys.stdin else "").strip().lower() not in ("y", "yes"):
        raise CloudctlError("nothing was asked for. Answer y, or pass --yes.")
