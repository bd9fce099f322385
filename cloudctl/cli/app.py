"""The list of commands."""

from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from cloudctl import __version__
from cloudctl.cli.check import check
from cloudctl.cli.completion import InstallCompletion, ShowCompletion, with_shell_named
from cloudctl.cli.coverage import coverage
from cloudctl.cli.explain import explain
from cloudctl.cli.fleet import fleet
from cloudctl.cli.history import history
from cloudctl.cli.iam_policy import iam_policy
from cloudctl.cli.import_ import import_
from cloudctl.cli.notify import notify
from cloudctl.cli.options import with_command_first
from cloudctl.cli.pause import pause, resume
from cloudctl.cli.plan import plan
from cloudctl.cli.queue_template import queue_template
from cloudctl.cli.retire import retire
from cloudctl.cli.run import run
from cloudctl.cli.sandbox import sandbox_app
from cloudctl.cli.schema import schema
from cloudctl.cli.status import status
from cloudctl.cli.table import table


class _Root(TyperGroup):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        return super().parse_args(ctx, with_command_first(with_shell_named(args)))


app = typer.Typer(
    cls=_Root,
    add_completion=False,  # Typer's own options take no shell's name
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

# Upstream's flags are passed on as they were typed.
_OPEN_ENDED = {"allow_extra_args": True, "ignore_unknown_options": True, "help_option_names": ["--help"]}

app.command(context_settings=_OPEN_ENDED)(run)
for command in (status, pause, resume, history, check, plan, explain, fleet, coverage, iam_policy, retire):
    app.command()(command)
app.command("import", context_settings=_OPEN_ENDED)(import_)
app.command()(notify)
app.command()(table)
app.command()(schema)
app.command()(queue_template)
app.add_typer(sandbox_app, name="sandbox")


def _show_version(asked: bool) -> None:
    if asked:
        print(f"cloudctl {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version and exit."),
    ] = False,
    show_completion: ShowCompletion = None,
    install_completion: InstallCompletion = None,
) -> None:
    """Keeps Kubernetes Nodes and their EC2 instances in step.

    \b
    Examples:
      cloudctl sandbox --demo               # a tour, with no cluster or AWS
      cloudctl check --config config.yaml   # then, before installing:
      cloudctl plan --config config.yaml
    """
