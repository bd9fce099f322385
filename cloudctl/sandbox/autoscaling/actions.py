"""The hook calls, in Auto Scaling's query protocol."""

import uuid
from collections.abc import Mapping
from xml.sax.saxutils import escape

from cloudctl.sandbox.autoscaling.hooks import AutoScalingService
from cloudctl.sandbox.loopback import HttpResponse
from cloudctl.sandbox.service_error import ServiceError

API_VERSION = "2011-01-01"

_NAMESPACE = f"http://autoscaling.amazonaws.com/doc/{API_VERSION}/"

Parameters = Mapping[str, str]


def group_arn(partition: str, region: str, account_id: str, group: str) -> str:
    group_id = uuid.uuid5(uuid.NAMESPACE_OID, group)
    resource = f"autoScalingGroup:{group_id}:autoScalingGroupName/{group}"
    return f"arn:{partition}:autoscaling:{region}:{account_id}:{resource}"


def answer(service: AutoScalingService, action: str, parameters: Parameters) -> HttpResponse:
    content = ""
    if action == "RecordLifecycleActionHeartbeat":
        service.heartbeat(*_lifecycle_action(parameters))
    elif action == "CompleteLifecycleAction":
        result = _required(parameters, "LifecycleActionResult")
        if result not in ("CONTINUE", "ABANDON"):
            raise ServiceError("ValidationError", "LifecycleActionResult must be CONTINUE or ABANDON")
        service.complete(*_lifecycle_action(parameters), result)
    elif action == "DescribeLifecycleHooks":
        content = _describe_hooks(service, parameters)
    elif action == "DescribeAutoScalingInstances":
        content = _describe_instances(service, parameters)
    else:
        raise ServiceError("InvalidAction", f"The sandbox's Auto Scaling has no action {action}.")
    metadata = f"<ResponseMetadata><RequestId>{uuid.uuid4()}</RequestId></ResponseMetadata>"
    return _response(200, f"{action}Response", f"<{action}Result>{content}</{action}Result>{metadata}")


def error_answer(error: ServiceError) -> HttpResponse:
    fault = "Sender" if error.status < 500 else "Receiver"
    detail = _elements(Type=fault, Code=error.code, Message=error.message)
    return _response(
        error.status, "ErrorResponse", f"<Error>{detail}</Error><RequestId>{uuid.uuid4()}</RequestId>"
    )


def _lifecycle_action(parameters: Parameters) -> tuple[str, str, str, str]:
    group, name = _required(parameters, "AutoScalingGroupName"), _required(parameters, "LifecycleHookName")
    token, instance_id = parameters.get("LifecycleActionToken", ""), parameters.get("InstanceId", "")
    if not token and not instance_id:
        raise ServiceError("ValidationError", "Either LifecycleActionToken or InstanceId must be specified")
    return group, name, token, instance_id


def _describe_hooks(service: AutoScalingService, parameters: Parameters) -> str:
    """A group has the hooks that its instances have waited on."""
    group = _required(parameters, "AutoScalingGroupName")
    names = [value for key, value in parameters.items() if key.startswith("LifecycleHookNames.member.")]
    hooks = {hook.name: hook for hook in service.hooks if hook.group == group}
    members = (
        _elements(
            LifecycleHookName=name,
            AutoScalingGroupName=group,
            LifecycleTransition="autoscaling:EC2_INSTANCE_TERMINATING",
            HeartbeatTimeout=int(hook.timeout),
            GlobalTimeout=int(hook.global_timeout),
            DefaultResult="ABANDON",
        )
        for name, hook in hooks.items()
        if name in names or not names
    )
    return f"<LifecycleHooks>{''.join(f'<member>{member}</member>' for member in members)}</LifecycleHooks>"


def _describe_instances(service: AutoScalingService, parameters: Parameters) -> str:
    """The sandbox's groups know only the instances that wait on a hook."""
    ids = [value for key, value in parameters.items() if key.startswith("InstanceIds.member.")]
    if len(ids) > 50:
        raise ServiceError(
            "ValidationError", "The number of instance ids that may be passed in is limited to 50"
        )
    groups = {hook.instance_id: hook.group for hook in service.hooks if hook.result is None}
    members = (
        _elements(InstanceId=each, AutoScalingGroupName=group, LifecycleState="Terminating:Wait")
        for each, group in groups.items()
        if each in ids or not ids
    )
    listed = "".join(f"<member>{member}</member>" for member in members)
    return f"<AutoScalingInstances>{listed}</AutoScalingInstances>"


def _required(parameters: Parameters, name: str) -> str:
    if value := parameters.get(name):
        return value
    raise ServiceError("ValidationError", f"{name} must be specified")


def _elements(**values: object) -> str:
    return "".join(f"<{name}>{escape(str(value))}</{name}>" for name, value in values.items())


def _response(status: int, root: str, content: str) -> HttpResponse:
    document = f'<{root} xmlns="{_NAMESPACE}">{content}</{root}>'
    return HttpResponse(status, document.encode(), {"Content-Type": "text/xml"})
