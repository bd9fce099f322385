import copy
import time

import pytest

from cloudctl.config.schema import Config
from cloudctl.controllers.lifecycle.other_deleters import check_other_deleters
from cloudctl.model.errors import Denied
from cloudctl.model.node import RETIRE_LABEL
from cloudctl.model.timestamps import format_time
from cloudctl.reports.needs import api_access, iam_needs

UNINITIALIZED = {"key": "node.cloudprovider.kubernetes.io/uninitialized", "effect": "NoSchedule"}
KINDS = ["instance", "volume", "networkInterface"]
# `check` warns of a mapped label that no Node has.
MAPPED = {"team": "a"}
EVERYTHING = {
    "clusterName": "c",
    "tagging": {
        "tags": {"env": "prod"},
        "fromLabels": {"team": "Team"},
        "resources": KINDS,
        "untagOnNodeDelete": True,
    },
    "initialization": {"enabled": True},
    "retirement": {"enabled": True, "scheduledEvents": True, "waitForReplacement": True},
}
# Only a member of a group needs these. tests/groups tries them under the policy.
FOR_GROUPS = {
    "CompleteLifecycleAction",
    "DescribeInstanceAttribute",
    "DescribeInstanceRefreshes",
    "DescribeLaunchConfigurations",
    "DescribeLaunchTemplateVersions",
    "DescribeLaunchTemplates",
    "DescribeLifecycleHooks",
    "DescribeScalingActivities",
    "EnterStandby",
    "ExitStandby",
    "GetConsoleOutput",
    "GetParameters",
    "TerminateInstanceInAutoScalingGroup",
}


def with_tagging(**changes):
    return {**EVERYTHING, "tagging": EVERYTHING["tagging"] | changes}


def actions_of(statement):
    return [statement["Action"]] if isinstance(statement["Action"], str) else statement["Action"]


def not_ok(result):
    checks = [each for each in result.json["checks"] if each["status"] != "ok"]
    assert all(each["fix"] for each in checks)
    assert result.status == any(each["status"] == "failed" for each in checks)
    return {each["check"]: each["status"] for each in checks}


def test_every_controller_works_with_just_the_printed_policy(cloudctl, config_file, rig, cluster, ec2, join):
    ec2.faults.policy = policy = cloudctl("iam-policy", config=EVERYTHING).json
    _, tagged = join(labels={"team": "a"})
    new, fresh = join(taints=[UNINITIALIZED], with_provider_id=False)
    ec2.set_topology(fresh, ["nn-1"])
    dead, _ = join(state="terminated", ready="Unknown")
    _, doomed = join()
    ec2.schedule_event(doomed)
    leaving, left = join()
    running = rig(EVERYTHING).run_for(60)
    cluster.delete_node(leaving)
    # Both keys leave the config, under the policy for the new one.
    later = with_tagging(tags={"stage": "2"}, fromLabels={})
    ec2.faults.policy = cloudctl(
        "iam-policy", "--previous", config_file(EVERYTHING, "old.yaml"), config=later
    ).json
    running.reload(later)
    assert running.audit()

    for resource in (tagged, *ec2.describe(tagged)["volumes"], *ec2.describe(tagged)["interfaces"]):
        assert ec2.tags(resource).keys() & {"stage", "env", "Team"} == {"stage"}
    assert list(ec2.tags(left)) == ["kubernetes.io/cluster/c"]
    assert cluster.node(new)["metadata"]["labels"]["topology.k8s.aws/network-node-layer-1"] == "nn-1"
    assert (cluster.node(dead), ec2.state(doomed)) == (None, "terminated")
    assert [call for call in ec2.calls if call.error] == []
    granted = {action for statement in policy["Statement"] for action in actions_of(statement)}
    called = {call.action for call in ec2.calls if not call.is_sts}
    assert {action.partition(":")[2] for action in granted} - FOR_GROUPS == called - FOR_GROUPS


