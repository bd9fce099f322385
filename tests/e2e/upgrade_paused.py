"""The same upgrade, of a release that also keeps a pause and a roll. It runs inside the namespaces."""

import json
import time
from functools import partial

from tests.e2e import upgrade, workloads
from tests.e2e.paths import RELEASED
from tests.e2e.scenario import boot_control_nodes
from tests.e2e.steps import expect
from tests.e2e.testbed import Testbed, play

# Several of retirement's polls.
PATIENCE = 8


def install_released(cluster: Testbed) -> None:
    cluster.more_config = {"retirement": {"waitForReplacement": True}}
    upgrade.install_released(cluster)


def begin_roll(cluster: Testbed) -> None:
    second = cluster.late_worker
    upgrade.join(cluster, second)
    cluster.kubectl("taint", "node", second.name, "no-images:NoSchedule")
    upgrade.begin_retirement(cluster)
    cluster.as_admin("retire", second.name, source=RELEASED)
    cluster.wait_for("The second waits for the slot", lambda: "maxConcurrent" in cluster.retiring(second))


def pause(cluster: Testbed) -> None:
    cluster.as_admin("pause", "--reason", "an upgrade", source=RELEASED)
    stored = cluster.kubectl("get", "configmap/cloudctl.pause", "--output=jsonpath={.data}")
    expect("The record has a field of this version", "allUntil" in stored, False)


def keep_pause(cluster: Testbed) -> None:
    paused = json.loads(cluster.as_admin("status", "--output=json"))["paused"]
    expect("The pause's reason", paused["reason"], "an upgrade")
    expect("The new leader confirms it", paused["takenUp"], True)
    cluster.kubectl("patch", "pdb/web", "--namespace=default", '--patch={"spec":{"minAvailable":1}}')
    time.sleep(PATIENCE)
    expect("The hosts of web", workloads.hosts(cluster.api, "web"), [cluster.busy_worker.name] * 2)
    cluster.as_admin("resume")


def keep_roll(cluster: Testbed) -> None:
    second = cluster.late_worker
    time.sleep(PATIENCE)
    expect("The second Node's cordon", cluster.api.node(second.name)["spec"].get("unschedulable"), None)
    waits = cluster.as_admin("retire", "--continue", "--dry-run")
    expect("The slot waits for a replacement", cluster.busy_worker.name in waits, True)
    upgrade.join(cluster, cluster.replacement)
    cluster.wait_for("The second instance is terminated", lambda: second.state() != "running")
    second.power_off()
    cluster.wait_for("Its Node", partial(cluster.api.node, second.name), None)


STEPS = {
    "Boot two kubelets, whose Nodes stay uninitialized": boot_control_nodes,
    "helm install of the released chart and image": install_released,
    "The released version taints the Node of a stopped instance": upgrade.stop_instance,
    "The released version begins a roll of two Nodes, which a budget holds": begin_roll,
    "The released command pauses it": pause,
    "helm upgrade to this version changes no tag, marker, taint or record": upgrade.upgrade,
    "The pause holds, though the budget has room, until resume": keep_pause,
    "It finishes the retirement that the released version began": upgrade.finish_retirement,
    "The second Node waits until the first is replaced": keep_roll,
    "It removes tags that the released version wrote, and no other": upgrade.remove_old_tag,
    "It lifts the taint that the released version added": upgrade.lift_old_taint,
}

if __name__ == "__main__":
    play(STEPS)
