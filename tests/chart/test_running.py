"""The daemon does its job with the chart's own arguments, ConfigMap and ServiceAccount."""

import json
import re

import pytest
import urllib3
import yaml

from benchmarks.support.ec2 import ScratchEc2
from tests.chart.helm import CHART, ROOT
from tests.chart.pod import NAMESPACE, Pod, on_loopback
from tests.retirement.fleet import condition_of
from tests.support.metadata import MetadataServer

TAGGING = {"tags": {"costCenter": "0042"}}
IN_CLUSTER = {"kubernetes.io/cluster/prod": "owned"}
UNINITIALIZED = "node.cloudprovider.kubernetes.io/uninitialized"
SHUTDOWN = "node.cloudprovider.kubernetes.io/shutdown"
CONFIG_MAPS = f"/api/v1/namespaces/{NAMESPACE}/configmaps"
PODS = f"/api/v1/namespaces/{NAMESPACE}/pods"


@pytest.fixture
def ec2():
    with ScratchEc2("fast") as ec2:
        yield ec2


@pytest.fixture
def pod(control_plane, cluster, tmp_path):
    return Pod(control_plane, cluster, tmp_path)


@pytest.fixture
def install(helm, cluster):
    """Not in kube-system, so that a Lease taken there by mistake is refused."""

    def install(values, preset=None):
        return helm.install(values, preset, namespace=NAMESPACE, flags=["--create-namespace"])

    yield install
    cluster.request("DELETE", f"/apis/coordination.k8s.io/v1/namespaces/{NAMESPACE}/leases")
    cluster.request("DELETE", f"{CONFIG_MAPS}?labelSelector=cloudctl/state")


@pytest.fixture
def join(cluster, ec2):
    """Adds an instance and a Node named after it."""

    def join(state="running", **node):
        (instance,) = ec2.launch(tags=IN_CLUSTER)
        ec2.set_state(instance, state)
        ready = "True" if state == "running" else "Unknown"
        cluster.add_node(instance, ec2.provider_id(instance), ready=ready, **node)
        return instance

    return join


def test_the_default_values_tag_taint_delete_and_reload(install, pod, cluster, ec2, join):
    values = on_loopback({"config": {"tagging": TAGGING}})
    install(values)
    running, stopped, terminated = join(), join("stopped"), join("terminated")
    with pod.running(ec2.environment()):
        pod.wait_for(lambda: ec2.tags(running).get("costCenter") == "0042")
        pod.wait_for(lambda: SHUTDOWN in cluster.taints(stopped))
        pod.wait_for(lambda: cluster.node(terminated) is None)
        pod.wait_for(lambda: "DeletingNode" in [event["reason"] for event in cluster.events(terminated)])
        lease = cluster.request("GET", f"/apis/coordination.k8s.io/v1/namespaces/{NAMESPACE}/leases/cloudctl")
        assert lease["spec"]["holderIdentity"].startswith(pod.name)

        values["config"]["tagging"] = {"tags": {"team": "web"}}
        install(values)
        pod.sync_config()
        pod.wait_for(lambda: ec2.tags(running).get("team") == "web" and "costCenter" not in ec2.tags(running))


def test_the_eks_values_tag_and_cannot_delete_nodes(install, pod, control_plane, cluster, ec2, join):
    install(on_loopback({"config": {"tagging": TAGGING}}), "eks")
    terminated, running = join("terminated"), join()
    with pod.running(ec2.environment()):
        pod.wait_for(lambda: ec2.tags(running).get("costCenter") == "0042")
    with urllib3.PoolManager(ca_certs=str(control_plane.certificate)) as http:
        url = f"{control_plane.url}/api/v1/nodes/{terminated}"
        assert http.request("DELETE", url, headers={"Authorization": f"Bearer {pod.token}"}).status == 403
    assert cluster.node(terminated)


def test_the_eks_values_copy_tags_to_labels_when_asked(install, pod, cluster, ec2, join):
    install(on_loopback({"config": {"tagging": {"toLabels": {"Team": "example.com/team"}}}}), "eks")
    running = join()
    ec2.set_tags(running, {"Team": "web"})
    with pod.running(ec2.environment()):
        pod.wait_for(lambda: cluster.node(running)["metadata"].get("labels") == {"example.com/team": "web"})


def test_the_standalone_values_initialize_their_own_node(install, pod, cluster, ec2):
    install(on_loopback({}), "standalone")
    (host,) = ec2.launch(tags=IN_CLUSTER)
    facts = ec2.describe(host)
    name = facts["private_dns_name"]
    cluster.add_node(name, ready="False", taints=[{"key": UNINITIALIZED, "effect": "NoSchedule"}])
    with MetadataServer(host, facts["zone"], ec2.region) as metadata:
        environment = {key: value for key, value in ec2.environment().items() if "REGION" not in key}
        environment |= {
            "AWS_EC2_METADATA_SERVICE_ENDPOINT": metadata.url,
            "AWS_EC2_METADATA_DISABLED": "false",
        }
        with pod.running(environment):
            pod.wait_for(lambda: UNINITIALIZED not in cluster.taints(name))
    node = cluster.node(name)
    assert node["spec"]["providerID"] == ec2.provider_id(host)
    assert {"type": "InternalIP", "address": facts["private_ip"]} in node["status"]["addresses"]