def test_check_warns_of_retirement_that_waits_for_no_replacement(cloudctl, join):
    join(labels=MAPPED)
    retirement = {"enabled": True, "waitForReplacement": False}
    result = cloudctl("check", "-o", "json", config=EVERYTHING | {"retirement": retirement})
    assert (result.status, not_ok(result)) == (0, {"retirement.waitForReplacement": "warning"})


def test_check_names_any_one_action_that_is_taken_away(cloudctl, ec2, join):
    join(labels=MAPPED)
    ec2.autoscaling.create_group("workers", 0, tags={"kubernetes.io/cluster/c": "owned"})
    ec2.faults.policy = whole = cloudctl("iam-policy", config=EVERYTHING).json
    assert not_ok(cloudctl("check", "-o", "json", config=EVERYTHING)) == {}
    actions = {action for statement in whole["Statement"] for action in actions_of(statement)}
    assert len(actions) == 23
    # The other services' writes have no dry run, and only an alias needs SSM.
    for action in (each for each in actions if each.startswith(("ec2:", "autoscaling:Describe"))):
        policy = copy.deepcopy(whole)
        for statement in policy["Statement"]:
            statement["Action"] = [each for each in actions_of(statement) if each != action]
        ec2.faults.policy = {**policy, "Statement": [each for each in policy["Statement"] if each["Action"]]}
        findings = not_ok(cloudctl("check", "-o", "json", config=EVERYTHING))
        assert [check for check, status in findings.items() if status == "failed"] == [f"IAM {action}"]


@pytest.mark.parametrize("options", [[], ["--no-strict"]], ids=["default", "not strict"])
def test_the_policy_refuses_what_the_config_does_not_need(cloudctl, rig, ec2, join, config_file, options):
    _, ours = join()
    (foreign,) = ec2.launch()
    client = rig().given.ec2
    ec2.faults.policy = cloudctl("iam-policy", *options, config=EVERYTHING).json
    for call in (
        lambda: client.create_tags([ours], {"other": "x"}),
        lambda: client.create_tags([foreign], {"env": "x"}),
        lambda: client.create_tags([foreign], {"kubernetes.io/cluster/c": "owned"}),
        lambda: client.delete_tags([ours], ["kubernetes.io/cluster/c"]),
        lambda: client.delete_tags([ours], ["cloudctl:other:0123456789ab"]),
        lambda: client.try_dry("DeleteTags", {"Resources": [ours]}),
        lambda: client.terminate(foreign),
    ):
        with pytest.raises(Denied):
            call()

    previous = config_file(with_tagging(tags={"former": "x"}), "previous.yaml")
    ec2.faults.policy = cloudctl(
        "iam-policy", "--previous", previous, config=with_tagging(resources=["instance"])
    ).json
    client.delete_tags([ours, *ec2.describe(ours)["volumes"]], ["former", "env"])
    with pytest.raises(Denied):
        client.delete_tags([ours], ["Name"])


@pytest.mark.parametrize(
    ("region", "partition"), [("eu-west-1", "aws"), ("cn-north-1", "aws-cn"), ("us-gov-west-1", "aws-us-gov")]
)
def test_the_policy_is_offline_in_the_partition_and_keeps_keys_as_text(cloudctl, ec2, region, partition):
    config = {"aws": {"region": region, "accountId": "012345678901"}, "tagging": {"tags": {"a*${x}?": ""}}}
    result = cloudctl("iam-policy", config=config)
    write = result.json["Statement"][1]
    assert write["Resource"] == [f"arn:{partition}:ec2:{region}:012345678901:instance/*"]
    assert write["Condition"]["ForAllValues:StringLike"]["aws:TagKeys"] == [
        "a${*}${$}{x}${?}",
        "cloudctl:cloudctl:*",
    ]
    assert "clusterName is not set" in result.err
    assert ec2.calls == []


