"""`cloudctl coverage`"""

import re
import sys
from enum import StrEnum
from fractions import Fraction
from typing import Annotated, Any

import typer

from cloudctl.cli.options import ConfigFile, FromCluster, Kubeconfig, KubeContext, Name, Namespace, Values
from cloudctl.model.errors import CloudctlError, ConfigError
from cloudctl.model.tag_rules import key_problem
from cloudctl.model.text import printable

BELOW_THE_BAR = 3


class CoverageFormat(StrEnum):
    table = "table"
    json = "json"
    csv = "csv"
    html = "html"


def coverage(
    config: ConfigFile = None,
    values: Values = None,
    from_cluster: FromCluster = False,
    name: Name = None,
    namespace: Namespace = None,
    kubeconfig: Kubeconfig = None,
    context: KubeContext = None,
    output: Annotated[
        CoverageFormat, typer.Option("--output", "-o", help="The format of the result.")
    ] = CoverageFormat.table,
    require: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY,KEY", help="Judge by these tag keys, not by the config's."),
    ] = None,
    fail_under: Annotated[
        str | None,
        typer.Option(
            metavar="PERCENT", help="Exit 3 if a smaller share of resources has every required key."
        ),
    ] = None,
    inventory: Annotated[
        bool, typer.Option("--inventory", help="List every resource, not only gaps.")
    ] = False,
    defaults_are_gaps: Annotated[
        bool, typer.Option("--defaults-are-gaps", help="Count a default value as a gap.")
    ] = False,
    wide: Annotated[
        bool, typer.Option("--wide", help="With -o csv: a row for each resource, and a column for each key.")
    ] = False,
) -> None:
    """Show which resources lack their tags.

    It judges every instance, volume and interface that the cluster pays for: by the keys of --require, or
    else by the tags that the config wants. It writes nothing.

    \b
    Examples:
      cloudctl coverage --require Team,CostCenter --fail-under 99
      cloudctl coverage --from-cluster --require Team -o html > report.html
      cloudctl coverage --from-cluster --require Team -o csv --wide > bill.csv
      cloudctl coverage --config config.yaml
    """
    keys, bar = _keys(require), _percent(fail_under)
    if not keys and (inventory or bar is not None):
        raise ConfigError(f"{'--inventory' if inventory else '--fail-under'} needs --require KEY,KEY.")
    if wide and output is not CoverageFormat.csv:
        raise ConfigError("--wide needs -o csv.")

    from cloudctl.cli.reading import choose_config

    chosen = choose_config(config, values, from_cluster, kubeconfig, context, name, namespace)
    settings = chosen.config
    if not keys and not any(
        each.enabled and each.wanted_keys for each in (settings.tagging, settings.volume_tagging)
    ):
        raise ConfigError(
            "this config wants no tags. Name one that does with --config, or use --require KEY,KEY."
        )

    from cloudctl.cli.coverage_html import print_html
    from cloudctl.cli.coverage_required import print_required
    from cloudctl.cli.coverage_wanted import print_wanted
    from cloudctl.cli.coverage_wide import print_wide
    from cloudctl.cli.terminal import meter
    from cloudctl.inventory.reader import NO_CLUSTER_NAME
    from cloudctl.kube.credentials import ClusterRef
    from cloudctl.model.timestamps import format_time
    from cloudctl.reports.coverage.totals import misspelt_keys
    from cloudctl.reports.coverage.verdicts import judge
    from cloudctl.reports.reading import ClusterView, FleetView

    fleet = FleetView(settings, ClusterView(ClusterRef(kubeconfig, context), meter))
    chosen.note_if_default()
    at = fleet.live.snapshot()
    judged = judge(fleet, keys, defaults_are_gaps)
    where: dict[str, Any] = {
        "time": format_time(at.now),
        "cluster": judged.inventory.cluster_name or None,
        "account": fleet.given.account,
        "region": at.scope.region,
    }
    if output is CoverageFormat.html:
        print_html(judged, where)
    elif wide:
        print_wide(judged, where, fleet.cluster.nodes, settings.retirement.pool_label)
    elif keys:
        print_required(judged, where, output, inventory)
    else:
        print_wanted(judged, where, output)
    if output is CoverageFormat.csv:
        for note in (*(f"left out: {each}." for each in judged.left_out), *misspelt_keys(judged)):
            print(f"note: {printable(note)}", file=sys.stderr)
    _refuse_if_incomplete(judged.inventory.errors)
    if bar and not judged.inventory.cluster_name and judged.inventory.resources:
        _refuse_if_incomplete([NO_CLUSTER_NAME])
    total = len(judged.inventory.resources)
    if bar and (total == 0 or 100 * judged.complete < bar * total):
        found_short = f"{judged.complete:,} of {total:,} is below" if total else "no resource was found for"
        print(f"failed: {found_short} --fail-under {fail_under}.", file=sys.stderr)
        raise typer.Exit(BELOW_THE_BAR)


def _refuse_if_incomplete(errors: list[str]) -> None:
    if errors:
        raise CloudctlError(f"the figures are incomplete: {errors[0]}")


def _keys(lists: list[str] | None) -> list[str]:
    keys = [key.strip() for each in lists or () for key in each.split(",")]
    if problem := next(filter(None, map(key_problem, keys)), None):
        raise ConfigError(f"--require: {problem}. Write it like Team,CostCenter.")
    return list(dict.fromkeys(keys))


def _percent(text: str | None) -> Fraction | None:
    if text is None:
        return None
    if not re.fullmatch(r"[0-9]{1,3}(\.[0-9]{1,9})?%?", text) or Fraction(text.removesuffix("%")) > 100:
        raise ConfigError(f"--fail-under is {text!r}. Write a percentage from 0 to 100, such as 99.")
    return Fraction(text.removesuffix("%"))
