"""A retirement that is not forced destroys nothing that cannot come back."""

import pytest

from cloudctl.reports.history import history_entries
from tests.retirement.fleet import config, poll
from tests.retirement.rolls import awaited

SAFE = "cluster-autoscaler.kubernetes.io/safe-to-evict"


def tied_to(key, *values):
    term = {"matchExpressions": [{"key": key, "operator": "In", "values": list(values)}]}
    return {"nodeAffinity": {"required": {"nodeSelectorTerms": [term]}}}


def on_local_disk(fleet, node):
    return [fleet.add_claim("data", local={"path": "/mnt"}, **tied_to("kubernetes.io/hostname", node.name))]


def on_lvm(fleet, node):
    source = {"csi": {"driver": "topolvm.io", "volumeHandle": "a"}}
    return [fleet.add_claim("data", **source, **tied_to("topology.topolvm.io/node", node.name))]


def in_a_zone(fleet, node):
    source = {"csi": {"driver": "ebs.csi.aws.com", "volumeHandle": "vol-1"}}
    return [fleet.add_claim("data", **source, **tied_to("topology.kubernetes.io/zone", "us-east-1a"))]


def add_pod(fleet, node, volumes=lambda fleet, node: (), **options):
    node.add_pod("db", volumes=volumes(fleet, node), **options)


def notes_of(leader):
    return leader.loops["retirement"].notes()[0]


def messages(fleet, node, reason):
    return [each["message"] for each in fleet.cluster.events(node.name) if each["reason"] == reason]


PROTECTED = {
    "no controller": ({"owner": None}, "has no controller"),
    "a local volume": ({"volumes": on_local_disk}, "PersistentVolume pv-data"),
    "a driver's local volume": ({"volumes": on_lvm}, "PersistentVolume pv-data"),
    "our opt-out": ({"annotations": {"cloudctl/do-not-retire": " True"}}, "cloudctl/do-not-retire=true"),
    "Karpenter's": ({"annotations": {"karpenter.sh/do-not-disrupt": "true"}}, "do-not-disrupt=true"),
    "the autoscaler's": ({"annotations": {SAFE: "false"}}, "safe-to-evict=false"),
}


@pytest.mark.parametrize(("pod", "why"), PROTECTED.values(), ids=PROTECTED)
def test_it_is_not_begun_and_takes_no_slot_until_it_is_forced(lead, fleet, pod, why):
    node, other = fleet.add(asked=True), fleet.add()
    add_pod(fleet, node, **pod)
    leader = lead(waitForReplacement=False)
    other.ask()
    leader.settle()
    assert not node.cordoned
    assert other.state == "terminated"
    for said in (
        node.message,
        notes_of(leader).retiring[node.name],
        *messages(fleet, node, "RetirementBlocked"),
    ):
        assert "pod default/db" in said
        assert why in said
    assert node.events == ["RetirementBlocked"]
    node.ask("force")
    poll(leader)
    assert fleet.evicted() == {"db"}


FREE = {
    "safe to evict, no controller": {"owner": None, "annotations": {SAFE: "true"}},
    "safe to evict, a local volume": {"volumes": on_local_disk, "annotations": {SAFE: "true"}},
    "a volume in a zone": {"volumes": in_a_zone},
    "a claim that is gone": {
        "volumes": lambda *_: [{"name": "a", "persistentVolumeClaim": {"claimName": "a"}}]
    },
    "a Job's": {"owner": "Job"},
    "emptyDir": {"volumes": lambda *_: [{"name": "cache", "emptyDir": {}}]},
}


@pytest.mark.parametrize("pod", FREE.values(), ids=FREE)
def test_other_pods_are_evicted(lead, fleet, pod):
    add_pod(fleet, fleet.add(asked=True), **pod)
    lead()
    assert fleet.evicted() == {"db"}


def test_pods_that_stay_protect_nothing(lead, fleet):
    node = fleet.add(asked=True)
    node.add_pod("done", owner=None, phase="Succeeded")
    node.add_pod("agent", owner="DaemonSet", annotations={SAFE: "false"}, volumes=on_local_disk(fleet, node))
    lead()
    assert node.state == "terminated"


@pytest.mark.parametrize("key", ["cloudctl/do-not-retire", "karpenter.sh/do-not-disrupt"])
def test_a_node_opts_out_until_the_annotation_goes(lead, fleet, key):
    node = fleet.add(asked=True, annotations={key: "true"})
    leader = lead()
    assert f"the Node has the annotation {key}" in node.message
    node.annotate(key, None)
    leader.settle()
    assert node.state == "terminated"


def test_a_repair_spares_the_data_of_a_dead_nodes_deleted_pod(lead, fleet, cluster):
    node = fleet.add(ready="Unknown")
    add_pod(fleet, node, on_local_disk)
    cluster.request("DELETE", "/api/v1/namespaces/default/pods/db")
    leader = lead(notReadyAfter="1m").run_for(120, step=60)
    assert not node.cordoned
    assert "pod default/db keeps its data" in notes_of(leader).retiring[node.name]


