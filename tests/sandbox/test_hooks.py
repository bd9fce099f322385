"""Auto Scaling's waiting lifecycle actions."""

from types import SimpleNamespace

import pytest

from benchmarks.support.ec2 import ScratchEc2
from cloudctl.sandbox import notices

HOOK = {"AutoScalingGroupName": "workers", "LifecycleHookName": "drain"}


@pytest.fixture(scope="module")
def _running_server():
    with ScratchEc2("fast") as server:
        yield server


@pytest.fixture
def clock(server):
    clock = SimpleNamespace(now=0)
    server.autoscaling.clock = lambda: clock.now
    return clock


@pytest.fixture
def hook(server, clock):
    return server.autoscaling.begin_termination(server.launch()[0], timeout=30)


@pytest.fixture
def autoscaling(server, connect):
    return connect(server, "autoscaling")


@pytest.fixture
def complete(autoscaling):
    def complete(result="CONTINUE", **fields):
        autoscaling.complete_lifecycle_action(**HOOK | fields, LifecycleActionResult=result)

    return complete


@pytest.mark.parametrize("result", ["CONTINUE", "ABANDON"])
@pytest.mark.parametrize(
    "by", [["InstanceId"], ["LifecycleActionToken"], ["InstanceId", "LifecycleActionToken"]]
)
def test_completing_an_action_terminates_its_instance_and_works_once(
    server, hook, complete, refused, by, result
):
    names = {"InstanceId": hook.instance_id, "LifecycleActionToken": hook.token}
    fields = {name: names[name] for name in by}
    assert (hook.result, server.state(hook.instance_id)) == (None, "running")
    complete(result, **fields)
    assert (hook.result, server.state(hook.instance_id)) == (result, "terminated")
    with refused("ValidationError") as error:
        complete(**fields)
    assert error["Message"].startswith("No active Lifecycle Action found")


def test_a_call_must_name_one_action(server, hook, complete, refused):
    other = server.autoscaling.begin_termination(server.launch()[0])
    for fields in (
        {},
        {"InstanceId": hook.instance_id, "LifecycleActionToken": other.token},
        {"InstanceId": hook.instance_id, "LifecycleHookName": "backup"},
        {"InstanceId": hook.instance_id, "AutoScalingGroupName": "masters"},
        {"InstanceId": hook.instance_id, "result": "continue"},
    ):
        with refused("ValidationError"):
            complete(**fields)
    assert [each.result for each in server.autoscaling.hooks] == [None, None]


def test_a_heartbeat_restarts_the_timeout(server, hook, clock, autoscaling, refused):
    clock.now = 29
    autoscaling.record_lifecycle_action_heartbeat(**HOOK, InstanceId=hook.instance_id)
    clock.now = 58
    assert hook.result is None
    clock.now = 59
    with refused("ValidationError"):
        autoscaling.record_lifecycle_action_heartbeat(**HOOK, InstanceId=hook.instance_id)
    assert (server.state(hook.instance_id), hook.result, hook.heartbeats) == ("terminated", "TIMEOUT", 1)


def test_heartbeats_hold_an_action_for_at_most_100_timeouts(server, hook, clock):
    for clock.now in range(0, 3000, 20):
        server.autoscaling.heartbeat(hook.group, hook.name, hook.token, "")
    clock.now = 3000
    assert hook.result == "TIMEOUT"


def test_ec2_shows_a_timeout_that_nobody_has_asked_about(hook, clock, client):
    clock.now = 30
    (reservation,) = client.describe_instances(InstanceIds=[hook.instance_id])["Reservations"]
    assert reservation["Instances"][0]["State"]["Name"] == "terminated"


def test_continue_waits_for_the_instances_other_hook(server, hook, complete):
    server.autoscaling.begin_termination(hook.instance_id, name="backup")
    complete(InstanceId=hook.instance_id)
    assert server.state(hook.instance_id) == "running"
    complete(InstanceId=hook.instance_id, LifecycleHookName="backup")
    assert server.state(hook.instance_id) == "terminated"


def test_a_hooks_timeout_can_be_read(server, hook, autoscaling):
    server.autoscaling.begin_termination(hook.instance_id, name="backup")
    answer = autoscaling.describe_lifecycle_hooks(
        AutoScalingGroupName="workers", LifecycleHookNames=["drain"]
    )
    assert [(each["HeartbeatTimeout"], each["GlobalTimeout"]) for each in answer["LifecycleHooks"]] == [
        (30, 3000)
    ]


