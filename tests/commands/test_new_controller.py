"""One entry in the registry puts a controller in the daemon and in every command."""

import pytest

from cloudctl.controllers.registry import CONTROLLERS
from cloudctl.sandbox.daemon_process import wait_for
from tests.support.toy import TOY

ALONE = {"tagging": {"enabled": False}, "lifecycle": {"enabled": False}}
WITH_TOY = """
from cloudctl.controllers.registry import CONTROLLERS
from tests.support.toy import TOY
CONTROLLERS.append(TOY)
"""


@pytest.fixture
def registered():
    CONTROLLERS.append(TOY)
    yield
    CONTROLLERS.remove(TOY)


def is_greeted(cluster, name):
    return "greeted" in cluster.node(name)["metadata"].get("labels", {})


def test_the_daemon_runs_it_and_its_timer_keeps_firing(daemon, cluster, join):
    join("first")
    process = daemon(ALONE, prelude=WITH_TOY)
    wait_for(lambda: is_greeted(cluster, "first"), "the first label")
    join("later")
    wait_for(lambda: is_greeted(cluster, "later"), "the second label")
    assert process.metric("toy_greetings_total") >= 2
    assert process.metric("workqueue_adds_total", name="toy") >= 2


def test_the_dry_run_says_it_once_and_never_applies_it(daemon, cluster, join):
    join("a")
    process = daemon(ALONE, "--dry-run", prelude=WITH_TOY)
    process.wait_for_log("synced")
    wait_for(lambda: process.metric("workqueue_work_duration_seconds_count", name="toy") >= 3, "three turns")
    (said,) = process.logs("dry run: would change")
    assert (said["controller"], said["node"], said["diff"]) == ("toy", "a", ["+ label greeted = 'yes'"])
    assert (is_greeted(cluster, "a"), process.metric("toy_greetings_total")) == (False, 0)


def test_plan_and_explain_show_it(registered, cloudctl, cluster, join):
    join("a")
    assert cloudctl("plan", "-o", "json", config=ALONE).json["changes"] == [
        {"node": "a", "controller": "toy", "action": "greet", "reason": "the Node is new here"}
    ]
    assert "Plan: 1 to greet" in cloudctl("plan", config=ALONE).out
    assert "toy: greet: the Node is new here" in cloudctl("explain", "a", config=ALONE).words
    assert not is_greeted(cluster, "a")


def test_check_tests_its_rights(registered, cloudctl, ec2, join):
    join()
    ec2.faults.fail("DescribeVolumes", "UnauthorizedOperation")
    checks = cloudctl("check", "-o", "json", "--service-account", "kube-system/nobody", config=ALONE).json[
        "checks"
    ]
    assert checks[0]["detail"].endswith("enables toy")
    failed = {each["check"] for each in checks if each["status"] == "failed"}
    assert failed > {"RBAC list secrets", "RBAC patch nodes", "IAM ec2:DescribeVolumes"}
    assert "RBAC delete nodes" not in failed


def test_iam_policy_grants_its_actions(registered, cloudctl):
    (statement,) = cloudctl("iam-policy", config=ALONE).json["Statement"]
    assert statement["Action"] == ["ec2:DescribeVolumes"]
