"""Turns a message's body into a notice. Pure. The body comes from outside, so none may raise."""

from collections.abc import Collection
from datetime import datetime
from typing import Annotated, Any, Literal, NamedTuple

import msgspec

from cloudctl.aws.autoscaling import TERMINATING
from cloudctl.controllers.interruptions.notice import Discard, Hint, Hook, Kind, Notice
from cloudctl.model.provider_id import INSTANCE_ID

SPOT_WARNING = 120.0

_Time = Annotated[datetime, msgspec.Meta(tz=True)]
_InstanceId = Annotated[str, msgspec.Meta(pattern=rf"\A{INSTANCE_ID.pattern}\Z")]
_Name = Annotated[str, msgspec.Meta(pattern=r"\A[^\x00-\x1f\x7f]{1,255}\Z")]


class Origin(NamedTuple):
    accounts: Collection[str]
    region: str


class _Envelope(msgspec.Struct):
    account: str
    region: str
    time: _Time
    detail: dict[str, Any]


class _Ec2Detail(msgspec.Struct, rename="kebab"):
    instance_id: _InstanceId
    instance_action: str = ""
    instance_termination_time: _Time | None = None


class _HookDetail(msgspec.Struct, rename="pascal"):
    instance_id: _InstanceId = msgspec.field(name="EC2InstanceId")
    auto_scaling_group_name: _Name
    lifecycle_hook_name: _Name
    lifecycle_transition: str


class _DirectHook(_HookDetail):
    account_id: str
    time: _Time


class _Entity(msgspec.Struct, rename="camel"):
    entity_value: str = ""


class _HealthDetail(msgspec.Struct, rename="camel"):
    service: str
    event_type_category: str
    event_type_code: str = "maintenance"
    status_code: str = ""
    start_time: str = ""
    event_region: str = ""
    affected_entities: tuple[_Entity, ...] = ()


class _Header(msgspec.Struct):
    """The fields that tell the shapes apart."""

    source: str = ""
    detail_type: str = msgspec.field(name="detail-type", default="")
    service: str = msgspec.field(name="Service", default="")
    event: str = msgspec.field(name="Event", default="")


_KINDS: dict[tuple[str, str], Kind] = {
    ("aws.ec2", "EC2 Spot Instance Interruption Warning"): "spot",
    # AWS's pages give this one two names.
    ("aws.ec2", "EC2 Capacity Reservation Instance Interruption Warning"): "capacity_reservation",
    (
        "aws.ec2",
        "EC2 Interruptible Capacity Reservation Instance Interruption Warning",
    ): "capacity_reservation",
    ("aws.ec2", "EC2 Instance Rebalance Recommendation"): "rebalance",
    ("aws.ec2", "EC2 Instance State-change Notification"): "state_change",
    ("aws.autoscaling", "EC2 Instance-terminate Lifecycle Action"): "scale_in",
    ("aws.health", "AWS Health Event"): "health",
}


def decode(body: str, ours: Origin) -> Notice | Hint | Discard:
    kind: Kind = "other"
    try:
        fields = msgspec.json.decode(body, type=dict[str, Any])
        if fields.get("Type") == "Notification":  # from SNS
            fields = msgspec.json.decode(msgspec.convert(fields.get("Message"), str), type=dict[str, Any])
        header = msgspec.convert(fields, _Header)
        if header.event.startswith("autoscaling:") or header.detail_type.endswith("launch Lifecycle Action"):
            return Discard(kind, "ignored", "it is Auto Scaling's, and of no termination hook")
        if "LifecycleTransition" in fields:
            kind = "scale_in"
            hook = msgspec.convert(fields, _DirectHook)
            # A hook that sends straight to the queue names no region.
            return _foreign(kind, hook.account_id, ours.region, ours) or _scale_in(hook, hook.time)
        kind = _KINDS.get((header.source, header.detail_type), "other")
        if kind == "other":
            return Discard(kind, "invalid", f"its kind is unknown: {header.detail_type[:100]!r}")
        return _from_event_bridge(kind, msgspec.convert(fields, _Envelope), ours)
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        return Discard(kind, "invalid", f"it cannot be read: {str(error)[:200]}")


def _from_event_bridge(kind: Kind, event: _Envelope, ours: Origin) -> Notice | Hint | Discard:
    if kind == "health":
        health = msgspec.convert(event.detail, _HealthDetail)
        return _foreign(kind, event.account, health.event_region or event.region, ours) or _hint(health)
    if foreign := _foreign(kind, event.account, event.region, ours):
        return foreign
    if kind == "scale_in":
        return _scale_in(msgspec.convert(event.detail, _HookDetail), event.time)
    detail, time = msgspec.convert(event.detail, _Ec2Detail), event.time.timestamp()
    if kind == "state_change":
        return Hint(kind, (detail.instance_id,))
    if kind == "rebalance":
        return Notice(kind, detail.instance_id, time)
    warning: Literal["spot", "capacity_reservation"] = "spot" if kind == "spot" else "capacity_reservation"
    if detail.instance_action == "hibernate":  # it begins at once
        return Notice(warning, detail.instance_id, time, time)
    ends = detail.instance_termination_time
    return Notice(warning, detail.instance_id, time, ends.timestamp() if ends else time + SPOT_WARNING)


def _foreign(kind: Kind, account: str, region: str, ours: Origin) -> Discard | None:
    if account in ours.accounts and region == ours.region:
        return None
    return Discard(kind, "not_ours", f"it is from account {account[:20]!r} in {region[:30]!r}")


def _scale_in(hook: _HookDetail, time: datetime) -> Notice | Discard:
    if hook.lifecycle_transition != TERMINATING:
        return Discard("other", "ignored", "its hook is not for termination")
    names = Hook(hook.auto_scaling_group_name, hook.lifecycle_hook_name)
    return Notice("scale_in", hook.instance_id, time.timestamp(), hook=names)


def _hint(health: _HealthDetail) -> Hint | Discard:
    if (health.service, health.event_type_category) != ("EC2", "scheduledChange"):
        return Discard("health", "ignored", "it is of no scheduled change to EC2")
    # An entity is an instance's ID or its ARN.
    names = (each.entity_value.rpartition("/")[2] for each in health.affected_entities)
    what = health.event_type_code[:100] + (f" for {health.start_time[:40]}" if health.start_time else "")
    ids = tuple(dict.fromkeys(filter(INSTANCE_ID.fullmatch, names)))
    return Hint("health", ids, "" if health.status_code == "closed" else what)
