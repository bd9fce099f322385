"""Nodes whose instance EC2 shows."""

import pytest

from cloudctl.sandbox.daemon_process import wait_for
from tests.lifecycle.support import OUT_OF_SERVICE, SHUTDOWN, complaints, names, once, reasons

ADDED = "cloudctl/added"
THEIR_TAINT = {"key": OUT_OF_SERVICE, "value": "nodeshutdown", "effect": "NoExecute"}


def added(cluster, name):
    return cluster.node(name)["metadata"].get("annotations", {}).get(ADDED)


@pytest.mark.parametrize("old", [False, True], ids=["young", "old, while EC2 fails"])
def test_a_ready_node_is_kept_and_untainted_with_no_need_of_ec2(start, add, cluster, ec2, old):
    for state in ("running", "stopped", "terminated", None):
        add(state or "missing", state, "True", taints=[{"key": SHUTDOWN, "effect": "NoSchedule"}])
    ec2.faults.fail("DescribeInstances", "UnauthorizedOperation")
    start(old=old).run_for(60, step=15)
    assert len(names(cluster)) == 4
    assert (ec2.count() > 0) == old
    assert [name for name in names(cluster) if SHUTDOWN in cluster.taints(name)] == []


def test_a_node_with_a_live_instance_is_not_written_to(start, witness, add, cluster, logs):
    for state in ("running", "pending", "stopping", "shutting-down"):
        for ready in ("False", "Unknown", None):
            add(f"{state}-{ready}".lower(), state, ready)
    before = cluster.nodes()
    start(outOfServiceTaint=True).run_for(60, step=15)
    assert (cluster.nodes(), cluster.events(), complaints(logs)) == (before, [], [])


@pytest.mark.ec2("moto")
def test_the_shutdown_taint_follows_each_stop_and_start(start, add, cluster):
    add("a", "stopped")
    rig = start()
    for ready in ("Unknown", "True", "False", "True"):
        cluster.set_ready("a", ready)
        rig.run_for(10)
        assert (SHUTDOWN in cluster.taints("a")) == (ready != "True")
    assert reasons(cluster) == ["NodeTainted"] * 2 + ["NodeUntainted"] * 2


def test_a_concurrent_writers_taint_survives(start, add, cluster):
    add("a", "stopped")
    theirs = {"key": "theirs", "value": "x", "effect": "NoExecute", "timeAdded": "2020-01-01T00:00:00Z"}
    start(gate=once(lambda: cluster.patch_node("a", {"spec": {"taints": [theirs]}}))).run_for(5)
    assert cluster.node("a")["spec"]["taints"] == [theirs, {"key": SHUTDOWN, "effect": "NoSchedule"}]


def test_a_taint_put_back_during_a_gap_in_the_watch_comes_off(start, add, cluster):
    taints = [{"key": SHUTDOWN, "effect": "NoSchedule"}]
    add("a", ready="True", taints=taints)
    rig = start()
    rig.work()
    cluster.patch_node("a", {"spec": {"taints": taints}})
    rig.run_for(5)
    assert cluster.taints("a") == []


@pytest.mark.ec2("moto")
def test_terminated_deletes_any_node_that_is_not_ready_with_no_cap(start, add, cluster):
    instances = {
        "silent": add("silent", "terminated"),
        "reporting": add("reporting", "terminated", "False"),
        "blank": add("blank", "terminated", None),
        "etcd": add("etcd", "terminated", labels={"node-role.kubernetes.io/etcd": "true"}),
    }
    rig = start(old=False, maxMissingDeletions=0).settle()
    assert names(cluster) == set()
    assert rig.metric("cloudctl_nodes_deleted_total", evidence="terminated") == 4
    for name, instance in instances.items():
        (event,) = cluster.events(name)
        assert event["reason"] == "DeletingNode"
        assert event["message"].startswith(
            f"{instance}: the Node is not Ready, and its instance is terminated"
        )


