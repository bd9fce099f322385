"""Nodes whose instance EC2 does not show, and the guards that keep them."""

from itertools import count

import pytest

from cloudctl.model.errors import Unavailable
from cloudctl.sandbox.ec2.calls import DropCall
from tests.lifecycle.support import GRACE, complaints, held, names, once, reasons


@pytest.mark.ec2("moto")
def test_a_young_node_is_taken_to_exist_until_it_turns_old(start, witness, add, cluster, ec2, logs):
    instance = add("a", None)
    rig = start(old=False).run_for(120, step=30)
    assert (names(cluster), cluster.events(), complaints(logs), held(rig)) == ({"a"}, [], [], {})
    assert [call.resource_ids for call in ec2.calls if not call.is_sts] == [(instance,)] * 5

    rig.run_for(GRACE, step=GRACE)
    assert names(cluster) == {"a"}, "time in the grace period is no part of confirmPeriod"
    rig.run_for(30, step=15)
    assert names(cluster) == set()


@pytest.mark.parametrize("ready", ["Unknown", None])
@pytest.mark.ec2("moto")
def test_an_old_silent_node_is_deleted_after_the_confirm_period(start, witness, add, cluster, ready):
    instance = add("a", None, ready)
    rig = start().run_for(25)
    assert names(cluster) == {"a"}
    rig.run_for(5)
    assert names(cluster) == set()
    assert rig.metric("cloudctl_nodes_deleted_total", evidence="not_found") == 1
    (event,) = cluster.events()
    assert (event["reason"], event["message"]) == (
        "DeletingNode",
        f"{instance}: the Node's kubelet is silent, and EC2 has not known its instance "
        "throughout 30s; deleted the Node",
    )


@pytest.mark.ec2("moto")
def test_a_reporting_kubelet_holds_the_deletion_until_it_falls_silent(start, witness, add, cluster):
    add("a", None, "False")
    rig = start().run_for(60, step=15)
    assert (names(cluster), held(rig)) == ({"a"}, {"kubelet_reporting": 1})
    cluster.set_ready("a", "Unknown")
    rig.run_for(25, step=12.5)
    assert (names(cluster), held(rig)) == ({"a"}, {})
    rig.run_for(5)
    assert names(cluster) == set()


def test_control_plane_nodes_are_held_with_one_event_even_across_a_restart(start, witness, add, cluster):
    for role in ("control-plane", "etcd"):
        add(role, None, labels={f"node-role.kubernetes.io/{role}": ""})
    for _ in range(2):
        rig = start().run_for(60, step=15)
        assert (names(cluster), held(rig)) == ({"control-plane", "etcd"}, {"control_plane": 2})
    assert [(each["reason"], each["type"]) for each in cluster.events()] == [
        ("NodeDeletionHeld", "Warning")
    ] * 2

    cluster.delete_node("etcd")
    assert held(rig.settle()) == {"control_plane": 1}
    rig.term.stop()
    assert held(rig) == {}


def test_the_wrong_account_holds_deletions_and_they_resume(start, witness, add, cluster, ec2, logs):
    add("alive")
    add("gone", None)
    rig = start(maxMissingDeletions="100%")
    ec2.faults.wrong_account = True
    other_account = rig.given.aws.identity().account
    rig.run_for(90, step=15)
    assert (names(cluster), held(rig)) == ({"alive", "gone"}, {"wrong_account": 2})
    (line,) = complaints(logs)
    assert f"account {other_account} and region {ec2.region}" in line["reason"]

    ec2.faults.wrong_account = False
    rig.run_for(30)
    assert (names(cluster), held(rig)) == ({"alive", "gone"}, {}), "confirmPeriod starts anew"
    rig.run_for(5)
    assert names(cluster) == {"alive"}


