"""Message bodies. These are written out by hand, so that they share no mistake with the sandbox's."""

import json

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from cloudctl.aws.sqs import Message
from cloudctl.config.schema import Config
from cloudctl.controllers.interruptions.intake.inbox import Inbox, PendingNotice
from cloudctl.controllers.interruptions.intake.messages import Origin, decode
from cloudctl.controllers.interruptions.intake.plan import IntakeFacts, plan_intake
from cloudctl.controllers.interruptions.membership import Membership
from cloudctl.controllers.interruptions.metrics import InterruptionMetrics
from cloudctl.controllers.interruptions.notice import Discard, Hint, Hook, Notice
from cloudctl.controllers.interruptions.record import (
    InterruptionRecord,
    UnusableInterruptionRecord,
    record_on,
)
from cloudctl.model.node import Node
from cloudctl.runtime.snapshot import scope_of
from cloudctl.runtime.telemetry import Metrics
from tests.interruptions.support import NOTICES, RECORD
from tests.support.strategies import any_text

ACCOUNT = "123456789012"
OURS = Origin({ACCOUNT}, "us-east-1")
ID, OTHER = "i-0123456789abcdef0", "i-0fedcba9"
STAMP, TIME = "2026-01-01T00:00:00Z", 1767225600.0


def event(source, kind, **detail):
    envelope = {"id": "1", "account": ACCOUNT, "region": OURS.region, "time": STAMP, "resources": []}
    return {**envelope, "source": source, "detail-type": kind, "detail": detail}


def of_ec2(kind, **detail):
    return event("aws.ec2", kind, **{"instance-id": ID, **detail})


HOOK = {
    "EC2InstanceId": ID,
    "AutoScalingGroupName": "workers",
    "LifecycleHookName": "drain",
    "LifecycleActionToken": "token",
    "LifecycleTransition": "autoscaling:EC2_INSTANCE_TERMINATING",
}
LAUNCHING = {"LifecycleTransition": "autoscaling:EC2_INSTANCE_LAUNCHING"}
SPOT = of_ec2("EC2 Spot Instance Interruption Warning", **{"instance-action": "terminate"})
RESERVATION = of_ec2(
    "EC2 Capacity Reservation Instance Interruption Warning",
    **{"instance-termination-time": "2026-01-01T00:01:30Z"},
)
REBALANCE = of_ec2("EC2 Instance Rebalance Recommendation")
STATE = of_ec2("EC2 Instance State-change Notification", state="stopped")
SCALE_IN = event("aws.autoscaling", "EC2 Instance-terminate Lifecycle Action", **HOOK)
DIRECT = {
    **HOOK,
    "Service": "AWS Auto Scaling",
    "AccountId": ACCOUNT,
    "Time": "2026-01-01T00:00:00.250Z",
}
ENTITIES = [ID, f"arn:aws:ec2:us-east-1:123456789012:instance/{OTHER}", "vol-0123456789abcdef0", ID]
HEALTH = event(
    "aws.health",
    "AWS Health Event",
    service="EC2",
    eventTypeCategory="scheduledChange",
    eventTypeCode="AWS_EC2_INSTANCE_STOP_SCHEDULED",
    startTime="Thu, 15 Jan 2026 00:00:00 GMT",
    eventRegion="us-east-1",
    affectedEntities=[{"entityValue": each, "status": "PENDING"} for each in ENTITIES],
)
STOP = Hint("health", (ID, OTHER), "AWS_EC2_INSTANCE_STOP_SCHEDULED for Thu, 15 Jan 2026 00:00:00 GMT")
VALID = [SPOT, RESERVATION, REBALANCE, STATE, SCALE_IN, DIRECT, DIRECT | LAUNCHING, HEALTH]


def by_sns(message):
    return {"Type": "Notification", "Message": json.dumps(message)}


def with_detail(message, **changes):
    return message | {"detail": message["detail"] | changes}