def test_a_node_that_turns_not_ready_is_checked_at_once(start, add, cluster):
    add("a", "terminated", "True")
    rig = start(monitorPeriod="1h").settle()
    cluster.set_ready("a", "Unknown")
    rig.settle()
    assert names(cluster) == set()


def test_lookups_are_batched_and_heartbeats_cause_none(start, cluster, ec2):
    for instance in ec2.launch(12):
        cluster.add_node(instance, ec2.provider_id(instance), ready="False")
    rig = start().settle()
    cluster.patch_node(instance, {"metadata": {"labels": {"some": "change"}}})
    cluster.heartbeat(instance)
    rig.run_for(10, step=2.5)
    assert [len(call.resource_ids) for call in ec2.calls if not call.is_sts] == [12, 12, 12]


@pytest.mark.parametrize("state", ["terminated", None])
@pytest.mark.parametrize("change", ["turns ready", "is replaced"])
def test_a_node_that_changes_after_the_decision_is_kept(start, witness, add, cluster, logs, state, change):
    def replace():
        cluster.delete_node("a")
        add("a")

    add("a", state)
    gate = once(replace if change == "is replaced" else lambda: cluster.set_ready("a", "True"))
    rig = start(gate=gate, confirmPeriod="0s").run_for(10)
    assert gate() == [], "the delete was never tried"
    assert names(cluster) == {"a"}
    is_foreign = (state, change) == (None, "turns ready")
    assert reasons(cluster) == ["ForeignInstance"] * is_foreign
    assert [each["event"] for each in complaints(logs)] == ["marked as foreign"] * is_foreign
    assert rig.metric("cloudctl_nodes_deleted_total", evidence=state or "not_found") == 0


@pytest.mark.parametrize("state", ["terminated", None])
def test_a_node_with_a_finalizer_is_deleted_once(start, witness, add, cluster, control_plane, state):
    name = f"finalizer-{state}".lower()
    add(name, state, finalizers=["example.com/keep"])
    for _ in range(2):
        start().run_for(90, step=15)
    metadata = cluster.node(name)["metadata"]
    assert (metadata["finalizers"], "deletionTimestamp" in metadata) == (["example.com/keep"], True)
    assert [each.verb for each in control_plane.requests() if each.name == name] == ["delete"]


def test_a_refused_delete_is_reported_once_and_tried_again(rig, add, cluster, control_plane):
    rbac = "/apis/rbac.authorization.k8s.io/v1"
    metadata = {"name": "lifecycle-no-delete"}
    rules = [
        {"apiGroups": [""], "resources": ["nodes", "namespaces", "configmaps"], "verbs": ["get", "list"]},
        {"apiGroups": [""], "resources": ["events"], "verbs": ["create"]},
    ]
    binding = {
        "roleRef": {"kind": "ClusterRole", **metadata},
        "subjects": [{"kind": "ServiceAccount", "namespace": "default", **metadata}],
    }
    cluster.request("POST", "/api/v1/namespaces/default/serviceaccounts", {"metadata": metadata})
    cluster.request("POST", f"{rbac}/clusterroles", {"metadata": metadata, "rules": rules})
    cluster.request("POST", f"{rbac}/clusterrolebindings", {"metadata": metadata, **binding})

    def wait_until_allowed(verb):
        spec = {
            "user": f"system:serviceaccount:default:{metadata['name']}",
            "resourceAttributes": {"resource": "nodes", "verb": verb},
        }
        reviews = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
        wait_for(lambda: cluster.request("POST", reviews, {"spec": spec})["status"]["allowed"], "RBAC")

    wait_until_allowed("list")
    add("a", "terminated")
    kubeconfig = control_plane.write_kubeconfig(cluster.service_account_token("default", metadata["name"]))
    limited = rig({"tagging": {"enabled": False}}, kubeconfig=kubeconfig).run_for(15)
    assert (names(cluster), reasons(cluster)) == ({"a"}, ["DeletingNodeFailed"])

    rules[0]["verbs"].append("delete")
    cluster.request("PATCH", f"{rbac}/clusterroles/{metadata['name']}", {"rules": rules})
    wait_until_allowed("delete")
    limited.run_for(60, step=60)
    assert names(cluster) == set()


