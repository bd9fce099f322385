"""No Node can hold up another."""

import threading
from functools import partial

import pytest

from cloudctl.controllers.tagging import controller
from cloudctl.model.node import Node
from cloudctl.sandbox.daemon_process import wait_for
from tests.support.preludes import PATIENT_CALLS, SHORT_SHUTDOWN
from tests.tagging.fleet import ALL_KINDS, TEAM, config, work_off

OWN = {"tags": {}, "fromLabels": {"own": "own"}}


def cache_with_own_values(leader, ec2, count):
    instances = ec2.launch(count)
    for each in instances:
        leader.nodes.put(Node(each, each, labels={"own": each}, provider_id=ec2.provider_id(each)))
    leader.queue_all("tagging")
    return instances


def test_a_node_that_joins_behind_a_backlog_of_values_waits_for_none_of_its_writes(daemon, fleet, ec2):
    instances = fleet.many(100)
    process = daemon(config({"aws": {"tagWriteBurst": 1}}, **OWN), prelude=PATIENT_CALLS)
    process.wait_for_log("synced")
    # EC2 keeps back its answers to the backlog's writes, so the backlog stands while new Nodes join.
    answer = threading.Event()
    ec2.faults.before_call = lambda call: call.tags.get("own") in instances and answer.wait(200)
    try:
        for each in instances:
            fleet.label(each, own=each)
        wait_for(ec2.writes, "the backlog's first write")
        for _ in range(3):
            new = fleet.one(labels={"own": "new"})
            wait_for(partial(fleet.tags, new), "the new Node's tags")
        assert [each for each in instances if fleet.tags(each)] == []
    finally:
        answer.set()


def test_a_batch_is_bounded_by_calls_and_the_rest_follows_with_no_backoff(rig, fleet, ec2, logs):
    leader = rig(config(**OWN))
    instances = cache_with_own_values(leader, ec2, 60)
    leader.work()
    assert len(ec2.writes()) == 25
    work_off(leader)
    assert [fleet.tags(each) for each in instances] == [{"own": each} for each in instances]
    assert (len(ec2.writes()), leader.metric("workqueue_retries_total", name="tagging")) == (60, 0)


def test_a_search_among_many_refused_resources_is_bounded_too_and_gets_through(rig, fleet, ec2):
    leader, instances = rig(config()), ec2.launch(120)
    fleet.cache(leader, instances)
    leader.queue_all("tagging")
    ec2.faults.fail("CreateTags", "UnauthorizedOperation", resources=instances[1::2])
    leader.work()
    assert len(ec2.writes()) == 25
    for _ in range(30):
        work_off(leader)
        leader.clock.advance(300)
    assert fleet.tagged(instances) == instances[::2]


def test_a_refused_key_among_own_values_does_not_stall_a_bounded_batch(rig, fleet, ec2):
    leader = rig(config(**OWN | {"tags": {"bad": "1"}}))
    instances = cache_with_own_values(leader, ec2, 60)
    ec2.faults.fail("CreateTags", "TagPolicyViolation", tag_key="bad")
    work_off(leader)
    assert [fleet.tags(each) for each in instances] == [{"own": each} for each in instances]


def test_first_tags_go_ahead_of_changes_also_after_a_requeue(start, fleet, ec2):
    changed = fleet.one(labels={"own": "1"})
    leader = start(**OWN)
    new = fleet.one(labels={"own": "new"})
    ec2.faults.hide(new)
    leader.settle()
    ec2.faults.reveal(new)
    fleet.label(changed, own="2")
    leader.sync()
    leader.clock.advance(1)
    leader.work()
    assert (fleet.tags(new), fleet.tags(changed)) == ({"own": "new"}, {"own": "1"})


@pytest.mark.parametrize(
    ("kinds", "values"),
    [
        pytest.param(["instance"], [str(number) for number in range(7)], id="new values"),
        pytest.param(ALL_KINDS, ["a", None, "b", None, None], id="on every kind, and coming and going"),
    ],
)
def test_a_label_that_keeps_changing_costs_20_calls_in_20_s_at_most(start, fleet, ec2, kinds, values):
    instance, other = fleet.many(2)
    leader = start(fromLabels={"own": "own"}, resources=kinds)
    leader.clock.advance(60)
    ec2.clear_calls()
    for turn in range(100):
        fleet.label(instance, own=values[turn % len(values)])
        leader.settle().clock.advance(0.2)
    assert ec2.count() <= 20

    fleet.label(instance, own="last")
    fleet.label(other, own="now")
    leader.settle()
    assert fleet.tags(other)["own"] == "now"
    leader.run_for(12, step=12)
    assert fleet.tags(instance)["own"] == "last"


def test_sigterm_in_a_long_batch_leaves_every_write_logged(daemon, fleet, ec2):
    for instance in ec2.launch(20):
        fleet.join(instance, labels={"own": instance})
    slow = {"tagWritesPerSecond": 0.1, "tagWriteBurst": 3}
    process = daemon(config({"aws": slow}, **OWN), prelude=SHORT_SHUTDOWN)
    wait_for(lambda: len(process.logs("tagged")) >= 3, "the first writes to be logged")
    assert process.terminate() == 0
    written = [each for call in ec2.writes() for each in call.resource_ids]
    assert len(written) < 20
    assert [entry["resource"] for entry in process.logs("tagged")] == written


def test_an_instance_that_makes_the_code_raise_costs_no_other_its_tags(rig, fleet, ec2, logs, monkeypatch):
    poison, *others = fleet.many(12)
    real = controller.plan
    monkeypatch.setattr(
        controller,
        "plan",
        lambda intent, *rest: 1 / 0 if intent.instance_id == poison else real(intent, *rest),
    )
    leader = rig(config()).settle()
    assert fleet.tagged([poison, *others]) == others
    ec2.remove_tags(others[0], "team")
    assert not leader.audit()
    assert fleet.tags(others[0]) == TEAM
    assert {tuple(entry["keys"]) for entry in logs if entry.pop("exc_info", None)} == {(poison,)}
