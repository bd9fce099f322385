"""A tour of the real daemon on the local servers. Each step waits for its result, and fails without it."""

import json
import time
from collections.abc import Callable
from typing import Any, Protocol

from cloudctl.model.errors import CloudctlError
from cloudctl.model.node import RETIRE_LABEL
from cloudctl.sandbox import notices
from cloudctl.sandbox.cluster import ClusterAdmin
from cloudctl.sandbox.control_plane import ControlPlane
from cloudctl.sandbox.daemon_process import DaemonProcess, wait_for
from cloudctl.sandbox.ec2 import Ec2Server
from cloudctl.sandbox.sqs import Queue
from cloudctl.sandbox.storage import StorageAdmin

GRACE_SECONDS = 15
STEP_TIMEOUT = 30.0
SHUTDOWN_TAINT = "node.cloudprovider.kubernetes.io/shutdown"

_PODS = "/api/v1/namespaces/default/pods"
_SERVICE_ACCOUNTS = "/api/v1/namespaces/default/serviceaccounts"
_COST_CENTER = {"from": "{tag:Team}", "map": {"payments": "4100", "search": "4200"}}
CONFIG = {
    "clusterName": "demo",
    "nodeEventualConsistencyGracePeriod": f"{GRACE_SECONDS}s",
    "tagging": {
        "tags": {"environment": "demo"},
        "rules": [{"tags": {"Team": {"from": "{label:team}", "case": "lower"}, "CostCenter": _COST_CENTER}}],
        "resources": ["instance", "volume"],
        "auditPeriod": "3s",
    },
    "volumeTagging": {
        "enabled": True,
        "rules": [{"tags": {"Team": "{namespaceLabel:team}", "CostCenter": _COST_CENTER}}],
    },
    "lifecycle": {"monitorPeriod": "500ms", "confirmPeriod": "1s"},
    "retirement": {"enabled": True, "pollPeriod": "500ms"},
    "metrics": {"bindAddress": "127.0.0.1:0"},
}


class Say(Protocol):
    """Prints one paragraph of the tour, or an empty line if there is no text.

    `lead` is printed before the text, and `indent` is in columns. `style` and `lead_style` say how each of
    the two looks.
    """

    def __call__(
        self, text: str = "", style: str = "", *, indent: int = 0, lead: str = "", lead_style: str = ""
    ) -> None: ...


def play(say: Say) -> None:
    started = time.monotonic()
    say("Starting a real etcd and kube-apiserver, and moto for EC2 and SQS, on loopback ...")
    with ControlPlane() as plane, Ec2Server() as ec2:
        config = plane.directory / "config.yaml"
        queue = ec2.sqs.create_queue()
        config.write_text(json.dumps(CONFIG | {"interruptions": {"enabled": True, "queueUrl": queue.url}}))
        environment = {"KUBECONFIG": str(plane.daemon_kubeconfig), **ec2.environment()}
        with DaemonProcess(
            ["--config", str(config)], environment, plane.directory / "cloudctl.log"
        ) as daemon:
            try:
                _Tour(ClusterAdmin(plane), ec2, queue, daemon, say).run()
            except CloudctlError as error:
                last_lines = "\n".join(daemon.output().splitlines()[-15:])
                raise CloudctlError(
                    f"the demo failed: {error}\nThe daemon's last lines:\n{last_lines}"
                ) from error
    say()
    say(f"Every step passed, in {time.monotonic() - started:.0f} s.")
    say("To try your own config: cloudctl sandbox --config FILE")


