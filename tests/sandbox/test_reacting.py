"""The stand-in kubelets and groups, with the real scheduler and workload controllers."""

import os
import time
from contextlib import ExitStack

import pytest

from cloudctl.model.errors import CloudctlError
from cloudctl.model.node import RETIRE_LABEL
from cloudctl.sandbox.cluster import ClusterError
from cloudctl.sandbox.daemon_process import wait_for
from cloudctl.sandbox.workload_controllers import WorkloadControllers
from tests.support.reacting import Reacting

pytestmark = pytest.mark.ec2("fast")

PODS = "/api/v1/namespaces/default/pods"
CONFIG = {
    "clusterName": "prod",
    "lifecycle": {"monitorPeriod": "500ms", "confirmPeriod": "1s"},
    "retirement": {"enabled": True, "pollPeriod": "500ms", "replacementReadyFor": "0s"},
}


@pytest.fixture
def add_pod(reacting, cluster):
    """Binds a pod by itself, so that no scheduler is needed."""
    reacting.workloads.add_service_account()

    def add(name, node, annotations=None, **spec):
        metadata = {"name": name, "labels": {"app": name}, "annotations": annotations}
        spec = {"nodeName": node, "containers": [{"name": "main", "image": "none"}], **spec}
        cluster.request("POST", PODS, {"metadata": metadata, "spec": spec})
        reacting.settle()

    return add


def become(reacting, member, state):
    reacting.ec2.set_state(member.instance, state)
    reacting.settle()


def test_a_running_instance_of_the_cluster_gets_a_node(reacting, cluster, ec2):
    ec2.launch(tags={"kubernetes.io/cluster/other": "owned"})
    (instance,) = ec2.launch(tags={"kubernetes.io/cluster/prod": "owned"}, zone="us-east-1b")
    reacting.settle()
    (node,) = cluster.nodes()
    facts = ec2.describe(instance)
    assert node["metadata"]["name"] == facts["private_dns_name"]
    assert node["spec"] == {"providerID": f"aws:///us-east-1b/{instance}"}
    assert node["metadata"]["labels"]["topology.kubernetes.io/zone"] == "us-east-1b"
    assert {"type": "InternalIP", "address": facts["private_ip"]} in node["status"]["addresses"]
    assert reacting.readiness(facts["private_dns_name"]) == "True"


def test_a_node_and_its_pods_follow_the_instance(reacting, cluster, add_pod):
    (member,) = reacting.launch()
    add_pod("web", member.name)
    for state, readiness, pods, taints in (
        ("stopped", "Unknown", 0, {"node.kubernetes.io/unreachable"}),
        ("running", "True", 1, set()),
        ("terminated", "Unknown", 0, {"node.kubernetes.io/unreachable"}),
    ):
        become(reacting, member, state)
        assert (reacting.readiness(member.name), reacting.ready("web")) == (readiness, pods)
        assert set(cluster.taints(member.name)) == taints


def test_a_deleted_node_comes_back_only_with_a_restart(reacting, cluster, add_pod):
    (member,) = reacting.launch()
    add_pod("web", member.name)
    cluster.delete_node(member.name)
    reacting.settle()
    assert (cluster.nodes(), reacting.pods("web")) == ([], [])
    become(reacting, member, "stopped")
    become(reacting, member, "running")
    assert reacting.readiness(member.name) == "True"


def test_a_dead_node_finishes_no_pod(reacting, cluster, add_pod):
    (member,) = reacting.launch()
    add_pod("web", member.name)
    become(reacting, member, "stopped")
    cluster.request("DELETE", f"{PODS}/web")
    reacting.settle()
    assert len(reacting.pods("web")) == 1
    become(reacting, member, "running")
    assert reacting.pods("web") == []


def test_a_slow_pod_ends_with_its_grace_period(reacting, cluster, add_pod):
    (member,) = reacting.launch()
    add_pod("web", member.name, {"sandbox.cloudctl/stop-seconds": "3600"}, terminationGracePeriodSeconds=1)
    began = time.monotonic()
    cluster.request("DELETE", f"{PODS}/web")
    reacting.wait_for(lambda: not reacting.pods("web"), "the pod to go")
    assert time.monotonic() - began >= 1


def test_what_is_set_by_hand_stays(reacting, cluster):
    (member,) = reacting.launch()
    by_hand = cluster.add_node("by-hand")
    cluster.set_ready(member.name, "False")
    taints = [{"key": "mine", "effect": "NoSchedule"}]
    cluster.patch_node(member.name, {"spec": {"unschedulable": True, "taints": taints}})
    reacting.settle()
    derived = {"node.kubernetes.io/not-ready", "node.kubernetes.io/unschedulable"}
    assert set(cluster.taints(member.name)) == {"mine", *derived}
    assert cluster.node("by-hand") == by_hand


