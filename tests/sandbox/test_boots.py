"""The stand-in kubelets' boots and bad images, on a fake clock."""

import pytest

PODS = "/api/v1/namespaces/default/pods"


@pytest.fixture
def group(stepped):
    return stepped.add_group(1)


@pytest.fixture
def grow(stepped, group):
    def grow():
        group.desired += 1
        stepped.settle()
        return group.members[-1]

    return grow


@pytest.fixture
def add_pod(stepped, cluster):
    def add(node, annotations=None):
        stepped.workloads.add_service_account()
        metadata = {"name": "web", "labels": {"app": "web"}, "annotations": annotations}
        spec = {"nodeName": node, "containers": [{"name": "main", "image": "none"}]}
        cluster.request("POST", PODS, {"metadata": metadata, "spec": spec})
        stepped.settle()

    return add


def boot_id(cluster, member):
    return cluster.node(member.name)["status"]["nodeInfo"]["bootID"]


def test_a_node_joins_after_the_boot_time_with_its_group_and_image(stepped, cluster, ec2, group, grow):
    stepped.kubelets.boot_time = 15
    group.publish_image("v2")
    new = grow()
    stepped.run_for(14, step=14)
    assert cluster.node(new.name) is None
    assert ec2.guests[new.instance].console == ""
    stepped.run_for(1)
    labels = cluster.node(new.name)["metadata"]["labels"]
    assert labels["sandbox.cloudctl/group"] == "workers"
    assert labels["sandbox.cloudctl/image"] == "v2"
    assert stepped.readiness(new.name) == "True"


@pytest.mark.parametrize(("heals", "readiness"), [(True, "True"), (False, "False")])
def test_a_reboot_changes_the_boot_id(stepped, cluster, ec2, connect, group, heals, readiness):
    (member,) = group.members
    before = boot_id(cluster, member)
    stepped.kubelets.boot_time, stepped.kubelets.reboot_heals = 15, heals
    cluster.set_ready(member.name, "False")
    connect(ec2).reboot_instances(InstanceIds=[member.instance])
    stepped.settle()
    assert stepped.readiness(member.name) == "Unknown"
    assert boot_id(cluster, member) == before
    stepped.run_for(15, step=15)
    assert stepped.readiness(member.name) == readiness
    assert boot_id(cluster, member) != before


def test_an_image_that_never_joins_says_why_on_its_console(stepped, cluster, ec2, connect, group, grow):
    group.publish_image("v2", "never-joins")
    new = grow()
    stepped.run_for(3600, step=3600)
    assert cluster.node(new.name) is None
    assert group.states()[new.instance] == "InService"
    assert "kubelet.service failed" in connect(ec2).get_console_output(InstanceId=new.instance)["Output"]


def test_an_image_can_be_ready_and_start_no_pod(stepped, group, grow, add_pod):
    group.publish_image("v2", "pods-never-start")
    new = grow()
    add_pod(new.name)
    (pod,) = stepped.pods("web")
    assert stepped.readiness(new.name) == "True"
    assert pod["status"]["phase"] == "Pending"
    assert pod["status"]["containerStatuses"][0]["state"]["waiting"]["reason"] == "CreateContainerError"


def test_a_node_comes_back_from_the_warm_pool(stepped, cluster, group, grow):
    (member,) = group.members
    uid = cluster.node(member.name)["metadata"]["uid"]
    group.park(member.instance)
    stepped.run_for(1)
    assert stepped.readiness(member.name) == "Unknown"
    assert grow() == member
    assert stepped.readiness(member.name) == "True"
    assert cluster.node(member.name)["metadata"]["uid"] == uid


def test_a_slow_pod_goes_by_the_clock(stepped, cluster, group, add_pod):
    add_pod(group.members[0].name, {"sandbox.cloudctl/stop-seconds": "20"})
    cluster.request("DELETE", f"{PODS}/web")
    stepped.run_for(19, step=19)
    assert len(stepped.pods("web")) == 1
    stepped.run_for(1)
    assert stepped.pods("web") == []


def test_a_leader_takes_turns_with_the_stand_ins(stepped, cluster, ec2, rig, group):
    (old,) = group.members
    leader = rig({"clusterName": "prod"}, clock=stepped.clock)
    ec2.set_state(old.instance, "terminated")
    stepped.run_for(120, leader, step=30)
    assert [node["metadata"]["name"] for node in cluster.nodes()] == [group.members[0].name]


def test_the_real_scheduler_fills_a_node_by_its_cpu(stepped, group):
    def refused():
        conditions = (each for pod in stepped.pods("web") for each in pod["status"].get("conditions", ()))
        return [each for each in conditions if "Insufficient cpu" in each.get("message", "")]

    stepped.add_deployment("web", 4, cpu="600m", wait=False)
    stepped.wait_for(lambda: refused() and stepped.ready("web") == 3, "three pods of four to fit")
    assert len(refused()) == 1
