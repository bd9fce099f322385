"""An EC2 instance in the sandbox, and the namespaces in which its containerd and its kubelet run."""

import os
import shutil

from benchmarks.support.ec2 import ScratchEc2
from cloudctl.model.errors import CloudctlError
from cloudctl.sandbox.binaries import find_binaries
from cloudctl.sandbox.process import Child
from tests.e2e import network
from tests.e2e.cgroups import Cgroup
from tests.e2e.control_plane import FullControlPlane
from tests.e2e.images import BASE_IMAGE
from tests.e2e.isolation import NEW_MACHINE
from tests.e2e.paths import ARCHIVES, LOGS, REPOSITORY, RUNTIME, WORK


class Machine:
    def __init__(self, ec2: ScratchEc2, instance_id: str) -> None:
        self._ec2 = ec2
        self.instance_id = instance_id
        instance = ec2.describe(self.instance_id)
        self.zone: str = instance["zone"]
        self.address: str = instance["private_ip"]
        self.name: str = instance["private_dns_name"]
        self.provider_id = ec2.provider_id(self.instance_id)
        self._short_name = self.name.partition(".")[0]
        self._cgroup = Cgroup(self._short_name)
        self._process: Child | None = None

    def boot(self, control_plane: FullControlPlane, *kubelet_flags: str, with_images: bool = False) -> None:
        disk, logs = WORK / self._short_name, LOGS / self._short_name
        for directory in (disk, logs):
            directory.mkdir()
        shutil.copy(control_plane.node_kubeconfig(self.name), disk / "kubeconfig")
        shutil.copy(control_plane.certificate, disk / "ca.crt")
        self._cgroup.create()
        command = [
            *self._cgroup.joining(),
            *network.attach(self._short_name, self.address),
            *NEW_MACHINE,
            *("sh", str(REPOSITORY / "tests/e2e/node/boot.sh"), *kubelet_flags),
        ]
        environment = {
            "PATH": os.environ["PATH"],
            "NAME": self.name,
            "DISK": str(disk),
            "LOGS": str(logs),
            "CNI_PLUGINS": str(RUNTIME / "usr/lib/cni"),
            "KUBELET": str(find_binaries("kubelet")["kubelet"]),
            "SANDBOX_IMAGE": BASE_IMAGE,
            "ARCHIVES": str(ARCHIVES) if with_images else "",
        }
        self._process = Child(command, logs / "boot.log", environment)

    def require_running(self) -> None:
        if self._process and not self._process.running:
            raise CloudctlError(f"{self.name} has stopped by itself:\n{self._process.log_tail()}")

    def set_connected(self, connected: bool) -> None:
        network.set_connected(self._short_name, connected)

    def power_off(self) -> None:
        """With no warning: the link goes first, so not even a closed connection tells the cluster."""
        self.set_connected(False)
        self._process.kill()
        self._process = None
        self._cgroup.remove()

    def terminate(self) -> None:
        self._ec2.set_state(self.instance_id, "terminated")

    def state(self) -> str:
        return self._ec2.describe(self.instance_id)["state"]

    def tags(self) -> dict[str, str]:
        """The instance's tags, without the cluster's tag and cloudctl's marker."""
        tags = self._ec2.tags(self.instance_id)
        return {key: tags[key] for key in tags if not key.startswith(("kubernetes.io/", "cloudctl:"))}
