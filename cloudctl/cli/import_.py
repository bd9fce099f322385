"""`cloudctl import`"""

import sys

import typer

from cloudctl.cli import write_utf8
from cloudctl.cli.options import upstream_flags
from cloudctl.model.text import printable


def import_(invocation: typer.Context) -> None:
    """Make a config from cloud-provider-aws's manifest or flags.

    Prints the config that equals the flags and their cloud.conf. What it leaves out goes to stderr, with
    the reason. It calls neither AWS nor the cluster.

    The first argument may be a file with upstream's DaemonSet, Deployment or Pod. A flag after it replaces
    the manifest's flag of that name.

    \b
    Examples:
      cloudctl import upstream.yaml > config.yaml
      cloudctl import upstream.yaml --cloud-config=./cloud.conf
      cloudctl import -- --cloud-config=cloud.conf > config.yaml
      cloudctl import --controllers=tagging --tags=team=core
    """
    flags = upstream_flags(invocation)

    from cloudctl.config.upstream import import_config

    imported = import_config(flags)
    for setting in imported.left_out:
        print(f"left out: {printable(setting)}", file=sys.stderr)
    for note in imported.notes:
        print(f"note: {printable(note)}", file=sys.stderr)
    write_utf8()
    sys.stdout.write(imported.yaml)
