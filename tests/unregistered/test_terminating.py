"""The guards, the second read and the cap."""

import json

import pytest

from cloudctl.model.errors import Expired, Unavailable
from cloudctl.model.node import PROVIDED_IP_ANNOTATION
from tests.groups.support import deny
from tests.unregistered.support import AFTER, STATE, TERMINATE

SECRET = "token=hunter2"
MERGE = "application/merge-patch+json"


def test_its_console_goes_to_the_log_alone_and_its_group_tries_again(pool, logs):
    (new,) = pool.watch().grow()
    del pool.list_watch.probe
    pool.ec2.guests[new.instance].console = SECRET
    pool.wait().run_for(20)
    assert new.state == "terminated"
    assert pool.terminations() == 1
    assert pool.calls("TerminateInstances") == []
    assert pool.group.desired == 2
    assert len(pool.new()) == 1
    said = [each for each in logs if each.get("instance") == new.instance]
    assert [each["event"] for each in said] == ["no Node", "never joined", "terminated"]
    assert SECRET in said[1]["console"]
    (entry,) = pool.entries()
    assert entry["instanceId"] == new.instance
    for path in ("/api/v1/events", "/api/v1/configmaps"):
        assert SECRET not in json.dumps(pool.fleet.cluster.request("GET", path))


def test_a_console_that_cannot_be_read_does_not_keep_it(pool, logs):
    pool.watch().grow()
    deny(pool.ec2, "ec2:GetConsoleOutput")
    assert pool.wait().terminations() == 1
    (said,) = (each for each in logs if each["event"] == "never joined")
    assert "it cannot be read" in said["console"]


def tagged(**tags):
    return lambda pool, new: pool.ec2.set_tags(new.instance, tags)


def joins_and_is_deleted(pool, new, provider_id=None):
    pool.fleet.cluster.add_node(new.name, provider_id or pool.ec2.provider_id(new.instance))
    pool.leader.sync()
    pool.fleet.cluster.delete_node(new.name)
    pool.leader.sync()


def is_restarted_under_a_new_leader(pool, new):
    pool.fail_over()
    pool.ec2.set_state(new.instance, "stopped")
    pool.ec2.set_state(new.instance, "running")


def watch_expires(pool, new):
    def expire(position):
        raise Expired("too old")

    pool.list_watch.watch = expire
    for _ in ("the watch", "the list"):
        pool.leader.given.informers.nodes.step()


def no_node_is_of_this_cluster(pool, new):
    pool.ec2.remove_tags(pool.first.instance, "kubernetes.io/cluster/prod")


KEPT = {
    "its Node was deleted": (joins_and_is_deleted, "was deleted"),
    "a skipped Node of its name was deleted": (lambda *a: joins_and_is_deleted(*a, "k3s://a"), "was deleted"),
    "older than this leader": (lambda pool, new: pool.fail_over(), "since before its launch"),
    "older, and started again": (is_restarted_under_a_new_leader, "since before its launch"),
    "the watch has had a gap": (watch_expires, "since before its launch"),
    "Karpenter's": (tagged(**{"karpenter.sh/nodepool": "a"}), "it is Karpenter's"),
    "in another group": (tagged(**{"aws:autoscaling:groupName": "db"}), "not in unregistered.terminateIn"),
    "in no group": (
        lambda pool, new: pool.ec2.remove_tags(new.instance, "aws:autoscaling:groupName"),
        "in no Auto Scaling group",
    ),
    "another cluster's too": (tagged(KubernetesCluster="dev"), "the cluster dev too"),
    "the wrong clusterName": (no_node_is_of_this_cluster, "Is clusterName right?"),
    "in Standby": (
        lambda pool, new: pool.ec2.autoscaling.add_member(new.instance, state="Standby"),
        "Standby",
    ),
    "Launch is suspended": (lambda pool, new: pool.group.suspended.add("Launch"), "Launch suspended"),
    "protected": (lambda pool, new: pool.ec2.set_protected(new.instance), "termination protection"),
    "paused": (lambda pool, new: pool.leader.pause(), "cloudctl is paused"),
    "paused wholly": (lambda pool, new: pool.leader.pause(all_=True), "cloudctl is paused"),
    "the count is of a later version": (lambda pool, new: pool.store('{"version":2}'), "cannot be counted"),
}


@pytest.mark.parametrize(("change", "why"), KEPT.values(), ids=KEPT)
def test_these_are_reported_and_not_terminated(pool, change, why):
    (new,) = pool.watch().grow()
    change(pool, new)
    assert why in pool.wait().reasons()[new.instance]
    assert pool.terminations() == 0


def test_a_node_that_left_before_its_launch_was_another_instances(pool):
    pool.watch().fleet.cluster.add_node("ip-10-9-9-9", "k3s://a")
    pool.run_for(0).fleet.cluster.delete_node("ip-10-9-9-9")
    (new,) = pool.run_for(60, 60).grow()
    pool.ec2.backend.instance(new.instance).private_ip = "10.9.9.9"
    assert pool.wait().terminations() == 1


