"""A drain waits for what the real attach/detach controller detaches. The test plays attacher and kubelet."""

import pytest

from cloudctl.sandbox.binaries import find_binaries
from cloudctl.sandbox.daemon_process import isolated_environment, wait_for
from cloudctl.sandbox.process import Child
from cloudctl.sandbox.storage import VOLUMES
from tests.retirement.fleet import config

ATTACHMENTS = "/apis/storage.k8s.io/v1/volumeattachments"
CLAIMS = "/api/v1/namespaces/default/persistentvolumeclaims"
EBS = "kubernetes.io/csi/ebs.csi.aws.com^"
MANAGED = {"volumes.kubernetes.io/controller-managed-attach-detach": "true"}


class Attacher:
    """Like the CSI attacher, it keeps a finalizer on each VolumeAttachment until the volume is detached."""

    def __init__(self, cluster):
        self._cluster = cluster

    def attachments(self):
        found = self._cluster.request("GET", ATTACHMENTS)["items"]
        return {each["spec"]["source"]["persistentVolumeName"]: each["metadata"] for each in found}

    def attach(self, volume):
        name = wait_for(lambda: self.attachments().get(volume), f"a VolumeAttachment of {volume}")["name"]
        self._cluster.request(
            "PATCH", f"{ATTACHMENTS}/{name}", {"metadata": {"finalizers": ["test/attacher"]}}
        )
        self._cluster.request("PATCH", f"{ATTACHMENTS}/{name}/status", {"status": {"attached": True}})

    def is_asked_to_detach(self, volume):
        return "deletionTimestamp" in self.attachments()[volume]

    def detach(self, volume):
        name = self.attachments()[volume]["name"]
        self._cluster.request("PATCH", f"{ATTACHMENTS}/{name}", {"metadata": {"finalizers": None}})

    def clear(self):
        for volume in self.attachments():
            self.detach(volume)
        self._cluster.request("DELETE", ATTACHMENTS)


@pytest.fixture
def attacher(control_plane, cluster, storage, tmp_path):
    command = [
        str(find_binaries("kube-controller-manager")["kube-controller-manager"]),
        f"--kubeconfig={control_plane.kubeconfig}",
        "--leader-elect=false",
        "--secure-port=0",
        "--controllers=persistentvolume-attach-detach-controller",
        f"--flex-volume-plugin-dir={tmp_path / 'plugins'}",
    ]
    controller = Child(command, tmp_path / "controller.log", isolated_environment({}))
    attacher = Attacher(cluster)
    yield attacher
    controller.kill()
    attacher.clear()


def attached_to(node):
    return {each["name"].removeprefix(EBS) for each in node.node["status"].get("volumesAttached", ())}


def mount(cluster, node, *volumes):
    cluster.patch_node(node.name, {"status": {"volumesInUse": [EBS + each for each in volumes]}}, "status")


def add_pod_with_volume(cluster, storage, node, name, owner):
    """The pod, its claim and its PersistentVolume have one name, and so has the EBS volume."""
    storage.add_volume(name, name, storage.add_claim(f"default/{name}", name))
    for path in (CLAIMS, VOLUMES):
        cluster.request("PATCH", f"{path}/{name}/status", {"status": {"phase": "Bound"}})
    node.add_pod(name, owner, volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": name}}])


def retire(world, rig, node):
    node.ask()
    return rig(config(), clock=world.clock), lambda: node.terminate_calls > 0


def scale_in(world, rig, node):
    leader, hook = world.lead(), world.scale_in(node.instance)
    return leader, lambda: hook.result == "CONTINUE"


@pytest.mark.parametrize("begin", [retire, scale_in])
def test_the_instance_waits_for_the_attachment_of_a_pod_that_has_gone(
    begin, attacher, cluster, storage, world, rig
):
    node = world.add(annotations=MANAGED)
    for name, owner in (("database", "StatefulSet"), ("logs", "DaemonSet")):
        add_pod_with_volume(cluster, storage, node, name, owner)
        attacher.attach(name)
    wait_for(lambda: attached_to(node) == {"database", "logs"}, "the Node to list both volumes")
    mount(cluster, node, "database", "logs")

    leader, has_let_go = begin(world, rig, node)
    leader.run_for(5)
    assert world.evicted() == {"database"}
    world.stop_evicted_pods()
    mount(cluster, node, "logs")
    wait_for(lambda: attacher.is_asked_to_detach("database"), "the controller to detach the volume")
    # From here on, the Node shows nothing of a volume that is still attached.
    assert attached_to(node) == {"logs"}
    leader.run_for(60, step=15)
    assert not has_let_go()

    attacher.detach("database")
    leader.run_for(10)  # well within the two minutes that a volume may take
    assert has_let_go()
    assert not attacher.is_asked_to_detach("logs")
