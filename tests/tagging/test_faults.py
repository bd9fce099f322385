"""Throttles, denials, outages, refusals and lag."""

import pytest

from tests.tagging.fleet import ALL_KINDS, GRACE, TEAM, config, dropped

DENIED = "UnauthorizedOperation"
INVALID = "InvalidParameterValue"


@pytest.mark.parametrize("action", ["DescribeInstances", "CreateTags"])
def test_a_throttled_batch_backs_off_whole_and_is_never_forgotten(action, start, fleet, ec2):
    instances = fleet.many(2) + fleet.many(2, zone="us-east-1b")
    ec2.faults.throttle(action)
    leader = start().run_for(4 * GRACE, step=GRACE)
    assert {len(call.resource_ids) for call in ec2.calls if call.action == action} == {4}
    assert dropped(leader) == 0
    ec2.faults.clear()
    leader.run_for(GRACE, step=GRACE)
    assert fleet.tagged(instances) == instances


@pytest.mark.parametrize("denied", [slice(0, 1), slice(5, 6), slice(0, 7)], ids=["first", "one", "most"])
def test_resources_that_iam_allows_are_tagged(denied, start, fleet, ec2):
    instances = sorted(fleet.many(9))
    ec2.faults.fail("CreateTags", DENIED, resources=instances[denied])
    start().run_for(4, step=2)
    assert fleet.tagged(instances) == [each for each in instances if each not in instances[denied]]


def test_a_role_denied_everything_costs_few_calls_and_backs_off(start, fleet, ec2):
    instances = fleet.many(40)
    ec2.faults.fail("CreateTags", DENIED)
    leader = start()
    assert ec2.count("CreateTags") <= 6
    leader.run_for(60, step=2)
    assert ec2.count("DescribeInstances") <= 7
    assert ec2.count("CreateTags") <= 6 * 7
    ec2.faults.clear()
    leader.run_for(GRACE, step=GRACE)
    assert fleet.tagged(instances) == instances


@pytest.mark.parametrize("action", ["DescribeVolumes", "CreateTags"])
def test_a_denied_kind_costs_only_that_kind(action, start, fleet, ec2):
    instance, volume, interface = fleet.parts(fleet.one())
    ec2.faults.fail(action, DENIED, resources=[volume] if action == "CreateTags" else None)
    start(resources=ALL_KINDS)
    assert fleet.tagged([instance, volume, interface]) == [instance, interface]


def test_a_role_that_may_not_delete_still_writes_and_keeps_its_claim(start, fleet, ec2, logs):
    instance = fleet.one()
    leader = start()
    ec2.faults.fail("DeleteTags", DENIED)
    ec2.faults.fail("CreateTags", INVALID, tag_key="bad")
    leader.reload(config(tags={"bad": "1", "good": "1"}))
    leader.settle()
    assert fleet.tags(instance) == {**TEAM, "good": "1"}
    assert [entry["set"] for entry in logs if entry["event"] == "tagged"] == [TEAM, {"good": "1"}]
    ec2.faults.clear()
    leader.run_for(5)
    assert fleet.tags(instance) == {"good": "1"}


@pytest.mark.parametrize("action", ["*", "CreateTags"])
@pytest.mark.parametrize("zone_down", ["a", "c"])
def test_a_zone_outage_costs_only_that_zone(action, zone_down, start, fleet, ec2):
    zones = {letter: fleet.many(2, zone=f"us-east-1{letter}") for letter in "abc"}
    down = zones.pop(zone_down)
    healthy = [each for zone in zones.values() for each in zone]
    ec2.faults.fail(action, "Unavailable", resources=down)
    leader = start(resources=["instance", "volume"])
    assert fleet.tagged(down + healthy) == healthy
    assert all(fleet.tags(fleet.parts(each)[1]) == TEAM for each in healthy)
    ec2.faults.clear()
    leader.run_for(5)
    assert (fleet.tagged(down), dropped(leader)) == (down, 0)


def test_writes_keep_to_the_rate(rig, fleet, ec2):
    instances = [fleet.one(labels={"team": f"t{number}"}) for number in range(15)]
    leader = rig(config({"aws": {"tagWritesPerSecond": 2, "tagWriteBurst": 3}}, fromLabels={"team": "team"}))
    times = []
    ec2.faults.before_call = lambda call: (
        call.action == "CreateTags" and times.append(leader.clock.monotonic())
    )
    leader.settle()
    assert times == pytest.approx([0, 0, 0] + [0.5 * number for number in range(1, 13)])
    assert all(map(fleet.tags, instances))


