"""`cloudctl sandbox`"""

import os
import shlex
import signal
import sys
import threading
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from cloudctl.cli.sandbox_actions import MOST_INSTANCES, image, interrupt, launch, start, stop, terminate
from cloudctl.model.errors import CloudctlError, ConfigError
from cloudctl.sandbox.binaries import NEWEST, OLDEST, VERSION_VARIABLE, kubernetes_release

if TYPE_CHECKING:
    from cloudctl.sandbox.playground import GroupOptions, Mischief

sandbox_app = typer.Typer(subcommand_metavar="[COMMAND [ARGS]...]")
for _command in (launch, stop, start, terminate, interrupt, image):
    sandbox_app.command()(_command)


@sandbox_app.callback(invoke_without_command=True)
def sandbox(
    context: typer.Context,
    config: Annotated[
        Path | None, typer.Option("--config", metavar="FILE", help="A config to try. Edits are reloaded.")
    ] = None,
    demo: Annotated[
        bool, typer.Option("--demo", help="Play a tour that checks each step, and exit.")
    ] = False,
    lag: Annotated[
        str, typer.Option(metavar="DURATION", help="How long new instances and tags stay unseen.")
    ] = "0s",
    throttle: Annotated[
        float, typer.Option(metavar="SHARE", min=0, max=1, help="The share of EC2 calls to throttle.")
    ] = 0,
    errors: Annotated[
        float, typer.Option(metavar="SHARE", min=0, max=1, help="The share of EC2 calls to fail.")
    ] = 0,
    group_size: Annotated[
        int,
        typer.Option(metavar="N", min=0, max=MOST_INSTANCES, help="Start with a group that keeps N Nodes."),
    ] = 0,
    launch_delay: Annotated[
        str, typer.Option(metavar="DURATION", help="How long the group takes to replace an instance.")
    ] = "0s",
    boot_time: Annotated[
        str, typer.Option(metavar="DURATION", help="How long an instance takes to join, or to reboot.")
    ] = "0s",
    kubernetes_version: Annotated[
        str | None,
        typer.Option(metavar="VERSION", help=f"From {OLDEST} to {NEWEST}. The default is the newest."),
    ] = None,
) -> None:
    """Run a local cluster and EC2, with the daemon on them.

    A real Kubernetes control plane, stand-in kubelets, and moto for AWS, all on loopback. It prints the
    environment for kubectl, the AWS CLI and the commands below, and stops everything on Ctrl-C. It needs the
    sandbox extra.

    \b
    Examples:
      cloudctl sandbox --demo
      cloudctl sandbox --config config.yaml --lag 20s --throttle 0.2
      cloudctl sandbox --group-size 30 --launch-delay 5s --boot-time 15s
      cloudctl sandbox --kubernetes-version 1.30
    """
    lag_seconds, delay_seconds = _seconds("--lag", lag), _seconds("--launch-delay", launch_delay)
    boot_seconds = _seconds("--boot-time", boot_time)
    shaped = any((config, lag_seconds, throttle, errors, group_size, delay_seconds, boot_seconds))
    if command := context.invoked_subcommand:
        if demo or shaped or kubernetes_version:
            raise ConfigError(f"those options start a sandbox, and `{command}` acts on one that is running.")
        return
    if delay_seconds and not group_size:
        raise ConfigError("--launch-delay is the group's, so it needs --group-size.")
    if demo and shaped:
        raise ConfigError(
            "--demo brings its own config and faults, so it takes no other option but --kubernetes-version."
        )
    if throttle + errors > 1:
        raise ConfigError("--throttle and --errors are shares of all calls, so together they are at most 1.")
    if kubernetes_version:
        os.environ[VERSION_VARIABLE] = kubernetes_version
    kubernetes_release()  # refuses a wrong version before anything starts
    if not all(map(find_spec, ("moto", "rattler"))):
        raise CloudctlError("the sandbox is an optional extra. In a clone, run: pip install '.[sandbox]'")

    # As Ctrl-C does, so that the servers are stopped and their files removed.
    for each in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(each, signal.default_int_handler)
    if demo:
        from cloudctl.cli.terminal import Page
        from cloudctl.sandbox.demo import play

        play(Page().line)
    else:
        from cloudctl.sandbox.playground import GroupOptions, Mischief

        group = GroupOptions(group_size, delay_seconds, boot_seconds)
        _serve(config, Mischief(lag_seconds, throttle, errors), group)


def _seconds(flag: str, duration: str) -> float:
    from cloudctl.model.durations import parse_duration

    try:
        return parse_duration(duration)
    except (ValueError, ConfigError) as error:
        raise ConfigError(f"{flag}: {error}") from error


def _serve(config: Path | None, mischief: "Mischief", group: "GroupOptions") -> None:
    from cloudctl.config.reload import ConfigWatcher
    from cloudctl.daemon.connections import Connections
    from cloudctl.daemon.process import Daemon
    from cloudctl.kube.credentials import ClusterRef
    from cloudctl.runtime.logs import configure_logs
    from cloudctl.sandbox.daemon_process import isolated_environment
    from cloudctl.sandbox.playground import LocalSource, playground

    source = LocalSource(config)
    content = source.read()
    settings = source.parse(content)
    configure_logs(settings.log.level, settings.log.format)
    print("Starting Kubernetes and EC2 ...", file=sys.stderr)
    with playground(settings, mischief, group) as (local, queue_url, kubectl_folder):
        source.queue_url = queue_url
        settings = source.parse(content)
        environment = isolated_environment(local)
        os.environ.clear()
        os.environ.update(environment)
        stopping = threading.Event()
        watcher = ConfigWatcher(source, settings, content) if config else None
        daemon = Daemon(Connections.open(settings, ClusterRef()), stopping, watcher)
        print("# For kubectl, the AWS CLI and cloudctl in another shell. Ctrl-C stops it all.")
        print("unset AWS_PROFILE AWS_SESSION_TOKEN AWS_ENDPOINT_URL_EC2 AWS_ENDPOINT_URL_STS")
        print("unset AWS_ENDPOINT_URL_SQS AWS_ENDPOINT_URL_AUTO_SCALING")
        for name, value in local.items():
            print(f"export {name}={shlex.quote(value)}")
        if kubectl_folder:
            print(f'export PATH="$PATH":{shlex.quote(str(kubectl_folder))}')
        print(
            "# Then try: cloudctl sandbox launch | stop NODE | start NODE | terminate NODE | interrupt NODE"
        )
        print(f"# The queue of notices: {queue_url}")
        print(f"# Metrics: http://127.0.0.1:{daemon.status.port}/metrics", flush=True)
        for each in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(each, lambda *_: stopping.set())
        daemon.run()
