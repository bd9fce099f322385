"""What cloudctl claims, what it removes and what it leaves to others."""

import boto3
import pytest

from cloudctl.controllers.tagging.memory import TaggingMemory
from cloudctl.daemon import connections
from cloudctl.model.errors import WriteRefused
from cloudctl.tags import marker
from tests.support.rig import as_config
from tests.tagging.fleet import ALL_KINDS, GRACE, TEAM, config

THEIRS = {"Name": "worker"}


def test_the_marker_format_is_pinned():
    assert marker.marker_key("cloudctl", "0123456789ab") == "cloudctl:cloudctl:0123456789ab"
    assert marker.encode(["team"]) == "v1:yosi0"
    assert (
        marker.encode(["team", "Team", "équipe"])
        == marker.encode(["équipe", "Team", "team"])
        == "v1:WYUDnjK-CHyosi0"
    )
    assert marker.decode("v1:yosi0abc_-") == {"yosi0", "abc_-"}
    assert marker.encode([]) is None


@pytest.mark.parametrize("value", ["", "team", "v2:abcde", "v1:abcd", "v1:abcd!", "v1:abcde\n"])
def test_other_marker_values_are_unreadable(value):
    assert marker.decode(value) is None


def test_right_tags_cause_no_write_and_are_not_claimed(start, fleet, ec2):
    instance = fleet.one(tags=TEAM)
    assert start().audit()
    assert ec2.writes() == []
    start(tags={"other": "1"}).audit()
    assert fleet.tags(instance) == {**TEAM, "other": "1"}


def test_another_value_is_overwritten_claimed_and_logged(start, fleet, ec2, logs):
    instance = fleet.one(tags={"team": "old", **THEIRS})
    leader = start()
    assert ec2.tags(instance) == {**TEAM, **THEIRS, leader.marker_key: "v1:yosi0"}
    assert [entry["replaced"] for entry in logs if entry["event"] == "tagged"] == [{"team": "old"}]
    start().audit()
    assert len(ec2.writes()) == 1


@pytest.mark.parametrize("restart", [False, True])
def test_a_key_that_leaves_the_config_or_the_node_is_removed(restart, start, fleet):
    instance = fleet.one(labels={"app": "web"}, tags=THEIRS)
    leader = start(tags={**TEAM, "env": "prod"}, fromLabels={"app": "App"})
    assert fleet.tags(instance) == {**THEIRS, **TEAM, "env": "prod", "App": "web"}
    fleet.label(instance, app=None)
    if restart:
        start(fromLabels={"app": "App"})
    else:
        leader.reload(config(fromLabels={"app": "App"}))
        leader.settle()
    assert fleet.tags(instance) == {**THEIRS, **TEAM}


def test_a_launch_templates_tag_stays_when_no_label_maps_to_it(start, fleet, ec2):
    instance = fleet.one(tags={"Team": "template"})
    start(fromLabels={"team": "Team"}).audit()
    assert fleet.tags(instance) == {**TEAM, "Team": "template"}


def test_an_empty_config_removes_nothing_without_remove_all(start, fleet, cluster, ec2):
    kept, orphan = fleet.many(2, tags=THEIRS)
    start()
    cluster.delete_node(orphan)
    ec2.clear_calls()
    start(tags={}, untagOnNodeDelete=True).run_for(GRACE, step=GRACE).audit()
    assert ec2.count() == 0
    start(tags={}, removeAll=True)
    assert ec2.tags(kept) == THEIRS


@pytest.mark.parametrize(
    ("state", "untag", "goes"),
    [
        ("running", False, False),
        ("running", True, True),
        ("stopped", True, True),
        ("shutting-down", True, False),
        ("terminated", True, False),
        ("not found", True, False),
    ],
)
def test_a_deleted_node(state, untag, goes, start, fleet, cluster, ec2):
    instance = fleet.one(tags=THEIRS)
    leader = start(untagOnNodeDelete=untag)
    before = ec2.tags(instance)
    if state == "not found":
        ec2.faults.hide(instance)
    else:
        ec2.set_state(instance, state)
    cluster.delete_node(instance)
    leader.settle()
    assert ec2.tags(instance) == (THEIRS if goes else before)
    assert leader.run_for(GRACE, step=GRACE).audit()
    assert ec2.tags(instance) == (THEIRS if goes else before)


