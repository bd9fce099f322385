"""Auto Scaling's calls, in its query protocol."""

import uuid
from collections.abc import Iterable, Mapping
from itertools import count
from xml.sax.saxutils import escape

from cloudctl.sandbox.autoscaling.service import AutoScalingService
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
    elif action == "DescribeTags":
        content = _describe_tags(service, parameters)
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
    group, names = _required(parameters, "AutoScalingGroupName"), _values(parameters, "LifecycleHookNames")
    members = (
        _elements(
            LifecycleHookName=name,
            AutoScalingGroupName=group,
            LifecycleTransition="autoscaling:EC2_INSTANCE_TERMINATING",
            HeartbeatTimeout=int(hook.timeout),
            GlobalTimeout=int(hook.global_timeout),
            DefaultResult="ABANDON",
        )
        for name, hook in service.group_hooks.get(group, {}).items()
        if name in names or not names
    )
    return _list("LifecycleHooks", members)


def _describe_instances(service: AutoScalingService, parameters: Parameters) -> str:
    ids = _values(parameters, "InstanceIds")
    if len(ids) > 50:
        raise ServiceError(
            "ValidationError", "The number of instance ids that may be passed in is limited to 50"
        )
    known = [each for each in ids or service.members if each in service.members]
    page, token = _page(service, parameters, known, most=50)
    members = (
        _elements(
            InstanceId=each,
            AutoScalingGroupName=service.members[each].group,
            LifecycleState=service.shown_state(each),
            HealthStatus="HEALTHY",
        )
        for each in page
    )
    return _list("AutoScalingInstances", members) + token


def _describe_tags(service: AutoScalingService, parameters: Parameters) -> str:
    tags = {
        f"{group} {key}": {"auto-scaling-group": group, "key": key, "value": value}
        for group, tags in service.group_tags.items()
        for key, value in tags.items()
    }
    for number in count(1):
        if not (name := parameters.get(f"Filters.member.{number}.Name")):
            break
        if name not in ("auto-scaling-group", "key", "value"):
            raise ServiceError("ValidationError", f"Filter type {name} is not correct.")
        wanted = _values(parameters, f"Filters.member.{number}.Values")
        tags = {position: tag for position, tag in tags.items() if tag[name] in wanted}
    page, token = _page(service, parameters, tags, most=100)
    members = (
        _elements(
            ResourceId=tag["auto-scaling-group"],
            ResourceType="auto-scaling-group",
            Key=tag["key"],
            Value=tag["value"],
            PropagateAtLaunch="true",
        )
        for tag in map(tags.__getitem__, page)
    )
    return _list("Tags", members) + token


def _page(
    service: AutoScalingService, parameters: Parameters, keys: Iterable[str], most: int
) -> tuple[list[str], str]:
    """One page of the keys, and the NextToken element if more may follow."""
    size = int(parameters.get("MaxRecords", 50))
    if not 1 <= size <= most:
        raise ServiceError("ValidationError", f"MaxRecords must be between 1 and {most}")
    number, _, after = parameters.get("NextToken", "0:").partition(":")
    if not number.isdecimal():
        raise ServiceError("InvalidNextToken", "The token is not valid")
    is_short = int(number) < service.short_pages
    rest = sorted({key for key in keys if key > after})
    page = rest[: int(number) % 2 if is_short else size]
    if len(page) == len(rest) and not is_short:
        return page, ""
    return page, _elements(NextToken=f"{int(number) + 1}:{page[-1] if page else after}")


def _values(parameters: Parameters, name: str) -> list[str]:
    return [value for key, value in parameters.items() if key.startswith(f"{name}.member.")]


def _list(name: str, members: Iterable[str]) -> str:
    return f"<{name}>{''.join(f'<member>{member}</member>' for member in members)}</{name}>"


def _required(parameters: Parameters, name: str) -> str:
    if value := parameters.get(name):
        return value
    raise ServiceError("ValidationError", f"{name} must be specified")


def _elements(**values: object) -> str:
    return "".join(f"<{name}>{escape(str(value))}</{name}>" for name, value in values.items())


def _response(status: int, root: str, content: str) -> HttpResponse:
    document = f'<{root} xmlns="{_NAMESPACE}">{content}</{root}>'
    return HttpResponse(status, document.encode(), {"Content-Type": "text/xml"})