class _Tour:
    def __init__(
        self, cluster: ClusterAdmin, ec2: Ec2Server, queue: Queue, daemon: DaemonProcess, say: Say
    ) -> None:
        self.cluster, self.ec2, self.queue, self.daemon, self.say = cluster, ec2, queue, daemon, say
        # Admission refuses pods until this exists, and no controller here makes it.
        cluster.request("POST", _SERVICE_ACCOUNTS, {"metadata": {"name": "default"}})
        # A later step needs a Node that is past its grace period. So this one joins first, and gets its
        # providerID in that step.
        cluster.add_node("ghost")
        self.ghost_turns_old = time.monotonic() + GRACE_SECONDS
        self.fleet = dict(self.join() for _ in range(4))
        self.first, self.second, self.third, self.fourth = self.fleet

    def run(self) -> None:
        self.daemon.wait_for_log("synced")
        steps: list[tuple[str, Callable[[], None]]] = [
            ("Nodes are tagged", self.tagging),
            ("Tags are computed from a label", self.label),
            ("A PersistentVolume is tagged from its Namespace", self.volume),
            ("Drift is repaired", self.drift),
            ("A young Node whose instance is not found is requeued, and then tagged", self.young),
            ("The grace period keeps a Node whose instance is not found", self.grace),
            ("An old Node whose instance is not found is dropped", self.old),
            ("A terminated instance's Node is deleted", self.terminated),
            ("A stopped instance's Node is tainted", self.stopped),
            ("A Node is retired", self.retirement),
            ("A Spot notice ends in a cordon and a drain", self.spot),
            ("The queues measure themselves", self.metrics),
        ]
        for number, (title, step) in enumerate(steps, start=1):
            self.say()
            self.say(title, "bold", lead=f"{number:2}. ")
            step()
        self.check("the daemon exits 0 on SIGTERM", self.daemon.terminate() == 0)

    def join(self, *, hidden: bool = False, ready: str = "True") -> tuple[str, str]:
        (instance,) = self.ec2.launch(tags={"kubernetes.io/cluster/demo": "owned"})
        if hidden:
            self.ec2.faults.hide(instance)
        name = self.ec2.describe(instance)["private_dns_name"]
        self.cluster.add_node(name, self.ec2.provider_id(instance), ready=ready)
        return name, instance

    def act(self, what: str) -> None:
        self.say(what, indent=4)

    def check(self, what: str, holds: bool) -> None:
        if not holds:
            raise CloudctlError(f"it is not true that {what}")
        self.say(what, indent=4, lead="ok  ", lead_style="green")

    def expect(self, what: str, condition: Callable[[], Any]) -> None:
        self.check(what, bool(wait_for(condition, f"this: {what}", STEP_TIMEOUT)))

    def expect_tags(self, what: str, resource: str, **tags: str) -> None:
        shown = " and ".join(f"{key}={value}" for key, value in tags.items())
        self.expect(f"{what} has {shown}", lambda: tags.items() <= self.ec2.tags(resource).items())

    def event(self, node: str, reason: str) -> None:
        def found() -> list[str]:
            return [each["message"] for each in self.cluster.events(node) if each["reason"] == reason]

        self.say(wait_for(found, f"an Event {reason}", STEP_TIMEOUT)[0], "dim", indent=8, lead=f"{reason}: ")

    def tag(self, resource: str, key: str) -> str | None:
        return self.ec2.tags(resource).get(key)

    def refusals(self, instance: str) -> int:
        return sum(
            call.error == "InvalidInstanceID.NotFound" and instance in call.resource_ids
            for call in self.ec2.calls
        )

    def tagging(self) -> None:
        instances = list(self.fleet.values())
        resources = instances + [
            volume for each in instances for volume in self.ec2.describe(each)["volumes"]
        ]
        self.act(f"{len(instances)} Nodes have joined, and the config asks for environment=demo.")
        self.expect(
            "their instances and volumes have the tag",
            lambda: all(self.tag(each, "environment") for each in resources),
        )
        self.act(f"CreateTags calls for these {len(resources)} resources: {self.ec2.count('CreateTags')}")

    def label(self) -> None:
        self.act(f"kubectl label node {self.first} team=Payments")
        self.cluster.patch_node(self.first, {"metadata": {"labels": {"team": "Payments"}}})
        self.act("A rule puts the team in lower case, and looks up its cost center.")
        self.expect_tags("its instance", self.fleet[self.first], Team="payments", CostCenter="4100")

    def volume(self) -> None:
        storage, volume = StorageAdmin(self.cluster), self.ec2.create_volume(500)
        storage.set_namespace("shop", {"team": "payments"})
        storage.provision("shop/data", volume)
        self.act(f"The Namespace shop has team=payments, and its claim is bound to {volume}.")
        self.expect_tags("the volume", volume, Team="payments", CostCenter="4100")
        self.act("kubectl label namespace shop team=search --overwrite")
        storage.set_namespace("shop", {"team": "search"})
        self.expect_tags("the volume", volume, Team="search", CostCenter="4200")

    def drift(self) -> None:
        instance = self.fleet[self.first]
        self.act(f"Someone sets Team=oops on {instance}.")
        self.ec2.set_tags(instance, {"Team": "oops"})
        self.expect("the audit has put Team=payments back", lambda: self.tag(instance, "Team") == "payments")

    def young(self) -> None:
        name, instance = self.join(hidden=True)
        self.act(f"{name} joins, and EC2 answers InvalidInstanceID.NotFound.")
        self.expect(
            "its work is requeued", lambda: self.daemon.metric("workqueue_retries_total", name="tagging") >= 2
        )
        self.act("EC2 catches up.")
        self.ec2.faults.reveal(instance)
        self.expect("its instance is tagged", lambda: self.tag(instance, "environment"))

    def grace(self) -> None:
        name, instance = self.join(hidden=True, ready="Unknown")
        self.act(f"{name} joins, is not Ready, and EC2 answers NotFound.")
        time.sleep(3)
        kept = self.cluster.node(name) is not None and self.refusals(instance) > 1
        self.check("it is still there after three times confirmPeriod", kept)
        self.ec2.faults.reveal(instance)
        self.cluster.set_ready(name, "True")

    def old(self) -> None:
        self.act(f"'ghost' is past its grace period of {GRACE_SECONDS}s, and EC2 answers NotFound.")
        time.sleep(max(0.0, self.ghost_turns_old - time.monotonic()))
        self.cluster.patch_node(
            "ghost", {"spec": {"providerID": self.ec2.provider_id(self.ec2.unknown_instance_id())}}
        )
        self.expect(
            "its work is dropped, and counted in cloudctl_work_items_dropped_total",
            lambda: self.daemon.metric("cloudctl_work_items_dropped_total", controller="tagging") == 1,
        )

    def fail(self, name: str, state: str) -> None:
        self.act(f"{self.fleet[name]} is {state}, and its Node turns not Ready.")
        self.ec2.set_state(self.fleet[name], state)
        self.cluster.set_ready(name, "Unknown")

    def terminated(self) -> None:
        self.fail(self.second, "terminated")
        self.expect("the Node is deleted", lambda: self.cluster.node(self.second) is None)
        self.event(self.second, "DeletingNode")

    def stopped(self) -> None:
        self.fail(self.third, "stopped")
        self.expect(
            f"the Node stays, with {SHUTDOWN_TAINT}",
            lambda: SHUTDOWN_TAINT in self.cluster.taints(self.third),
        )

    def add_pod(self, pod: str, node: str) -> None:
        # With no grace period, the eviction needs no kubelet to finish it.
        spec = {
            "nodeName": node,
            "terminationGracePeriodSeconds": 0,
            "containers": [{"name": "web", "image": "web"}],
        }
        # A pod with no controller would keep its Node from retiring.
        owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": pod, "uid": pod, "controller": True}
        metadata = {"name": pod, "ownerReferences": [owner]}
        self.cluster.request("POST", _PODS, {"metadata": metadata, "spec": spec})

    def expect_cordon(self, name: str) -> None:
        self.expect(
            "it is cordoned", lambda: (self.cluster.node(name) or {"spec": {}})["spec"].get("unschedulable")
        )

    def retirement(self) -> None:
        name, instance = self.fourth, self.fleet[self.fourth]
        self.add_pod("web", name)
        self.act(f"cloudctl retire {name}")
        self.cluster.patch_node(name, {"metadata": {"labels": {RETIRE_LABEL: "true"}}})
        self.expect_cordon(name)
        self.event(name, "PodEvicted")
        self.expect("its instance is terminated", lambda: self.ec2.state(instance) == "terminated")
        self.event(name, "RetirementSucceeded")
        self.cluster.set_ready(name, "Unknown")
        self.expect(
            "once its kubelet is silent, the Node is deleted", lambda: self.cluster.node(name) is None
        )

    def spot(self) -> None:
        name, instance = self.first, self.fleet[self.first]
        self.add_pod("worker", name)
        self.act(f"AWS warns that it will take {instance}, which is {name}, in two minutes.")
        self.queue.send(notices.spot(instance))
        self.expect_cordon(name)
        self.event(name, "InterruptionNotice")
        self.expect("the message is deleted from the queue", lambda: not self.queue.bodies())
        self.expect("its pod is evicted", lambda: not self.cluster.request("GET", _PODS)["items"])
        self.event(name, "InterruptionDrained")
        self.check("the instance is left for AWS to take", self.ec2.state(instance) == "running")

    def metrics(self) -> None:
        metric = self.daemon.metric
        for queue in ("tagging", "volumeTagging", "lifecycle", "retirement", "interruptions"):
            taken = metric("workqueue_queue_duration_seconds_count", name=queue)
            latency = 1000 * metric("workqueue_queue_duration_seconds_sum", name=queue) / max(taken, 1)
            depth = metric("workqueue_depth", name=queue)
            self.check(
                f"{queue:13} depth {depth:.0f}, {taken:.0f} taken, mean dequeue latency {latency:.1f} ms",
                taken > 0,
            )
