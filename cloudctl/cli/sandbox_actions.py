"""`cloudctl sandbox launch`, `stop`, `start`, `terminate`, `interrupt` and `image`"""

from typing import Annotated, Literal

import typer

from cloudctl.model.errors import ConfigError

MOST_INSTANCES = 200

Targets = Annotated[list[str], typer.Argument(metavar="INSTANCE...", help="Instance IDs or Node names.")]
NeverReady = Annotated[
    bool, typer.Option("--never-ready", help="The Nodes join but never turn Ready, as with a bad image.")
]


def launch(
    count: Annotated[
        int, typer.Option("--count", metavar="N", min=1, max=MOST_INSTANCES, help="How many.")
    ] = 1,
    label: Annotated[
        list[str] | None, typer.Option("--label", metavar="KEY=VALUE", help="A Node label. Repeatable.")
    ] = None,
    never_ready: NeverReady = False,
) -> None:
    """Launch instances, which join as Nodes.

    \b
    Examples:
      cloudctl sandbox launch --count 2 --label team=search
      cloudctl sandbox launch --never-ready
    """
    labels = {}
    for each in label or ():
        key, equals, value = each.partition("=")
        if not (key and equals):
            raise ConfigError(f"--label: {each!r} is not KEY=VALUE.")
        labels[key] = value
    _ask("launch", count=count, labels=labels, never_ready=never_ready)


def stop(targets: Targets) -> None:
    """Stop instances. Their Nodes turn Unknown.

    The group terminates and replaces a member that is stopped, as Auto Scaling does.

    \b
    Examples:
      cloudctl sandbox stop ip-10-0-0-4.ec2.internal
    """
    _ask("set-state", targets=targets, state="stopped")


def start(targets: Targets) -> None:
    """Start stopped instances. Their Nodes come back.

    \b
    Examples:
      cloudctl sandbox start ip-10-0-0-4.ec2.internal
    """
    _ask("set-state", targets=targets, state="running")


def terminate(targets: Targets) -> None:
    """Terminate instances, with no drain.

    \b
    Examples:
      cloudctl sandbox terminate i-0123456789abcdef0
    """
    _ask("set-state", targets=targets, state="terminated")


def interrupt(
    targets: Targets,
    kind: Annotated[
        Literal["spot", "scale-in", "rebalance", "health", "capacity-reservation"],
        typer.Option(
            "--kind", metavar="KIND", help="spot, scale-in, rebalance, health or capacity-reservation."
        ),
    ] = "spot",
    hook: Annotated[
        list[str] | None,
        typer.Option("--hook", metavar="NAME", help="A scale-in's hook, instead of drain. Repeatable."),
    ] = None,
) -> None:
    """Send AWS's notice that instances will be taken.

    After a Spot or capacity reservation notice, an instance is terminated in two minutes. After a scale-in it
    waits on a lifecycle hook, and the group does not replace it. After the others it runs on.

    \b
    Examples:
      cloudctl sandbox interrupt ip-10-0-0-4.ec2.internal
      cloudctl sandbox interrupt i-0123456789abcdef0 --kind scale-in
      cloudctl sandbox interrupt NODE --kind scale-in --hook ship-logs
    """
    if hook and kind != "scale-in":
        raise ConfigError("--hook is a scale-in's, so it needs --kind scale-in.")
    _ask("interrupt", targets=targets, kind=kind, **({"hooks": hook} if hook else {}))


def image(
    name: Annotated[str, typer.Argument(metavar="NAME", help="Any name. The group starts with v1.")],
    never_joins: Annotated[
        bool, typer.Option("--never-joins", help="The instances run, but no Node joins.")
    ] = False,
    never_ready: NeverReady = False,
    pods_never_start: Annotated[
        bool, typer.Option("--pods-never-start", help="The Nodes turn Ready, but start no pod.")
    ] = False,
) -> None:
    """Publish a version of the group's launch template.

    The group launches its future instances with that image. A Node shows its image in the label
    sandbox.cloudctl/image.

    \b
    Examples:
      cloudctl sandbox image v2
      cloudctl sandbox image v3 --never-joins
    """
    options = {"never-joins": never_joins, "never-ready": never_ready, "pods-never-start": pods_never_start}
    flaws = [flaw for flaw, is_given in options.items() if is_given]
    if len(flaws) > 1:
        raise ConfigError(f"an image has one flaw, so choose --{flaws[0]} or --{flaws[1]}.")
    _ask("image", name=name, flaw="".join(flaws))


def _ask(action: str, **arguments: object) -> None:
    from cloudctl.sandbox.remote import ask

    print(*ask(action, **arguments), sep="\n")