def test_one_that_arrives_while_the_node_is_queued_stops_the_start(lead, fleet):
    node = fleet.add()
    leader = lead().pause()
    node.ask()
    leader.settle()
    node.add_pod("db", owner=None)
    leader.resume().run_for(1)
    assert not node.cordoned
    assert "pod default/db" in node.message
    assert awaited(leader) == []


def test_one_that_slips_in_before_the_cordon_stays_and_that_is_a_problem(begin, fleet, cluster):
    node, other = fleet.add(asked=True), fleet.add()
    leader = begin(drainTimeout="1m")
    node.add_pod("db", owner=None)
    other.ask()
    leader.settle()
    for _ in ("while it drains", "after its timeout"):
        assert fleet.evicted() == set()
        assert node.cordoned
        assert not other.cordoned
        assert "pod default/db has no controller" in notes_of(leader).problems[0].text
        leader.run_for(90, step=30)
    cluster.request("DELETE", "/api/v1/namespaces/default/pods/db?gracePeriodSeconds=0")
    poll(leader, 2)
    assert node.state == "terminated"


def test_no_pod_with_a_claim_is_evicted_while_volumes_cannot_be_read(rig, begin, fleet, identity):
    node = fleet.add(asked=True)
    first = begin()
    add_pod(fleet, node, on_local_disk)
    resources = ["nodes", "nodes/status", "pods", "pods/eviction", "configmaps", "events", "namespaces"]
    blind = identity([{"apiGroups": [""], "resources": resources, "verbs": ["*"]}])
    rig(config(), clock=first.clock, kubeconfig=blind).run_for(10)
    assert fleet.evicted() == set()
    assert "persistentvolumeclaims" in node.message


@pytest.mark.parametrize("flags", [["--dry-run"], []], ids=["dry run", "for real"])
def test_retire_says_what_protects_a_node_and_what_would_be_lost(cloudctl, fleet, flags):
    node = fleet.add()
    node.add_pod("debug", owner=None)
    node.add_pod("report", owner="Job")
    node.add_pod("cache", volumes=[{"name": "cache", "emptyDir": {}}])
    result = cloudctl("retire", node.name, *flags)
    said = result.words + result.err
    assert "protected: pod default/debug has no controller" in said
    assert "lost: pod default/report loses its work for Job owner" in said
    assert "lost: pod default/cache loses its files in emptyDir" in said
    assert "add --force" in result.err
    assert "forced past: pod default/debug" in cloudctl("retire", node.name, "--force", "--dry-run").words


OTHERS = {
    "Karpenter": {"karpenter.sh/nodepool": "web"},
    "EKS Auto Mode": {"karpenter.sh/nodepool": "web", "eks.amazonaws.com/compute-type": "auto"},
}


@pytest.mark.parametrize(("manager", "labels"), OTHERS.items(), ids=OTHERS)
def test_another_tools_node_is_refused_before_the_cordon(cloudctl, lead, fleet, manager, labels):
    node = fleet.add(labels=labels)
    result = cloudctl("retire", node.name, "--force")
    assert result.status == 1
    assert not node.asked
    node.ask("force")
    lead()
    assert not node.cordoned
    for said in (result.err, node.message):
        assert f"{manager} looks after the Node" in said
        assert f"kubectl delete node {node.name}" in said


def test_an_instance_that_aws_manages_is_refused(lead, fleet, ec2):
    node = fleet.add(asked=True)
    ec2.set_managed(node.instance)
    lead()
    assert not node.cordoned
    assert "EKS Auto Mode" in node.message


@pytest.mark.parametrize("has_leader", [True, False], ids=["under the leader's eyes", "while nobody leads"])
def test_deleting_a_draining_node_frees_its_slot(lead, fleet, cluster, has_leader):
    node, other = fleet.add(asked=True), fleet.add()
    node.add_pod("web")
    leader = lead()
    other.ask()
    cluster.delete_node(node.name)
    leader = leader.run_for(1) if has_leader else lead(leader).run_for(120, step=30)
    entries = history_entries(leader.publish().documents, node.name)
    assert other.terminate_calls == 1
    assert node.state == "running"
    assert [each["action"] for each in entries if "runs on" in each["reason"]] == ["retirement-cancelled"]


def test_a_draining_node_whose_instance_ends_still_waits_for_its_replacement(lead, fleet, cluster, ec2):
    node = fleet.add(asked=True)
    node.add_pod("web")
    leader = lead()
    ec2.set_state(node.instance, "terminated")
    cluster.delete_node(node.name)
    leader.run_for(120, step=30)
    assert awaited(leader) == [node.name]
