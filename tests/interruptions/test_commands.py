"""The config, and what the commands say of interruptions."""

import pytest

from cloudctl.controllers.interruptions.intake.checks import check_settings
from cloudctl.sandbox import notices
from tests.interruptions.support import calls
from tests.retirement.fleet import CLUSTER_TAG

ALONE = {"tagging": {"enabled": False}, "lifecycle": {"enabled": False}}
URL = "https://sqs.us-east-1.amazonaws.com/123456789012/notices"
MISTAKES = {
    "no queue": ({"queueUrl": ""}, "Set queueUrl"),
    "an ARN": ({"queueUrl": "arn:aws:sqs:us-east-1:123456789012:notices"}, "a queue's ARN, not its URL"),
    "a name": ({"queueUrl": "notices"}, "not a queue's URL"),
    "a wildcard, which would widen the policy": ({"queueUrl": URL + "*"}, "not a queue's URL"),
    "an unknown choice": ({"rebalance": "ignore"}, "cordon"),
    "a hook's name with a space": ({"hooks": ["drain, ship-logs"]}, "not a hook's name"),
    "no room for any recommendation": ({"maxRebalancing": "0%"}, "at least 1"),
    "longer than a hook waits": ({"drainTimeout": "49h"}, "48h"),
}


@pytest.mark.parametrize(("section", "message"), MISTAKES.values(), ids=MISTAKES)
def test_a_mistake_is_named(cloudctl, section, message):
    config = {"clusterName": "prod", "interruptions": {"enabled": True, "queueUrl": URL, **section}}
    result = cloudctl("iam-policy", config=config)
    assert (result.status, message in " ".join(result.err.split())) == (2, True), result.err


@pytest.mark.parametrize("naming", [{}, {"clusterNameFromInstance": True}])
def test_the_policy_needs_the_clusters_name(cloudctl, naming):
    result = cloudctl("iam-policy", config={"interruptions": {"enabled": True, "queueUrl": URL}, **naming})
    assert (result.status, "et clusterName" in " ".join(result.err.split())) == (2, True)


def test_the_policy_allows_all_the_work_and_no_other_groups_hooks(cloudctl, world, ec2):
    ours, theirs = world.add(), world.add()
    ours.add_pod("web")
    ec2.faults.policy = policy = cloudctl("iam-policy", config=world.config(ALONE)).json
    ec2.autoscaling.group_tags["workers"] = {CLUSTER_TAG: "owned"}
    assert cloudctl("check", "-o", "json", config=world.config(ALONE)).json["ok"]
    world.lead(ALONE)
    hook, other = (
        world.scale_in(ours.instance),
        world.scale_in(theirs.instance, group="untagged", timeout=7200),
    )
    world.run_for(2)
    world.stop_evicted_pods()
    world.run_for(3)
    assert (hook.result, other.result, world.queue.bodies()) == ("CONTINUE", None, [])
    (ended,) = ec2.launch()
    ec2.set_state(ended, "terminated")
    world.scale_in(ended)
    world.run_for(3)
    world.run_for(1600, step=400)
    world.run_for(90, step=30)
    granted = {action.partition(":")[2] for each in policy["Statement"] for action in each["Action"]}
    used = {
        call.action.removesuffix("Batch") for call in ec2.calls if not (call.error or call.service == "sts")
    }
    assert granted == used
    assert policy["Statement"][1]["Resource"] == "arn:aws:sqs:us-east-1:123456789012:interruptions"


def findings(cloudctl, config):
    checks = cloudctl("check", "-o", "json", config=config).json["checks"]
    return {each["check"]: (each["status"], each["detail"]) for each in checks if "queue" in each["check"]}


def test_check_reads_the_queue_and_receives_nothing(cloudctl, world, ec2):
    world.spot(world.add())
    found = findings(cloudctl, world.config())
    assert (found["interruption queue"][0], "waiting: 1" in found["interruption queue"][1]) == ("ok", True)
    assert found["interruption queue's Policy"][0] == "warning"
    assert {call.action for call in ec2.calls if call.service == "sqs"} == {"GetQueueAttributes"}


