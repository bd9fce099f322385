"""The AWS actions that retirement calls."""

from typing import Any

from cloudctl.config.schema import Config
from cloudctl.groups.iam import ANY_GROUP, READ_CONSOLES, RESOLVE_IMAGES, TEMPLATE_READS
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
        *TEMPLATE_READS,
    ]
    on_instances = [
        Ec2Write("TerminateInstances", "Retire", ["instance"], _listed),
        READ_CONSOLES,
        *([Ec2Write("RebootInstances", "Reboot", ["instance"], _listed)] if settings.reboot_first else []),
    ]
    on_groups = [
        *(["EnterStandby", "ExitStandby"] if settings.surges else []),
        "TerminateInstanceInAutoScalingGroup",
        "CompleteLifecycleAction",
    ]
    grants = [
        Grant("ScanGroups", "autoscaling", GROUP_READS),
        Grant("ReplaceMembers", "autoscaling", on_groups, ANY_GROUP, needs_cluster_tag=True),
        RESOLVE_IMAGES,
    ]
    return Iam(reads, on_instances, grants)


def _listed(instance: Instance, cluster_id: str) -> dict[str, Any]:
    return {"InstanceIds": [instance.id]}
