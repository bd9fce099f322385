"""Volumes and interfaces, and the limits that hold for each resource."""

import pytest

from tests.tagging.fleet import ALL_KINDS, GRACE, TEAM, config


@pytest.mark.ec2("moto")
def test_resources_that_need_the_same_change_share_a_call(start, fleet, ec2):
    parts = [part for each in fleet.many(4) for part in fleet.parts(each)]
    start(resources=ALL_KINDS)
    assert fleet.tagged(parts) == parts
    assert (len(parts), len(ec2.writes()), ec2.count()) == (12, 1, 4)


@pytest.mark.ec2("moto")
def test_attachments_that_outlive_the_instance_are_not_tagged(start, fleet, ec2):
    instance = fleet.one()
    own = [*fleet.parts(instance), ec2.attach_volume(instance), ec2.attach_interface(instance)]
    lasting = [ec2.attach_volume(instance, False), ec2.attach_interface(instance, False)]
    start(resources=ALL_KINDS).audit()
    assert fleet.tagged(own + lasting) == own


@pytest.mark.ec2("bare")
def test_the_primary_interface_is_tagged_whatever_its_flag_says(start, fleet):
    parts = fleet.parts(fleet.one())
    start(resources=["networkInterface"])
    assert fleet.tagged(parts) == parts[2:]


def test_the_audit_tags_an_interface_attached_later(start, fleet, ec2):
    instance = fleet.one()
    leader = start(resources=ALL_KINDS)
    interface = ec2.attach_interface(instance)
    leader.audit()
    assert fleet.tags(interface) == TEAM


@pytest.mark.parametrize(("leaving", "restart"), [(0, False), (1, False), (2, True)])
@pytest.mark.ec2("moto")
def test_a_kind_that_leaves_resources_loses_our_tags(leaving, restart, start, fleet, ec2):
    parts = fleet.parts(fleet.one())
    leader = start(resources=ALL_KINDS)
    gone = parts.pop(leaving)
    ec2.set_tags(gone, {"Name": "theirs"})
    kinds = [kind for kind in ALL_KINDS if kind != ALL_KINDS[leaving]]
    if restart:
        leader = start(resources=kinds)
        leader.clock.advance(60)
    else:
        leader.reload(config(resources=kinds))
    assert leader.audit_source.is_due()
    leader.audit()
    assert (ec2.tags(gone), fleet.tagged(parts)) == ({"Name": "theirs"}, parts)


def test_49_keys_and_the_marker_fit(start, fleet, ec2):
    instance = fleet.one()
    ec2.set_tags(instance, {"aws:autoscaling:groupName": "does not count"})
    for prefix in ("first", "second"):  # the second set fits only once the first has gone
        tags = {f"{prefix}-{number}": "v" for number in range(49)}
        start(tags=tags)
        assert fleet.tags(instance) == {**tags, "aws:autoscaling:groupName": "does not count"}


def test_the_limit_of_50_spoils_only_the_keys_that_do_not_fit(start, fleet, ec2):
    theirs = {f"theirs-{number}": "v" for number in range(48)}
    full, volume, _ = fleet.parts(fleet.one(tags=theirs))
    leader = start(tags={"a": "1", "b": "2"}, resources=["instance", "volume"])
    assert leader.run_for(GRACE, step=100).audit()
    assert (fleet.tags(full), fleet.tags(volume)) == ({**theirs, "a": "1"}, {"a": "1", "b": "2"})
    assert [call.error for call in ec2.writes()] == [None, None]
    ((reason, message),) = fleet.events(full)
    assert (reason, "'b'" in message, "50 tags" in message) == ("TagNotWritten", True, True)


def test_the_metadata_rule_spoils_only_that_key_on_that_instance(start, fleet, ec2):
    strict, volume, _ = fleet.parts(fleet.one(metadata_tags=True))
    plain, tags = fleet.one(), {**TEAM, "example.com/app": "web"}
    start(tags=tags, resources=["instance", "volume"]).audit()
    assert [fleet.tags(each) for each in (strict, volume, plain)] == [TEAM, tags, tags]
    assert [call.error for call in ec2.writes()] == [None, None]
    ((_, message),) = fleet.events(strict)
    assert "'example.com/app'" in message
    assert "metadata" in message


@pytest.mark.parametrize(("value", "rule"), [("x" * 257, "256"), ("a\nb", "control")], ids=["long", "lines"])
def test_a_bad_value_is_never_sent_and_makes_one_event(value, rule, start, fleet, ec2):
    parts = fleet.parts(fleet.one(annotations={"note": value}))
    start(fromAnnotations={"note": "Note"}, resources=ALL_KINDS).audit()
    assert (fleet.tagged(parts), len(ec2.writes())) == (parts, 1)
    ((_, message),) = fleet.events(parts[0])
    assert "'Note'" in message
    assert rule in message
