"""The AWS actions that retirement calls."""

from typing import Any

from cloudctl.config.schema import Config
from cloudctl.model.instance import Instance
from cloudctl.model.permissions import Ec2Write, Grant, Iam

GROUP_READS = (
    "DescribeAutoScalingGroups",
    "DescribeInstanceRefreshes",
    "DescribeLaunchConfigurations",
    "DescribeLifecycleHooks",
    "DescribeScalingActivities",
)


def iam(config: Config, previous: Config | None) -> Iam:
    settings = config.retirement
    reads = [
        "DescribeInstances",
        "DescribeInstanceAttribute",
        *(["DescribeInstanceStatus"] if settings.reads_health else []),
        "DescribeLaunchTemplates",
        "DescribeLaunchTemplateVersions",
    ]
    on_instances = [
        Ec2Write("TerminateInstances", "Retire", ["instance"], _listed),
        Ec2Write("GetConsoleOutput", "Diagnose", ["instance"], lambda each, _: {"InstanceId": each.id}),
        *([Ec2Write("RebootInstances", "Reboot", ["instance"], _listed)] if settings.reboot_first else []),
    ]
    on_groups = [
        *(["EnterStandby", "ExitStandby"] if settings.surges else []),
        "TerminateInstanceInAutoScalingGroup",
        "CompleteLifecycleAction",
    ]
    groups = "autoScalingGroup:*:autoScalingGroupName/*"
    grants = [
        Grant("ScanGroups", "autoscaling", GROUP_READS),
        Grant("ReplaceMembers", "autoscaling", on_groups, groups, needs_cluster_tag=True),
        # EC2 resolves an alias with our rights. The account's own parameters can be secrets, so not those.
        Grant("ResolveImages", "ssm", ["GetParameters"], "parameter/aws/service/*", is_public=True),
    ]
    return Iam(reads, on_instances, grants)


def _listed(instance: Instance, cluster_id: str) -> dict[str, Any]:
    return {"InstanceIds": [instance.id]}