def test_deleted_nodes_are_remembered_only_for_the_grace_period():
    memory = TaggingMemory()
    memory.note_node_deleted("early", 0, GRACE)
    assert memory.with_node_deleted(["early", "other"], since=0) == {"early"}
    assert memory.with_node_deleted(["early"], since=1) == set()
    memory.note_node_deleted("late", GRACE + 1, GRACE)
    assert memory.with_node_deleted(["early", "late"], since=0) == {"late"}


def test_a_node_that_registers_again_keeps_its_tags(start, fleet, cluster, ec2):
    instance = fleet.one()
    leader = start(untagOnNodeDelete=True)
    cluster.delete_node(instance)
    leader.sync()
    fleet.join(instance)
    leader.settle()
    assert (fleet.tags(instance), ec2.count("DeleteTags")) == (TEAM, 0)


def test_the_audit_untags_for_a_node_deleted_meanwhile_unless_just_launched(start, fleet, cluster, ec2):
    parts = fleet.parts(fleet.one())
    start(resources=ALL_KINDS)
    cluster.delete_node(parts[0])
    leader = start(resources=ALL_KINDS, untagOnNodeDelete=True)
    assert leader.audit()
    assert fleet.tagged(parts) == parts
    leader.clock.advance(GRACE)
    assert leader.audit()
    assert [ec2.tags(each) for each in parts] == [{}, {}, {}]


@pytest.mark.parametrize("calls", [1, 2, 3])
def test_a_crash_while_untagging_leaves_no_attachment_tagged(calls, rig, start, fleet, cluster, ec2):
    instance = fleet.one(tags={"env": "prod"})  # unclaimed there, so its removal is a call of its own
    parts = fleet.parts(instance)
    settings = {"tags": {**TEAM, "env": "prod"}, "resources": ALL_KINDS, "untagOnNodeDelete": True}

    def gate():
        if ec2.count("DeleteTags") >= calls:
            raise WriteRefused("crashed")

    leader = rig(config(**settings), gate=gate).settle()
    if calls == 3:  # the instance is done with, and only its attachments lead to it
        ec2.faults.fail("DeleteTags", "UnauthorizedOperation", resources=parts[1:])
        calls = 99
    cluster.delete_node(instance)
    leader.settle()
    assert ec2.tags(parts[1])
    ec2.faults.clear()
    start(**settings).run_for(GRACE, step=GRACE).audit()
    assert [ec2.tags(each) for each in parts] == [{"env": "prod"}, {}, {}]


@pytest.mark.parametrize("edit", [{"labels": {"pool": "b"}}, {"annotations": {"cloudctl/ignore": "true"}}])
def test_a_node_that_leaves_the_scope_keeps_its_tags(edit, start, fleet, cluster, ec2):
    instance = fleet.one(labels={"pool": "a"})
    settings = {"top": {"nodeSelector": "pool=a"}, "resources": ALL_KINDS, "untagOnNodeDelete": True}
    leader = start(**settings)
    ec2.clear_calls()
    cluster.patch_node(instance, {"metadata": edit})
    leader.sync()
    leader.reload(config(tags={"other": "1"}, **settings))
    assert leader.run_for(GRACE, step=GRACE).audit()
    assert (ec2.writes(), fleet.tags(instance)) == ([], TEAM)


