"""Nodes whose instance EC2 did not know while they were Ready, as when they are in a second account."""

import json
from itertools import count

import pytest

from cloudctl.controllers.lifecycle.unmarked import UNMARKED
from tests.commands.conftest import cloudctl, config_file  # noqa: F401
from tests.lifecycle.support import GRACE, held, names, reasons

MARK = "cloudctl/foreign-instance"
OLD = {"nodeEventualConsistencyGracePeriod": "0s"}
FOREIGN = {"foreign-0", "foreign-1", "foreign-2"}


def marked(cluster):
    return {
        each["metadata"]["name"]
        for each in cluster.nodes()
        if MARK in each["metadata"].get("annotations", {})
    }


def problems(cloudctl):  # noqa: F811
    return cloudctl("status", "-o", "json").json["problems"]


@pytest.fixture
def two_accounts(add):
    def fill(ours=8):
        for number in range(ours):
            add(f"ours-{number}", ready="True")
        for name in FOREIGN:
            add(name, None, "True")

    return fill


@pytest.mark.parametrize("failover", [False, True], ids=["the same leader", "a new leader"])
def test_a_foreign_node_that_falls_silent_is_kept(start, two_accounts, cluster, failover):
    two_accounts()
    rig = start().settle()
    cluster.set_ready("foreign-0", "Unknown")
    rig = (start() if failover else rig).run_for(120, step=10)
    assert "foreign-0" in names(cluster)
    assert held(rig) == {"foreign_instance": 1}
    assert marked(cluster) == FOREIGN
    assert reasons(cluster, "foreign-0") == ["ForeignInstance", "NodeDeletionHeld"]


def test_where_most_are_foreign_they_are_kept_when_all_fall_silent_at_once(start, two_accounts, cluster):
    two_accounts(ours=1)
    start().settle()
    for name in FOREIGN:
        cluster.set_ready(name, "Unknown")
    start(maxMissingDeletions="100%").run_for(60, step=10)
    assert names(cluster) >= FOREIGN


def test_where_all_are_foreign_the_account_id_vouches_for_the_credentials(start, two_accounts, cluster, ec2):
    two_accounts(ours=0)
    rig = start({"aws": {"accountId": ec2.account_id}}, maxMissingDeletions="100%").settle()
    for name in FOREIGN:
        cluster.set_ready(name, "Unknown")
    rig.run_for(60, step=10)
    assert names(cluster) == FOREIGN


def test_one_that_falls_silent_before_its_look_is_kept(start, two_accounts, cluster, ec2):
    two_accounts()
    rig = start(confirmPeriod="0s")
    ec2.faults.throttle()
    rig.settle()
    cluster.set_ready("foreign-0", "Unknown")
    ec2.faults.clear()
    rig.settle()
    assert "foreign-0" in names(cluster)
    rig.run_for(30)
    assert marked(cluster) == FOREIGN


def test_one_that_falls_silent_under_wrong_credentials_is_kept(start, two_accounts, cluster, ec2):
    two_accounts()
    rig = start()
    ec2.faults.wrong_account = True
    rig.run_for(10, step=10)
    cluster.set_ready("foreign-0", "Unknown")
    rig.run_for(10, step=10)
    ec2.faults.wrong_account = False
    rig.run_for(120, step=20)
    assert marked(cluster) == FOREIGN


@pytest.mark.parametrize("failover", [False, True], ids=["the same leader", "a new leader"])
def test_it_is_kept_while_a_pause_holds_the_mark_back(start, two_accounts, cluster, failover):
    two_accounts()
    rig = start(confirmPeriod="0s").pause(all_=True).settle()
    cluster.set_ready("foreign-0", "Unknown")
    rig.run_for(10)
    assert marked(cluster) == set()
    rig = start(confirmPeriod="0s").settle() if failover else rig
    rig.resume().run_for(10)
    assert marked(cluster) == FOREIGN
    assert rig.documents.read(UNMARKED).instance_ids == ()


def test_status_check_and_plan_name_them(rig, cloudctl, two_accounts, cluster):  # noqa: F811
    two_accounts()
    named, fix = "foreign-0, foreign-1, foreign-2", "leave them out with nodeSelector"
    checked = cloudctl("check", config=OLD).words
    assert named in checked
    assert fix in checked
    changes = cloudctl("plan", "-o", "json", config=OLD).json["changes"]
    assert {each["node"]: each["action"] for each in changes} == dict.fromkeys(FOREIGN, "mark")

    rig(OLD).settle()
    cluster.set_ready("foreign-0", "Unknown")
    successor = rig(OLD).settle().publish()
    (problem,) = problems(cloudctl)
    assert named in problem
    assert fix in problem
    assert named in cloudctl("check", config=OLD).words
    assert "Guards that keep it foreign_instance:" in cloudctl("explain", "foreign-0", config=OLD).words

    for name in FOREIGN:
        cluster.patch_node(name, {"metadata": {"annotations": {"cloudctl/ignore": "true"}}})
    successor.settle().publish()
    assert problems(cloudctl) == []