@pytest.mark.parametrize(
    ("config", "actions"),
    [
        ({}, "DescribeInstances"),
        ({"lifecycle": {"enabled": False}}, ""),
        ({"tagging": {"tags": {"a": "b"}}}, "DescribeInstances DescribeTags CreateTags DeleteTags"),
        (
            {"tagging": {"removeAll": True}},
            "DescribeInstances DescribeTags DescribeVolumes DescribeNetworkInterfaces DeleteTags",
        ),
        ({"tagging": {"enabled": False, "tags": {"a": "b"}}}, "DescribeInstances"),
    ],
)
def test_only_what_is_enabled_is_needed(config, actions):
    reads, writes, grants = iam_needs(Config.model_validate(config))
    assert grants == []
    assert [*reads, *dict.fromkeys(each.action for each in writes)] == actions.split()


def test_check_names_each_missing_rbac_verb(cloudctl, control_plane, cluster, join):
    join(labels={RETIRE_LABEL: "false", **MAPPED})
    cluster.request(
        "POST", "/api/v1/namespaces/kube-system/serviceaccounts", {"metadata": {"name": "powerless"}}
    )
    needed = {f"RBAC {each}" for each in api_access(Config.model_validate(EVERYTHING), "kube-system")}
    assert {"RBAC delete nodes", "RBAC update leases cloudctl in kube-system"} < needed
    asked = cloudctl("check", "-o", "json", "--service-account", "kube-system/powerless", config=EVERYTHING)
    assert not_ok(asked) == dict.fromkeys(needed, "failed")
    kubeconfig = control_plane.write_kubeconfig(cluster.service_account_token("kube-system", "powerless"))
    as_itself = not_ok(cloudctl("check", "-o", "json", "--kubeconfig", str(kubeconfig), config=EVERYTHING))
    assert {check for check, status in as_itself.items() if status == "failed"} == needed


@pytest.mark.parametrize(
    ("config", "check", "says"),
    [
        ({"aws": {"accountId": "999999999999"}}, "AWS identity", "is not of account 999999999999"),
        ({"aws": {"region": "eu-west-1"}}, "AWS region", "zone 'us-east-1a' is not in eu-west-1"),
        ({"clusterName": "typo"}, "Nodes' instances", "lack the tag kubernetes.io/cluster/typo"),
    ],
)
def test_check_finds_a_config_that_does_not_fit(cloudctl, join, config, check, says):
    join()
    result = cloudctl("check", config=config)
    assert result.status == 1
    assert f"failed {check}:" in result.words
    assert says in result.words
    assert "fix:" in result.words
    assert cloudctl("check", "--offline", config=config).status == 0


def test_check_finds_the_wrong_account(cloudctl, ec2, join):
    join()
    ec2.faults.wrong_account = True
    assert not_ok(cloudctl("check", "-o", "json"))["Nodes' instances"] == "failed"


def test_check_looks_for_another_lifecycle_controller(cloudctl, cluster, join):
    join()
    spec = {"holderIdentity": "ccm-1", "renewTime": format_time(time.time(), micro=True)}
    lease = {"metadata": {"name": "cloud-controller-manager"}, "spec": spec}
    cluster.request("POST", "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases", lease)
    event = {
        "metadata": {"name": "e"},
        "involvedObject": {"kind": "Node", "name": "x"},
        "reason": "DeletingNode",
        "source": {"component": "cloud-node-lifecycle-controller"},
    }
    cluster.request("POST", "/api/v1/namespaces/default/events", event)
    result = cloudctl("check")
    assert result.status == 0
    assert "cloud-node-lifecycle-controller has lately deleted a Node; ccm-1 holds the Lease" in result.words
    assert not_ok(cloudctl("check", "-o", "json", config={"lifecycle": {"enabled": False}})) == {}
    assert check_other_deleters(None, Config(), "v1.34.1-eks-3025e55", 0).status == "failed"