def test_a_bad_image_spoils_only_new_nodes_and_the_group_keeps_them(reacting, add_pod):
    group = reacting.add_group(2)
    old, kept = group.members
    group.publish_image("v2", "never-ready")
    become(reacting, old, "terminated")
    _, new = group.members
    add_pod("web", new.name)
    assert [reacting.readiness(each.name) for each in (kept, new)] == ["True", "False"]
    assert (group.members, reacting.ready("web")) == ([kept, new], 0)


@pytest.mark.parametrize("state", ["shutting-down", "terminated", "stopped"])
def test_a_group_replaces_what_does_not_run_after_its_delay(reacting, cluster, ec2, state):
    group = reacting.add_group(2, labels={"pool": "a"}, zones=["us-east-1a", "us-east-1b"], launch_delay=3600)
    kept, lost = group.members
    become(reacting, lost, state)
    assert group.members == [kept]
    assert ec2.state(lost.instance) == "terminated"
    group.launch_delay = 0
    reacting.settle()
    _, new = group.members
    labels = cluster.node(new.name)["metadata"]["labels"]
    assert (labels["pool"], labels["topology.kubernetes.io/zone"]) == ("a", "us-east-1b")
    tags = {"kubernetes.io/cluster/prod": "owned", "aws:autoscaling:groupName": "workers"}
    assert ec2.tags(new.instance).items() > tags.items()


@pytest.mark.ec2("moto")
def test_a_replacement_has_a_name_of_its_own(reacting):
    group = reacting.add_group(1)
    (old,) = group.members
    become(reacting, old, "terminated")
    assert [reacting.readiness(each.name) for each in (old, *group.members)] == ["Unknown", "True"]


def test_a_node_that_is_refused_is_reported_and_holds_up_no_other(reacting):
    with reacting.paused():
        (bad,) = reacting.kubelets.launch(labels={"not a key": ""})
        (good,) = reacting.kubelets.launch()
        reacting.reactor.step()
        assert reacting.readiness(good.name) == "True"
        with pytest.raises(CloudctlError, match="not a key"):
            reacting.check()
        reacting.ec2.set_state(bad.instance, "terminated")
        reacting.errors.clear()


def test_evictions_move_a_deployment_within_its_budget(reacting, cluster):
    (old,) = reacting.launch()
    reacting.add_deployment("web", 3, priority_class="system-cluster-critical")
    reacting.add_budget("web", min_available=2)
    counts = reacting.record_ready("web")
    cluster.patch_node(old.name, {"spec": {"unschedulable": True}})

    def evict_all():
        """As a pass of `kubectl drain`. Returns the status of each answer."""
        statuses = []
        for pod in reacting.pods("web", old.name):
            name = pod["metadata"]["name"]
            eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
            try:
                statuses.append(cluster.request("POST", f"{PODS}/{name}/eviction", eviction)["code"])
            except ClusterError as error:
                statuses.append(error.status)
        return statuses

    assert evict_all() == [201, 429, 429]
    (new,) = reacting.launch()
    reacting.wait_for(lambda: not evict_all() and reacting.ready("web") == 3, "the drain")
    assert (len(reacting.pods("web", new.name)), min(counts)) == (3, 2)


@pytest.mark.parametrize("driver", ["rig", "daemon"])
def test_a_retired_node_is_replaced_and_its_pod_moves(reacting, cluster, ec2, request, driver):
    group = reacting.add_group(1, labels={"pool": "a"})
    (old,) = group.members
    reacting.launch(labels={"pool": "b"})
    leader = request.getfixturevalue(driver)(CONFIG)
    reacting.add_deployment("web", node_selector={"pool": "a"})
    cluster.patch_node(old.name, {"metadata": {"labels": {RETIRE_LABEL: "true"}}})

    def replaced():
        if driver == "rig":
            leader.run_for(1)
        return not cluster.node(old.name) and reacting.ready("web")

    reacting.wait_for(replaced, "the replacement")
    assert ec2.state(old.instance) == "terminated"
    assert [pod["spec"]["nodeName"] for pod in reacting.pods("web")] == [group.members[0].name]


def test_nothing_is_left_for_the_next_test(control_plane, cluster, ec2):
    with ExitStack() as stack:
        world = Reacting(control_plane, cluster, ec2, stack)
        world.launch()
        world.add_deployment("web", tolerations=[{"operator": "Exists"}])
        pids = world.controllers.pids
    assert len(pids) == 2
    for pid in pids.values():
        with pytest.raises(ProcessLookupError):
            os.kill(pid, 0)
    for path in ("/api/v1/nodes", "/api/v1/pods", "/apis/apps/v1/deployments", "/apis/apps/v1/replicasets"):
        assert cluster.request("GET", path)["items"] == []


def test_a_controller_manager_that_exits_is_reported(control_plane):
    with (
        WorkloadControllers(control_plane, ["unheard-of"]) as controllers,
        pytest.raises(CloudctlError, match=r"(?s)kube-controller-manager has exited.*unheard-of"),
    ):
        wait_for(controllers.check, "it to exit")
