"""A new install, step by step. Each step builds on the last. It runs inside the namespaces."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from cloudctl.sandbox import notices
from tests.e2e import workloads
from tests.e2e.control_plane import ON_CALL_USER
from tests.e2e.machine import Machine
from tests.e2e.steps import expect, note
from tests.e2e.testbed import CONFIRM_SECONDS, Testbed, play
from tests.support.on_call_page import documented

EXCLUDED = "node.kubernetes.io/exclude-from-external-load-balancers"
UNINITIALIZED = "node.cloudprovider.kubernetes.io/uninitialized"
NO_POLICY = "interruption queue's Policy"  # the sandbox's queue has none
FIRST_TAGS = {"environment": "staging", "trial": "yes"}
UPGRADED_TAGS = {"environment": "prod"}


def boot_control_nodes(cluster: Testbed) -> None:
    for machine in cluster.control_machines:
        machine.boot(cluster.control_plane, with_images=True)
    for machine in cluster.control_machines:
        cluster.wait_for(f"Ready of {machine.name}", partial(cluster.ready, machine), "True")
        # A kubelet may not give itself a role.
        cluster.kubectl("label", "node", machine.name, "node-role.kubernetes.io/control-plane=")
        node = cluster.api.node(machine.name)
        expect("It has the uninitialized taint", UNINITIALIZED in cluster.api.taints(machine.name), True)
        expect("Its providerID", node["spec"].get("providerID"), None)
        expect("Its instance's tags", machine.tags(), {})
    versions = node["status"]["nodeInfo"]
    note(f"kubelet {versions['kubeletVersion']} on {versions['containerRuntimeVersion']}")


def install(cluster: Testbed) -> None:
    cluster.more_config = {
        "interruptions": {"enabled": True, "queueUrl": cluster.queue.url},
        "retirement": {"replacementReadyFor": "5s"},
        "notifications": {"webhooks": [{"urlFile": "/etc/cloudctl/secrets/chat", "format": "json"}]},
    }
    cluster.kubectl("create", "secret", "generic", "webhooks", f"--from-file=chat={cluster.chat.url_file}")
    cluster.more_values = {"notifications": {"existingSecret": "webhooks"}}
    cluster.helm("install", FIRST_TAGS)
    for machine in cluster.control_machines:
        # A Node with no providerID is found only among its cluster's instances, so this needs the name.
        wait_until_initialized(cluster, machine)
        cluster.wait_for(f"The tags of {machine.name}", machine.tags, FIRST_TAGS)
        cluster.wait_for(f"Ready of the pod on {machine.name}", partial(cluster.pod_ready, machine), "True")
    # The config maps a label that no Node has until a later step.
    expect("The warnings of `check`", _warnings_in_pod(cluster), ["tagging.fromLabels.team", NO_POLICY])


def keep_young_node(cluster: Testbed) -> None:
    worker = cluster.young_worker
    cluster.ec2.faults.hide(worker.instance_id)
    worker.boot(cluster.control_plane, f"--provider-id={worker.provider_id}")
    cluster.wait_for("Ready of the young Node", partial(cluster.ready, worker), "True")
    # A Node whose kubelet reports is kept anyway. Once it is silent, only its youth keeps it.
    worker.set_connected(False)
    cluster.wait_for("Ready of the silent Node", partial(cluster.ready, worker), "Unknown")
    cluster.ec2.clear_calls()
    time.sleep(5 * CONFIRM_SECONDS)
    expect("EC2 was asked for it", any(worker.instance_id in c.resource_ids for c in cluster.ec2.calls), True)
    expect("Ready of the Node that must be kept", cluster.ready(worker), "Unknown")
    expect("Its instance's tags", worker.tags(), {})

    cluster.ec2.faults.reveal(worker.instance_id)
    worker.set_connected(True)
    cluster.wait_for("Its tags, once EC2 shows it", worker.tags, FIRST_TAGS)
    wait_until_initialized(cluster, worker)
    cluster.wait_for("Ready of the young Node", partial(cluster.ready, worker), "True")


def upgrade(cluster: Testbed) -> None:
    def processes() -> list[object]:
        return [
            (cluster.pod(machine)["metadata"]["uid"], cluster.metric(machine, "process_start_time_seconds"))
            for machine in cluster.control_machines
        ]

    before = processes()
    expect("Each pod gives its start time", all(started for _, started in before), True)
    cluster.helm("upgrade", UPGRADED_TAGS)
    generation = cluster.kubectl("get", "daemonset/cloudctl", "--output=jsonpath={.metadata.generation}")
    expect("The DaemonSet's generation", generation, "1")
    for machine in (*cluster.control_machines, cluster.young_worker):
        cluster.wait_for(f"The tags of {machine.name}", machine.tags, UPGRADED_TAGS)
    expect("The pods and their start times", processes(), before)


def scrape(cluster: Testbed) -> None:
    leader = cluster.leader()
    tagging = partial(cluster.metric, leader, name="tagging")
    dequeued = tagging("workqueue_queue_duration_seconds_count")
    expect("The dequeue latency has samples", bool(dequeued), True)
    for machine in cluster.control_machines:
        cluster.kubectl("label", "node", machine.name, "team=platform")
        cluster.wait_for(f"The tags of {machine.name}", machine.tags, UPGRADED_TAGS | {"Team": "platform"})
    count, total = (tagging(f"workqueue_queue_duration_seconds_{part}") for part in ("count", "sum"))
    expect("Both label changes added a sample", count >= dequeued + 2, True)
    cluster.wait_for("The queue's depth at rest", partial(tagging, "workqueue_depth"), 0)
    note(f"tagging: depth 0, {count:.0f} keys dequeued after a mean of {total / count * 1000:.1f} ms")
    expect("The warnings of `check`, now that Nodes have the label", _warnings_in_pod(cluster), [NO_POLICY])


def keep_dead_node(cluster: Testbed) -> None:
    worker = cluster.young_worker
    worker.power_off()
    cluster.wait_for("Ready of the dead Node", partial(cluster.ready, worker), "Unknown")
    time.sleep(2 * CONFIRM_SECONDS)
    expect("Ready of a dead Node whose instance still runs", cluster.ready(worker), "Unknown")


def pause(cluster: Testbed) -> None:
    for kind in ("Role", "RoleBinding"):
        path = f"/apis/rbac.authorization.k8s.io/v1/namespaces/kube-system/{kind.lower()}s"
        cluster.api.request("POST", path, documented(kind))
    cluster.on_call("pause", "--reason", "a drill")
    cluster.young_worker.terminate()
    _expect_held(cluster)


def upgrade_while_paused(cluster: Testbed) -> None:
    before = {cluster.pod(machine)["metadata"]["uid"] for machine in cluster.control_machines}
    cluster.helm("upgrade", UPGRADED_TAGS, "--set=podAnnotations.rolled=once")
    cluster.kubectl("rollout", "status", "daemonset/cloudctl")
    after = {cluster.pod(machine)["metadata"]["uid"] for machine in cluster.control_machines}
    expect("The pods that were not replaced", before & after, set())
    cluster.wait_for("A new pod holds the Lease", lambda: cluster.leader() is not None)
    _expect_held(cluster)


def resume(cluster: Testbed) -> None:
    def history() -> list[tuple[str, ...]]:
        entries = json.loads(cluster.on_call("history", "--output=json"))["entries"]
        return [(each["node"], each["instanceId"], each["action"], each.get("evidence")) for each in entries]

    worker = cluster.young_worker
    paused, resumed = ("", "", "pause", None), ("", "", "resume", None)
    expect("The history while paused", history(), [paused])
    cluster.on_call("resume")
    wait_until_deleted(cluster, worker)
    deleted = worker.name, worker.instance_id, "delete", "terminated"
    cluster.wait_for("The history", history, [paused, resumed, deleted])
    expect("The leader's cloudctl_paused", cluster.metric(cluster.leader(), "cloudctl_paused"), 0)
    cluster.on_call("status", "--exit-code")


def notify(cluster: Testbed) -> None:
    cluster.wait_for("What the webhook has heard", cluster.chat.actions, ["pause", "resume", "delete"])
    test = ("cloudctl", "notify", "--test", "--config=/etc/cloudctl/config.yaml")
    cluster.kubectl("exec", "daemonset/cloudctl", "--", *test)
    expect("Its last message", cluster.chat.actions()[-1], "test")


def lose_leader(cluster: Testbed) -> None:
    leader, worker = cluster.leader(), cluster.late_worker
    [standby] = [machine for machine in cluster.control_machines if machine is not leader]
    leader.power_off()
    leader.terminate()
    # These happen while nobody leads. The tag can go only if the next leader knows that it is cloudctl's.
    cluster.kubectl("label", "node", standby.name, "team-")
    worker.boot(cluster.control_plane, "--node-labels=team=search")
    cluster.wait_for("The new Node has registered", lambda: cluster.api.node(worker.name) is not None)
    expect("The dead leader still holds the Lease", cluster.leader() is leader, True)

    cluster.wait_for("The standby holds the Lease", lambda: cluster.leader() is standby)
    wait_until_initialized(cluster, worker)
    cluster.wait_for("The new Node's tags", worker.tags, UPGRADED_TAGS | {"Team": "search"})
    cluster.wait_for("The tags of the Node that lost its label", standby.tags, UPGRADED_TAGS)
    wait_until_deleted(cluster, leader)
    nodes = {node["metadata"]["name"] for node in cluster.api.nodes()}
    expect("The Nodes that are left", nodes, {standby.name, worker.name})
    expect(
        "The standby's restarts", cluster.pod(standby)["status"]["containerStatuses"][0]["restartCount"], 0
    )


def run_workloads(cluster: Testbed) -> None:
    api, worker, control = cluster.api, cluster.busy_worker, cluster.leader()
    worker.boot(cluster.control_plane, "--node-labels=team=web", with_images=True)
    cluster.wait_for("Ready of the worker", partial(cluster.ready, worker), "True")
    wait_until_initialized(cluster, worker)
    cluster.kubectl("cordon", cluster.late_worker.name)  # it has no images
    cluster.kubectl("cordon", control.name)  # so that every pod starts on the worker
    workloads.deploy(api, "web", 2)
    workloads.add_budget(api, "web", min_available=2)
    # The scheduler has only the worker for this one, cordoned or not.
    workloads.deploy(api, "tolerant", 1, tolerations=[{"operator": "Exists"}], nodeSelector={"team": "web"})
    cluster.wait_for("The hosts of web", partial(workloads.hosts, api, "web"), [worker.name] * 2)
    cluster.wait_for("The host of tolerant", partial(workloads.hosts, api, "tolerant"), [worker.name])
    cluster.kubectl("uncordon", control.name)


def hold_at_budget(cluster: Testbed) -> None:
    api, worker = cluster.api, cluster.busy_worker

    def tolerant() -> set[str]:
        return {pod["metadata"]["uid"] for pod in workloads.serving(api, "tolerant")}

    before = tolerant()
    cluster.as_admin("retire", worker.name)
    cluster.wait_for("The condition names the budget", lambda: "budget web" in cluster.retiring(worker))
    cluster.wait_for("The tolerant pod is back on the Node", lambda: bool(tolerant() - before))
    node = api.node(worker.name)
    expect("The cordon", node["spec"].get("unschedulable"), True)
    expect("The load balancers' label", node["metadata"]["labels"].get(EXCLUDED), "true")
    expect("The hosts of web", workloads.hosts(api, "web"), [worker.name] * 2)
    expect("The instance's state", worker.state(), "running")
    note(cluster.retiring(worker))


def retire(cluster: Testbed) -> None:
    api, worker, control = cluster.api, cluster.busy_worker, cluster.leader()
    available = []

    def is_ending() -> bool:
        available.append(len(workloads.serving(api, "web")))
        return worker.state() != "running"

    cluster.kubectl("patch", "pdb/web", "--namespace=default", '--patch={"spec":{"minAvailable":1}}')
    cluster.wait_for("The instance is terminated", is_ending)
    worker.power_off()
    expect("The fewest pods of web that served", min(available), 1)
    evicted = [event["message"] for event in api.events(worker.name) if event["reason"] == "PodEvicted"]
    counts = {name: sum(f"default/{name}-" in each for each in evicted) for name in ("web", "tolerant")}
    expect("The evictions", counts, {"web": 2, "tolerant": 1})
    cluster.wait_for("The hosts of web", partial(workloads.hosts, api, "web"), [control.name] * 2)
    wait_until_deleted(cluster, worker)


def replace(cluster: Testbed) -> None:
    def awaited() -> bool:
        return cluster.busy_worker.name in cluster.as_admin("retire", "--continue", "--dry-run")

    expect("The slot waits for a replacement", awaited(), True)
    cluster.replacement.boot(cluster.control_plane, "--node-labels=team=web", with_images=True)
    cluster.wait_for("Ready of the new Node", partial(cluster.ready, cluster.replacement), "True")
    cluster.wait_for("The slot waits for a replacement", awaited, False)


def interrupt(cluster: Testbed) -> None:
    api, worker, control = cluster.api, cluster.replacement, cluster.leader()
    available = []

    def is_drained() -> bool:
        available.append(len(workloads.serving(api, "batch")))
        return any(event["reason"] == "InterruptionDrained" for event in api.events(worker.name))

    def phases() -> set[str]:
        pods = ("pods", "-n=default", "-l=app=batch", f"--field-selector=spec.nodeName={worker.name}")
        return set(cluster.kubectl("get", *pods, "-o=jsonpath={..phase}").split())

    wait_until_initialized(cluster, worker)
    cluster.kubectl("cordon", control.name)  # so that every pod starts on the worker
    workloads.deploy(api, "batch", 2)
    workloads.add_budget(api, "batch", min_available=1)
    cluster.wait_for("The hosts of batch", partial(workloads.hosts, api, "batch"), [worker.name] * 2)
    cluster.kubectl("uncordon", control.name)

    sent = time.monotonic()
    cluster.queue.send(notices.spot(worker.instance_id))
    cluster.wait_for("The queue's messages", cluster.queue.bodies, [])
    # The message may be deleted only once the Node holds the notice.
    node = api.node(worker.name)
    expect("The cordon", node["spec"].get("unschedulable"), True)
    expect("The load balancers' label", node["metadata"]["labels"].get(EXCLUDED), "true")
    expect("The Node has the record", "cloudctl/interruption" in node["metadata"]["annotations"], True)
    cordoned = time.monotonic() - sent

    cluster.wait_for("The drain has ended", is_drained)
    drained = time.monotonic() - sent
    expect("It ended within the warning", drained < notices.WARNING_SECONDS, True)
    # A kubelet marks a pod as Failed once it has killed its containers, and removes it a moment later.
    expect("The phases of batch on the Node, but for Failed", phases() - {"Failed"}, set())
    cluster.wait_for("The phases of batch on the Node", phases, set())
    expect("The fewest pods of batch that served", min(available), 1)
    cluster.wait_for("The hosts of batch", partial(workloads.hosts, api, "batch"), [control.name] * 2)
    expect("The instance's state", worker.state(), "running")
    note(f"cordoned within {cordoned:.1f} s, and drained within {drained:.0f} s")

    worker.power_off()
    worker.terminate()
    wait_until_deleted(cluster, worker)


def surge(cluster: Testbed) -> None:
    api, old, new = cluster.api, cluster.member, cluster.next_member
    available = []

    def states() -> list[str | None]:
        available.append(len(workloads.serving(api, "pinned")))
        return [cluster.group.states().get(each.instance_id) for each in (old, new)]

    old.boot(cluster.control_plane, "--node-labels=pool=workers", with_images=True)
    cluster.wait_for("Ready of the member", partial(cluster.ready, old), "True")
    wait_until_initialized(cluster, old)
    # These can run only in the group, so with no surge their budget would hold the drain for ever.
    workloads.deploy(api, "pinned", 2, nodeSelector={"pool": "workers"})
    workloads.add_budget(api, "pinned", min_available=1)
    cluster.wait_for("The hosts of pinned", partial(workloads.hosts, api, "pinned"), [old.name] * 2)

    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(cluster.as_admin, "retire", old.name, "--wait", "--timeout=170s")
        cluster.wait_for("The members' states", states, ["Standby", "InService"])
        expect("The cordon before the replacement", api.node(old.name)["spec"].get("unschedulable"), None)
        new.boot(cluster.control_plane, "--node-labels=pool=workers", with_images=True)
        cluster.wait_for("The members' states", states, [None, "InService"])
        old.power_off()
        note(waiting.result().splitlines()[-1])
    expect("The fewest pods of pinned that served", min(available), 1)
    expect("The hosts of pinned", workloads.hosts(api, "pinned"), [new.name] * 2)
    expect("The group's desired size", cluster.group.desired, 1)
    wait_until_deleted(cluster, old)


def _warnings_in_pod(cluster: Testbed) -> list[str]:
    check = ("cloudctl", "check", "--config=/etc/cloudctl/config.yaml", "--output=json")
    findings = json.loads(cluster.kubectl("exec", "daemonset/cloudctl", "--", *check))["checks"]
    return [each["check"] for each in findings if each["status"] != "ok"]


def _expect_held(cluster: Testbed) -> None:
    def shown() -> tuple[object, ...]:
        status = json.loads(cluster.on_call("status", "--output=json"))
        held = [each["node"] for each in status["held"] if "paused" in each["reason"]]
        return status["stale"], status["paused"] and status["paused"]["by"], held

    worker = cluster.young_worker
    cluster.wait_for("What is stale, who paused and what is held", shown, (None, ON_CALL_USER, [worker.name]))
    time.sleep(2 * CONFIRM_SECONDS)
    expect("Ready of the Node that the pause holds", cluster.ready(worker), "Unknown")
    expect("The leader's cloudctl_paused", cluster.metric(cluster.leader(), "cloudctl_paused"), 1)


def wait_until_initialized(cluster: Testbed, machine: Machine) -> None:
    cluster.wait_for(
        f"{machine.name} has lost the uninitialized taint",
        lambda: UNINITIALIZED not in cluster.api.taints(machine.name),
    )
    node = cluster.api.node(machine.name)
    addresses = {address["type"]: address["address"] for address in node["status"]["addresses"]}
    expect("Its providerID", node["spec"].get("providerID"), machine.provider_id)
    expect("Its zone", node["metadata"]["labels"].get("topology.kubernetes.io/zone"), machine.zone)
    expect("Its InternalIP", addresses.get("InternalIP"), machine.address)


def wait_until_deleted(cluster: Testbed, machine: Machine) -> None:
    cluster.wait_for(f"{machine.name} is deleted", lambda: cluster.api.node(machine.name) is None)
    cluster.wait_for(
        "cloudctl has recorded the deletion",
        lambda: any(event["reason"] == "DeletingNode" for event in cluster.api.events(machine.name)),
    )


STEPS = {
    "Boot two kubelets, whose Nodes stay uninitialized": boot_control_nodes,
    "helm install: the DaemonSet initializes its own Nodes and tags their instances": install,
    "A young Node that EC2 does not show yet is kept, and then tagged": keep_young_node,
    "helm upgrade changes one tag and removes another, with no restart": upgrade,
    "The dequeue latency and the queue depth can be scraped from the pod": scrape,
    "A dead Node is kept while its instance runs": keep_dead_node,
    "pause, with the on-call Role: the Node stays though its instance is terminated": pause,
    "helm upgrade replaces every pod, and the pause holds": upgrade_while_paused,
    "resume: the Node is deleted, and is in the history": resume,
    "A webhook, whose URL is in a Secret, has heard of each of those once": notify,
    "The leader's host is lost, and the standby does what came meanwhile": lose_leader,
    "A worker runs a Deployment with a budget, and a pod that tolerates everything": run_workloads,
    "retire: the budget holds the drain, and the tolerant pod comes back": hold_at_budget,
    "With room in the budget the drain ends, and the instance is terminated": retire,
    "The slot is held until a new kubelet is Ready": replace,
    "A Spot notice drains a kubelet, and its Node goes with the instance": interrupt,
    "A group's member is drained only once the kubelet of its replacement is Ready": surge,
}


if __name__ == "__main__":
    play(STEPS)
