"""The Describe calls. Each returns the fields of its result."""

import uuid
from collections.abc import Mapping

from cloudctl.sandbox.autoscaling.group import StoredGroup, StoredOverride
from cloudctl.sandbox.autoscaling.members import StoredActivity, StoredMember
from cloudctl.sandbox.autoscaling.protocol import Fields, ScalingRequest, invalid
from cloudctl.sandbox.autoscaling.service import AutoScalingService
from cloudctl.sandbox.elements import moment
from cloudctl.sandbox.launch_templates import StoredTemplate, encoded


def named_group(service: AutoScalingService, request: ScalingRequest) -> StoredGroup:
    name = request.required("AutoScalingGroupName")
    if name not in service.groups:
        raise invalid(f"AutoScalingGroup name not found - {name}")
    return service.groups[name]


def describe_groups(service: AutoScalingService, request: ScalingRequest) -> Fields:
    names = request.values("AutoScalingGroupNames", most=max(50, request.page_size(most=100)))
    filters = request.filters("tag-key", "tag-value", "tag:")
    groups = {
        name: group
        for name, group in service.groups.items()
        if (name in names or not names) and all(_has_tag(group.tags, *each) for each in filters)
    }
    page, token = request.page(groups, most=100)
    with_instances = request.get("IncludeInstances") != "false"
    return {"AutoScalingGroups": [_group(each, with_instances) for each in page], "NextToken": token}


def describe_instances(service: AutoScalingService, request: ScalingRequest) -> Fields:
    ids = request.values("InstanceIds", most=50)
    known = (
        {each: service.members[each] for each in ids if each in service.members} if ids else service.members
    )
    page, token = request.page(known, most=50)
    instances = [
        _instance(service, each)
        | {"AutoScalingGroupName": each.group, "HealthStatus": "HEALTHY" if each.healthy else "UNHEALTHY"}
        for each in page
    ]
    return {"AutoScalingInstances": instances, "NextToken": token}


def describe_warm_pool(service: AutoScalingService, request: ScalingRequest) -> Fields:
    group = named_group(service, request)
    page, token = request.page({each.id: each for each in group.listed.values() if _is_warm(each)}, most=50)
    instances = [_instance(service, each) for each in page]
    return {"WarmPoolConfiguration": _warm_pool(group), "Instances": instances, "NextToken": token}


def describe_configurations(service: AutoScalingService, request: ScalingRequest) -> Fields:
    names = request.values("LaunchConfigurationNames", most=50)
    configurations = {
        name: {
            "LaunchConfigurationName": name,
            "ImageId": data.image,
            "InstanceType": data.instance_type,
            "UserData": encoded(data.user_data) or "",
            "CreatedTime": moment(0),
        }
        for name, data in service.configurations.items()
        if name in names or not names
    }
    page, token = request.page(configurations, most=100)
    return {"LaunchConfigurations": page, "NextToken": token}


def describe_refreshes(service: AutoScalingService, request: ScalingRequest) -> Fields:
    group = named_group(service, request)
    refresh_id = str(uuid.uuid5(uuid.NAMESPACE_URL, group.name))
    refresh = {"InstanceRefreshId": refresh_id, "AutoScalingGroupName": group.name, "Status": group.refresh}
    page, token = request.page({refresh_id: refresh} if group.refresh else {}, most=100)
    return {"InstanceRefreshes": page, "NextToken": token}


def describe_activities(service: AutoScalingService, request: ScalingRequest) -> Fields:
    group = named_group(service, request).name if request.get("AutoScalingGroupName") else ""
    ids, filters = request.values("ActivityIds", most=50), request.filters("Status")
    newest_first = {
        f"{10**9 - number:010}": each
        for number, each in enumerate(service.activities)
        if group in ("", each.group) and (each.id in ids or not ids)
        if all(each.status in wanted for _, wanted in filters)
    }
    page, token = request.page(newest_first, most=100, default=100)
    return {"Activities": [activity_fields(each) for each in page], "NextToken": token}


def describe_hooks(service: AutoScalingService, request: ScalingRequest) -> Fields:
    group, names = request.required("AutoScalingGroupName"), request.values("LifecycleHookNames", most=50)
    hooks = [
        {
            "LifecycleHookName": name,
            "AutoScalingGroupName": group,
            "LifecycleTransition": hook.transition,
            "HeartbeatTimeout": int(hook.timeout),
            "GlobalTimeout": int(hook.global_timeout),
            "DefaultResult": "ABANDON",
        }
        for name, hook in service.group_hooks.get(group, {}).items()
        if name in names or not names
    ]
    return {"LifecycleHooks": hooks}