@pytest.mark.parametrize("with_witness", [True, False])
@pytest.mark.parametrize("starts_wrong", [True, False])
def test_an_account_that_changes_between_any_two_calls_deletes_no_live_node(
    start, add, cluster, ec2, with_witness, starts_wrong
):
    add("alive")
    if with_witness:
        add("witness", ready="True")
    rig = start({"aws": {"accountId": ec2.account_id}}, confirmPeriod="0s")
    for switch_at in (1, 2, 3):
        calls = count()

        def switch(_, calls=calls, switch_at=switch_at):
            ec2.faults.wrong_account = starts_wrong == (next(calls) < switch_at)

        ec2.faults.before_call = switch
        rig.run_for(10)
        assert names(cluster) == {"alive"}


def test_with_no_ready_node_it_takes_the_account_id_and_a_zone(start, add, cluster, ec2):
    add("zoned", None)
    cluster.add_node("bare", ec2.unknown_instance_id(), ready="Unknown")
    assert held(start().run_for(60, step=15)) == {"no_ready_nodes": 2}

    rig = start({"aws": {"accountId": ec2.account_id}}, maxMissingDeletions="100%")
    ec2.faults.wrong_account = True
    assert held(rig.run_for(60, step=15)) == {"no_ready_nodes": 2}
    ec2.faults.wrong_account = False
    rig.run_for(60, step=15)
    assert (names(cluster), held(rig)) == ({"bare"}, {"no_ready_nodes": 1})


def drop(call):
    raise DropCall


INTERRUPTIONS = {
    "an error": lambda faults, *_: faults.fail("*", "InternalError"),
    "a throttle": lambda faults, *_: faults.throttle(),
    "a denial": lambda faults, *_: faults.fail("*", "UnauthorizedOperation"),
    "a malformed ID": lambda faults, a, _: faults.fail("*", "InvalidInstanceID.Malformed", resources=a),
    "no answer": lambda faults, *_: setattr(faults, "before_call", drop),
    "an empty answer, for the witnesses too": lambda faults, *_: setattr(faults, "empty_answers", True),
    "a 400 that we do not list": lambda faults, *_: faults.fail("*", "SomethingNew"),
    "a sighting": lambda faults, a, _: faults.reveal(a),
    "an error for the witnesses": lambda faults, _, witness: faults.fail(
        "*", "Unavailable", resources=witness
    ),
}


@pytest.mark.parametrize("interruption", INTERRUPTIONS)
def test_any_other_answer_starts_the_confirm_period_again(start, witness, add, cluster, ec2, interruption):
    instance = add("a")
    ec2.faults.hide(instance)
    rig = start().run_for(25)
    ec2.faults.clear()
    if "witnesses" in interruption:
        ec2.faults.hide(instance)
    INTERRUPTIONS[interruption](ec2.faults, instance, witness)
    rig.run_for(5)  # one check, which is too short a gap to be a break by itself

    ec2.faults.clear()
    ec2.faults.hide(instance)
    rig.run_for(30)  # the first NotFound comes after 5 s
    assert names(cluster) == {"a"}
    rig.run_for(10)
    assert names(cluster) == set()


def test_a_replaced_node_inherits_no_confirm_period(start, witness, add, cluster):
    add("a", None)
    rig = start({"nodeEventualConsistencyGracePeriod": "1s"}).run_for(25, step=12.5)
    cluster.delete_node("a")
    add("a", None)
    rig.run_for(25)
    assert names(cluster) == {"a"}


@pytest.mark.ec2("moto")
def test_missing_instances_are_told_from_live_ones_when_ec2_names_one_at_a_time(
    start, witness, add, cluster, ec2
):
    for number in range(4):
        add(f"alive-{number}")
        add(f"gone-{number}", None)
    ec2.faults.name_all_offenders = False
    start(maxMissingDeletions="100%").run_for(30, step=15)
    assert names(cluster) == {f"alive-{number}" for number in range(4)}


