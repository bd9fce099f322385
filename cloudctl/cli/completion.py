"""Shell completion: the scripts, and the Nodes' names.

Typer's scripts are private to it, so they are imported only for use, where a change can break nothing else.
"""

import os
import re
import shlex
import sys
import threading
from contextlib import redirect_stdout, suppress
from enum import StrEnum
from typing import Annotated

import typer

from cloudctl.model.errors import ConfigError

REQUEST_VARIABLE = "_CLOUDCTL_COMPLETE"
# The shell is frozen meanwhile. `aws eks get-token` alone can take a second or two.
PATIENCE = 4.0


class Shell(StrEnum):
    bash = "bash"
    zsh = "zsh"
    fish = "fish"
    powershell = "powershell"
    pwsh = "pwsh"


def _show(invocation: typer.Context, shell: Shell | None) -> None:
    if shell and not invocation.resilient_parsing:
        from typer._completion_shared import get_completion_script

        print(get_completion_script(prog_name="cloudctl", complete_var=REQUEST_VARIABLE, shell=shell))
        raise typer.Exit


def _install(invocation: typer.Context, shell: Shell | None) -> None:
    if shell and not invocation.resilient_parsing:
        from typer._completion_shared import install

        _, path = install(shell, "cloudctl", REQUEST_VARIABLE)
        print(f"{shell} completion is installed in {path}, and works in each new shell.")
        raise typer.Exit


ShowCompletion = Annotated[
    Shell | None,
    typer.Option(
        metavar="[SHELL]",
        callback=_show,
        help="Print the completion script for bash, zsh, fish or pwsh. Else for this shell.",
    ),
]
InstallCompletion = Annotated[
    Shell | None, typer.Option(metavar="[SHELL]", callback=_install, help="Install that script for you.")
]


def with_shell_named(words: list[str]) -> list[str]:
    """Typer has no options whose value may be left out."""
    if words not in (["--show-completion"], ["--install-completion"]) or REQUEST_VARIABLE in os.environ:
        return words
    from typer._completion_shared import _get_shell_name

    if (shell := _get_shell_name()) not in list(Shell):
        raise ConfigError(f"name the shell, as in {words[0]} bash. It may be {', '.join(Shell)}.")
    return [*words, str(shell)]


def ask_as_bash_does(words: list[str]) -> None:
    """kubectl passes the words as arguments, and like bash wants a line for each answer."""
    line = shlex.join(["cloudctl", *(words or [""])])
    os.environ.update(
        {REQUEST_VARIABLE: "complete_bash", "COMP_WORDS": line, "COMP_CWORD": str(len(words) or 1)}
    )


def prepare_to_complete() -> None:
    request = os.environ.get(REQUEST_VARIABLE)
    if request:
        from typer._completion_classes import completion_init

        completion_init()
    if request == "complete_bash" and "\n" in os.environ["COMP_WORDS"]:
        # bash also splits at these signs, and so breaks up --context=prod, and EKS's names of contexts.
        words, at = os.environ["COMP_WORDS"].split("\n"), int(os.environ["COMP_CWORD"])
        before = re.sub(r"\n([=:@]+)\n", r"\1", "\n".join(words[:at])).removesuffix("\n=").split("\n")
        os.environ.update(COMP_WORDS="\n".join([*before, *words[at:]]), COMP_CWORD=str(len(before)))


def node_names(invocation: typer.Context, incomplete: str) -> list[str]:
    """For `autocompletion`. Whatever goes wrong, it gives nothing and says nothing."""
    from cloudctl.kube.credentials import ClusterRef
    from cloudctl.kube.node_names import list_node_names

    names: list[str] = []

    def ask() -> None:
        with suppress(Exception):
            names.extend(list_node_names(ClusterRef(*map(invocation.params.get, ("kubeconfig", "context")))))

    # An exec plugin must not prompt in the middle of the command line, or write over it.
    nowhere = os.open(os.devnull, os.O_RDWR)
    for stream in (0, 2):
        os.dup2(nowhere, stream)
    with redirect_stdout(sys.stderr):
        asking = threading.Thread(target=ask, daemon=True)
        asking.start()
        asking.join(PATIENCE)
    return [f"node/{each}" for each in names] if incomplete.startswith("node/") else names