def test_two_clusters_with_one_config_leave_each_others_tags(start, fleet, cluster, ec2, monkeypatch):
    theirs = fleet.one()
    with monkeypatch.context() as patch:
        patch.setattr(connections, "read_cluster_id", lambda _: "0123456789ab")
        start()
    before = ec2.tags(theirs)
    cluster.delete_node(theirs)
    ours = fleet.one()
    assert start(untagOnNodeDelete=True).run_for(GRACE, step=GRACE).audit()
    assert (ec2.tags(theirs), fleet.tagged([theirs, ours])) == (before, [theirs, ours])


def test_an_instance_of_another_cluster_is_left(start, fleet, ec2):
    foreign = fleet.one(tags={"kubernetes.io/cluster/other": "owned"})
    shared = fleet.one(tags={"kubernetes.io/cluster/other": "shared", "kubernetes.io/cluster/prod": "shared"})
    plain = fleet.one()
    start(top={"clusterName": "prod"}).audit()
    assert ["team" in ec2.tags(each) for each in (foreign, shared, plain)] == [False, True, True]
    assert [reason for reason, _ in fleet.events(foreign)] == ["InstanceOfOtherCluster"]


def test_a_key_of_another_installation_is_left(start, fleet):
    instance = fleet.one()
    start(top={"name": "finance"}, tags={"team": "finance"})
    start(tags={**TEAM, "env": "prod"}).audit()
    assert fleet.tags(instance) == {"team": "finance", "env": "prod"}
    ((reason, message),) = fleet.events(instance)
    assert (reason, "cloudctl:finance:" in message) == ("TagOwnedByOther", True)


@pytest.mark.parametrize("value", ["garbage", "v2:yosi0"])
def test_a_resource_with_an_unreadable_marker_is_left(value, start, fleet, ec2):
    leader = start(resources=["instance", "volume"])
    instance, volume, _ = fleet.parts(fleet.one(tags={leader.marker_key: value}))
    leader.settle().audit()
    assert ec2.tags(instance) == {leader.marker_key: value}
    assert fleet.tags(volume) == TEAM
    assert [reason for reason, _ in fleet.events(instance)] == ["MarkerUnreadable"]


@pytest.mark.ec2("moto")
def test_a_copied_marker_is_untouched(start, fleet, ec2):
    instance = fleet.one()
    leader = start(resources=ALL_KINDS, untagOnNodeDelete=True)
    volume = ec2.attach_volume(instance)
    ec2.detach(volume)
    client = ec2_client(ec2)
    snapshot = client.create_snapshot(VolumeId=volume)["SnapshotId"]
    image = client.register_image(Name="copy")["ImageId"]
    for copy in (volume, snapshot, image):
        ec2.set_tags(copy, ec2.tags(instance))
    ec2.clear_calls()
    assert leader.run_for(GRACE, step=GRACE).audit()
    assert ec2.writes() == []
    assert fleet.tagged([volume, snapshot, image]) == [volume, snapshot, image]


def ec2_client(ec2):
    return boto3.Session().client("ec2", region_name=ec2.region, endpoint_url=ec2.url)


def test_a_cluster_tag_from_upstreams_flag_is_written_and_never_removed(rig, start, fleet):
    instance = fleet.one()
    settings = as_config(config())
    tags = {"kubernetes.io/cluster/prod": "owned", **TEAM}
    rig(settings.model_copy(update={"tagging": settings.tagging.model_copy(update={"tags": tags})})).settle()
    assert fleet.tags(instance) == tags
    start(tags={}, removeAll=True)
    assert fleet.tags(instance) == {"kubernetes.io/cluster/prod": "owned"}


def test_nodes_that_disagree_about_one_instance_leave_that_key(start, fleet, cluster, ec2):
    instance = fleet.one(labels={"app": "web"})
    leader = start(fromLabels={"app": "App"})
    cluster.add_node("twin", ec2.provider_id(instance), labels={"app": "db"})
    leader.settle()
    assert fleet.tags(instance) == {**TEAM, "App": "web"}
    assert [reason for reason, _ in fleet.events("twin")] == ["TagDisputed"]
    cluster.delete_node(instance)
    leader.settle()
    assert fleet.tags(instance) == {**TEAM, "App": "db"}