CASES = {
    "Spot": (SPOT, Notice("spot", ID, TIME, TIME + 120)),
    "a capacity reservation": (RESERVATION, Notice("capacity_reservation", ID, TIME, TIME + 90)),
    "its other name": (
        RESERVATION | {"detail-type": "EC2 Interruptible Capacity Reservation Instance Interruption Warning"},
        Notice("capacity_reservation", ID, TIME, TIME + 90),
    ),
    "a hibernation": (with_detail(SPOT, **{"instance-action": "hibernate"}), Notice("spot", ID, TIME, TIME)),
    "a rebalance": (REBALANCE, Notice("rebalance", ID, TIME)),
    "a state change": (STATE, Hint("state_change", (ID,))),
    "a hook by EventBridge": (SCALE_IN, Notice("scale_in", ID, TIME, hook=Hook("workers", "drain"))),
    "a hook directly": (DIRECT, Notice("scale_in", ID, TIME + 0.25, hook=Hook("workers", "drain"))),
    "a hook by SNS": (by_sns(DIRECT), Notice("scale_in", ID, TIME + 0.25, hook=Hook("workers", "drain"))),
    "an event by SNS": (by_sns(SPOT), Notice("spot", ID, TIME, TIME + 120)),
    "Health, with IDs and ARNs": (HEALTH, STOP),
    "Health that is over": (with_detail(HEALTH, statusCode="closed"), Hint("health", (ID, OTHER))),
    "Health of ours, sent in another region": (HEALTH | {"region": "us-west-2"}, STOP),
    "Health of another region": (with_detail(HEALTH, eventRegion="us-west-2"), ("health", "not_ours")),
    "Health of another service": (with_detail(HEALTH, service="RDS"), ("health", "ignored")),
    "another account": (SPOT | {"account": "999999999999"}, ("spot", "not_ours")),
    "another account's hook": (DIRECT | {"AccountId": "999999999999"}, ("scale_in", "not_ours")),
    "another region": (SCALE_IN | {"region": "eu-west-1"}, ("scale_in", "not_ours")),
    "a launch hook directly": (DIRECT | LAUNCHING, ("other", "ignored")),
    "a launch hook by EventBridge": (
        event("aws.autoscaling", "EC2 Instance-launch Lifecycle Action", **HOOK | LAUNCHING),
        ("other", "ignored"),
    ),
    "a test": ({"Event": "autoscaling:TEST_NOTIFICATION", "AccountId": ACCOUNT}, ("other", "ignored")),
    "another source": (SPOT | {"source": "my.app"}, ("other", "invalid")),
    "an ID that is a number": (with_detail(SPOT, **{"instance-id": 7}), ("spot", "invalid")),
    "an ID with a line break": (with_detail(SPOT, **{"instance-id": ID + "\n"}), ("spot", "invalid")),
    "a name with a line break": (DIRECT | {"LifecycleHookName": "a\nb"}, ("scale_in", "invalid")),
    "a time with no zone": (SPOT | {"time": "2026-01-01T00:00:00"}, ("spot", "invalid")),
    "no detail": (SPOT | {"detail": None}, ("spot", "invalid")),
    "SNS with no message": ({"Type": "Notification"}, ("other", "invalid")),
    "a list": ([SPOT], ("other", "invalid")),
    "not JSON": ("Spot!", ("other", "invalid")),
    "half a character": ('{"source": "\ud800"}', ("other", "invalid")),
    "nested without end": ('{"a":' * 100_000, ("other", "invalid")),
}


@pytest.mark.parametrize(("body", "expected"), CASES.values(), ids=CASES)
def test_decoding(body, expected):
    decoded = decode(body if isinstance(body, str) else json.dumps(body), OURS)
    assert (decoded[:2] if isinstance(decoded, Discard) else decoded) == expected


TIMES = st.sampled_from(
    ["0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59-23:59", "1970-01-01T00:00:00Z", STAMP]
)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | any_text() | TIMES | st.just("é" * 255),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(any_text(), inner, max_size=3),
    max_leaves=5,
)


@st.composite
def damaged(draw, originals):
    """One of these, with a few fields removed or replaced, at any depth."""
    whole = json.loads(json.dumps(draw(st.sampled_from(originals))))
    for _ in range(draw(st.integers(0, 2))):
        parent, key, value = None, None, whole
        while isinstance(value, dict | list) and value and (parent is None or draw(st.booleans())):
            parent, key = (
                value,
                draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value)))),
            )
            value = parent[key]
        if draw(st.integers(0, 3)):
            parent[key] = draw(TIMES if value == STAMP else JSON)
        else:
            del parent[key]
    return whole


MESSAGES = damaged(VALID)
BODIES = any_text() | st.one_of(JSON, MESSAGES, MESSAGES, MESSAGES.map(by_sns)).map(json.dumps)
CONFIG = Config.model_validate({"interruptions": {"rebalance": "drain"}})


def test_any_body_gives_a_notice_or_a_counted_discard(logs):
    metrics, seen = Metrics(), set()
    inbox = Inbox(InterruptionMetrics(metrics).notices)
    node = Node("node", "uid", provider_id=ID)

    def counted():
        return sum(
            s.value for family in metrics.registry.collect() for s in family.samples if s.name == NOTICES
        )

    @seed(16)
    @settings(max_examples=600, deadline=None, database=None)
    @given(BODIES)
    def check(body):
        before, message, decoded = counted(), Message("id", "receipt", body), decode(body, OURS)
        if isinstance(decoded, Notice):
            inbox.put(pending := PendingNotice(decoded, message, TIME))
            facts = IntakeFacts([pending], [node], Membership("leaving"))
            plan = plan_intake(ID, facts, 1, scope_of(CONFIG, OURS.region), CONFIG.interruptions, TIME)
            for _, record, news in plan.cordons:
                # Whatever is put on a Node can be read back, and shown.
                assert record_on(Node("node", "uid", annotations={RECORD: record.dumps()}), ID) == record
                assert "deadline" in str(news[0])
            inbox.settle(zip(inbox.of(decoded.instance_id), plan.fates, strict=True))
            seen.add(plan.fates[0])
        else:
            fate = decoded.fate if isinstance(decoded, Discard) else "passed_on"
            inbox.finish(message, decoded.kind, fate)
            seen.add(fate)
        assert (counted(), inbox.finished.get_nowait(), inbox.all()) == (before + 1, message, [])

    check()
    assert seen == {"accepted", "expired", "passed_on", "not_ours", "ignored", "invalid"}


STORED = {
    "version": 1,
    "instanceId": ID,
    "cordonedAt": STAMP,
    "notices": [{"kind": "scale_in", "time": STAMP, "deadline": STAMP, "hook": {"group": "g", "name": "n"}}],
}


@seed(16)
@settings(max_examples=300, deadline=None, database=None)
@given(any_text() | damaged([STORED]).map(json.dumps))
def test_any_annotation_is_a_record_that_can_be_shown_and_saved_or_is_unusable(text):
    record = record_on(Node("node", "uid", annotations={RECORD: text}), ID)
    if not isinstance(record, UnusableInterruptionRecord):
        assert isinstance(record, InterruptionRecord)
        assert record_on(Node("node", "uid", annotations={RECORD: record.dumps()}), ID) == record
        assert all("deadline" in str(each) for each in record.entries)