@pytest.mark.parametrize("known_by", ["status", "annotation"])
def test_a_node_that_loses_the_address_it_was_known_by_keeps_it(pool, known_by):
    (new,) = pool.watch().grow()
    pool.fleet.cluster.add_node("custom", "k3s://custom")
    for address in (pool.ec2.backend.instance(new.instance).private_ip, "192.0.2.1"):
        path, patch = {
            "status": ("/status", {"status": {"addresses": [{"type": "InternalIP", "address": address}]}}),
            "annotation": ("", {"metadata": {"annotations": {PROVIDED_IP_ANNOTATION: address}}}),
        }[known_by]
        pool.fleet.cluster.request("PATCH", f"/api/v1/nodes/custom{path}", patch, MERGE)
        pool.leader.sync()
    assert pool.wait().terminations() == 0
    assert "may still run pods" in pool.reasons()[new.instance]


def test_one_that_ran_in_a_warm_pool_gets_its_time_once_it_is_in_service(pool):
    (new,) = pool.watch().grow()
    pool.group.warm_size = 1
    pool.group.suspended.add("Launch")  # or the group would take it from the pool at once
    pool.ec2.autoscaling.set_state(new.instance, "Warmed:Running")
    assert new.instance not in pool.wait(2).reasons()
    pool.ec2.autoscaling.set_state(new.instance, "InService")
    pool.group.suspended.clear()
    assert pool.run_for(AFTER - 60, 60).terminations() == 0
    assert "warm pool" in pool.reasons()[new.instance]
    assert pool.run_for(180, 60).terminations() == 1


@pytest.mark.parametrize(
    "read",
    ["ec2:DescribeInstances", "ec2:DescribeInstanceAttribute", "autoscaling:DescribeAutoScalingGroups"],
)
def test_a_second_read_that_fails_keeps_it(pool, read):
    pool.watch().grow()
    probes = []
    pool.list_watch.probe = lambda position: (probes.append(deny(pool.ec2, read)), position)[1]
    assert pool.wait().terminations() == 0
    assert len(probes) == 1
    assert pool.counted() == []


def test_a_leader_that_has_forgotten_a_node_no_longer_vouches(pool, monkeypatch):
    monkeypatch.setattr("cloudctl.controllers.unregistered.witness.MAX_DEPARTED", 0)
    (new,) = pool.watch().grow()
    joins_and_is_deleted(pool, new)
    assert "since before its launch" in pool.wait().reasons()[new.instance]


def test_the_end_of_a_pause_lets_it_go_at_once(pool):
    pool.watch().grow()
    pool.leader.pause()
    pool.wait().leader.resume().settle()
    assert pool.terminations() == 1


def test_nothing_is_terminated_while_the_watch_is_down(pool):
    (new,) = pool.watch().grow()
    pool.leader.given.informers.nodes.problem = "connection refused"
    pool.stepped.clock.advance(600)
    pool.leader.work()
    assert "the watch of Nodes is behind" in pool.reasons()[new.instance]
    assert pool.terminations() == 0


def test_nor_while_a_silent_watch_hides_its_node(pool):
    (new,) = pool.watch().grow()
    del pool.list_watch.probe
    pool.fleet.cluster.add_node(new.name, pool.ec2.provider_id(new.instance))
    pool.stepped.clock.advance(600)
    pool.leader.work()
    assert new.instance in pool.reasons()
    assert pool.terminations() == 0
    assert pool.counted() == []


def joins(pool, new):
    pool.fleet.cluster.add_node(new.name, pool.ec2.provider_id(new.instance))
    pool.leader.sync()


MEANWHILE = {
    "it joins": joins,
    "it joins and is deleted": joins_and_is_deleted,
    "it is tagged to be ignored": tagged(**{"cloudctl-ignore": "true"}),
    **{name: KEPT[name][0] for name in ("in Standby", "protected", "paused")},
}


@pytest.mark.parametrize("change", MEANWHILE.values(), ids=MEANWHILE)
def test_what_happens_after_the_scan_keeps_it(pool, change):
    (new,) = pool.watch().grow()
    probes = []
    pool.list_watch.probe = lambda position: (probes.append(change(pool, new)), position)[1]
    assert pool.wait().terminations() == 0
    assert len(probes) == 1
    assert pool.counted() == []


def test_a_node_that_joins_while_the_count_is_saved_keeps_it(pool):
    (new,) = pool.watch().grow()
    store = pool.leader.given.state

    def update_and_join(*arguments):
        del store.update
        store.update(*arguments)
        joins(pool, new)

    store.update = update_and_join
    assert pool.wait().terminations() == 0
    assert new.node
    assert pool.counted() == []


def test_a_watch_that_fails_while_the_count_is_saved_keeps_it(pool):
    pool.watch().grow()
    store, informer = pool.leader.given.state, pool.leader.given.informers.nodes

    def update_and_fail(*arguments):
        del store.update
        store.update(*arguments)
        informer.problem = "connection refused"

    store.update = update_and_fail
    pool.stepped.clock.advance(600)
    pool.leader.work()
    assert informer.problem
    assert pool.terminations() == 0
    assert pool.counted() == []


