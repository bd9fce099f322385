"""Another tool, such as Terraform, removes the marker or resets a key."""

import pytest

from cloudctl.tags.recent_writes import LAG_LIMIT
from tests.tagging.fleet import TEAM, billing, config

MAPPED = {"fromLabels": {"app": "App"}}


def reasons(fleet, instance):
    return [reason for reason, _ in fleet.events(instance)]


def repairs(leader, key="team"):
    return leader.metric("cloudctl_tag_repairs_total", key=key)


@pytest.mark.parametrize("restart", [False, True])
def test_a_removed_marker_comes_back_so_the_tag_goes_with_its_label(restart, start, fleet, ec2):
    instance = fleet.one(labels={"app": "web"})
    leader = start(**MAPPED)
    leader = start(**MAPPED) if restart else leader
    before = ec2.tags(instance)
    ec2.remove_tags(instance, leader.marker_key)
    assert leader.audit()
    assert ec2.tags(instance) == before
    ((reason, message),) = fleet.events(instance)
    assert reason == "MarkerRemoved"
    assert "ignore_tags" in message
    fleet.label(instance, app=None)
    leader.settle()
    assert fleet.tags(instance) == TEAM


def test_the_label_goes_before_an_audit_has_seen_the_marker_go(start, fleet, ec2):
    instance = fleet.one(labels={"app": "web"})
    leader = start(**MAPPED)
    ec2.remove_tags(instance, leader.marker_key)
    fleet.label(instance, app=None)
    leader.settle()
    assert ec2.tags(instance) == {**TEAM, leader.marker_key: "v1:yosi0"}
    assert reasons(fleet, instance) == ["MarkerRemoved"]


def test_the_marker_comes_back_with_the_values_that_it_recorded(rig, fleet, ec2):
    instance = fleet.one()
    leader = rig(billing()).settle()
    before = ec2.tags(instance)
    ec2.remove_tags(instance, leader.marker_key)
    assert leader.audit()
    assert ec2.tags(instance) == before


def test_it_claims_no_key_that_was_not_ours_or_that_has_changed(start, fleet, ec2):
    instance = fleet.one(labels={"app": "web"}, tags=TEAM)
    leader = start(**MAPPED)
    ec2.remove_tags(instance, leader.marker_key)
    ec2.set_tags(instance, {"App": "theirs"})
    leader.reload(config(tags={}, removeAll=True))
    leader.settle()
    assert ec2.tags(instance) == {**TEAM, "App": "theirs"}


def test_a_marker_that_another_installation_adopted_stays_away(start, fleet, ec2):
    instance = fleet.one()
    old = start()
    start(top={"name": "new"}, adoptFrom=["cloudctl"])
    assert old.audit()
    assert old.marker_key not in ec2.tags(instance)
    assert "MarkerRemoved" not in reasons(fleet, instance)


def test_a_failed_write_does_not_lose_the_marker(start, fleet, ec2):
    instance = fleet.one()
    leader = start()
    ec2.remove_tags(instance, leader.marker_key)
    ec2.faults.fail("CreateTags", "UnauthorizedOperation")
    leader.audit()
    assert reasons(fleet, instance) == []
    ec2.faults.clear()
    leader.run_for(60, step=60)
    assert leader.marker_key in ec2.tags(instance)


def test_a_key_that_is_reset_twice_is_contested(start, fleet, ec2):
    instance = fleet.one()
    leader = start()
    ec2.set_tags(instance, {"team": "terraform"})
    assert leader.audit()
    assert repairs(leader) == 1
    assert reasons(fleet, instance) == []
    for _ in range(2):
        ec2.set_tags(instance, {"team": "terraform"})
        assert leader.audit()
    assert fleet.tags(instance) == TEAM
    assert repairs(leader) == 3
    ((reason, message),) = fleet.events(instance)
    assert reason == "TagContested"
    assert "'team'" in message
    assert "ignore_tags" in message


def test_a_tool_that_removes_every_tag_is_reported_again_each_hour(start, fleet, ec2):
    instance = fleet.one()
    leader = start()
    for seconds in (LAG_LIMIT, 600, 3600):
        leader.clock.advance(seconds)
        ec2.remove_tags(instance, "team", leader.marker_key)
        assert leader.audit()
    assert sorted(reasons(fleet, instance)) == ["MarkerRemoved"] * 2 + ["TagContested"] * 2


def test_our_own_changes_are_no_repairs(start, fleet):
    instance = fleet.one(labels={"app": "a"}, tags={"App": "template"})
    leader = start(**MAPPED)
    for value in ("b", None, "a", "b"):
        fleet.label(instance, app=value)
        leader.run_for(60, step=60)
    assert fleet.tags(instance)["App"] == "b"
    assert repairs(leader, "App") == 0
    assert reasons(fleet, instance) == []


def test_a_read_from_before_the_first_write_is_no_edit(start, fleet, ec2):
    instance = fleet.one()
    leader = start()
    ec2.remove_tags(instance, "team", leader.marker_key)  # which is what a lagging read shows
    assert leader.audit()
    assert repairs(leader) == 0
    assert reasons(fleet, instance) == []


def test_the_audit_forgets_the_resources_that_have_gone(start, fleet, cluster):
    kept, gone = fleet.many(2)
    leader = start()
    cluster.delete_node(gone)
    assert leader.audit()
    reader = leader.loops["tagging"].driver.controller.reader
    assert list(reader._engine.history([kept, gone], leader.live.snapshot()).known) == [kept]