def add_web_pod(cluster, node):
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "uid": "1", "controller": True}
    spec = {
        "nodeName": node,
        "serviceAccountName": "cloudctl",
        "terminationGracePeriodSeconds": 0,  # no kubelet is there to confirm its end
        "containers": [{"name": "web", "image": "web"}],
    }
    cluster.request("POST", PODS, {"metadata": {"name": "web", "ownerReferences": [owner]}, "spec": spec})


def test_with_retirement_on_a_node_is_drained_and_terminated(install, pod, cluster, ec2, join):
    retirement = {"enabled": True, "pollPeriod": "200ms"}
    install(on_loopback({"config": {"clusterName": "prod", "retirement": retirement}}))
    leaving = join(labels={"node-restriction.kubernetes.io/cloudctl-retire": "true"})
    add_web_pod(cluster, leaving)
    with pod.running(ec2.environment()):
        pod.wait_for(lambda: ec2.state(leaving) == "terminated")
        assert cluster.request("GET", PODS)["items"] == []
        cluster.set_ready(leaving, "Unknown")
        pod.wait_for(lambda: cluster.node(leaving) is None)


def test_the_eks_values_drain_a_node_ahead_of_its_maintenance(install, pod, cluster, ec2, join):
    periods = {"pollPeriod": "200ms", "scanPeriod": "200ms", "replacementReadyFor": "0s"}
    retirement = {"enabled": True, "scheduledEvents": True, **periods}
    install(on_loopback({"config": {"clusterName": "prod", "retirement": retirement}}), "eks")
    leaving, second = join(), join()
    ec2.schedule_event(leaving)
    add_web_pod(cluster, leaving)

    with pod.running(ec2.environment()):
        pod.wait_for(lambda: condition_of(cluster.node(leaving)).get("reason") == "Terminated")
        assert ec2.state(leaving) == "terminated"
        assert cluster.request("GET", PODS)["items"] == []
        cluster.delete_node(leaving)  # as EKS does
        replacement = join()
        ec2.schedule_event(second)
        pod.wait_for(lambda: ec2.state(second) == "terminated")
        assert ec2.state(replacement) == "running"
        cluster.delete_node(second)
        checked = pod.exec("check", "--config", pod.config_file, "-o", "json")
    assert checked.returncode == 0, checked.stdout
    assert [each for each in pod.requests() if each.verb == "delete"] == []


def test_a_dry_run_needs_only_its_read_rights(install, pod, cluster, ec2, join):
    config = {"clusterName": "prod", "tagging": TAGGING, "retirement": {"enabled": True}}
    install(on_loopback({"dryRun": True, "config": config}))
    nodes = [
        join(),
        join("terminated"),
        join(labels={"node-restriction.kubernetes.io/cloudctl-retire": "true"}),
    ]
    with pod.running(ec2.environment()):
        pod.wait_for(lambda: all(node in pod.log for node in nodes))
    assert {request.verb for request in pod.requests()} <= {"get", "list", "watch"}
    assert ec2.writes() == []


@pytest.mark.parametrize(
    ("preset", "config"),
    [
        (None, {}),
        ("eks", {"volumeTagging": {"enabled": True, "rules": [{"tags": {"Team": "web"}}]}}),
        ("standalone", {"retirement": {"enabled": True, "waitForReplacement": True}}),
    ],
)
def test_the_documented_check_in_the_pod_is_clean(install, pod, ec2, join, preset, config):
    (documented,) = re.findall(
        r"exec \S+ -- cloudctl (check .*)", (ROOT / "docs/guides/install.md").read_text()
    )
    install(on_loopback({"config": {"clusterName": "prod", "tagging": TAGGING} | config}), preset)
    running = join()
    with pod.running(ec2.environment()):
        pod.wait_for(lambda: "costCenter" in ec2.tags(running))
        result = pod.exec(*documented.split(), "-o", "json")
    findings = json.loads(result.stdout)["checks"]
    assert [each for each in findings if each["status"] != "ok"] == []
    assert (result.returncode, result.stderr, len(findings) > 4) == (0, "", True)


