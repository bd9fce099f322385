"""A cluster as a release left it, with that release's config, RBAC rules and IAM policy."""

import hashlib
import json
import re
import time
import uuid
from contextlib import suppress

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from cloudctl.sandbox.cluster import ClusterError
from cloudctl.sandbox.daemon_process import wait_for
from tests.compatibility.facts import RELEASED, cloudctl, leaves, run_all, values

CONFIG = RELEASED / "config.yaml"
RBAC = json.loads((RELEASED / "rbac.json").read_text())
# The changelog's steps: new rules for drains and the pause, and an annotation for pods with no controller.
RBAC[""] += [
    {"apiGroups": [""], "resources": ["pods"], "verbs": ["watch"]},
    {"apiGroups": [""], "resources": ["persistentvolumeclaims", "persistentvolumes"], "verbs": ["get"]},
    {"apiGroups": ["policy"], "resources": ["poddisruptionbudgets"], "verbs": ["list"]},
    {"apiGroups": ["storage.k8s.io"], "resources": ["volumeattachments"], "verbs": ["list", "watch"]},
]
RBAC["kube-system"].append(
    {
        "apiGroups": [""],
        "resources": ["configmaps"],
        "resourceNames": ["kept.trial"],
        "verbs": ["create", "patch"],
    }
)
SAFE_TO_EVICT = {"cluster-autoscaler.kubernetes.io/safe-to-evict": "true"}
PODS = "/api/v1/namespaces/default/pods"
RETIRE = {"node-restriction.kubernetes.io/cloudctl-retire": "true"}
UNINITIALIZED = {"key": "node.cloudprovider.kubernetes.io/uninitialized", "effect": "NoSchedule"}
OUT_OF_SERVICE = {"key": "node.kubernetes.io/out-of-service", "value": "nodeshutdown", "effect": "NoExecute"}

# Stored data, as the release wrote it.
MARKER_OF_ENV_AND_OLD = "v1:SU2aovKlxY"
ADDED_TAINT = '{"outOfServiceTaint":true,"version":1}'
ADDED_CORDON = '{"cordon":true,"version":1}'
RETIREMENT = '{"version":1,"instanceId":"%s","step":"%s","startedAt":"%s","deadline":"%s"}'


def stamp(seconds_from_now):
    return time.strftime("%Y-%m-%dT%H:%M:%S.000000Z", time.gmtime(time.time() + seconds_from_now))


def node_facts(node):
    metadata, taints = node["metadata"], node["spec"].get("taints", ())
    yield from (f"label {key}={value}" for key, value in metadata.get("labels", {}).items())
    for key in ("cloudctl/added", "cloudctl/retirement"):
        yield from values(json.loads(metadata.get("annotations", {}).get(key, "null")), key)
    # The API server's own admission adds the not-ready taint.
    ours = [each for each in taints if each["key"] != "node.kubernetes.io/not-ready"]
    yield from (f"taint {each['key']}={each.get('value', '')}:{each['effect']}" for each in ours)
    if metadata["name"] in ("new", "restarted"):
        yield f"has {len(ours)} taints"
    yield f"cordoned: {node['spec'].get('unschedulable', False)}"
    for each in node["status"]["conditions"]:
        if each["type"] != "Ready":
            yield f"condition {each['type']}={each['status']} {each['reason']}"


