"""`fillOrphans`, and `removeAll` beyond the Nodes and the claims."""

import time

import pytest
from pydantic import ValidationError

from tests.support.rig import as_config
from tests.tagging.fleet import ALL_KINDS, GRACE

OURS = {"kubernetes.io/cluster/c": "owned"}
FILLED = {"env": "prod", "Team": "shared"}
TAGGING = {
    "resources": ALL_KINDS,
    "tags": {"env": "prod"},
    "rules": [
        {"tags": {"Team": {"from": "{label:team}", "default": "shared"}, "Name": "{node}"}},
        {"nodeSelector": "!gpu", "tags": {"Workload": "general"}},
    ],
}
VOLUME_TAGGING = {"enabled": True, "rules": [{"tags": {"Team": "{namespaceLabel:team}"}}]}


def config(volumes=None, **tagging):
    return {
        "clusterName": "c",
        "lifecycle": {"enabled": False},
        "tagging": {**TAGGING, "fillOrphans": True, **tagging},
        "volumeTagging": volumes or {},
    }


REMOVAL = config() | {"tagging": {"removeAll": True}, "volumeTagging": {"enabled": True, "removeAll": True}}


@pytest.fixture
def stray(ec2):
    def stray(tags=OURS):
        (instance,) = ec2.launch(tags=tags)
        ec2.set_launch_time(instance, time.time() - 2 * GRACE)
        return instance

    return stray


@pytest.fixture
def loose(ec2):
    def loose(tags=OURS):
        volume = ec2.create_volume()
        ec2.set_tags(volume, tags)
        return volume

    return loose


@pytest.fixture
def written(fleet):
    """The tags beyond those that name a cluster."""
    return lambda resource: {
        key: value for key, value in fleet.tags(resource).items() if "cluster" not in key.lower()
    }


def test_what_has_no_owner_gets_the_values_that_need_none(rig, fleet, ec2, stray, loose, written):
    leaked = ec2.attach_interface(fleet.one(tags=OURS))
    ec2.detach(leaked)
    ec2.set_tags(leaked, {"cluster.k8s.amazonaws.com/name": "c"})
    orphans = [*fleet.parts(stray()), loose(), loose({"KubernetesCluster": "c"}), leaked]
    leader = rig(config()).settle()
    assert leader.audit()
    assert list(map(written, orphans)) == [FILLED] * 6
    assert {call.action for call in ec2.writes()} == {"CreateTags"}
    ec2.clear_calls()
    assert leader.run_for(40, step=40).audit()
    assert ec2.writes() == []


def test_no_value_is_replaced_or_removed(rig, fleet, cluster, ec2, loose, written):
    former = fleet.one(labels={"team": "search"}, tags=OURS)
    theirs, corrected = loose(OURS | {"Team": "payments"}), loose()
    leader = rig(config())
    assert leader.settle().audit()
    before = written(former)
    cluster.delete_node(former)
    ec2.set_tags(corrected, {"Team": "ml"})
    assert leader.run_for(2 * GRACE, step=GRACE).audit()
    assert written(former) == before
    assert written(theirs) == {"env": "prod", "Team": "payments"}
    assert written(corrected) == {"env": "prod", "Team": "ml"}


def test_a_node_that_joins_late_replaces_the_defaults(rig, fleet, stray, written):
    instance, leader = stray(), rig(config())
    assert leader.audit()
    fleet.join(instance, labels={"team": "search"})
    leader.run_for(40, step=40)
    assert [written(each)["Team"] for each in fleet.parts(instance)] == ["search"] * 3


def test_a_claim_replaces_the_defaults(rig, storage, loose, written):
    volume, leader = loose(), rig(config(VOLUME_TAGGING))
    assert leader.audit()
    assert written(volume) == FILLED
    storage.set_namespace("shop", {"team": "payments"})
    storage.provision("shop/data", volume)
    assert leader.run_for(40, step=40).audit()
    assert written(volume) == {"Team": "payments"}
    assert storage.events("shop/data") == []


def test_a_released_volume_gets_the_defaults_of_volume_tagging(rig, storage, loose, written):
    volume = loose({})
    storage.add_volume("old", volume, None)
    volumes = {"enabled": True, "rules": [{"tags": {"Team": {"from": "{label:team}", "default": "storage"}}}]}
    assert rig(config(volumes) | {"tagging": {"fillOrphans": True}}).audit()
    assert written(volume) == {"Team": "storage"}