def states(autoscaling, **request):
    pages = autoscaling.get_paginator("describe_auto_scaling_instances").paginate(**request)
    return {each["InstanceId"]: each["LifecycleState"] for each in pages.search("AutoScalingInstances")}


def test_a_member_shows_its_state_until_it_is_terminated(server, hook, clock, autoscaling):
    serving, outsider = server.launch(2)
    server.autoscaling.add_member(serving)
    assert states(autoscaling) == {hook.instance_id: "Terminating:Wait", serving: "InService"}
    server.autoscaling.set_state(serving, "Standby")
    assert states(autoscaling, InstanceIds=[serving, outsider]) == {serving: "Standby"}
    clock.now = 30
    assert states(autoscaling) == {serving: "Standby"}


def test_a_read_can_lag(server, hook, clock, autoscaling):
    server.autoscaling.lag(hook.instance_id, 10)
    clock.now = 9
    assert states(autoscaling) == {hook.instance_id: "InService"}
    clock.now = 10
    assert states(autoscaling) == {hook.instance_id: "Terminating:Wait"}


@pytest.mark.parametrize(("short_pages", "sizes"), [(0, [50, 2]), (1, [0, 50, 2]), (3, [0, 1, 0, 50, 1])])
def test_members_come_in_pages(server, autoscaling, short_pages, sizes):
    for each in server.launch(52):
        server.autoscaling.add_member(each)
    server.autoscaling.short_pages = short_pages
    pages = autoscaling.get_paginator("describe_auto_scaling_instances").paginate()
    assert [len(page["AutoScalingInstances"]) for page in pages] == sizes
    assert len(states(autoscaling)) == 52


def test_a_member_serves_again_after_its_root_volume_is_replaced(server, autoscaling, complete):
    (instance,) = server.launch()
    hook = server.autoscaling.begin_termination(instance, action="ReplaceRootVolume")
    detail = notices.scale_in(hook)["detail"]
    assert detail["Action"] == "ReplaceRootVolume"
    assert detail["Destination"] == "AutoScalingGroup"
    assert states(autoscaling) == {instance: "ReplacingRootVolume:Wait"}
    complete(InstanceId=instance)
    assert states(autoscaling) == {instance: "InService"}
    assert server.state(instance) == "running"


def test_a_hook_is_listed_before_anyone_waits_on_it(server, autoscaling):
    server.autoscaling.put_hook("workers", "ship-logs", 60, global_timeout=90)
    (hook,) = autoscaling.describe_lifecycle_hooks(AutoScalingGroupName="workers")["LifecycleHooks"]
    assert hook["LifecycleHookName"] == "ship-logs"
    assert hook["GlobalTimeout"] == 90


def test_tags_are_filtered_by_group_and_key_under_the_policy(server, autoscaling, refused):
    server.autoscaling.group_tags |= {"a": {"team": "x", "tier": "y"}, "b": {"team": "z"}}
    filters = [{"Name": "auto-scaling-group", "Values": ["a"]}, {"Name": "key", "Values": ["team"]}]
    (tag,) = autoscaling.describe_tags(Filters=filters)["Tags"]
    assert tag.items() >= {"ResourceId": "a", "Key": "team", "Value": "x"}.items()
    server.faults.policy = {"Statement": {"Effect": "Allow", "Action": "ec2:DescribeTags", "Resource": "*"}}
    with refused("AccessDenied"):
        autoscaling.describe_tags()


def test_faults_and_the_policy_apply(server, hook, complete, refused):
    server.faults.throttle("CompleteLifecycleAction", times=1)
    server.faults.policy = {
        "Statement": {
            "Effect": "Allow",
            "Action": "autoscaling:CompleteLifecycleAction",
            "Resource": "arn:aws:autoscaling:*:*:autoScalingGroup:*:autoScalingGroupName/workers",
            "Condition": {"StringEquals": {"autoscaling:ResourceTag/team": "a"}},
        }
    }
    for code in ("Throttling", "AccessDenied"):
        with refused(code):
            complete(InstanceId=hook.instance_id)
    server.autoscaling.group_tags["workers"] = {"team": "a"}
    complete(InstanceId=hook.instance_id)
    assert hook.result == "CONTINUE"
    assert {(call.service, call.resource_ids) for call in server.calls} == {
        ("autoscaling", (hook.instance_id,))
    }
    assert server.count() == 0


def test_a_reset_forgets_the_hooks_and_the_clock(server, hook):
    server.reset()
    assert server.autoscaling.hooks == []
    assert server.autoscaling.clock() > 0
