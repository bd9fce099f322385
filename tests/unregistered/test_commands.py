"""The config, the policy, `check`, `plan` and `explain`."""

import pytest

from cloudctl.controllers.unregistered.settings import UnregisteredConfig
from tests.groups.support import deny
from tests.unregistered.support import TAGS, TERMINATE

ALONE = {"clusterName": "prod", "tagging": {"enabled": False}, "lifecycle": {"enabled": False}}


def config(**settings):
    return ALONE | {"unregistered": {"enabled": True, **settings}}


@pytest.mark.parametrize(
    ("pattern", "group", "matches"),
    [
        ("a", "a", True),
        ("a", "ab", False),
        ("a-*", "a-b", True),
        ("*", "", False),
        ("a?", "ab", False),
        ("[a]?", "[a]?", True),
    ],
)
def test_only_a_star_is_a_wildcard(pattern, group, matches):
    assert UnregisteredConfig(terminateIn=[pattern]).terminates_in(group) is matches


@pytest.mark.parametrize(
    ("wrong", "said"),
    [
        ({"unregistered": {"enabled": True}}, "Set clusterName"),
        (config(terminateIn=["arn:aws:autoscaling:a"]), "a group's ARN"),
        (config(terminateIn=[""]), "not a group's name"),
    ],
)
def test_a_wrong_config_is_refused(cloudctl, wrong, said):
    result = cloudctl("plan", config=wrong)
    assert result.status == 2
    assert said in " ".join(result.err.split())


def test_the_policy_for_reporting_only_reads_and_is_enough(pool, cloudctl):
    pool.ec2.faults.policy = policy = cloudctl("iam-policy", config=config()).json
    assert all(":Describe" in action for each in policy["Statement"] for action in each["Action"])
    (new,) = pool.watch(terminateIn=[]).grow()
    assert list(pool.wait().reasons()) == [new.instance]
    assert [call for call in pool.ec2.calls if call.error] == []


@pytest.mark.parametrize("is_tagged", [True, False])
def test_the_policy_lets_it_terminate_only_in_the_clusters_groups(pool, cloudctl, is_tagged):
    pool.ec2.faults.policy = cloudctl("iam-policy", config=config(terminateIn=["*"])).json
    pool.watch().grow()
    if not is_tagged:
        pool.group.tags.clear()
    assert pool.wait().terminations() == is_tagged
    assert {call.action for call in pool.ec2.calls if call.error} == (set() if is_tagged else {TERMINATE})


def test_the_policy_has_each_sid_once(cloudctl):
    both = config(terminateIn=["*"]) | {"retirement": {"enabled": True}}
    sids = [each["Sid"] for each in cloudctl("iam-policy", config=both).json["Statement"]]
    assert sorted(sids) == sorted(set(sids))


def test_check_warns_of_a_name_that_matches_nothing_and_of_a_short_wait(pool, cloudctl):
    def findings(status):
        result = cloudctl("check", "-o", "json", config=config(terminateIn=["workers", "wrk*"], after="1m"))
        return {each["check"]: each["detail"] for each in result.json["checks"] if each["status"] == status}

    warnings = findings("warning")
    assert warnings["unregistered.terminateIn"].startswith("wrk* names no group")
    assert "still boots" in warnings["unregistered.after"]
    deny(pool.ec2, "autoscaling:DescribeAutoScalingGroups", "ec2:GetConsoleOutput")
    assert findings("failed").keys() == {"unregistered: Auto Scaling groups", "IAM ec2:GetConsoleOutput"}


def test_a_preview_takes_the_leaders_word_that_it_never_joined(pool):
    pool.watch().grow()
    pool.leader.pause()
    pool.wait()
    assert pool.leader.preview("unregistered")[""].details["guards"][0]["guard"] == "unwatched"
    pool.leader.publish().resume()
    assert pool.leader.preview("unregistered")[""].action == "terminate"
    assert pool.terminations() == 0


def test_explain_and_history_know_one_that_was_terminated(pool, cloudctl):
    (new,) = pool.watch().grow()
    pool.wait().run_for(20).leader.publish()
    for command in ("explain", "history"):
        assert (
            f"terminate-unregistered {new.instance}: it has not joined"
            in cloudctl(command, new.instance).words
        )


def test_explain_needs_no_config_and_says_that_the_controller_is_off(ec2, cloudctl):
    (instance,) = ec2.launch(tags=TAGS)
    ec2.set_launch_time(instance, 1e9)
    ec2.impaired[instance] = {"instance"}
    explained = cloudctl("explain", instance).words
    assert "unregistered.enabled is false" in explained
    assert "instance impaired" in explained
    assert "not_listed: it is in no Auto Scaling group" in explained


def test_explain_tells_an_unknown_instance_from_an_ec2_that_cannot_be_asked(ec2, cloudctl):
    instance = ec2.unknown_instance_id()
    assert "or does not know it" in " ".join(cloudctl("explain", instance).err.split())
    deny(ec2, "ec2:DescribeInstances")
    assert "EC2 cannot be asked" in " ".join(cloudctl("explain", instance).err.split())
