"""`cloudctl iam-policy`"""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from cloudctl.cli.options import (
    ConfigFile,
    Format,
    FromCluster,
    Kubeconfig,
    KubeContext,
    Name,
    Namespace,
    Values,
)
from cloudctl.model.errors import ConfigError

# IAM's limit for a managed policy, without white space.
MAX_POLICY_SIZE = 6144


def iam_policy(
    config: ConfigFile = None,
    values: Values = None,
    from_cluster: FromCluster = False,
    name: Name = None,
    namespace: Namespace = None,
    kubeconfig: Kubeconfig = None,
    context: KubeContext = None,
    previous: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="FILE",
            help="An earlier config, or its Helm values: allow removing its keys too. Values files merge.",
        ),
    ] = None,
    strict: Annotated[
        bool, typer.Option(help="Allow removing just the config's keys, not any that is unreserved.")
    ] = True,
    output: Annotated[Format, typer.Option("--output", "-o", hidden=True)] = Format.json,
) -> None:
    """Print the least IAM policy that a config needs, as JSON.

    It calls no AWS service. The policy allows writing and removing only the config's keys. When a key
    leaves the config, give the earlier one with --previous, so that its tags can still be removed.

    \b
    Examples:
      cloudctl iam-policy --config config.yaml > policy.json
      cloudctl iam-policy --values new.yaml --previous old.yaml
    """
    if previous and not strict:
        raise ConfigError("give only one of --previous and --no-strict.")

    from cloudctl.cli.reading import choose_config
    from cloudctl.config.helm_values import load_config_or_values

    chosen = choose_config(config, values, from_cluster, kubeconfig, context, name, namespace)
    settings = chosen.config

    from cloudctl.aws.session import find_region, partition_of
    from cloudctl.reports.iam_policy import least_policy

    region = find_region(settings.aws, ask_metadata=False)
    policy = least_policy(
        settings,
        partition_of(region) if region else "aws",
        region,
        load_config_or_values(previous) if previous else settings if strict else None,
    )
    print(json.dumps(policy, indent=2))
    chosen.note_if_default()
    writes = len(policy["Statement"]) > 1
    size = len(json.dumps(policy, separators=(",", ":"), ensure_ascii=False))
    for applies, note in (
        (not region, "no region is set, so this is for every region of the aws partition. Set aws.region."),
        (
            writes and not settings.cluster_name,
            "clusterName is not set, so this allows the config's keys on any instance. Set it.",
        ),
        (
            settings.volume_tagging.enabled and writes,
            "IAM cannot tell this cluster's volumes from others, so this allows the keys on any volume.",
        ),
        (
            size > MAX_POLICY_SIZE,
            f"a managed policy may have {MAX_POLICY_SIZE:,} characters, and this has {size:,}. "
            "Share its statements among several.",
        ),
        (
            settings.aws.role_arn,
            f"this is for {settings.aws.role_arn}. The pod's own identity needs sts:AssumeRole on it.",
        ),
    ):
        if applies:
            print(f"note: {note}", file=sys.stderr)
