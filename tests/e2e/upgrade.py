"""An upgrade of a release while it has work under way. It runs inside the namespaces."""

import json
from functools import partial

import yaml

from cloudctl import __version__
from cloudctl.sandbox.cluster import Object
from tests.e2e import workloads
from tests.e2e.images import UPGRADE_TAG
from tests.e2e.machine import Machine
from tests.e2e.paths import RELEASED, WORK
from tests.e2e.scenario import (
    FIRST_TAGS,
    UPGRADED_TAGS,
    boot_control_nodes,
    wait_until_deleted,
    wait_until_initialized,
)
from tests.e2e.steps import expect, note
from tests.e2e.testbed import CHART, Testbed, play

FOREIGN_TAG = {"owner": "finance"}
STOPPED_TAINTS = {"node.cloudprovider.kubernetes.io/shutdown", "node.kubernetes.io/out-of-service"}


def install_released(cluster: Testbed) -> None:
    cluster.chart = RELEASED / "charts/cloudctl"
    cluster.more_config |= {"lifecycle": {"outOfServiceTaint": True}}
    cluster.helm("install", FIRST_TAGS)
    for machine in cluster.control_machines:
        wait_until_initialized(cluster, machine)
        cluster.wait_for(f"The tags of {machine.name}", machine.tags, FIRST_TAGS)
    _expect_version(cluster, yaml.safe_load((cluster.chart / "Chart.yaml").read_text())["appVersion"])


def begin_retirement(cluster: Testbed) -> None:
    api, worker = cluster.api, cluster.busy_worker
    join(cluster, worker, with_images=True)
    controls = [machine.name for machine in cluster.control_machines]
    cluster.kubectl("cordon", *controls)  # so that every pod starts on the worker
    workloads.deploy(api, "web", 2)
    workloads.add_budget(api, "web", min_available=2)
    cluster.wait_for("The hosts of web", partial(workloads.hosts, api, "web"), [worker.name] * 2)
    cluster.kubectl("uncordon", *controls)
    cluster.kubectl("exec", "daemonset/cloudctl", "--", "cloudctl", "retire", worker.name)
    cluster.wait_for("The budget holds the drain", lambda: _events(cluster, worker, "EvictionBlocked") > 0)
    expect("The step", _annotation(cluster, worker, "cloudctl/retirement")["step"], "Draining")
    expect("Whose the cordon is", _annotation(cluster, worker, "cloudctl/added").get("cordon"), True)


def stop_instance(cluster: Testbed) -> None:
    worker = cluster.young_worker
    join(cluster, worker)
    cluster.ec2.set_tags(worker.instance_id, FOREIGN_TAG)
    worker.set_connected(False)
    cluster.ec2.set_state(worker.instance_id, "stopped")
    cluster.wait_for(
        "Its taints", lambda: STOPPED_TAINTS & {*cluster.api.taints(worker.name)}, STOPPED_TAINTS
    )
    added = _annotation(cluster, worker, "cloudctl/added")
    expect("Whose the taint is", added.get("outOfServiceTaint"), True)


def upgrade(cluster: Testbed) -> None:
    before = _kept(cluster)
    cluster.ec2.clear_calls()
    # These are the steps in CHANGELOG.md that apply to this config.
    cluster.chart, cluster.image_tag = CHART, UPGRADE_TAG
    files = (CHART / "values-standalone.yaml", WORK / "values.json")
    cluster.as_admin("check", "--offline", *(f"--values={each}" for each in files))
    cluster.helm("upgrade", FIRST_TAGS)
    cluster.kubectl("rollout", "status", "daemonset/cloudctl")
    _expect_version(cluster, __version__)
    cluster.wait_for("A new pod holds the Lease", lambda: cluster.leader() is not None)
    # Until each controller has looked at the Nodes, it has had no chance to spoil anything.
    turns = partial(cluster.metric, cluster.leader(), "workqueue_work_duration_seconds_count")
    controllers = ("tagging", "lifecycle", "retirement")
    cluster.wait_for("The new controllers have worked", lambda: all(turns(name=each) for each in controllers))
    ours = partial(cluster.metric, cluster.leader(), "cloudctl_nodes", state="ours")
    cluster.wait_for("A metric that only this version has", ours, len(cluster.api.nodes()))
    cluster.wait_for("The new leader drains", lambda: "budget web" in cluster.retiring(cluster.busy_worker))

    for what, found in _kept(cluster).items():
        expect(what, found, before[what])
    expect("The writes to EC2", cluster.ec2.writes(), [])
    expect("The hosts of web", workloads.hosts(cluster.api, "web"), [cluster.busy_worker.name] * 2)
    note(cluster.retiring(cluster.busy_worker))


