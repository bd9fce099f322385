"""Hands each of Auto Scaling's calls to the function that answers it."""

from collections.abc import Callable, Mapping

from cloudctl.sandbox.autoscaling import protocol, reads, writes
from cloudctl.sandbox.autoscaling.protocol import Fields, ScalingRequest
from cloudctl.sandbox.autoscaling.service import AutoScalingService
from cloudctl.sandbox.loopback import HttpResponse
from cloudctl.sandbox.service_error import ServiceError

_ACTIONS: dict[str, Callable[[AutoScalingService, ScalingRequest], Fields]] = {
    "CompleteLifecycleAction": writes.complete_action,
    "DescribeAutoScalingGroups": reads.describe_groups,
    "DescribeAutoScalingInstances": reads.describe_instances,
    "DescribeInstanceRefreshes": reads.describe_refreshes,
    "DescribeLaunchConfigurations": reads.describe_configurations,
    "DescribeLifecycleHooks": reads.describe_hooks,
    "DescribeScalingActivities": reads.describe_activities,
    "DescribeTags": reads.describe_tags,
    "DescribeWarmPool": reads.describe_warm_pool,
    "EnterStandby": writes.enter_standby,
    "ExitStandby": writes.exit_standby,
    "RecordLifecycleActionHeartbeat": writes.record_heartbeat,
    "SetDesiredCapacity": writes.set_desired_capacity,
    "TerminateInstanceInAutoScalingGroup": writes.terminate_instance,
}


def answer(service: AutoScalingService, action: str, parameters: Mapping[str, str]) -> HttpResponse:
    if action not in _ACTIONS:
        raise ServiceError("InvalidAction", f"The sandbox's Auto Scaling has no action {action}.")
    with service.lock:
        result = _ACTIONS[action](service, ScalingRequest(parameters, service.short_pages))
    return protocol.answer(action, result)