class Fleet:
    """A Node for each thing that the controllers do. `aliases` names the values that differ in each run."""

    def __init__(self, cluster, ec2):
        self._cluster, self._ec2 = cluster, ec2
        uid = cluster.request("GET", "/api/v1/namespaces/kube-system")["metadata"]["uid"]
        cluster_id, self._started = hashlib.sha256(uid.encode()).hexdigest()[:12], stamp(-60)
        self._marker_key = f"cloudctl:kept:{cluster_id}"
        self.instances, self.aliases = {}, {cluster_id: "CLUSTER", self._started: "EARLIER"}
        left = {"Env": "dev", "Old": "x", "Theirs": "x", "Rack": "r1"}
        left[self._marker_key] = MARKER_OF_ENV_AND_OLD
        self._join("tagged", left, labels={"team": "web"}, annotations={"owner": "ann"})
        self._join("ignored", annotations={"cloudctl/ignore": "true"})
        ec2.set_topology(self._join("new", type="p5.48xlarge", taints=[UNINITIALIZED]), ["nn-1", "nn-2"])
        self._join("restarted", taints=[OUT_OF_SERVICE], annotations={"cloudctl/added": ADDED_TAINT})
        for state in ("stopped", "terminated"):
            ec2.set_state(self._join(state, ready="Unknown"), state)
        cluster.add_node("missing", ec2.provider_id(ec2.unknown_instance_id()), ready="Unknown")
        cluster.add_node("elsewhere", "gce://project/zone/name")
        self._join("retired", labels=RETIRE, ready="Unknown")
        self._join("draining", labels=RETIRE)
        self._retiring("resumed", "Draining", RETIRE)
        self._retiring("drained", "Draining", RETIRE)
        self._retiring("withdrawn", "Draining", {})
        self._retiring("terminating", "Terminating", RETIRE)
        with suppress(ClusterError):  # another test may have made it
            cluster.request(
                "POST", "/api/v1/namespaces/default/serviceaccounts", {"metadata": {"name": "default"}}
            )
        for name in ("draining", "resumed"):
            self._add_pod(name)
        self._watched = {*self.instances, "elsewhere", "held"}

    def add_trouble(self):
        """A Node for each warning that needs no fault in a server."""
        self._join("unreadable", {self._marker_key: "v999:"})
        self._join("claimed", {"Env": "dev", "cloudctl:other:0123456789ab": MARKER_OF_ENV_AND_OLD})
        self._join("unwritable", {"Rack": "no label value"}, annotations={"owner": "x" * 300})
        self._join("erased", annotations={"cloudctl/retirement": "{"})
        twin = self._ec2.provider_id(self._join("twin-a", labels={"team": "a"}))
        self._cluster.add_node("twin-b", twin, labels={"team": "b"})
        (foreign,) = self._ec2.launch(tags={"kubernetes.io/cluster/other": "owned"})
        self._cluster.add_node("foreign", self._ec2.provider_id(foreign), labels=RETIRE)
        self._cluster.add_node("unmatched", "", taints=[UNINITIALIZED])
        wrong = {"alpha.kubernetes.io/provided-node-ip": "192.0.2.1"}
        self._join("misaddressed", annotations=wrong)
        self._retiring("overdue", "Draining", RETIRE, seconds_left=-30)
        self._retiring("uncordoned", "Draining", RETIRE)
        self._cluster.patch_node("uncordoned", {"spec": {"unschedulable": False}})
        for name in ("overdue", "uncordoned"):
            self._add_pod(name)
        self._cluster.request("PATCH", f"{PODS}/uncordoned/status", {"status": {"phase": "Running"}})
        spec = {"minAvailable": 1, "selector": {"matchLabels": {"node": "uncordoned"}}}
        budgets = "/apis/policy/v1/namespaces/default/poddisruptionbudgets"
        self._cluster.request("POST", budgets, {"metadata": {"name": "all"}, "spec": spec})

    def _add_pod(self, node):
        # With no kubelet, an evicted pod stays for its grace period, and so does the drain.
        spec = {"nodeName": node, "terminationGracePeriodSeconds": 3000}
        metadata = {"name": node, "labels": {"node": node}, "annotations": SAFE_TO_EVICT}
        containers = [{"name": "c", "image": "i"}]
        self._cluster.request("POST", PODS, {"metadata": metadata, "spec": spec | {"containers": containers}})

    def _join(self, name, tags=None, type="m5.large", **node):
        (instance,) = self._ec2.launch(
            tags={"kubernetes.io/cluster/c": "owned", **(tags or {})}, instance_type=type
        )
        addresses = [{"type": "InternalIP", "address": self._ec2.describe(instance)["private_ip"]}]
        self._cluster.add_node(name, self._ec2.provider_id(instance), addresses=addresses, **node)
        self.instances[name], self.aliases[instance] = instance, "INSTANCE"
        return instance

    def _retiring(self, name, step, labels, seconds_left=3000):
        record = RETIREMENT % (self._join(name, labels=labels), step, self._started, stamp(seconds_left))
        annotations = {"cloudctl/retirement": record, "cloudctl/added": ADDED_CORDON}
        self._cluster.patch_node(
            name, {"metadata": {"annotations": annotations}, "spec": {"unschedulable": True}}
        )

    def facts(self):
        nodes = {node["metadata"]["name"]: node for node in self._cluster.nodes()}
        for name in ("terminated", "missing", "retired"):
            yield f"Node {name} exists: {name in nodes}"
        for name in nodes.keys() & self._watched:
            yield from (f"Node {name} {fact}" for fact in node_facts(nodes[name]))
        yield f"the ignored instance has tags {sorted(self._ec2.tags(self.instances['ignored']))}"
        tags = self._ec2.tags(self.instances["tagged"])
        yield from (f"tag {key}={value}" for key, value in tags.items())
        yield f"tag Old exists: {'Old' in tags}"
        for event in self._cluster.events():
            if source := event["source"].get("component"):  # the API server's own Events have none
                yield f"Event {event['type']} {event['reason']} from {source}"

    def alike_in_each_run(self, fact):
        for value, alias in self.aliases.items():
            fact = fact.replace(value, alias)
        return re.sub(r"\d{4}-\d\d-\d\dT[\d:.]+Z", "TIME", fact)


