"""Each feature gets the rights that it needs, and no others."""

import pytest

ALWAYS = {"list nodes", "watch nodes"}
EVENTS = {"create events in default"}
STATE = {
    "get configmaps cloudctl.pause in kube-system",
    "create configmaps cloudctl.trial in kube-system",
    "patch configmaps cloudctl.trial in kube-system",
    *(
        f"{verb} configmaps cloudctl.{part} in kube-system"
        for verb in ("get", "create", "patch")
        for part in ("status", "config", "history", "state")
    ),
}
LEASE = {
    "create leases in kube-system",
    "get leases cloudctl in kube-system",
    "update leases cloudctl in kube-system",
}
TAGGING = {"get namespaces kube-system"}
VOLUME_TAGGING = {
    "create events",
    *(
        f"{verb} {kind}"
        for verb in ("list", "watch")
        for kind in ("persistentvolumes", "persistentvolumeclaims", "namespaces")
    ),
}
LIFECYCLE = {"patch nodes", "delete nodes"}
INITIALIZATION = {"patch nodes", "patch nodes/status"}
RETIREMENT_READS = {
    "get nodes",
    "list pods",
    "watch pods",
    "list poddisruptionbudgets",
    "get persistentvolumeclaims",
    "get persistentvolumes",
    "list volumeattachments",
    "watch volumeattachments",
}
RETIREMENT = RETIREMENT_READS | {"patch nodes", "patch nodes/status", "create pods/eviction"}
INTERRUPTIONS = RETIREMENT - {"patch nodes/status"}

ON, OFF = {"enabled": True}, {"enabled": False}
QUEUE = ON | {"queueUrl": "https://sqs.us-east-1.amazonaws.com/123456789012/notices"}
TO_LABELS = {"toLabels": {"Team": "team"}}


def rights(manifests):
    return {
        " ".join(filter(None, [verb, resource, name, namespace and f"in {namespace}"]))
        for role in manifests.all("Role", "ClusterRole")
        for namespace in [role["metadata"].get("namespace")]
        for rule in role["rules"]
        for verb in rule["verbs"]
        for resource in rule["resources"]
        for name in rule.get("resourceNames", [""])
    }


@pytest.mark.parametrize(
    ("preset", "config", "expected"),
    [
        (None, {}, TAGGING | LIFECYCLE),
        ("eks", {}, TAGGING),
        ("eks", {"tagging": TO_LABELS}, TAGGING | {"patch nodes"}),
        ("eks", {"tagging": TO_LABELS | OFF}, set()),
        ("eks", {"volumeTagging": ON}, TAGGING | VOLUME_TAGGING),
        ("standalone", {}, TAGGING | LIFECYCLE | INITIALIZATION),
        ("standalone", {"tagging": OFF, "lifecycle": OFF}, INITIALIZATION),
        (None, {"clusterName": "prod", "tagging": OFF, "retirement": ON}, LIFECYCLE | RETIREMENT),
        ("eks", {"interruptions": QUEUE | OFF | {"deleteAtDeadline": True}}, TAGGING),
        ("eks", {"clusterName": "prod", "interruptions": QUEUE}, TAGGING | INTERRUPTIONS),
        (
            "eks",
            {"clusterName": "prod", "interruptions": QUEUE | {"deleteAtDeadline": True}},
            TAGGING | INTERRUPTIONS | {"delete pods"},
        ),
    ],
)
def test_rights_follow_the_controllers(renderer, preset, config, expected):
    assert rights(renderer.render({"config": config}, preset)) == ALWAYS | EVENTS | STATE | LEASE | expected


def test_the_lease_rights_follow_its_name_and_namespace(renderer):
    granted = rights(renderer.render({"config": {"name": "007", "leaderElection": {"namespace": "locks"}}}))
    assert {right for right in granted if "leases" in right} == {
        "create leases in locks",
        "get leases 007 in locks",
        "update leases 007 in locks",
    }


def test_no_election_means_no_lease_rights(renderer):
    manifests = renderer.render({"replicas": 1, "config": {"leaderElection": OFF}}, "eks")
    assert rights(manifests) == ALWAYS | EVENTS | STATE | TAGGING


def test_a_dry_run_can_only_read(renderer):
    values = {"dryRun": True, "config": {"tagging": TO_LABELS, "retirement": ON}}
    assert rights(renderer.render(values, "standalone")) == ALWAYS | TAGGING | RETIREMENT_READS


def test_the_user_can_bring_the_account_and_its_rights(renderer):
    values = {"rbac": {"create": False}, "serviceAccount": {"create": False, "name": "mine"}}
    manifests = renderer.render(values)
    assert {each["kind"] for each in manifests} == {"ConfigMap", "DaemonSet"}
    assert manifests.pod["spec"]["serviceAccountName"] == "mine"
