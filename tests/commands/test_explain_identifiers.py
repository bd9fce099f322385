"""`explain` takes whatever another command prints, or says where to look."""

import re

import pytest

from tests.groups.conftest import add_group  # noqa: F401
from tests.groups.support import deny
from tests.support.on_call_page import documented

OURS = {"kubernetes.io/cluster/c": "owned"}
TAGGING = {"resources": ["instance", "volume", "networkInterface"], "tags": {"Team": "core"}}
PLAIN = {"clusterName": "c", "tagging": TAGGING}
WHOLE = {
    "clusterName": "c",
    "tagging": TAGGING | {"fillOrphans": True},
    "volumeTagging": {"enabled": True, "rules": [{"tags": {"Claim": "{claim}"}}]},
}


@pytest.fixture(autouse=True)
def _as_admin(cloudctl, control_plane, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(control_plane.kubeconfig))


@pytest.fixture
def bill(ec2, join, stray, storage):
    """One resource of each sort, by what it is."""
    _, instance = join("a")
    lone = stray()
    found = {
        "root": ec2.describe(instance)["volumes"][0],
        "interface": ec2.describe(instance)["interfaces"][0],
        "data": ec2.attach_volume(instance, delete_on_termination=False),
        "lone": lone,
        "young": ec2.launch(tags=OURS)[0],
        "lone root": ec2.describe(lone)["volumes"][0],
        **{each: ec2.create_volume(20) for each in ("claimed", "released", "loose", "foreign")},
    }
    ec2.set_tags(found["loose"], OURS)
    storage.set_namespace("shop")
    storage.provision("shop/data", found["claimed"])
    storage.add_volume("released", found["released"], None)
    storage.add_volume("nfs", "", None, csi={"driver": "efs.csi.aws.com", "volumeHandle": "fs-1"})
    return found


def writes(entries):
    return {each["resourceId"]: each["set"] for each in entries if "resourceId" in each}


def test_all_that_plan_and_coverage_name_is_explained_with_the_plans_own_change(cloudctl, bill):
    plan, coverage = (cloudctl(each, "-o", "json", config=WHOLE) for each in ("plan", "coverage"))
    planned = writes(plan.json["changes"])
    named = set(re.findall(r"\b(?:(?:i|vol|eni)-[0-9a-f]+|pvc?/[\w/-]+)", plan.out + coverage.out))
    assert named >= {*bill.values(), "pv/released", "pv/nfs", "pvc/shop/data"} - {
        bill["foreign"],
        bill["young"],
    }
    for each in named:
        result = cloudctl("explain", each, "-o", "json", config=WHOLE)
        assert result.status == 0, result.err
        explained = writes(result.json["decisions"])
        assert explained.get(each) == planned.get(each)
        assert explained.items() <= planned.items()


def test_an_attachment_is_shown_alone_with_its_node(cloudctl, bill):
    words = cloudctl("explain", bill["root"], config=PLAIN).words
    assert words.startswith(f"Volume {bill['root']} State in-use")
    assert "Node a" in words
    assert "Team core - tags" in words
    assert words.endswith("tagging: tag: the config asks for these tags + volume tag Team = 'core'")
    assert cloudctl("explain", bill["interface"], config=PLAIN).words.startswith("Network interface eni-")


UNTOUCHED = {
    "a data volume": ("data", PLAIN, "it outlives its instance"),
    "a kind that is not listed": (
        "interface",
        {"tagging": {"tags": {"a": "b"}}},
        "does not list networkInterface",
    ),
    "tagging is off": ("root", {"tagging": {"enabled": False}}, "tagging is not enabled"),
    "a Node that is not ours": ("root", PLAIN | {"nodeSelector": "a=b"}, "nodeSelector"),
    "an orphan": ("loose", PLAIN, "it has no Node or claim, and fillOrphans is off"),
    "an instance with no Node": ("lone", PLAIN, "it has no Node or claim, and fillOrphans is off"),
    "a young instance": ("young", WHOLE, "its Node may yet come"),
    "another's volume": ("foreign", WHOLE, "it lacks the cluster's tag"),
    "a released volume": ("released", PLAIN, "the PersistentVolume is not bound to a claim"),
}


@pytest.mark.parametrize(("what", "config", "why"), UNTOUCHED.values(), ids=UNTOUCHED)
def test_it_says_why_a_resource_gets_no_tags(cloudctl, bill, what, config, why):
    assert why in cloudctl("explain", bill[what], config=config).words.partition("Decisions")[2]


def test_an_orphan_shows_what_is_wanted_and_then_what_removal_takes(cloudctl, rig, bill):
    assert "Team core - tags" in cloudctl("explain", bill["loose"], config=WHOLE).words
    rig(WHOLE).settle().audit()
    assert "Team core core tags, ours" in cloudctl("explain", bill["loose"], config=WHOLE).words
    removing = {"clusterName": "c", "tagging": {"removeAll": True}}
    for what in ("loose", "root", "lone"):
        (decision,) = (
            each
            for each in cloudctl("explain", bill[what], "-o", "json", config=removing).json["decisions"]
            if each["controller"] == "tagging"
        )
        assert decision["remove"] == ["Team"]


def test_a_volume_that_has_lost_its_claim_keeps_tags_that_are_ours(cloudctl, rig, storage, bill):
    rig(WHOLE).settle()
    storage.delete_claim("shop/data")
    words = cloudctl("explain", "pv/pvc-shop-data", config=WHOLE).words
    assert words.startswith(f"Volume {bill['claimed']}")
    assert "Claim - data ours" in words


