"""Options that several commands take."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from cloudctl.model.durations import parse_duration


class Format(StrEnum):
    table = "table"
    json = "json"


ConfigFile = Annotated[
    Path | None,
    typer.Option("--config", metavar="FILE", help="The config file. Without one, every key has its default."),
]
Values = Annotated[
    list[Path] | None,
    typer.Option("--values", metavar="FILE", help="Helm values, in place of --config. A later file wins."),
]
FromCluster = Annotated[
    bool,
    typer.Option("--from-cluster", help="Use the config that the last leader ran, in place of --config."),
]
Name = Annotated[
    str | None, typer.Option("--name", metavar="NAME", help="The installation's name, if there are several.")
]
Namespace = Annotated[
    str | None,
    typer.Option("--namespace", "-n", metavar="NAME", help="The namespace of the installation's Lease."),
]
Kubeconfig = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="Else KUBECONFIG, the pod's service account, or ~/.kube/config."),
]
KubeContext = Annotated[
    str | None, typer.Option("--context", metavar="NAME", help="The kubeconfig's context.")
]
Output = Annotated[Format, typer.Option("--output", "-o", help="The format of the result.")]


def with_command_first(words: list[str]) -> list[str]:
    """kubectl takes these options before the command too, so its users type them there."""
    at = 0
    while at < len(words) and words[at].partition("=")[0] in (
        "--kubeconfig",
        "--context",
        "--namespace",
        "-n",
    ):
        at += 1 if "=" in words[at] else 2
    is_command = at < len(words) and not words[at].startswith("-")
    return [words[at], *words[:at], *words[at + 1 :]] if is_command else words


def upstream_flags(invocation: typer.Context) -> list[str]:
    """As an option, -h would also match the h in a flag with one dash, such as -authorization-kubeconfig."""
    if "-h" in invocation.args:
        print(invocation.get_help())
        raise typer.Exit
    return invocation.args


def seconds_of(text: str, flag: str) -> float:
    try:
        return parse_duration(text)
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint=flag) from error