# What the changelog has users of retirement add to their policy.
NEW_ACTIONS = [
    "ec2:DescribeInstanceAttribute",
    "ec2:DescribeLaunchTemplates",
    "ec2:DescribeLaunchTemplateVersions",
    "ec2:GetConsoleOutput",
    "autoscaling:DescribeAutoScalingGroups",
    "autoscaling:DescribeInstanceRefreshes",
    "autoscaling:DescribeLaunchConfigurations",
    "autoscaling:DescribeLifecycleHooks",
    "autoscaling:DescribeScalingActivities",
    "autoscaling:EnterStandby",
    "autoscaling:ExitStandby",
    "autoscaling:TerminateInstanceInAutoScalingGroup",
    "autoscaling:CompleteLifecycleAction",
    "ssm:GetParameters",
]


@pytest.fixture
def fleet(cluster, ec2):
    policy = json.loads((RELEASED / "iam-policy.json").read_text())
    policy["Statement"].append({"Effect": "Allow", "Action": NEW_ACTIONS, "Resource": "*"})
    ec2.faults.policy = policy
    return Fleet(cluster, ec2)


def identity(control_plane, cluster, rbac):
    """A kubeconfig with the rules given for each namespace. The namespace "" is the whole cluster."""
    name, api = f"released-{uuid.uuid4()}", "/apis/rbac.authorization.k8s.io/v1"
    named = {"metadata": {"name": name}}
    cluster.request("POST", "/api/v1/namespaces/kube-system/serviceaccounts", named)
    subjects = [{"kind": "ServiceAccount", "namespace": "kube-system", "name": name}]
    for place, rules in rbac.items():
        kind, path = ("Role", f"{api}/namespaces/{place}/") if place else ("ClusterRole", f"{api}/cluster")
        cluster.request("POST", f"{path}roles", {**named, "rules": rules})
        binding = {**named, "roleRef": {"kind": kind, "name": name}, "subjects": subjects}
        cluster.request("POST", f"{path}rolebindings", binding)
    return control_plane.write_kubeconfig(cluster.service_account_token("kube-system", name))


def served(process):
    for route in ("/healthz", "/readyz"):
        yield f"GET {route}: {process.get(route)[0]}"
    for family in text_string_to_metric_families(process.get("/metrics")[1]):
        if family.name.startswith(("process_", "python_")) or family.name.endswith("_created"):
            continue
        yield f"metric {family.name} is a {family.type}"
        for sample in family.samples:
            for label, value in sample.labels.items():
                if label not in ("le", "request", "operation_name"):
                    yield f"metric {family.name} has {label}={value}"
                yield f"metric {family.name} has {label}"