def test_what_is_not_an_orphan_of_ours_is_not_touched(rig, fleet, cluster, storage, ec2, stray, loose):
    fleet.one(tags=OURS, annotations={"cloudctl/ignore": "true"})
    ec2.launch(tags=OURS)
    stray({"kubernetes.io/cluster/other": "owned"})
    stray(OURS | {"kubernetes.io/cluster/other": "shared"})
    stray(OURS | {"cloudctl-ignore": "true"})
    stray(OURS | {"cloudctl:other:0123456789ab": "v1:yosi0"})
    name = ec2.describe(stray())["private_dns_name"]
    cluster.add_node(name, f"k3s://{name}")
    ec2.set_tags(ec2.attach_volume(stray({}), delete_on_termination=False), OURS)
    loose({})
    storage.set_namespace("shop")
    storage.provision("shop/data", loose())
    storage.add_volume("moved", loose({"KubernetesCluster": "other"}), None)
    storage.add_volume("kept", loose(), None)
    annotated = {"metadata": {"annotations": {"cloudctl/ignore": "true"}}}
    cluster.request("PATCH", "/api/v1/persistentvolumes/kept", annotated)
    assert rig(config()).audit()
    assert ec2.writes() == []


def test_only_the_kinds_in_resources_are_filled(rig, fleet, stray, loose, written):
    orphans = [*fleet.parts(stray()), loose()]
    assert rig(config(resources=["instance"])).audit()
    assert list(map(written, orphans)) == [FILLED, {}, {}, {}]


@pytest.mark.parametrize("mistake", ["another cluster's name", "another account"])
def test_another_cluster_is_not_taken_for_orphans(rig, fleet, ec2, stray, written, mistake):
    node = fleet.one(tags={"kubernetes.io/cluster/real": "owned"})
    if mistake == "another account":
        ec2.faults.hidden_from_describe.add(node)
    theirs = stray()
    assert not rig(config()).audit()
    assert written(theirs) == {}


def test_a_cluster_of_our_name_in_another_region_is_not_taken_for_orphans(rig, cluster, ec2, stray, loose):
    cluster.add_node("ours", "aws:///eu-west-1a/i-0123456789abcdef0")
    stray(), loose()
    assert not rig(config()).audit()
    assert ec2.writes() == []


def test_what_was_found_is_not_written_once_a_reload_has_switched_it_off(rig, loose, written):
    volume, leader = loose(), rig(config())
    assert leader.audit_source.step()
    leader.reload(config(fillOrphans=False, untagOnNodeDelete=True))
    leader.settle()
    assert written(volume) == {}


def test_switched_off_it_spends_no_call(rig, fleet, ec2, stray, loose):
    fleet.one(tags=OURS), stray(), loose()
    leader = rig(config(fillOrphans=False)).settle()
    ec2.clear_calls()
    assert leader.audit()
    assert [call.action for call in ec2.calls] == [
        "DescribeInstances",
        "DescribeVolumes",
        "DescribeNetworkInterfaces",
    ]


def test_it_cannot_be_on_with_untag_on_node_delete():
    with pytest.raises(ValidationError, match="untagOnNodeDelete"):
        as_config(config(untagOnNodeDelete=True))


def test_remove_all_cleans_everything_that_has_our_marker(rig, fleet, cluster, storage, ec2, loose):
    _, nodeless, unselected = instances = fleet.many(3, tags=OURS)
    detached = ec2.attach_interface(nodeless)
    storage.set_namespace("shop", {"team": "payments"})
    released, retained, filled = loose({}), loose({}), loose()
    storage.provision("shop/released", released)
    storage.provision("shop/retained", retained)
    everything = [*(each for one in instances for each in fleet.parts(one)), released, retained, filled]
    before = {each: dict(ec2.tags(each)) for each in everything}
    assert rig(config(VOLUME_TAGGING)).settle().audit()
    assert all("Team" in ec2.tags(each) for each in everything)
    cluster.delete_node(nodeless)
    ec2.detach(detached)
    fleet.label(unselected, away="true")
    storage.delete_claim("shop/released")
    storage.delete_claim("shop/retained")
    storage.delete_volume("pvc-shop-retained")
    assert rig(REMOVAL | {"nodeSelector": "!away"}).settle().audit()
    assert {each: ec2.tags(each) for each in everything} == before


def test_remove_all_spares_other_clusters_and_what_is_ignored(rig, fleet, cluster, ec2):
    moved, ignored = fleet.many(2, tags=OURS)
    rig(config()).settle()
    cluster.delete_node(moved)
    ec2.remove_tags(moved, *OURS)
    ec2.set_tags(moved, {"kubernetes.io/cluster/other": "owned"})
    cluster.patch_node(ignored, {"metadata": {"annotations": {"cloudctl/ignore": "true"}}})
    ec2.clear_calls()
    assert rig(REMOVAL).settle().audit()
    assert ec2.writes() == []


def test_remove_all_leaves_another_installations_keys(rig, ec2, loose, written):
    volume, other = loose(), "cloudctl:other:0123456789ab"
    assert rig(config()).audit()
    ec2.set_tags(volume, {"team": "theirs", other: "v1:yosi0"})
    assert rig(REMOVAL).audit()
    assert ec2.tags(volume) == OURS | {"team": "theirs", other: "v1:yosi0"}


def test_a_pause_holds_the_removal(rig, loose, written):
    volume = loose()
    assert rig(config()).audit()
    leader = rig(REMOVAL).pause()
    assert leader.audit()
    assert written(volume) == FILLED
    assert leader.resume().audit()
    assert written(volume) == {}