@pytest.mark.parametrize("ready", ["True", "Unknown"])
@pytest.mark.parametrize("failover", [False, True], ids=["the same leader", "a new leader"])
def test_the_mark_goes_if_ec2_shows_the_instance(start, witness, add, cluster, ec2, ready, failover):
    ec2.faults.hide(instance := add("late", ready="True"))
    rig = start().settle()
    mark = json.loads(cluster.node("late")["metadata"]["annotations"][MARK])
    assert mark | {"since": ""} == {
        "version": 1,
        "instanceId": instance,
        "account": ec2.account_id,
        "since": "",
    }
    cluster.set_ready("late", ready)
    ec2.faults.reveal(instance)
    rig = (start() if failover else rig).run_for(60, step=30)
    assert marked(cluster) == set()

    ec2.expire(instance)
    cluster.set_ready("late", "Unknown")
    rig.run_for(40)
    assert names(cluster) == set()


@pytest.mark.parametrize("text", ["{", '{"version": 2}'])
def test_a_mark_that_cannot_be_read_counts_and_stays(start, witness, add, cluster, text):
    add("silent", None, annotations={MARK: text})
    add("shown", ready="True", annotations={MARK: text})
    start().run_for(60, step=10)
    assert marked(cluster) == {"silent", "shown"}


def test_a_mark_does_not_keep_a_node_whose_instance_is_terminated(start, add, cluster):
    add("a", "terminated", annotations={MARK: '{"version": 1}'})
    start().settle()
    assert names(cluster) == set()


def test_wrong_credentials_mark_nothing_and_are_a_problem(start, cloudctl, two_accounts, cluster, ec2):  # noqa: F811
    two_accounts()
    rig = start()
    ec2.faults.wrong_account = True
    rig.run_for(120, step=30).publish()
    assert marked(cluster) == set()
    (problem,) = problems(cloudctl)
    assert "EC2 knows no Node's instance, though 11 are Ready" in problem
    ec2.faults.wrong_account = False
    rig.run_for(60, step=30).publish()
    assert marked(cluster) == FOREIGN
    assert len(problems(cloudctl)) == 1


@pytest.mark.parametrize("starts_wrong", [True, False])
@pytest.mark.parametrize("switch_at", [1, 2, 3, 4, 5])
def test_credentials_that_change_between_any_two_calls_mark_no_node_of_ours(
    start, add, cluster, ec2, starts_wrong, switch_at
):
    add("a", ready="True")
    add("not-ready")
    rig, calls = start(), count()

    def switch(_):
        ec2.faults.wrong_account = starts_wrong == (next(calls) < switch_at)

    ec2.faults.before_call = switch
    rig.settle()
    assert reasons(cluster, "a") == []


def test_a_node_that_never_came_up_is_deleted_as_ever(start, witness, add, cluster):
    add("never-ready", None)
    add("ready-while-young", None, "True")
    rig = start(old=False, maxMissingDeletions="100%").settle()
    cluster.set_ready("ready-while-young", "Unknown")
    rig.settle().run_for(GRACE, step=GRACE).run_for(30)
    assert names(cluster) == set()


def test_a_young_node_gets_its_look_when_it_turns_old(start, witness, add, cluster, ec2):
    rig = start(old=False)
    add("foreign", None, "True")
    rig.run_for(GRACE - 600, step=GRACE)
    assert ec2.count("DescribeInstances") == 0
    rig.run_for(600, step=600)
    assert marked(cluster) == {"foreign"}


def test_an_ordinary_cluster_costs_one_call_and_no_write(start, add, cluster, ec2):
    for number in range(5):
        add(f"ours-{number}", ready="True")
    before = cluster.nodes()
    start().pause().resume().run_for(600, step=60)
    assert ec2.count("DescribeInstances") == 1
    assert cluster.nodes() == before


def test_the_look_waits_for_the_first_tags_and_then_needs_no_call(start, cluster, ec2):
    for instance in ec2.launch(100):
        cluster.add_node(instance, ec2.provider_id(instance))
    start(OLD | {"tagging": {"tags": {"a": "b"}}}, old=False).run_for(10)
    assert [call.action for call in ec2.calls if not call.is_sts] == ["DescribeInstances", "CreateTags"]


def test_a_look_that_keeps_failing_is_a_problem(start, cloudctl, witness, ec2):  # noqa: F811
    ec2.faults.fail("DescribeInstances", "UnauthorizedOperation")
    rig = start().run_for(30, step=10).publish()
    assert "cannot look for foreign Nodes" in problems(cloudctl)[0]
    ec2.faults.clear()
    rig.run_for(10, step=10).publish()
    assert problems(cloudctl) == []


def test_that_problem_ends_if_the_node_goes(start, cloudctl, add, cluster, ec2):  # noqa: F811
    add("a", ready="True")
    ec2.faults.fail("DescribeInstances", "UnauthorizedOperation")
    rig = start().run_for(30, step=10)
    add("unseen", ready="False")
    cluster.delete_node("a")
    rig.run_for(10, step=10).publish()
    assert "cannot look for foreign Nodes" not in str(problems(cloudctl))