def test_the_out_of_service_taint_comes_before_the_delete(start, add, cluster):
    add("a", "terminated", finalizers=["example.com/keep"])
    before_each_write = []

    def gate():
        node = cluster.node("a")
        before_each_write.append(
            (OUT_OF_SERVICE in cluster.taints("a"), "deletionTimestamp" in node["metadata"])
        )

    start(gate=gate, outOfServiceTaint=True).settle()
    assert before_each_write[:3] == [(False, False), (True, False), (True, True)]


@pytest.mark.parametrize(
    ("before", "while_stopped"),
    [
        (None, '{"outOfServiceTaint":true,"version":1}'),
        ('{"cordon":true,"version":1}', '{"cordon":true,"outOfServiceTaint":true,"version":1}'),
        ('{"later":[1],"version":1}', '{"later":[1],"outOfServiceTaint":true,"version":1}'),
    ],
)
def test_the_stored_record_of_our_taint(start, add, cluster, before, while_stopped):
    add("a", "stopped", annotations=before and {ADDED: before})
    start(outOfServiceTaint=True).settle()
    assert added(cluster, "a") == while_stopped
    assert THEIR_TAINT.items() <= cluster.node("a")["spec"]["taints"][-1].items()

    cluster.set_ready("a", "True")
    start().settle()  # after a restart, and with the option off
    assert added(cluster, "a") == before
    assert {SHUTDOWN, OUT_OF_SERVICE}.isdisjoint(cluster.taints("a"))


def test_someone_elses_out_of_service_taint_is_not_claimed_or_removed(start, add, cluster):
    add("a", "stopped", taints=[THEIR_TAINT])
    rig = start(outOfServiceTaint=True).settle()
    assert added(cluster, "a") is None
    cluster.set_ready("a", "True")
    rig.settle()
    assert {SHUTDOWN, OUT_OF_SERVICE}.intersection(cluster.taints("a")) == {OUT_OF_SERVICE}


def test_an_unreadable_or_newer_record_is_left_whole(start, add, cluster):
    records = [
        "",
        "{",
        "[]",
        "[" * 5000,
        '{"outOfServiceTaint":true}',
        '{"outOfServiceTaint":true,"version":2}',
    ]
    for number, record in enumerate(records):
        add(f"stopped-{number}", "stopped", annotations={ADDED: record})
        add(f"ready-{number}", ready="True", annotations={ADDED: record}, taints=[THEIR_TAINT])
    start(outOfServiceTaint=True).settle()
    for number, record in enumerate(records):
        assert added(cluster, f"stopped-{number}") == added(cluster, f"ready-{number}") == record
        assert {SHUTDOWN, OUT_OF_SERVICE}.intersection(cluster.taints(f"stopped-{number}")) == {SHUTDOWN}
        assert OUT_OF_SERVICE in cluster.taints(f"ready-{number}")


def test_preview_says_what_would_happen_and_writes_nothing(start, witness, add, cluster):
    for name, state, ready in [("a", "terminated", None), ("b", "stopped", None), ("c", None, None)]:
        add(name, state, ready)
    add("d", None, "False")
    cluster.add_node("e", "k3s://e")
    before, rig = cluster.nodes(), start()
    decisions = rig.preview("lifecycle").values()
    assert {each.about: (each.action, each.skipped, each.details.get("held")) for each in decisions} == {
        "a": ("delete", False, None),
        "b": ("taint", False, None),
        "c": ("delete", False, None),
        "d": (None, True, "kubelet_reporting"),
        "e": (None, True, None),
        "witness": (None, False, None),
    }
    assert [each.details["waitSeconds"] for each in decisions if "waitSeconds" in each.details] == [30]
    assert (cluster.nodes(), rig.given.events.pending()) == (before, 0)
