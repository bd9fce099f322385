"""Which instances are reported, where, and at what cost."""

import time

import pytest

from tests.groups.support import calls, deny
from tests.unregistered.support import AFTER, TAGS

METRIC = "cloudctl_unregistered_instances"
CONFIG = {"clusterName": "prod", "tagging": {"enabled": False}, "unregistered": {"enabled": True}}


def stray(ec2, tags=TAGS, age=3600, **options):
    (instance,) = ec2.launch(tags=tags, **options)
    ec2.set_launch_time(instance, time.time() - age)
    return instance


def member(ec2, state):
    instance = stray(ec2, TAGS | {"aws:autoscaling:groupName": "workers"})
    ec2.autoscaling.add_member(instance, "workers", state)
    return instance


def reported(leader):
    return [each.instance_id for each in leader.loops["unregistered"].notes()[0].unregistered]


def test_it_is_in_fleet_status_explain_plan_and_the_metric(rig, ec2, cloudctl):
    instance = member(ec2, "InService")
    leader = rig(CONFIG).settle().publish()
    assert leader.metric(METRIC, group="workers") == 1
    status = cloudctl("status", "-o", "json").json
    (listed,) = status["unregistered"]
    assert listed["instanceId"] == instance
    assert listed["group"] == "workers"
    assert status["unregisteredCount"] == 1
    assert status["problems"] == []
    assert f"{instance}, in workers, has run for 1h" in cloudctl("status").words
    del listed["reason"]
    assert cloudctl("fleet", "-o", "json", config=CONFIG).json["unregistered"] == [listed]
    explained = cloudctl("explain", instance, config=CONFIG).words
    assert "Group workers" in explained
    assert "not terminated, since its group is not in unregistered.terminateIn" in explained
    (skipped,) = cloudctl("plan", "-o", "json", config=CONFIG).json["skipped"]
    assert skipped["instanceId"] == instance
    assert skipped["node"] == ""
    assert ec2.writes() == []


def stopped(ec2, cluster):
    ec2.set_state(instance := stray(ec2), "stopped")
    return instance


def in_warm_pool(ec2, cluster):
    instance = member(ec2, "Warmed:Running")
    ec2.autoscaling.groups["workers"].warm_size = 1
    return instance


def named_by_another_provider(ec2, cluster):
    instance = stray(ec2)
    cluster.add_node(ec2.describe(instance)["private_dns_name"], "k3s://one")
    return instance


EXCUSED = {
    "younger": (lambda ec2, _: stray(ec2, age=600), "it has not run for 15m yet"),
    "stopped": (stopped, "it is stopped"),
    "in a launch hook": (lambda ec2, _: member(ec2, "Pending:Wait"), "its group has it in Pending:Wait"),
    "being terminated": (lambda ec2, _: member(ec2, "Terminating:Wait"), "has it in Terminating:Wait"),
    "in a warm pool": (in_warm_pool, "it is in its group's warm pool"),
    "AWS-managed": (lambda ec2, _: stray(ec2, managed=True), "AWS manages it"),
    "a bastion": (lambda ec2, _: stray(ec2, TAGS | {"cloudctl-ignore": "true"}), "the tag cloudctl-ignore"),
    "another cluster's": (lambda ec2, _: stray(ec2, {"KubernetesCluster": "dev"}), "lacks the cluster's tag"),
    "a skipped Node could be it": (named_by_another_provider, "by its name"),
}


@pytest.mark.parametrize(("make", "why"), EXCUSED.values(), ids=EXCUSED)
def test_these_are_not_reported_and_explain_says_why(rig, ec2, cluster, cloudctl, make, why):
    instance, other = make(ec2, cluster), stray(ec2, {"KubernetesCluster": "prod"})
    assert reported(rig(CONFIG).settle()) == [other]
    (decision,) = cloudctl("explain", instance, "-o", "json", config=CONFIG).json["decisions"]
    assert why in decision["reason"]


def test_it_is_reported_once_it_is_due_and_until_it_joins(pool, logs):
    (new,) = pool.watch(terminateIn=[]).grow()
    assert pool.run_for(AFTER - 60, 120).reasons() == {}
    assert "it has not joined within 5m" in pool.wait().reasons()[new.instance]
    assert len([each for each in logs if each["event"] == "no Node"]) == 1
    pool.fleet.cluster.add_node(new.name, pool.ec2.provider_id(new.instance))
    assert pool.run_for(60, 60).reasons() == {}
    assert pool.leader.given.metrics.registry.get_sample_value(METRIC, {"group": "workers"}) is None


def test_fleet_goes_by_after(ec2, cloudctl):
    stray(ec2, age=120)
    assert cloudctl("fleet", "--exit-code", config=CONFIG).status == 0
    assert cloudctl("fleet", "--exit-code", config=CONFIG | {"unregistered": {"after": "1m"}}).status == 3


def test_a_scan_that_fails_keeps_the_report_and_is_a_problem(rig, ec2, cloudctl):
    instance = stray(ec2)
    leader = rig(CONFIG).settle()
    deny(ec2, "ec2:DescribeTags")
    leader.run_for(120, step=30).publish()
    assert reported(leader) == [instance]
    assert "unregistered: keeps failing for the scan" in cloudctl("status").words
    assert "cannot look for instances with no Node" in cloudctl("plan", config=CONFIG).err


@pytest.mark.parametrize("end", ["switched off", "the term ends"])
def test_nothing_is_left_in_the_metric(rig, ec2, end):
    stray(ec2)
    leader = rig(CONFIG).settle()
    assert leader.metric(METRIC, group="") == 1
    if end == "switched off":
        leader.reload(CONFIG | {"unregistered": {"enabled": False}})
        leader.settle()
    else:
        leader.term.stop()
    assert leader.metric(METRIC, group="") == 0
    assert reported(leader) == []


def test_at_rest_a_scan_describes_no_instance(pool):
    pool.watch().ec2.clear_calls()
    pool.run_for(60, 60)
    assert calls(pool.ec2) == {"DescribeTags": 2}


def test_two_long_lists_take_turns(rig, ec2, monkeypatch):
    monkeypatch.setattr("cloudctl.controllers.unregistered.reader.TAGS_PER_PAGE", 1)
    ec2.launch(2, tags=TAGS | {"KubernetesCluster": "prod"})
    leader = rig(CONFIG).settle()
    one_tag_each = {stray(ec2), stray(ec2, {"KubernetesCluster": "prod"})}
    ec2.clear_calls()
    leader.run_for(120, step=60)
    assert calls(ec2)["DescribeTags"] == 2
    assert set(reported(leader)) == one_tag_each