def test_the_daemon_reads_and_writes_what_was_stored(keeps, fleet, control_plane, daemon, cluster, ec2):
    fleet.add_trouble()
    ec2.faults.throttle("CreateTags", times=1)
    ec2.faults.fail("CreateTags", "InternalError", times=1)
    process = daemon(yaml.safe_load(CONFIG.read_text()), kubeconfig=identity(control_plane, cluster, RBAC))
    wait_for(lambda: cluster.node("missing") is None, "the one deletion that the cap allows")
    cluster.add_node("held", ec2.provider_id(ec2.unknown_instance_id()), ready="Unknown")

    def facts():
        lease = cluster.request("GET", "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/kept")
        yield f"the Lease is held: {bool(lease['spec']['holderIdentity'])}"
        yield from (f"log field {key}" for key in set.intersection(*map(set, process.logs())))
        yield from served(process)
        yield from map(fleet.alike_in_each_run, fleet.facts())

    keeps("daemon", facts)
    assert process.terminate() == 0


def test_the_event_for_a_refused_deletion(control_plane, cluster, ec2, daemon):
    (instance,) = ec2.launch()
    ec2.set_state(instance, "terminated")
    cluster.add_node("a", ec2.provider_id(instance), ready="Unknown")
    rbac = RBAC | {"": [rule for rule in RBAC[""] if rule["verbs"] != ["delete"]]}
    daemon({"name": "kept"}, kubeconfig=identity(control_plane, cluster, rbac))
    wait_for(lambda: "DeletingNodeFailed" in {each["reason"] for each in cluster.events()}, "the Event")


# The fields whose values are names that a script may test for.
NAMES = ("controller", "action", "kind", "evidence", "guard", "held", "status", "state")


def fields(document, prefix):
    for path, value in leaves(document, prefix):
        yield path
        if value not in (None, [], {}):
            yield f"{path} is a {'number' if type(value) in (int, float) else type(value).__name__}"
        if value and path.rpartition(".")[2] in NAMES:
            yield f"{path} may be {value}"


def test_exit_statuses_and_output_fields(keeps, fleet, control_plane, cluster, monkeypatch, tmp_path):
    monkeypatch.setenv("KUBECONFIG", str(control_plane.daemon_kubeconfig))
    (tmp_path / "bad").write_text("nothing: 1")
    about = {"kind": "Node", "name": "gone", "uid": "1"}
    event = {
        "metadata": {"name": "gone"},
        "involvedObject": about,
        "reason": "DeletingNode",
        "type": "Normal",
    }
    details = {"message": "m", "source": {"component": "kept"}, "lastTimestamp": "2026-01-01T00:00:00Z"}
    cluster.request("POST", "/api/v1/namespaces/default/events", event | details)
    (tmp_path / "capped").write_text(CONFIG.read_text().replace("Deletions: 1", "Deletions: 0"))
    (tmp_path / "patient").write_text(CONFIG.read_text().replace("confirmPeriod: 0s", "confirmPeriod: 1m"))
    lines = [
        "plan --config {tmp}/patient -o json --exit-code",
        "plan --config {tmp}/capped -o json",
        "explain tagged --config {config} -o json",
        "explain missing --config {tmp}/capped -o json",
        "explain gone -o json",
        "explain absent",
        "coverage --config {config} -o json",
        "coverage --config {config} -o csv",
        "check --config {config} -o json",
        "check --config {config} --service-account default/nobody",
        "check --config {tmp}/bad --offline",
        "run --config {tmp}/bad",
        "plan --no-such-flag",
        "--version",
    ]
    facts = set()
    for line, result in run_all(lines, config=CONFIG, tmp=tmp_path).items():
        command = line.split()[0]
        facts.add(f"exit {result.returncode}: {line}")
        if "-o csv" in line:
            header = result.stdout.partition("\n")[0].split(",")
            facts |= {f"{command} column {number} is {name}" for number, name in enumerate(header, 1)}
        elif "-o json" in line:
            facts |= set(fields(json.loads(result.stdout or "null"), command))
    for line in ("retire tagged", "retire tagged --cancel"):
        status = cloudctl(*line.split()).returncode
        is_asked = RETIRE.items() <= cluster.node("tagged")["metadata"]["labels"].items()
        facts.add(f"exit {status}, and the label is set: {is_asked}: {line}")
    keeps("commands", facts)
