"""The bodies of the messages that AWS sends about instances.

Each function takes `time` (epoch seconds, by default now), `account` and `region`.
"""

import json
import uuid
from collections.abc import Iterable
from datetime import UTC, datetime
from email.utils import formatdate
from typing import Any, Literal, TypedDict, Unpack

from cloudctl.sandbox.autoscaling import LifecycleAction
from cloudctl.sandbox.autoscaling.protocol import group_arn
from cloudctl.sandbox.ec2 import naming
from cloudctl.sandbox.ec2.world import EVENT_NOTICE_SECONDS

WARNING_SECONDS = 120

Body = dict[str, Any]


class SenderOptions(TypedDict, total=False):
    time: float | None
    account: str
    region: str


class _Sender:
    def __init__(
        self, time: float | None = None, account: str = naming.ACCOUNT_ID, region: str = "us-east-1"
    ) -> None:
        self.time = datetime.now(UTC).timestamp() if time is None else time
        self.account = account
        self.region = region
        self.partition = naming.partition(region)

    def event(self, source: str, detail_type: str, resources: list[str], detail: Body) -> Body:
        return {
            "version": "0",
            "id": str(uuid.uuid4()),
            "detail-type": detail_type,
            "source": source,
            "account": self.account,
            "time": _timestamp(self.time),
            "region": self.region,
            "resources": resources,
            "detail": detail,
        }

    def instance_event(self, detail_type: str, instance_id: str, detail: Body) -> Body:
        arn = f"arn:{self.partition}:ec2:{self.region}:{self.account}:instance/{instance_id}"
        return self.event("aws.ec2", detail_type, [arn], {"instance-id": instance_id, **detail})

    def from_hook(self, fields: Body) -> Body:
        return {
            "Service": "AWS Auto Scaling",
            "AccountId": self.account,
            "RequestId": str(uuid.uuid4()),
            "Time": _timestamp(self.time, "milliseconds"),
            **fields,
        }

    def through_sns(self, message: Body) -> Body:
        return {
            "Type": "Notification",
            "MessageId": str(uuid.uuid4()),
            "TopicArn": f"arn:{self.partition}:sns:{self.region}:{self.account}:hooks",
            "Message": json.dumps(message),
            "Timestamp": _timestamp(self.time, "milliseconds"),
        }

    def group_arn(self, group: str) -> str:
        return group_arn(self.partition, self.region, self.account, group)


def spot(instance_id: str, action: str = "terminate", **origin: Unpack[SenderOptions]) -> Body:
    return _Sender(**origin).instance_event(
        "EC2 Spot Instance Interruption Warning", instance_id, {"instance-action": action}
    )


def capacity_reservation(
    instance_id: str,
    termination_time: float | None = None,
    detail_type: str = "EC2 Capacity Reservation Instance Interruption Warning",
    **origin: Unpack[SenderOptions],
) -> Body:
    sender = _Sender(**origin)
    deadline = sender.time + WARNING_SECONDS if termination_time is None else termination_time
    detail = {"instance-action": "terminate", "instance-termination-time": _timestamp(deadline)}
    return sender.instance_event(detail_type, instance_id, detail)


def rebalance(instance_id: str, **origin: Unpack[SenderOptions]) -> Body:
    return _Sender(**origin).instance_event("EC2 Instance Rebalance Recommendation", instance_id, {})


def state_change(instance_id: str, state: str, **origin: Unpack[SenderOptions]) -> Body:
    return _Sender(**origin).instance_event(
        "EC2 Instance State-change Notification", instance_id, {"state": state}
    )


def health(
    entity_values: Iterable[str],
    *,
    service: str = "EC2",
    category: str = "scheduledChange",
    code: str = "AWS_EC2_INSTANCE_RETIREMENT_SCHEDULED",
    status_code: str = "upcoming",
    entity_status: str = "PENDING",
    event_region: str | None = None,
    start_time: float | None = None,
    **origin: Unpack[SenderOptions],
) -> Body:
    """An entity's value is an instance's ID or its ARN. The event starts in two weeks, by default."""
    sender = _Sender(**origin)
    start = sender.time + EVENT_NOTICE_SECONDS if start_time is None else start_time
    values = [entity_values] if isinstance(entity_values, str) else list(entity_values)
    region = event_region or sender.region
    detail = {
        "eventArn": f"arn:{sender.partition}:health:{region}::event/{service}/{code}/{uuid.uuid4()}",
        "service": service,
        "eventTypeCode": code,
        "eventTypeCategory": category,
        "eventRegion": region,
        "startTime": formatdate(start, usegmt=True),
        "statusCode": status_code,
        "affectedAccount": sender.account,
        "affectedEntities": [{"entityValue": value, "status": entity_status} for value in values],
    }
    return sender.event("aws.health", "AWS Health Event", values, detail)


def scale_in(
    hook: LifecycleAction,
    via: Literal["eventbridge", "direct", "sns"] = "eventbridge",
    **origin: Unpack[SenderOptions],
) -> Body:
    sender = _Sender(**origin)
    fields = {
        "LifecycleActionToken": hook.token,
        "AutoScalingGroupName": hook.group,
        "LifecycleHookName": hook.name,
        "EC2InstanceId": hook.instance_id,
        "LifecycleTransition": "autoscaling:EC2_INSTANCE_TERMINATING",
        "Origin": "AutoScalingGroup",
        "Destination": "EC2",
    }
    if hook.action == "ReplaceRootVolume":
        fields |= {"Destination": "AutoScalingGroup", "Action": hook.action}
    elif hook.action == "ReturnToWarmPool":
        fields["Destination"] = "WarmPool"
    if via == "eventbridge":
        resources = [sender.group_arn(hook.group)]
        return sender.event("aws.autoscaling", "EC2 Instance-terminate Lifecycle Action", resources, fields)
    if via == "direct":
        return sender.from_hook(fields)
    if via == "sns":
        return sender.through_sns(sender.from_hook(fields))
    raise ValueError(f"No such route: {via}. Choose eventbridge, direct or sns.")


def hook_test(group: str = "workers", **origin: Unpack[SenderOptions]) -> Body:
    """What Auto Scaling sends when a hook is given its target."""
    sender = _Sender(**origin)
    return sender.from_hook(
        {
            "Event": "autoscaling:TEST_NOTIFICATION",
            "AutoScalingGroupName": group,
            "AutoScalingGroupARN": sender.group_arn(group),
        }
    )


def _timestamp(seconds: float, precision: str = "seconds") -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec=precision).replace("+00:00", "Z")
