"""What the commands say of an instance that no providerID names, though a Node could be that instance."""

from cloudctl.reports.coverage.verdicts import NOT_LOOKED_AT

TAGGING = {"clusterName": "c", "lifecycle": {"enabled": False}, "tagging": {"tags": {"Team": "web"}}}
CLUSTER_TAG = {"kubernetes.io/cluster/c": "owned"}


def test_coverage_names_the_node_and_advises_no_termination(cloudctl, cluster, ec2, stray):
    instance, lone = stray(), stray()
    name = ec2.describe(instance)["private_dns_name"]
    cluster.add_node(name, f"k3s://{name}")
    cluster.add_node("elsewhere", "k3s://elsewhere")
    report = cloudctl("coverage", "--require", "Team", "-o", "json", config=TAGGING).json
    gaps = {each["resource"]: each for each in report["gaps"]}
    assert "Terminate it" in gaps[lone]["fix"]
    for resource in (instance, *ec2.describe(instance)["volumes"]):
        assert "Terminate" not in gaps[resource]["fix"]
        assert "could be this instance, by its name" in gaps[resource]["fix"]
        assert gaps[resource]["node"] == name
    assert report["leftOut"] == ["Nodes that name no EC2 instance: 1", *NOT_LOOKED_AT]
    assert f"{instance} perhaps {name}" in cloudctl("coverage", "--require", "Team", config=TAGGING).words


def test_coverage_advises_no_termination_for_a_provider_id_with_a_wrong_zone(cloudctl, cluster, ec2):
    (instance,) = ec2.launch(tags=CLUSTER_TAG)
    cluster.add_node("worker", f"aws:///nova/{instance}")
    gap = cloudctl("coverage", "--require", "Team", "-o", "json", config=TAGGING).json["gaps"][0]
    assert "could be this instance, by its providerID" in gap["fix"]
    assert gap["node"] == "worker"


def test_plan_untags_only_what_no_node_could_be(cloudctl, rig, cluster, ec2, join):
    (_, instance), (_, lone) = join("a"), join("b")
    rig(TAGGING).settle()
    cluster.delete_node("a")
    cluster.delete_node("b")
    addresses = [{"type": "InternalIP", "address": ec2.describe(instance)["private_ip"]}]
    cluster.add_node("worker", "k3s://worker", addresses=addresses)
    untagging = {
        **TAGGING,
        "nodeEventualConsistencyGracePeriod": "0s",
        "tagging": {**TAGGING["tagging"], "untagOnNodeDelete": True},
    }
    report = cloudctl("plan", "-o", "json", config=untagging).json
    assert [each["instanceId"] for each in report["changes"]] == [lone]
    (left,) = (each for each in report["skipped"] if each.get("instanceId") == instance)
    assert left["node"] == "worker"
    assert f"Node worker could be {instance}, by its address" in left["reason"]