def test_the_console_is_logged_though_the_counts_answer_was_lost(pool, logs):
    pool.watch().grow()
    store = pool.leader.given.state

    def update_unanswered(*arguments):
        del store.update
        store.update(*arguments)
        raise Unavailable("no answer")

    store.update = update_unanswered
    assert pool.wait().run_for(20).terminations() == 1
    assert len([each for each in logs if each["event"] == "never joined"]) == 1


def test_a_read_that_lags_leads_to_no_second_call(pool):
    (new,) = pool.watch().grow()
    pool.group.transition_time = 600
    pool.wait().ec2.autoscaling.set_state(new.instance, "InService")
    assert pool.run_for(120, 60).terminations() == 1


def test_a_dry_run_says_what_it_would_do(pool, rig, logs):
    pool.watch()
    pool.leader = rig(pool.config, clock=pool.stepped.clock, dry_run=True)
    (new,) = pool.run_for(60, 60).grow()
    assert pool.wait(2).terminations() == 0
    (said,) = (each for each in logs if each["event"] == "dry run: would change")
    assert said["diff"] == (f"- instance {new.instance}",)


def capped(pool):
    pool.watch().grow()
    return pool.wait(4)


def test_three_in_a_row_are_counted_across_leaders(pool):
    pool.watch().grow()
    pool.wait()
    pool.group.launch_delay = 100  # so that each replacement is younger than the next leader
    for _ in range(5):
        pool.run_for(20).fail_over().run_for(60, 60).wait()
        pool.group.desired += bool(pool.reasons())
    assert pool.terminations() == 3
    assert len(pool.counted()) == 3
    (problem,) = pool.report().problems
    assert "Auto Scaling group workers launches instances that never join" in problem.text
    assert len(pool.fail_over().report().problems) == 1


def test_many_at_once_share_the_cap_and_a_protected_one_takes_no_place(pool):
    protected = min(pool.watch().grow(5), key=lambda each: each.instance)
    pool.ec2.set_protected(protected.instance)
    assert pool.wait().terminations() == 3
    assert protected.instance not in pool.counted()
    assert pool.report().problems == []
    assert pool.wait().terminations() == 3
    assert len(pool.report().problems) == 1


def a_member_joins(pool):
    (new,) = pool.grow(flaw="")
    pool.fleet.cluster.add_node(new.name, pool.ec2.provider_id(new.instance))


LIFTS = {
    "a member joins": a_member_joins,
    "a new image": lambda pool: pool.group.publish_image("worse", "never-joins"),
    "a version with the same image": lambda pool: pool.group.publish_image("bad", "never-joins"),
}


@pytest.mark.parametrize("lift", LIFTS.values(), ids=LIFTS)
def test_these_lift_the_cap_for_three_more(pool, lift):
    assert capped(pool).terminations() == 3
    lift(pool)
    assert pool.run_for(60, 60).terminations() == 4
    assert pool.report().problems == []
    assert pool.wait(4).terminations() == 6


def test_a_node_of_another_group_or_an_unreadable_template_lifts_nothing(pool):
    capped(pool).stepped.launch()
    deny(pool.ec2, "ec2:DescribeLaunchTemplates")
    assert pool.wait().terminations() == 3
    pool.ec2.faults.clear()
    assert pool.wait().terminations() == 3


def test_the_count_goes_once_the_next_try_joins(pool):
    pool.watch().grow()
    pool.group.launch_delay = 60
    assert len(pool.wait().counted()) == 1
    pool.group.publish_image("good")
    assert pool.wait().counted() == []
    assert pool.reasons() == {}


def test_the_stored_format_is_read(pool):
    streak = {"instanceIds": ["i-1", "i-2", "i-3"], "at": 1, "newest": [4e9, 1], "template": "", "later": 1}
    (new,) = pool.watch().grow()
    pool.store(json.dumps({"version": 1, "groups": {"workers": streak}}))
    assert "the cap of 3" in pool.wait().reasons()[new.instance]


def test_nothing_is_terminated_if_the_count_cannot_be_saved(pool):
    pool.watch().grow()
    pool.store('{"version":1}')
    pool.fleet.cluster.request("PATCH", STATE, {"immutable": True}, MERGE)
    assert pool.wait().terminations() == 0
    assert "cannot write ConfigMap" in pool.leader.given.state.problems()[0].text


def test_a_refused_call_is_not_counted_and_is_a_problem(pool, cloudctl):
    pool.watch().grow()
    deny(pool.ec2, f"autoscaling:{TERMINATE}")
    pool.wait().run_for(30)
    assert pool.counted() == []
    assert pool.entries() == []
    assert TERMINATE in cloudctl("status").words
    pool.ec2.faults.clear()
    assert pool.run_for(60, 60).terminations() == 1