def test_the_daemon_can_create_its_config_maps_and_no_others(install, pod, control_plane, cluster, ec2, join):
    def state():
        found = cluster.request("GET", f"{CONFIG_MAPS}?labelSelector=cloudctl/state")["items"]
        return {each["metadata"]["name"] for each in found if each.get("data")}

    def status_of(method, name):
        path, content_type = (
            (CONFIG_MAPS, "application/json")
            if method == "POST"
            else (f"{CONFIG_MAPS}/{name}?fieldManager=test", "application/apply-patch+yaml")
        )
        body = json.dumps({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}})
        headers = {"Authorization": f"Bearer {pod.token}", "Content-Type": content_type}
        with urllib3.PoolManager(ca_certs=str(control_plane.certificate)) as http:
            return http.request(method, control_plane.url + path, body=body, headers=headers).status

    config = {"nodeEventualConsistencyGracePeriod": "0s", "lifecycle": {"confirmPeriod": "0s"}}
    install(on_loopback({"config": config}))
    join()
    cluster.add_node("ghost", ec2.provider_id(ec2.unknown_instance_id()), ready="Unknown")
    with pod.running(ec2.environment()):
        pod.wait_for(lambda: state() == {f"cloudctl.{p}" for p in ("status", "config", "history", "state")})
    assert status_of("PATCH", "cloudctl.status") == 200
    # "cloudctl" is the chart's own, with the config.
    others = ("cloudctl.pause", "cloudctl", "other.status", "anything")
    assert {status_of(method, name) for method in ("PATCH", "POST") for name in others} == {403}


def test_the_commands_in_the_notes_reach_the_installation(install, pod, control_plane, ec2):
    notes = install(on_loopback({"config": {"name": "gpu"}}))
    commands = [each.split() for each in re.findall(r"^  cloudctl (.*)", notes, re.MULTILINE)]
    assert [each[0] for each in commands] == ["status", "history", "pause", "resume"]
    with pod.running(ec2.environment()):
        admin = f"--kubeconfig={control_plane.kubeconfig}"
        pod.wait_for(lambda: pod.exec(*commands[0], admin, "--exit-code").returncode == 0)
        for each in commands[1:]:
            result = pod.exec(*each, admin)
            assert (result.returncode, f"{NAMESPACE}/gpu" in result.stdout) == (0, True), result.stderr


def test_every_metric_of_the_alerts_and_the_dashboard_is_exported(install, pod, ec2, join):
    (group,) = yaml.safe_load((CHART / "files" / "alerts.yaml").read_text())["groups"]
    panels = json.loads((CHART / "files" / "dashboard.json").read_text())["panels"]
    queries = [each["expr"] for each in group["rules"] + [t for p in panels for t in p.get("targets", ())]]

    tagging = TAGGING | {"auditPeriod": "2s"}
    interruptions = {"enabled": True, "queueUrl": ec2.sqs.create_queue().url}
    config = {"tagging": tagging, "retirement": {"enabled": True}, "interruptions": interruptions}
    config["unregistered"] = {"enabled": True, "after": "0s", "scanPeriod": "1s"}
    install(on_loopback({"config": {"clusterName": "prod", **config}}))
    running = join()
    ec2.launch(tags=IN_CLUSTER)
    ec2.autoscaling.create_group("workers", 0, tags=IN_CLUSTER)
    ec2.autoscaling.add_member(running)
    with pod.running(ec2.environment()):
        pod.wait_for(lambda: "costCenter" in ec2.tags(running))
        # These have no sample before the first audit, and the first scans.
        pod.wait_for(lambda: b"cloudctl_resources_missing_tags{" in pod.get("/metrics").data)
        pod.wait_for(lambda: b"cloudctl_nodes_outdated{" in pod.get("/metrics").data)
        pod.wait_for(lambda: b"cloudctl_unregistered_instances{" in pod.get("/metrics").data)
        samples = re.findall(r"^(\w+)(?:\{(.*)\})? ", pod.get("/metrics").data.decode(), re.MULTILINE)

    exported = {
        name: {"__name__", "job", "instance", *re.findall(r'(\w+)="', labels)} for name, labels in samples
    }

    def by_name(selector):
        """A selector by a pattern of names becomes one for each name, and must match several."""
        names = [name for name in exported if re.fullmatch(selector[1], name)]
        assert len(names) > 1, selector[0]
        return " or ".join(f"{name}{{{selector[2]}}}" for name in names)

    for query in (re.sub(r'\{__name__=~"(.*?)", (.*?)\}', by_name, each) for each in queries):
        grouped = {label for labels in re.findall(r"by \((.*?)\)", query) for label in labels.split(", ")}
        # What has an underscore, and is no function, variable, label or label's value.
        metrics = set(re.findall(r"(?<![$\w\"])([a-z]\w*_\w+)\b(?!\()", query)) - grouped
        assert metrics == set(re.findall(r"(\w+)\{job=", query)), f"not selected by job: {query}"
        assert metrics <= set(exported), query
        assert any(grouped <= exported[metric] for metric in metrics), query
