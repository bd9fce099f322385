"""The calls that change a group. Each checks everything first, and returns the fields of its result."""

from cloudctl.sandbox.autoscaling.group import StoredGroup
from cloudctl.sandbox.autoscaling.members import StoredMember
from cloudctl.sandbox.autoscaling.protocol import Fields, ScalingRequest, invalid
from cloudctl.sandbox.autoscaling.reads import activity_fields, named_group
from cloudctl.sandbox.autoscaling.service import AutoScalingService
from cloudctl.sandbox.service_error import ServiceError


def enter_standby(service: AutoScalingService, request: ScalingRequest) -> Fields:
    group = named_group(service, request)
    members = _members_in("InService", group, request)
    if _decrements(request):
        _resize(group, group.desired - len(members))
    return {"Activities": [activity_fields(service.begin(each, "EnterStandby")) for each in members]}


def exit_standby(service: AutoScalingService, request: ScalingRequest) -> Fields:
    group = named_group(service, request)
    members = _members_in("Standby", group, request)
    if "Launch" in group.suspended:
        raise invalid(f"No instance of {group.name} can leave Standby while the Launch process is suspended")
    _resize(group, group.desired + len(members))
    return {"Activities": [activity_fields(service.begin(each, "ExitStandby")) for each in members]}


def terminate_instance(service: AutoScalingService, request: ScalingRequest) -> Fields:
    """It asks neither EC2's termination protection, nor whether the instance still runs."""
    instance_id = request.required("InstanceId")
    if not (member := service.members.get(instance_id)):
        raise invalid(f"Instance Id not found - No managed instance found for instance ID: {instance_id}")
    if member.state.startswith(("Warmed:", "Terminating")):
        raise invalid(f"The instance {instance_id} is {member.state}, and cannot be terminated.")
    if member.state in ("Pending", "EnteringStandby"):
        raise ServiceError("ScalingActivityInProgress", f"An activity for {instance_id} is in progress.")
    if _decrements(request):
        group = service.groups[member.group]
        _resize(group, group.desired - 1)
    return {"Activity": activity_fields(service.begin(member, "Terminate"))}


def set_desired_capacity(service: AutoScalingService, request: ScalingRequest) -> Fields:
    _resize(named_group(service, request), int(request.required("DesiredCapacity")))
    return {}


def record_heartbeat(service: AutoScalingService, request: ScalingRequest) -> Fields:
    service.heartbeat(*_lifecycle_action(request))
    return {}


def complete_action(service: AutoScalingService, request: ScalingRequest) -> Fields:
    result = request.required("LifecycleActionResult")
    if result not in ("CONTINUE", "ABANDON"):
        raise invalid("LifecycleActionResult must be CONTINUE or ABANDON")
    service.complete(*_lifecycle_action(request), result)
    return {}


def _lifecycle_action(request: ScalingRequest) -> tuple[str, str, str, str]:
    group, name = request.required("AutoScalingGroupName"), request.required("LifecycleHookName")
    token, instance_id = request.get("LifecycleActionToken"), request.get("InstanceId")
    if not token and not instance_id:
        raise invalid("Either LifecycleActionToken or InstanceId must be specified")
    return group, name, token, instance_id


def _members_in(state: str, group: StoredGroup, request: ScalingRequest) -> list[StoredMember]:
    ids = dict.fromkeys(request.values("InstanceIds", most=20))
    for each in ids:
        if each not in group.listed:
            raise invalid(f"The instance {each} is not part of Auto Scaling group {group.name}.")
        if group.listed[each].state != state:
            raise invalid(f"The instance {each} is not in {state}.")
    return [group.listed[each] for each in ids]


def _decrements(request: ScalingRequest) -> bool:
    return request.required("ShouldDecrementDesiredCapacity") == "true"


def _resize(group: StoredGroup, desired: int) -> None:
    if not group.min_size <= desired <= group.max_size:
        raise invalid(
            f"AutoScalingGroup {group.name} has min-size={group.min_size} and max-size={group.max_size}, "
            f"so its desired size cannot go from {group.desired} to {desired}."
        )
    group.desired = desired