def test_a_tag_that_ec2_refuses_is_tried_once_an_audit(start, fleet, ec2):
    picky, other = fleet.many(2)
    ec2.faults.fail("CreateTags", INVALID, resources=[picky], tag_key="odd")
    leader = start(tags={**TEAM, "odd": "1"})
    assert (fleet.tags(picky), fleet.tags(other)) == (TEAM, {**TEAM, "odd": "1"})
    ec2.clear_calls()
    leader.queue_all("tagging")
    leader.run_for(GRACE, step=100)
    assert ec2.writes() == []
    leader.audit()
    assert len(ec2.writes()) == 1
    ((reason, message),) = fleet.events(picky)
    assert (reason, "'odd'" in message, INVALID in message) == ("TagNotWritten", True, True)
    assert fleet.events(other) == []


def test_a_refused_key_does_not_keep_a_removed_one_claimed(start, fleet, ec2):
    instance = fleet.one()
    leader = start()
    ec2.faults.fail("CreateTags", INVALID, tag_key="odd")
    leader.reload(config(tags={"odd": "1"}))
    leader.settle()
    ec2.set_tags(instance, {"team": "theirs"})
    leader.audit()
    assert ec2.tags(instance) == {"team": "theirs"}


def test_a_refused_tag_is_tried_again_even_while_audits_fail(start, fleet, ec2):
    instance = fleet.one()
    ec2.faults.fail("DescribeTags", DENIED)
    leader = start(tags={})
    leader.reload(config())
    ec2.faults.fail("CreateTags", INVALID, times=1)
    assert not leader.audit()
    assert not leader.audit()
    assert fleet.tags(instance) == {}
    leader.clock.advance(600)
    assert not leader.audit()
    assert fleet.tags(instance) == TEAM


@pytest.mark.parametrize("answer_is_lost", [False, True])
def test_a_lagging_read_does_not_make_the_marker_forget(answer_is_lost, start, fleet, ec2):
    instance = fleet.one(labels={"a": "1"})
    ec2.faults.read_lag = 3600
    if answer_is_lost:
        ec2.faults.fail("CreateTags", "InternalError", times=3, after_write=True)
    leader = start(tags={}, fromLabels={"a": "a", "b": "b"})
    fleet.label(instance, a=None, b="2")
    leader.run_for(3, step=1)
    ec2.faults.read_lag = 0
    leader.run_for(3, step=1)
    assert fleet.tags(instance) == {"b": "2"}


def test_a_lagging_read_does_not_hide_a_removal_whose_next_call_failed(start, fleet, ec2):
    instance = fleet.one(labels={"a": "1"})
    leader = start(fromLabels={"a": "a"})
    ec2.faults.read_lag = 3600
    ec2.faults.throttle("CreateTags", times=3)
    fleet.label(instance, a=None)
    leader.settle()
    fleet.label(instance, a="1")
    leader.settle()
    ec2.faults.read_lag = 0
    leader.run_for(35)
    assert fleet.tags(instance) == {**TEAM, "a": "1"}


@pytest.mark.parametrize("then", ["RequestLimitExceeded", DENIED])
def test_a_write_that_landed_behind_a_500_is_remembered_whatever_its_retries_get(then, start, fleet, ec2):
    instance = fleet.one(labels={"a": "1"})
    ec2.faults.read_lag = 3600
    ec2.faults.fail("CreateTags", "InternalError", times=1, after_write=True)
    ec2.faults.fail("CreateTags", then, times=2 if then != DENIED else 1)
    leader = start(tags={}, fromLabels={"a": "a", "b": "b"})
    fleet.label(instance, a=None, b="2")
    leader.settle()
    ec2.faults.read_lag = 0
    leader.run_for(3, step=1)
    assert fleet.tags(instance) == {"b": "2"}


@pytest.mark.parametrize("action", ["DescribeInstances", "DescribeVolumes", "CreateTags"])
def test_an_unlisted_400_for_one_of_ten_fails_one(action, start, fleet, ec2):
    instances = fleet.many(10)
    volumes = [fleet.parts(each)[1] for each in instances]
    ec2.faults.fail(action, "SomethingNew", resources=[instances[4], volumes[4]])
    leader = start(resources=["volume"])
    assert fleet.tagged(volumes) == volumes[:4] + volumes[5:]
    ec2.faults.clear()
    leader.run_for(5)
    assert fleet.tagged(volumes) == volumes


def test_a_dead_zone_does_not_hide_the_volumes_of_another(start, fleet, ec2):
    healthy, down = fleet.one(), fleet.one(zone="us-east-1c")
    ec2.faults.fail("DescribeVolumes", "Unavailable", resources=down)
    start(resources=["volume"])
    assert [fleet.tags(fleet.parts(each)[1]) for each in (healthy, down)] == [TEAM, {}]
