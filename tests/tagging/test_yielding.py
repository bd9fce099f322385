"""A default, or `overwrite: false`, only fills a gap or replaces a value of ours."""

import pytest

from cloudctl.tags import marker
from cloudctl.tags.resource_plan import Resource, plan_resource
from tests.tagging.fleet import billing

OWN = "cloudctl:cloudctl:0123456789ab"
LISTS = marker.encode(["C"])
RECORDS_OLD = marker.encode(["C"], [("C", "old")])
RECORDS_NEW = marker.encode(["C"], [("C", "new")])

# The tags, what the leader last saw, and the tags afterwards. The default is "new".
PLANS = {
    "a gap": ({}, {}, {"C": "new", OWN: RECORDS_NEW}),
    "an empty value is a gap": ({"C": " "}, {}, {"C": "new", OWN: RECORDS_NEW}),
    "another's value": ({"C": "theirs"}, {}, {"C": "theirs"}),
    "another's, and the same": ({"C": "new"}, {}, {"C": "new"}),
    "our earlier default": ({"C": "old", OWN: RECORDS_OLD}, {}, {"C": "new", OWN: RECORDS_NEW}),
    "our default, corrected": ({"C": "theirs", OWN: RECORDS_OLD}, {}, {"C": "theirs"}),
    "our default, removed": ({OWN: RECORDS_OLD}, {}, {"C": "new", OWN: RECORDS_NEW}),
    "ours by the key alone": ({"C": "old", OWN: LISTS}, {}, {"C": "new", OWN: RECORDS_NEW}),
    "the same, as we saw it": ({"C": "old", OWN: LISTS}, {"C": "old"}, {"C": "new", OWN: RECORDS_NEW}),
    "the same, changed since": ({"C": "theirs", OWN: LISTS}, {"C": "old"}, {"C": "theirs"}),
    "a marker of 0.2.0 is not rewritten": ({"C": "new", OWN: LISTS}, {}, {"C": "new", OWN: LISTS}),
}


def after(plan):
    tags = {**plan.tags_after(), OWN: plan.marker_after(plan.write)}
    return {key: value for key, value in tags.items() if value is not None}


@pytest.mark.parametrize(("tags", "known", "expected"), PLANS.values(), ids=PLANS)
def test_plans(tags, known, expected):
    plan = plan_resource(Resource("i-1", "instance", tags), {"C": "new"}, OWN, yielding={"C"}, known=known)
    assert after(plan) == expected
    assert plan.changes == (tags != expected)


def test_a_correction_made_while_the_key_is_disputed_is_not_taken_for_ours():
    resource = Resource("i-1", "instance", {"C": "theirs", OWN: LISTS})
    known = plan_resource(resource, {}, OWN, disputed={"C"}, known={"C": "old"}).own_tags_after()
    plan = plan_resource(resource, {"C": "new"}, OWN, yielding={"C"}, known=known)
    assert after(plan) == {"C": "theirs"}


def test_a_real_value_replaces_any_and_is_not_recorded():
    resource = Resource("i-1", "instance", {"C": "theirs", OWN: RECORDS_OLD})
    assert after(plan_resource(resource, {"C": "real"}, OWN)) == {"C": "real", OWN: LISTS}


def test_a_corrected_default_is_not_removed_with_its_rule():
    resource = Resource("i-1", "instance", {"C": "theirs", OWN: RECORDS_OLD})
    assert after(plan_resource(resource, {}, OWN)) == {"C": "theirs"}


def test_a_marker_that_records_a_value_is_pinned_and_still_lists_its_key():
    assert marker.encode(["team"], [("team", "shared")]) == "v1:gU85DiuPjRyosi0"
    assert marker.decode(RECORDS_OLD) > marker.decode(LISTS)


@pytest.mark.parametrize("count", [16, 17, 49])
def test_values_are_recorded_only_while_the_marker_has_room(count):
    wanted = {f"k{n}": "v" for n in range(count)}
    tags = after(plan_resource(Resource("i-1", "instance", {}), wanted, OWN, yielding=wanted))
    assert len(tags[OWN]) <= 256
    assert all(marker.claims(marker.decode(tags[OWN]), key, "v") for key in wanted)
    assert not plan_resource(Resource("i-1", "instance", tags), wanted, OWN, yielding=wanted).changes


@pytest.mark.parametrize("restart", [False, True])
def test_a_default_replaces_our_value_once_the_label_goes(restart, rig, fleet):
    instance = fleet.one(labels={"team": "payments"})
    leader = rig(billing()).settle()
    fleet.label(instance, team=None)
    (rig(billing()) if restart else leader).settle()
    assert fleet.tags(instance) == {"CostCenter": "9999"}


def test_a_new_default_replaces_the_old_one_across_a_restart(rig, fleet):
    instance = fleet.one()
    rig(billing()).settle()
    rig(billing(default="8888")).settle()
    assert fleet.tags(instance) == {"CostCenter": "8888"}


@pytest.mark.parametrize("restart", [False, True])
def test_a_default_that_someone_corrects_stays_corrected(restart, rig, fleet, ec2):
    instance = fleet.one()
    leader = rig(billing()).settle()
    ec2.set_tags(instance, {"CostCenter": "0077"})
    leader = rig(billing()) if restart else leader
    assert leader.audit()
    assert ec2.tags(instance) == {"CostCenter": "0077"}
    assert leader.metric("cloudctl_resources_missing_tags", kind="instance") == 0
    fleet.label(instance, team="payments")
    leader.settle()
    assert fleet.tags(instance) == {"CostCenter": "0041"}


def test_a_default_that_0_2_0_wrote_stays_corrected_too(rig, fleet, ec2):
    leader = rig(billing())
    instance = fleet.one(tags={"CostCenter": "9999", leader.marker_key: marker.encode(["CostCenter"])})
    leader.settle()
    assert ec2.writes() == []
    ec2.set_tags(instance, {"CostCenter": "0077"})
    assert leader.audit()
    assert ec2.tags(instance) == {"CostCenter": "0077"}


def test_a_static_tag_is_a_default_where_a_mapping_sets_its_key(start, fleet):
    instance = fleet.one(tags={"team": "template"})
    start(fromLabels={"team": "team"})
    assert fleet.tags(instance) == {"team": "template"}


def test_overwrite_false_fills_gaps_and_follows_the_label_only_there(rig, fleet):
    theirs = fleet.one(labels={"team": "payments"}, tags={"CostCenter": "0077"})
    ours = fleet.one(labels={"team": "payments"})
    rig(billing(overwrite=False)).settle()
    for each in (theirs, ours):
        fleet.label(each, team="search")
    leader = rig(billing(overwrite=False)).settle()
    assert fleet.tags(theirs) == {"CostCenter": "0077"}
    assert fleet.tags(ours) == {"CostCenter": "0042"}
    assert "stays '0077'" in leader.preview("tagging")[theirs].reason
