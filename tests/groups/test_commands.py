"""`fleet`, `retire --outdated`, and what `check`, `iam-policy` and `explain` say of groups."""

import io

import pytest

from cloudctl.controllers.retirement.waits import WAITS, GroupAtStart, Wait, Waits
from cloudctl.model.node import RETIRE_LABEL
from cloudctl.runtime.gate import open_gate
from tests.groups.support import CONTROL_PLANE, TAGS, config, deny

PROD = {"clusterName": "prod"}


@pytest.fixture(autouse=True)
def _as_admin(cloudctl, control_plane, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(control_plane.kubeconfig))


def asked(cluster):
    return {
        each["metadata"]["name"]
        for each in cluster.nodes()
        if RETIRE_LABEL in each["metadata"].get("labels", {})
    }


def not_ok(result):
    return {each["check"]: each["detail"] for each in result.json["checks"] if each["status"] != "ok"}


def test_fleet_shows_what_is_outdated_and_why(cloudctl, add_group, ec2):
    group = add_group(2)
    add_group(name="api")
    assert cloudctl("fleet", "--exit-code").status == 0
    group.template.publish(user_data="token=hunter2")
    page, listed = cloudctl("fleet", "--exit-code"), cloudctl("fleet", "-o", "json")
    assert page.status == 3
    assert "workers 2 2 2" in page.words
    assert "2 outdated: its user data differs" in page.words
    assert "no running daemon" in page.words
    assert listed.status == 0
    assert listed.json.keys() == {"groups", "unregistered"}
    api, workers = listed.json["groups"]
    assert api["nodes"][0]["outdated"] is None
    assert workers["desired"] == 2
    assert {(each["node"], each["instanceId"]) for each in workers["nodes"]} == set(group.members)
    assert workers["nodes"][0]["ageSeconds"] >= 0
    assert "hunter2" not in page.out + listed.out
    assert ec2.writes() == []


def test_fleet_finds_a_node_past_max_age(cloudctl, add_group):
    add_group()
    assert cloudctl("fleet", "--exit-code", config=config(maxAge="1d")).status == 0
    result = cloudctl("fleet", "--exit-code", config=config(maxAge="1ns"))
    assert result.status == 3
    assert "1 past maxAge" in result.words


def test_fleet_does_not_call_current_what_it_cannot_compare(cloudctl, add_group, ec2):
    add_group()
    deny(ec2, "ec2:DescribeLaunchTemplateVersions")
    result = cloudctl("fleet", "--exit-code")
    assert result.status == 1
    assert "1 unknown: cannot read version 1" in result.words


def test_fleet_needs_to_know_the_cluster(cloudctl):
    assert cloudctl("fleet").status == 2


def test_fleet_lists_the_instances_that_should_have_a_node(cloudctl, add_group, cluster, ec2):
    joined = add_group(name="joined").members[0].instance
    lost, waiting, leaving = (each.instance for each in add_group(3, nodes=False, warm_size=1).members)
    (warm,) = ec2.autoscaling.groups["workers"].states().keys() - {lost, waiting, leaving}
    ec2.autoscaling.groups["workers"].suspended.add("Launch")
    ec2.set_state(warm, "running")
    ec2.autoscaling.set_state(waiting, "Pending:Wait")
    ec2.autoscaling.set_state(leaving, "Terminating:Wait")
    alone, young, stopped, managed, by_name = ec2.launch(5, tags=TAGS)
    (legacy,) = ec2.launch(tags={"KubernetesCluster": "prod"})
    (bastion,) = ec2.launch(tags=TAGS | {"cloudctl-ignore": "true"})
    ec2.set_state(stopped, "stopped")
    ec2.set_managed(managed)
    cluster.add_node(ec2.describe(by_name)["private_dns_name"], "k3s://one")
    for each in (joined, lost, waiting, leaving, warm, alone, stopped, managed, by_name, legacy, bastion):
        ec2.set_launch_time(each, ec2.now() - 16 * 60)
    ec2.set_launch_time(young, ec2.now() - 5 * 60)
    result = cloudctl("fleet", "--exit-code", "-o", "json", config=PROD)
    found = {each["instanceId"]: each["group"] for each in result.json["unregistered"]}
    assert found == {lost: "workers", alone: None, legacy: None}
    assert result.status == 3
    assert f"{lost}, in workers, has run for" in cloudctl("fleet", config=PROD).words


def test_fleet_says_how_far_a_roll_is_and_what_stops_it(cloudctl, add_group, rig):
    add_group(2).publish_image("v2")
    settings = config(outdatedAfter="0s", surge=False, loadBalancerDelay="1h")
    leader = rig(settings).settle().publish()
    moving = cloudctl("fleet", config=settings).words
    assert "0 done, 1 draining" in moving
    assert "Waiting" not in moving
    leader.pause()
    assert "paused" in cloudctl("fleet", "-o", "json", config=settings).json["groups"][0]["stoppedBy"][0]


def test_fleet_shows_a_stalled_wait_whose_node_has_gone(cloudctl, add_group, rig):
    add_group()
    leader = rig(config()).settle().publish()
    wait = Wait(
        "gone",
        "uid",
        "i-0123456789abcdef0",
        "pool=web",
        0,
        0,
        group=GroupAtStart("workers", 1),
        is_stalled=True,
    )
    leader.documents.update(WAITS, lambda _: Waits(waits=(wait,)), open_gate)
    (group,) = cloudctl("fleet", "-o", "json", config=config()).json["groups"]
    assert group["awaitedReplacements"] == 1
    assert group["stoppedBy"] == ["gone: stalled; it has no usable replacement"]