def describe_tags(service: AutoScalingService, request: ScalingRequest) -> Fields:
    fields = {"auto-scaling-group": "ResourceId", "key": "Key", "value": "Value"}
    filters = request.filters(*fields)
    tags = {
        f"{group} {tag['Key']}": tag
        for group, group_tags in service.group_tags.items()
        for tag in _tags(group, group_tags)
        if all(tag[fields[name]] in wanted for name, wanted in filters)
    }
    page, token = request.page(tags, most=100)
    return {"Tags": page, "NextToken": token}


def activity_fields(activity: StoredActivity) -> Fields:
    return {
        "ActivityId": activity.id,
        "AutoScalingGroupName": activity.group,
        "Description": activity.description,
        "Cause": "The group acted on a request, a health check or its desired capacity.",
        "StartTime": moment(activity.started_at),
        "EndTime": None if activity.ended_at is None else moment(activity.ended_at),
        "StatusCode": activity.status,
        "StatusMessage": activity.message or None,
        "Progress": 50 if activity.ended_at is None else 100,
    }


def _has_tag(tags: Mapping[str, str], name: str, wanted: list[str]) -> bool:
    if name.startswith("tag:"):
        return tags.get(name.removeprefix("tag:")) in wanted
    return any(each in wanted for each in (tags if name == "tag-key" else tags.values()))


def _group(group: StoredGroup, with_instances: bool) -> Fields:
    members = [each for each in group.listed.values() if not _is_warm(each)]
    sources = {
        "elb": group.load_balancers,
        "elbv2": group.target_groups,
        "vpc-lattice": group.traffic_sources,
    }
    return {
        "AutoScalingGroupName": group.name,
        "AutoScalingGroupARN": group.service.arn_of(group.name),
        **_source(group),
        "MinSize": group.min_size,
        "MaxSize": group.max_size,
        "DesiredCapacity": group.desired,
        "DefaultCooldown": 300,
        "AvailabilityZones": list(group.zones),
        "LoadBalancerNames": list(group.load_balancers),
        "TargetGroupARNs": list(group.target_groups),
        "TrafficSources": [{"Identifier": each, "Type": kind} for kind in sources for each in sources[kind]],
        "HealthCheckType": "EC2",
        "Instances": [_instance(group.service, each) for each in members] if with_instances else None,
        "CreatedTime": moment(group.created_at),
        "SuspendedProcesses": [{"ProcessName": each} for each in sorted(group.suspended)],
        "Tags": _tags(group.name, group.tags),
        "WarmPoolConfiguration": _warm_pool(group),
        "WarmPoolSize": None if group.warm_size is None else len(group.listed) - len(members),
    }


def _source(group: StoredGroup) -> Fields:
    if group.configuration:
        return {"LaunchConfigurationName": group.configuration}
    template = _template(group.template, group.version)
    if group.overrides is None:
        return {"LaunchTemplate": template}
    policy = {"LaunchTemplateSpecification": template, "Overrides": [*map(_override, group.overrides)]}
    return {"MixedInstancesPolicy": {"LaunchTemplate": policy}}


def _override(override: StoredOverride) -> Fields:
    return {
        "InstanceType": override.instance_type or None,
        "ImageId": override.image or None,
        "LaunchTemplateSpecification": _template(override.template, override.version),
    }


def _template(template: StoredTemplate | None, version: str | None) -> Fields | None:
    if template is None:
        return None
    return {"LaunchTemplateId": template.id, "LaunchTemplateName": template.name, "Version": version}


def _instance(service: AutoScalingService, member: StoredMember) -> Fields:
    has_configuration = member.configuration in service.configurations
    return {
        "InstanceId": member.id,
        "InstanceType": member.instance_type or None,
        "AvailabilityZone": member.zone,
        "LifecycleState": service.shown_state(member.id),
        "HealthStatus": "Healthy" if member.healthy else "Unhealthy",
        "LaunchConfigurationName": member.configuration if has_configuration else None,
        "LaunchTemplate": _template(member.template, str(member.version)),
        "ImageId": member.image or None,
        "ProtectedFromScaleIn": False,
    }


def _is_warm(member: StoredMember) -> bool:
    return member.state.startswith("Warmed:")


def _warm_pool(group: StoredGroup) -> Fields | None:
    return None if group.warm_size is None else {"MinSize": group.warm_size, "PoolState": "Stopped"}


def _tags(group: str, tags: Mapping[str, str]) -> list[Fields]:
    common = {"ResourceId": group, "ResourceType": "auto-scaling-group", "PropagateAtLaunch": True}
    return [common | {"Key": key, "Value": value} for key, value in tags.items()]
