"""`cloudctl pause` and `cloudctl resume`"""

from collections.abc import Mapping
from typing import Annotated, Any

import typer

from cloudctl.cli.options import Kubeconfig, KubeContext, Name, Namespace, seconds_of

Timeout = Annotated[str, typer.Option(metavar="DURATION", help="How long to wait for the leader.")]
LONGEST_PAUSE = 366 * 24 * 3600
_TIME = "%Y-%m-%dT%H:%M:%SZ"


def pause(
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Why, for whoever looks next.")] = "",
    lasts: Annotated[
        str | None, typer.Option("--for", metavar="DURATION", help="Resume by itself after this, such as 2h.")
    ] = None,
    all_: Annotated[bool, typer.Option("--all", help="Also stop tag writes and initialization.")] = False,
    replace: Annotated[
        bool, typer.Option("--replace", help="Narrow or shorten a pause that is in force.")
    ] = False,
    timeout: Timeout = "30s",
    name: Name = None,
    namespace: Namespace = None,
    kubeconfig: Kubeconfig = None,
    context: KubeContext = None,
) -> None:
    """Stop all deletion, retirement and tag removal at once.

    Tag writes, initialization and interruptions go on, except with --all. It returns once the leader has
    taken up the pause, and exits 1 if none does. The pause outlives restarts and upgrades. An earlier one
    still lasts as long as it was to, except with --replace. It needs only a kubeconfig.

    \b
    Examples:
      cloudctl pause --reason "looking into the roll"
      cloudctl pause --all --for 2h
    """
    duration, patience = (
        None if lasts is None else seconds_of(lasts, "--for"),
        seconds_of(timeout, "--timeout"),
    )
    if duration is not None and not 0 < duration <= LONGEST_PAUSE:
        raise typer.BadParameter(
            "it must be over 0s and at most a year; leave it out for no limit", param_hint="--for"
        )

    from cloudctl.cli.installation import reach
    from cloudctl.cli.terminal import Page
    from cloudctl.runtime.clock import Clock
    from cloudctl.state.pausing import request, wait_until_taken_up

    transport, documents = reach(kubeconfig, context, name, namespace)
    record = request(transport, documents, True, reason, duration, all_, replace)
    wait_until_taken_up(documents, record, patience, Clock())
    page = Page()
    until = f" until {record.until:{_TIME}}" if record.until else ""
    page.line(f"{documents.where} is paused{until}.", "bold")
    stopped = "Node deletions, out-of-service taints, retirements, terminations and tag removals"
    if record.all_until:
        page.line(f"It changes no Node and no tag until {record.all_until:{_TIME}}. A plain pause follows.")
    elif record.all:
        page.line("It changes no Node and no tag.")
    else:
        page.line(
            f"{stopped} have stopped. Tag writes, initialization and interruptions go on; "
            "--all stops those too."
        )
    page.line("`cloudctl status` shows what waits, and `cloudctl resume` lets it go on.")


def resume(
    timeout: Timeout = "30s",
    name: Name = None,
    namespace: Namespace = None,
    kubeconfig: Kubeconfig = None,
    context: KubeContext = None,
) -> None:
    """End a pause.

    All that waited then goes ahead, so look at `cloudctl status` first. It exits 1 if no leader confirms.

    \b
    Examples:
      cloudctl resume
    """
    patience = seconds_of(timeout, "--timeout")

    from cloudctl.cli.installation import reach
    from cloudctl.runtime.clock import Clock
    from cloudctl.state.pause import read_pause
    from cloudctl.state.pausing import request, wait_until_taken_up

    transport, documents = reach(kubeconfig, context, name, namespace)
    if read_pause(documents.read, transport.server_now())[1] is None:
        print(f"{documents.where} is not paused.")
        return
    wait_until_taken_up(documents, request(transport, documents, False), patience, Clock())
    print(f"{documents.where} has resumed.")


def describe_pause(entry: Mapping[str, Any]) -> str:
    plain = "deletions, retirements and removals"
    everything = (
        f"all changes until {entry['allUntil']}, then {plain}" if entry["allUntil"] else "all changes"
    )
    parts = (
        everything if entry["all"] else plain,
        entry["since"] and f"since {entry['since']} by {entry['by']}",
        entry["until"] and f"until {entry['until']}",
    )
    return ": ".join(filter(None, (", ".join(filter(None, parts)), entry["reason"])))