@pytest.mark.parametrize("blind_spell", ["one error", "a slow answer", "a pause"])
def test_two_short_lies_with_a_blind_spell_between_them_confirm_nothing(
    start, witness, add, cluster, ec2, blind_spell
):
    ec2.faults.hide(add("a"))
    rig = start().run_for(15)
    if blind_spell == "one error":
        ec2.faults.fail("DescribeInstances", "InternalError", times=1)
    elif blind_spell == "a pause":
        rig.clock.advance(16)
    else:

        def answer_late(call):
            ec2.faults.before_call = None
            rig.clock.advance(11)

        ec2.faults.before_call = answer_late
    rig.run_for(25)
    assert names(cluster) == {"a"}
    rig.run_for(30)
    assert names(cluster) == set()


def test_many_held_nodes_do_not_keep_a_dead_one_from_being_confirmed(start, witness, add, cluster, ec2):
    for number in range(30):
        cluster.add_node(f"held-{number}", f"aws:///us-east-1a/i-{number:017x}", ready="False")
    add("z-dead", None)
    ec2.faults.name_all_offenders = False
    start().run_for(30, step=15)
    assert cluster.node("z-dead") is None


@pytest.mark.parametrize(("limit", "per_window"), [("25%", 2), (3, 3), (0, 0)])
def test_the_cap_holds_for_ten_minutes(start, witness, add, cluster, limit, per_window):
    for number in range(7):
        add(f"n{number}", None)
    rig = start(maxMissingDeletions=limit).run_for(30, step=15)
    rig.run_for(595, step=30)
    assert len(names(cluster)) == 7 - per_window
    assert held(rig) == {"cap": 7 - per_window}
    assert reasons(cluster) == ["DeletingNode"] * per_window + ["NodeDeletionHeld"] * (7 - per_window)
    rig.run_for(5)
    assert len(names(cluster)) == 7 - 2 * per_window


def test_a_delete_that_fails_its_precondition_does_not_use_the_cap(start, witness, add, cluster):
    add("a", None)
    add("b", None)
    start(gate=once(lambda: cluster.set_ready("a", "False")), maxMissingDeletions=1).run_for(60, step=15)
    assert names(cluster) == {"a"}


def test_a_delete_whose_answer_was_lost_stays_counted(start, witness, add, cluster):
    def lands_unanswered():
        cluster.delete_node("a")
        raise Unavailable("timed out")

    add("a", None)
    add("b", None)
    rig = start(gate=once(lands_unanswered), maxMissingDeletions=1, confirmPeriod="0s")
    for _ in range(4):  # the cache still holds the Node, so the delete is sent again
        rig.work()
        rig.clock.advance(5)
    assert (names(cluster), held(rig.settle())) == ({"b"}, {"cap": 1})


def test_a_delete_that_never_arrived_is_tried_again_within_the_cap(start, witness, add, cluster):
    def lost():
        raise Unavailable("timed out")

    add("a", None)
    add("b", None)
    start(gate=once(lost), maxMissingDeletions=1, confirmPeriod="0s").run_for(15)
    assert names(cluster) == {"b"}


def test_a_delete_that_was_counted_long_ago_is_counted_again(rig, cluster, ec2, monkeypatch):
    cluster.add_node("ready", ec2.provider_id(*ec2.launch()))
    for name in "ab":
        cluster.add_node(name, ec2.provider_id(ec2.unknown_instance_id()), ready="Unknown")
    lifecycle = {"maxMissingDeletions": 1, "confirmPeriod": "0s"}
    leader = rig({"tagging": {"enabled": False}, "lifecycle": lifecycle})
    failures, send = [Unavailable("timed out")], leader.given.transport.send

    def send_or_time_out(method, *arguments, **options):
        if method == "DELETE" and failures:
            raise failures.pop()
        return send(method, *arguments, **options)

    monkeypatch.setattr(leader.given.transport, "send", send_or_time_out)
    leader.clock.advance(3600)
    leader.work()
    assert failures == []
    ec2.faults.fail("DescribeInstances", "RequestLimitExceeded")
    leader.run_for(660, step=60)
    ec2.faults.clear()
    leader.run_for(90, step=30)
    assert [each["metadata"]["name"] for each in cluster.nodes()] == ["b", "ready"]
