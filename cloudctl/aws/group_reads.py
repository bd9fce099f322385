"""Reads Auto Scaling groups and launch configurations."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

from cloudctl.aws.launch_templates import settings_of
from cloudctl.aws.pages import pages
from cloudctl.aws.session import AwsSession
from cloudctl.model.group import (
    Group,
    GroupMember,
    LaunchChoice,
    LaunchConfiguration,
    LaunchSettings,
    LaunchSource,
    TemplateVersion,
)
from cloudctl.model.managers import EKS_GROUP_TAG
from cloudctl.model.tag_rules import CLUSTER_TAG_PREFIX, LEGACY_CLUSTER_TAG
from cloudctl.runtime.backoff import retry_transient
from cloudctl.runtime.clock import Clock
from cloudctl.runtime.memory import shared
from cloudctl.runtime.threads import chunks

MAX_RECORDS = 100
MAX_NAMES = 50


class GroupReads:
    """Its groups say nothing yet of what is outdated."""

    def __init__(self, session: AwsSession, clock: Clock) -> None:
        self._session = session
        self._clock = clock

    def of_cluster(self, cluster: str) -> dict[str, Group]:
        found = self._groups(Filters=[{"Name": "tag-key", "Values": [CLUSTER_TAG_PREFIX + cluster]}])
        # Filters are ANDed. kOps sets both tags, so the second list leaves out the members.
        legacy = [{"Name": f"tag:{LEGACY_CLUSTER_TAG}", "Values": [cluster]}]
        return found | self.named(self._groups(Filters=legacy, IncludeInstances=False).keys() - found.keys())

    def named(self, names: Collection[str]) -> dict[str, Group]:
        found: dict[str, Group] = {}
        for some in chunks(sorted(names), MAX_NAMES):
            found |= self._groups(AutoScalingGroupNames=some)
        return found

    def configurations(self, names: Collection[str]) -> dict[LaunchSource, LaunchSettings]:
        return {
            LaunchConfiguration(each["LaunchConfigurationName"]): settings_of(each)
            for some in chunks(sorted(names), MAX_NAMES)
            for each in self._list("LaunchConfigurations", LaunchConfigurationNames=some)
        }

    def _groups(self, **request: Any) -> dict[str, Group]:
        return {group.name: group for group in map(_group_of, self._list("AutoScalingGroups", **request))}

    def _list(self, things: str, **request: Any) -> Iterator[Any]:
        for page in pages(self._read, f"Describe{things}", {**request, "MaxRecords": MAX_RECORDS}):
            yield from page.get(things, ())

    def _read(self, action: str, request: dict[str, Any]) -> Any:
        return retry_transient(lambda: self._session.call("autoscaling", action, request), self._clock)


def _group_of(item: Mapping[str, Any]) -> Group:
    tags = {shared(each["Key"]): shared(each.get("Value", "")) for each in item.get("Tags", ())}
    return Group(
        name=item["AutoScalingGroupName"],
        desired=item["DesiredCapacity"],
        minimum=item["MinSize"],
        maximum=item["MaxSize"],
        members={each.instance_id: each for each in map(_member_of, item.get("Instances", ()))},
        suspended=frozenset(each["ProcessName"] for each in item.get("SuspendedProcesses", ())),
        has_load_balancers=any(map(item.get, ("LoadBalancerNames", "TargetGroupARNs", "TrafficSources"))),
        has_warm_pool="WarmPoolConfiguration" in item,
        tags=tags,
        is_eks_managed=EKS_GROUP_TAG in tags,
        choices=tuple(_choices_of(item)),
    )


def _member_of(item: Mapping[str, Any]) -> GroupMember:
    return GroupMember(
        instance_id=item["InstanceId"],
        state=shared(item["LifecycleState"]),
        is_healthy=item.get("HealthStatus", "").lower() != "unhealthy",
        weight=int(item.get("WeightedCapacity") or 1),
        instance_type=shared(item.get("InstanceType", "")),
        image=shared(item.get("ImageId", "")),
        source=shared(_source_of(item)),
    )


def _choices_of(group: Mapping[str, Any]) -> Iterator[LaunchChoice]:
    if not (mixed := group.get("MixedInstancesPolicy", {}).get("LaunchTemplate")):
        if source := _source_of(group):
            yield LaunchChoice(source)
        return
    for override in mixed.get("Overrides") or [{}]:
        template = override.get("LaunchTemplateSpecification") or mixed["LaunchTemplateSpecification"]
        instance_type = "" if "InstanceRequirements" in override else override.get("InstanceType")
        yield LaunchChoice(_version_of(template), override.get("ImageId"), instance_type)


def _source_of(item: Mapping[str, Any]) -> LaunchSource | None:
    if name := item.get("LaunchConfigurationName"):
        return LaunchConfiguration(name)
    return _version_of(template) if (template := item.get("LaunchTemplate")) else None


def _version_of(template: Mapping[str, str]) -> TemplateVersion:
    version = template.get("Version") or "$Default"
    return TemplateVersion(
        template.get("LaunchTemplateId", ""), version, template.get("LaunchTemplateName", "")
    )