def test_each_name_of_a_thing_gives_the_same_answer(cloudctl, ec2, cluster, bill):
    def answer(name):
        return cloudctl("explain", name, "-o", "json", config=WHOLE).json

    for name in (bill["claimed"], "pv/pvc-shop-data", "persistentvolume/pvc-shop-data"):
        assert answer(name) == answer("pvc/shop/data")
    assert answer(bill["released"]) == answer("pv/released")
    assert answer(cluster.node("a")["spec"]["providerID"])["node"] == "a"


def test_a_persistent_volume_that_ec2_does_not_have_is_still_explained(cloudctl, storage, bill):
    storage.add_volume("lost", "vol-0123456789abcdef0", None)
    assert "Warning EC2 does not show vol-0123456789abcdef0" in cloudctl("explain", "pv/lost").words
    words = cloudctl("explain", "pv/nfs").words
    assert words.startswith("PersistentVolume nfs")
    assert "is not an EBS volume" in words


def test_without_aws_it_shows_what_the_cluster_knows_or_says_that_only_ec2_does(cloudctl, bill, monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    for what in ("claimed", "released"):
        result = cloudctl("explain", bill[what], config=WHOLE)
        assert result.status == 0
        assert "it depends on EC2, which was not asked" in result.words
    assert "only EC2 can say what" in cloudctl("explain", bill["interface"]).err
    assert "If it is an Auto Scaling group, that cannot be read" in cloudctl("explain", "workers").err


def test_a_refused_read_is_not_passed_off_as_an_answer(cloudctl, ec2, bill):
    deny(ec2, "ec2:DescribeVolumes")
    assert "cannot be asked" in cloudctl("explain", bill["root"], config=PLAIN).err
    assert "the explanation is incomplete" in cloudctl("explain", "pv/released", config=PLAIN).err


def test_the_on_call_role_is_enough_and_a_nodes_volume_needs_less(cloudctl, identity, bill):
    rules = documented("ClusterRole")["rules"]
    on_call = str(identity(rules))
    for each in (*bill.values(), "pv/nfs"):
        result = cloudctl("explain", each, "--kubeconfig", on_call, config=WHOLE)
        assert result.status == 0, result.err
    less = str(identity([each for each in rules if "persistentvolumes" not in each["resources"]]))
    words = cloudctl("explain", bill["root"], "--kubeconfig", less, config=PLAIN).words
    assert "it is not known whether it has a claim" in words
    assert "+ volume tag Team" in words


def test_a_deleted_nodes_instance_is_not_confused_with_the_next_of_its_name(cloudctl, rig, cluster, join):
    _, instance = join("a", state="terminated", ready="Unknown")
    join("other")
    rig().settle().publish()
    join("a")
    about = {"kind": "Node", "name": "a", "uid": cluster.node("a")["metadata"]["uid"]}
    event = {"metadata": {"name": "e"}, "involvedObject": about, "reason": "OfTheNext"}
    cluster.request("POST", "/api/v1/namespaces/default/events", event)
    report = cloudctl("explain", instance, "-o", "json").json
    assert [each["action"] for each in report["history"]] == ["delete"]
    assert [each["reason"] for each in report["events"]] == ["DeletingNode"]
    assert report["warnings"] == ["a Node of another instance has this name now: cloudctl explain a"]


def test_an_instance_that_two_nodes_name_leads_to_both(cloudctl, cluster, ec2, join):
    _, instance = join("a")
    cluster.add_node("b", ec2.provider_id(instance))
    assert "Explain one of them: a, b" in cloudctl("explain", instance).err


def test_a_group_is_shown_node_by_node_as_fleet_has_it(cloudctl, add_group):  # noqa: F811
    group = add_group(2, "web/a", tags=OURS)
    add_group(1, "theirs", tags={}, nodes=False)
    config = {"clusterName": "c", "retirement": {"maxAge": "30d"}}
    (row,) = cloudctl("fleet", "-o", "json", config=config).json["groups"]
    report = cloudctl("explain", row["name"], "-o", "json", config=config).json
    for each in (*row["nodes"], *report["nodes"]):
        del each["ageSeconds"]
    assert row.items() <= report.items()
    words = cloudctl("explain", "web/a", config=config).words
    assert cloudctl("explain", "Auto Scaling group web/a", config=config).status == 0
    assert words.startswith("Auto Scaling group web/a Size 2 desired")
    assert f"{group.members[0].name}, {group.members[0].instance}," in words
    assert "lacks the tag kubernetes.io/cluster/c" in cloudctl("explain", "theirs", config=config).err


ELSEWHERE = {
    "shop/web-0": "kubectl get pod -n shop web-0 -o wide",
    "pod/web-0": "kubectl get pod web-0 -o wide",
    "shop/Deployment/web": "kubectl describe -n shop Deployment/web",
    "kube-system/cloudctl": "cloudctl status",
    "karpenter.sh/nodepool=web": "kubectl get nodes -l karpenter.sh/nodepool=web",
    "ami-0123456789abcdef0": "cloudctl fleet",
    "lt-0123456789abcdef0": "cloudctl fleet",
    "vol-...": "cloudctl plan -o json",
    "vol-0123": "8 or 17 hexadecimal digits",
    "vol-0123456789abcdef0": "EC2 does not show vol-0123456789abcdef0 in account",
    "pv/relesed": "Did you mean pv/released?",
    "pvc/data": "Did you mean pvc/shop/data?",
    "pv/": "there is no PersistentVolume",
    "node/x": "there is no Node 'x'",
}


def test_for_anything_else_it_says_where_to_look(cloudctl, bill):
    for name, hint in ELSEWHERE.items():
        result = cloudctl("explain", name)
        assert result.status == 1
        assert hint in result.err