def remove_old_tag(cluster: Testbed) -> None:
    cluster.helm("upgrade", UPGRADED_TAGS)
    for machine in cluster.control_machines:
        cluster.wait_for(f"The tags of {machine.name}", machine.tags, UPGRADED_TAGS)
    worker = cluster.young_worker
    cluster.kubectl("label", "node", worker.name, "team-")
    cluster.wait_for(f"The tags of {worker.name}", worker.tags, UPGRADED_TAGS | FOREIGN_TAG)


def lift_old_taint(cluster: Testbed) -> None:
    worker = cluster.young_worker
    cluster.kubectl("cordon", worker.name)  # it has no images
    cluster.ec2.set_state(worker.instance_id, "running")
    worker.set_connected(True)
    cluster.wait_for("Its taints", lambda: STOPPED_TAINTS & {*cluster.api.taints(worker.name)}, set())
    expect("Its cloudctl/added", _annotation(cluster, worker, "cloudctl/added"), {})


def finish_retirement(cluster: Testbed) -> None:
    def history() -> set[str]:
        entries = json.loads(cluster.as_admin("history", "--output=json"))["entries"]
        return {each["action"] for each in entries if each["node"] == worker.name}

    worker = cluster.busy_worker
    cluster.kubectl("patch", "pdb/web", "--namespace=default", '--patch={"spec":{"minAvailable":1}}')
    cluster.wait_for("The instance is terminated", lambda: worker.state() != "running")
    worker.power_off()
    wait_until_deleted(cluster, worker)
    cluster.wait_for("The pods of web that serve", lambda: len(workloads.serving(cluster.api, "web")), 2)
    expect("How often the retirement began", _events(cluster, worker, "RetirementStarted"), 1)
    cluster.wait_for("The history has both acts", lambda: history() >= {"terminate", "delete"})
    cluster.as_admin("status", "--exit-code")


def join(cluster: Testbed, worker: Machine, with_images: bool = False) -> None:
    worker.boot(cluster.control_plane, "--node-labels=team=web", with_images=with_images)
    cluster.wait_for(f"Ready of {worker.name}", partial(cluster.ready, worker), "True")
    wait_until_initialized(cluster, worker)
    cluster.wait_for(f"The tags of {worker.name}", worker.tags, FIRST_TAGS | {"Team": "web"})


def _kept(cluster: Testbed) -> dict[str, object]:
    """All that an upgrade must leave as it is."""
    kept: dict[str, object] = {}
    for machine in (*cluster.control_machines, cluster.young_worker, cluster.busy_worker):
        node, tags = cluster.api.node(machine.name), cluster.ec2.tags(machine.instance_id)
        expect(f"{machine.name} has a marker", any(key.startswith("cloudctl:") for key in tags), True)
        added = _annotation(cluster, machine, "cloudctl/added")
        added.pop("loadBalancerExclusion", None)  # the drain of 0.1.0 sets no such label
        kept |= {
            f"The tags and the marker of {machine.name}": tags,
            f"The UID of {machine.name}": node["metadata"]["uid"],
            f"The cordon of {machine.name}": node["spec"].get("unschedulable"),
            f"The taints of {machine.name}": sorted(cluster.api.taints(machine.name)),
            f"cloudctl/added of {machine.name}": added,
            f"cloudctl/retirement of {machine.name}": _annotation(cluster, machine, "cloudctl/retirement"),
        }
    return kept


def _annotation(cluster: Testbed, machine: Machine, key: str) -> Object:
    return json.loads(cluster.api.node(machine.name)["metadata"]["annotations"].get(key, "{}"))


def _events(cluster: Testbed, machine: Machine, reason: str) -> int:
    return sum(each.get("count", 1) for each in cluster.api.events(machine.name) if each["reason"] == reason)


def _expect_version(cluster: Testbed, version: str) -> None:
    for machine in cluster.control_machines:
        cluster.wait_for(f"Ready of the pod on {machine.name}", partial(cluster.pod_ready, machine), "True")
        said = cluster.kubectl(
            "exec", cluster.pod(machine)["metadata"]["name"], "--", "cloudctl", "--version"
        )
        expect(f"The version on {machine.name}", said.strip(), f"cloudctl {version}")


STEPS = {
    "Boot two kubelets, whose Nodes stay uninitialized": boot_control_nodes,
    "helm install of the released chart and image": install_released,
    "The released version begins a retirement, which a budget holds": begin_retirement,
    "The released version taints the Node of a stopped instance": stop_instance,
    "helm upgrade to this version changes no tag, marker, taint or record": upgrade,
    "It removes tags that the released version wrote, and no other": remove_old_tag,
    "It lifts the taint that the released version added": lift_old_taint,
    "It finishes the retirement that the released version began": finish_retirement,
}

if __name__ == "__main__":
    play(STEPS)