@pytest.mark.parametrize(
    ("url", "fault", "message"),
    [
        pytest.param(URL, None, "NonExistentQueue", id="no such queue"),
        pytest.param(URL.replace("us-east-1", "eu-west-1"), None, "it is in eu-west-1", id="another region"),
        pytest.param(None, "AccessDenied", "AccessDenied", id="no right"),
    ],
)
def test_check_fails_on_a_queue_that_cannot_be_used(cloudctl, world, ec2, url, fault, message):
    if fault:
        ec2.faults.fail("GetQueueAttributes", fault)
    status, detail = findings(cloudctl, world.config(queueUrl=url or world.queue.url))["interruption queue"]
    assert (status, message in detail) == ("failed", True), detail


def test_the_commands_show_a_drain_and_receive_nothing(cloudctl, world, ec2):
    node, idle = world.add(), world.add()
    node.add_pod("web")
    world.add_budget()
    world.lead(ALONE)
    world.scale_in(node.instance)
    world.run_for(6, step=2).publish()
    world.send(notices.spot, idle.instance)
    ec2.clear_calls()

    (change,) = cloudctl("plan", "-o", "json", "--from-cluster").json["changes"]
    assert (change["node"], change["controller"], change["action"]) == (node.name, "interruptions", "evict")
    assert "1 for interruptions" in cloudctl("plan", "--from-cluster").words
    explained = cloudctl("explain", node.name, "--from-cluster").words
    assert "scale-in (hook drain of workers), with the deadline" in explained
    assert "no interruption notice" in cloudctl("explain", idle.name, "--from-cluster").words
    (listed,) = cloudctl("status", "-o", "json").json["interrupted"]
    assert (listed["node"], "the disruption budget web does not allow it" in listed["reason"]) == (
        node.name,
        True,
    )
    assert f"Interrupted: 1 Node {node.name} scale-in" in cloudctl("status").words
    (entry,) = cloudctl("history", "-o", "json").json["entries"]
    assert (entry["action"], entry["evidence"], entry["instanceId"]) == (
        "interruption",
        "scale_in",
        node.instance,
    )
    assert (calls(ec2, "ReceiveMessage"), idle.untouched) == ([], True)

    off = cloudctl("check", config={"clusterName": "prod"}).words
    assert f"{node.name} has the annotation cloudctl/interruption, but interruptions are off" in off


def test_a_dry_run_receives_nothing_and_tells_of_a_drain_that_is_under_way(world, ec2, logs):
    node, idle = world.add(), world.add()
    leader = world.lead(ALONE)
    hook = world.scale_in(node.instance)
    node.add_pod("web")
    while not node.cordoned:
        world.clock.advance(1)
        leader.work()
    world.spot(idle)
    ec2.clear_calls()
    world.lead(ALONE, {"dry_run": True})
    world.run_for(3)
    assert [each["action"] for each in logs if each["event"] == "dry run: would change"] == ["evict"]
    assert {call.service for call in ec2.calls} <= {"sts", "ec2"}
    assert (idle.untouched, world.evicted(), hook.heartbeats) == (True, set(), 0)


HARMFUL = {
    "DelaySeconds": "60",
    "KmsMasterKeyId": "alias/aws/sqs",
    "MessageRetentionPeriod": "60",
    "RedrivePolicy": '{"deadLetterTargetArn": "arn", "maxReceiveCount": 1}',
    "FifoQueue": "true",
}


@pytest.mark.parametrize("setting", [None, *HARMFUL])
def test_check_warns_of_each_setting_that_loses_or_delays_notices(setting):
    policy = '{"Statement": {"Effect": "Allow", "Principal": "*", "Action": "sqs:SendMessage"}}'
    attributes = {"Policy": policy, "DelaySeconds": "0", "MessageRetentionPeriod": "300"}
    warnings = check_settings(attributes | ({setting: HARMFUL[setting]} if setting else {}))
    assert [each.check.split()[-1] for each in warnings] == [setting] * bool(setting)
