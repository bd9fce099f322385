"""The least IAM policy for a config. Pure."""

from collections.abc import Iterator
from typing import Any

from cloudctl.aws.ec2 import RESOURCE_TYPES
from cloudctl.config.schema import Config
from cloudctl.model.errors import ConfigError
from cloudctl.model.permissions import Ec2Write, Grant
from cloudctl.model.tag_rules import CLUSTER_TAG_PREFIX
from cloudctl.reports.needs import iam_needs

Statement = dict[str, Any]


def least_policy(
    config: Config, partition: str, region: str | None, previous: Config | None = None
) -> dict[str, Any]:
    reads, writes, grants = iam_needs(config, previous)
    if not reads:
        raise ConfigError("this config calls EC2 for nothing, so it needs no policy")
    if any(each.action == "TerminateInstances" for each in writes) and not config.cluster_name:
        raise ConfigError("set clusterName: without it, the policy would allow terminating any instance")
    if any(each.needs_cluster_tag for each in grants) and not config.cluster_name:
        raise ConfigError("set clusterName: without it, the policy would allow acting on any group's members")
    role_account = config.aws.role_arn.split(":")[4] if config.aws.role_arn else ""
    account = config.aws.account_id or role_account or "*"
    arn = f"arn:{partition}:ec2:{region or '*'}:{account}"

    # Describe actions take no condition on resources.
    read: Statement = {
        "Sid": "Read",
        "Effect": "Allow",
        "Action": [f"ec2:{each}" for each in reads],
        "Resource": "*",
    }
    if region:
        read["Condition"] = {"StringEquals": {"aws:RequestedRegion": region}}
    written = (each for write in writes for each in _statements(write, arn, config.cluster_name))
    granted = (_granted(each, partition, region, account, config.cluster_name) for each in grants)
    return {"Version": "2012-10-17", "Statement": [read, *written, *granted]}


def _granted(grant: Grant, partition: str, region: str | None, account: str, cluster_name: str) -> Statement:
    place = f"{grant.region or region or '*'}:{'' if grant.is_public else grant.account or account}"
    arn = f"arn:{partition}:{grant.service}:{place}:{grant.resource}"
    statement: Statement = {
        "Sid": grant.label,
        "Effect": "Allow",
        "Action": [f"{grant.service}:{each}" for each in grant.actions],
        "Resource": arn if grant.resource else "*",
    }
    if grant.needs_cluster_tag:
        statement["Condition"] = {"Null": {f"aws:ResourceTag/{CLUSTER_TAG_PREFIX}{cluster_name}": "false"}}
    elif region and not grant.resource:
        statement["Condition"] = {"StringEquals": {"aws:RequestedRegion": region}}
    return statement


def _statements(write: Ec2Write, arn: str, cluster_name: str) -> Iterator[Statement]:
    on_any: dict[str, dict[str, Any]] = {}
    if write.keys:
        # Without Null, ForAllValues passes a request that names no tag; such a DeleteTags removes them all.
        on_any[f"ForAllValues:{write.keys.operator}"] = {"aws:TagKeys": write.keys.patterns}
        on_any["Null"] = {"aws:TagKeys": "false"}
    # Volumes and interfaces seldom carry the cluster tag, so only instances must have it.
    has_tag = {f"aws:ResourceTag/{CLUSTER_TAG_PREFIX}{cluster_name}": "false"}
    on_instances = on_any | {"Null": on_any.get("Null", {}) | has_tag} if cluster_name else on_any
    for noun, kinds, condition in (
        ("Instances", [kind for kind in write.kinds if kind == "instance"], on_instances),
        (write.noun, [kind for kind in write.kinds if kind != "instance"], on_any),
    ):
        if kinds:
            yield {
                "Sid": write.label + noun,
                "Effect": "Allow",
                "Action": f"ec2:{write.action}",
                "Resource": [f"{arn}:{RESOURCE_TYPES[kind]}/*" for kind in kinds],
                "Condition": condition,
            }