def test_check_tries_removing_the_marker_too(cloudctl, ec2, join):
    join(labels=MAPPED)
    policy = cloudctl("iam-policy", "--no-strict", config=EVERYTHING).json
    kept = [each for each in policy["Statement"] if not each["Sid"].startswith("Unmark")]
    ec2.faults.policy = {**policy, "Statement": kept}
    assert not_ok(cloudctl("check", "-o", "json", config=EVERYTHING)) == {"IAM ec2:DeleteTags": "failed"}


def test_check_says_that_the_legacy_cluster_tag_will_not_do_for_the_policy(cloudctl, cluster, ec2, join):
    (legacy,) = ec2.launch(tags={"KubernetesCluster": "c"})
    cluster.add_node("a", ec2.provider_id(legacy))
    ec2.faults.policy = cloudctl("iam-policy", config=EVERYTHING).json
    assert f"kubernetes.io/cluster/c, which {legacy} lacks" in cloudctl("check", config=EVERYTHING).words
    join("b", labels=MAPPED)
    assert not_ok(cloudctl("check", "-o", "json", config=EVERYTHING)) == {"Nodes' instances": "warning"}


def test_check_says_when_it_could_not_look_for_the_instances(cloudctl, ec2, join):
    join()
    ec2.faults.fail("DescribeInstances", "UnauthorizedOperation", times=1)
    assert not_ok(cloudctl("check", "-o", "json")) == {"Nodes' instances": "warning"}


def test_check_says_when_tagging_has_nothing_to_do(cloudctl):
    assert "tagging is idle: the config has no tags" in cloudctl("check", "--offline").words
    assert "idle" not in cloudctl("check", "--offline", config=EVERYTHING).words


def test_a_policy_that_iam_would_find_too_long_comes_with_a_note(cloudctl):
    many = with_tagging(tags={f"{number:0100}": "" for number in range(30)})
    assert "may have 6,144 characters" in cloudctl("iam-policy", config=many).err
    assert cloudctl("iam-policy", config=EVERYTHING).err == ""


@pytest.mark.parametrize("strict", [False, True], ids=["any key", "with --previous"])
def test_plan_check_and_the_policy_follow_adopt_from(cloudctl, config_file, rig, ec2, join, strict):
    name, instance = join()
    old = {"clusterName": "c", "name": "old", "tagging": {"tags": {"env": "prod", "stale": "1"}}}
    old_marker = rig(old).settle().marker_key
    plain = {"clusterName": "c", "tagging": {"tags": {"env": "prod"}}}
    adopting = {"clusterName": "c", "tagging": plain["tagging"] | {"adoptFrom": ["old"]}}
    previous = ["--previous", config_file(old, "old.yaml")] if strict else ["--no-strict"]

    (change,) = cloudctl("plan", "-o", "json", config=adopting).json["changes"]
    expected = {"node": name, "action": "adopt", "adopt": [old_marker], "set": {}, "remove": ["stale"]}
    assert expected.items() <= change.items()
    assert f"~ instance ownership taken over from {old_marker}" in cloudctl("plan", config=adopting).words

    ec2.faults.policy = cloudctl("iam-policy", *previous, config=plain).json
    assert not_ok(cloudctl("check", "-o", "json", config=adopting)) == {"IAM ec2:DeleteTags": "failed"}
    ec2.faults.policy = cloudctl("iam-policy", *previous, config=adopting).json
    assert not_ok(cloudctl("check", "-o", "json", config=adopting)) == {}
    ours = rig(adopting).settle().marker_key
    assert ec2.tags(instance).keys() == {"kubernetes.io/cluster/c", "env", ours}
    assert cloudctl("plan", "--exit-code", config=adopting).status == 0


def test_check_does_not_blame_the_credentials_for_a_terminated_instance(cloudctl, join):
    join()
    _, terminated = join(state="terminated")
    result = cloudctl("check", "-o", "json", config={"clusterName": "c"})
    assert list(not_ok(result)) == ["terminated instances"]
    assert f"name a terminated instance, as {terminated}" in result.out