def test_retire_outdated_lists_and_asks_first(cloudctl, add_group, cluster, monkeypatch):
    web, masters = add_group(2, labels={"pool": "web"}), add_group(name="masters", labels=CONTROL_PLANE)
    add_group(name="current", labels={"pool": "web"})
    assert cloudctl("retire", "--outdated").out == "No Node is outdated.\n"
    for group in (web, masters):
        group.template.publish(instance_type="c5.large")
    monkeypatch.setattr("sys.stdin", io.StringIO("n\n"))
    declined = cloudctl("retire", "--outdated")
    assert declined.status == 1
    assert "3 outdated: its type is m5.large, not c5.large" in declined.words
    assert "1 never retired unasked: it is in the control plane" in declined.words
    assert asked(cluster) == set()
    assert cloudctl("retire", "--outdated", "-l", "pool=web", "--yes", config=PROD).status == 0
    assert asked(cluster) == {each.name for each in web.members}


def test_retire_outdated_fails_if_it_cannot_tell(cloudctl, add_group, ec2):
    add_group().publish_image("v2")
    deny(ec2, "ec2:DescribeLaunchTemplates")
    assert cloudctl("retire", "--outdated", "--yes").status == 1


@pytest.mark.parametrize("line", ["--outdated one", "--outdated --continue", "one --from-cluster"])
def test_retire_outdated_refuses(cloudctl, line):
    assert cloudctl("retire", *line.split()).status == 2


def test_check_passes_under_the_printed_policy(cloudctl, add_group, ec2):
    ec2.parameters["/aws/service/os"] = "ami-0a"
    add_group(template=ec2.create_template("t", image="resolve:ssm:/aws/service/os"))
    settings = config(rebootFirst=True)
    ec2.faults.policy = cloudctl("iam-policy", config=settings).json
    result = cloudctl("check", "-o", "json", config=settings)
    assert not_ok(result) == {}
    tried = {each["check"] for each in result.json["checks"]}
    assert {"IAM ec2:RebootInstances", "IAM autoscaling:DescribeScalingActivities"} <= tried
    assert ec2.writes() == []
    assert cloudctl("fleet", config=settings).status == 0


@pytest.mark.parametrize(
    "action",
    [
        "autoscaling:DescribeAutoScalingGroups",
        "autoscaling:DescribeInstanceRefreshes",
        "ec2:DescribeInstanceAttribute",
        "ec2:GetConsoleOutput",
    ],
)
def test_check_names_a_missing_action(cloudctl, add_group, ec2, action):
    add_group()
    deny(ec2, action)
    assert list(not_ok(cloudctl("check", "-o", "json", config=config()))) == [f"IAM {action}"]


def test_check_warns_of_a_group_without_the_clusters_tag(cloudctl, add_group, ec2):
    add_group(name="tagged")
    ec2.set_tags(add_group(tags={}).members[0].instance, TAGS)
    (detail,) = not_ok(cloudctl("check", "-o", "json", config=config())).values()
    assert detail.endswith("lack the tag kubernetes.io/cluster/prod: workers")


def test_check_tells_a_missing_group_from_an_untagged_one(cloudctl, add_group, ec2):
    del ec2.autoscaling.groups[add_group().name]
    (detail,) = not_ok(cloudctl("check", "-o", "json", config=config())).values()
    assert detail == "Auto Scaling does not show the groups that their instances' tags name: workers"


@pytest.mark.parametrize(
    ("settings", "optional"),
    [
        ({}, {"EnterStandby", "ExitStandby"}),
        ({"surge": False}, set()),
        ({"waitForReplacement": False, "rebootFirst": True}, {"RebootInstances"}),
    ],
)
def test_the_policy_limits_writes_to_the_cluster(cloudctl, settings, optional):
    limited = set()
    for statement in cloudctl("iam-policy", config=config(**settings)).json["Statement"]:
        actions = statement["Action"] if isinstance(statement["Action"], list) else [statement["Action"]]
        names = {each.partition(":")[2] for each in actions}
        if "aws:ResourceTag/kubernetes.io/cluster/prod" in statement.get("Condition", {}).get("Null", {}):
            limited |= names
        elif names == {"GetParameters"}:
            assert statement["Resource"].endswith("::parameter/aws/service/*")
        else:
            assert all(each.startswith("Describe") for each in names)
    always = {
        "TerminateInstances",
        "TerminateInstanceInAutoScalingGroup",
        "CompleteLifecycleAction",
        "GetConsoleOutput",
    }
    assert limited == always | optional


def test_explain_forecasts_with_and_without_aws(cloudctl, add_group, ec2):
    group = add_group()
    group.publish_image("v2")
    name = group.members[0].name
    assert (
        "it is outdated: its image is" in cloudctl("explain", name, config=config(outdatedAfter="1h")).words
    )
    ec2.faults.fail("GetCallerIdentity", "InvalidClientTokenId", times=None)
    result = cloudctl("explain", name, config=config(outdatedAfter="1h", maxAge="30d"))
    assert result.status == 0
    assert "will reach maxAge (30d)" in result.words
