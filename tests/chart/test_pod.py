"""The pod that the chart renders."""

import pytest

from cloudctl.config.schema import Config

HAS_ROLE = {"key": "node-role.kubernetes.io/control-plane", "operator": "Exists"}
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"

LIVE_EDITS = {
    "tagging": {"tags": {"team": "web"}, "auditPeriod": "1m"},
    "volumeTagging": {"auditPeriod": "1m"},
    "tables": {"teams": {"web": {"Cost centre": "0042"}}},
    "notifications": {"webhooks": [{"urlEnv": "CHAT_URL"}]},
    "log": {"level": "debug"},
}
RESTART_EDITS = {
    "name": "other",
    "clusterName": "prod",
    "clusterNameFromInstance": True,
    "nodeSelector": "pool=a",
    "nodeEventualConsistencyGracePeriod": "1m",
    "aws": {"region": "eu-west-1"},
    "lifecycle": {"enabled": False},
    "initialization": {"refreshPeriod": "1m"},
    "retirement": {"maxConcurrent": 2},
    "interruptions": {"drainTimeout": "5m"},
    "unregistered": {"after": "1h"},
    "leaderElection": {"leaseDuration": "30s"},
    "metrics": {"bindAddress": ":9000"},
}


@pytest.fixture(scope="module")
def default(renderer):
    return renderer.render()


def test_the_edits_cover_the_config():
    assert {*LIVE_EDITS, *RESTART_EDITS} == {field.alias for field in Config.model_fields.values()}


def test_live_edits_do_not_roll_the_pods(renderer, default):
    edited = renderer.render({"config": LIVE_EDITS})
    assert edited.config_text != default.config_text
    assert edited.pod == default.pod


@pytest.mark.parametrize("key", RESTART_EDITS)
def test_other_edits_roll_the_pods(renderer, default, key):
    edited = renderer.render({"config": {key: RESTART_EDITS[key]}})
    assert edited.pod["metadata"]["annotations"] != default.pod["metadata"]["annotations"]


def test_switching_volume_tagging_on_rolls_the_pods_and_editing_its_rules_does_not(renderer, default):
    first, edited = (
        renderer.render(
            {"config": {"volumeTagging": {"enabled": True, "rules": [{"tags": {"Team": value}}]}}}
        )
        for value in ("{namespace}", "{namespaceLabel:team}")
    )
    assert first.pod["metadata"]["annotations"] != default.pod["metadata"]["annotations"]
    assert edited.config_text != first.config_text
    assert edited.pod == first.pod


def test_the_default_is_a_locked_down_daemon_set_on_the_control_plane(default):
    spec = default.pod["spec"]
    assert default.workload["kind"] == "DaemonSet"
    assert spec["affinity"] == {
        "nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [{"matchExpressions": [HAS_ROLE]}]}}
    }
    assert {
        "node-role.kubernetes.io/control-plane",
        "node.cloudprovider.kubernetes.io/uninitialized",
        "node.kubernetes.io/not-ready",
    } <= {toleration["key"] for toleration in spec["tolerations"]}
    assert spec["terminationGracePeriodSeconds"] > 20
    assert default.container["securityContext"]["readOnlyRootFilesystem"] is True
    assert default.container["volumeMounts"] == [
        {"name": "config", "mountPath": "/etc/cloudctl", "readOnly": True}
    ]


def test_eks_spreads_two_replicas_over_any_nodes(renderer):
    eks = renderer.render(preset="eks")
    assert (eks.workload["kind"], eks.workload["spec"]["replicas"]) == ("Deployment", 2)
    assert list(eks.pod["spec"]["affinity"]) == ["podAntiAffinity"]


def test_standalone_needs_no_cni_dns_or_service_ip(renderer):
    standalone = renderer.render({"apiServer": {"host": "api.example.com"}}, "standalone")
    spec = standalone.pod["spec"]
    environment = {each["name"]: each.get("value") for each in standalone.container["env"]}
    assert (spec["hostNetwork"], spec["dnsPolicy"]) == (True, "Default")
    assert spec["tolerations"] == [{"operator": "Exists"}]
    assert environment["KUBERNETES_SERVICE_HOST"] == "api.example.com"
    assert environment["KUBERNETES_SERVICE_PORT"] == "6443"


@pytest.mark.parametrize(
    ("address", "host_network", "probed"),
    [
        (":9000", False, None),
        ("0.0.0.0:9000", False, None),
        ("[::]:9000", True, "127.0.0.1"),
        ("[::1]:9000", True, "::1"),
    ],
)
def test_probes_follow_the_bind_address(renderer, address, host_network, probed):
    values = {"hostNetwork": host_network, "config": {"metrics": {"bindAddress": address}}}
    container = renderer.render(values).container
    assert container["ports"] == [{"name": "metrics", "containerPort": 9000}]
    for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
        assert container[probe]["httpGet"].get("host") == probed


def test_each_term_of_the_users_affinity_is_narrowed_to_the_role(renderer):
    zones = [{"key": "zone", "operator": "In", "values": [zone]} for zone in "ab"]
    terms = [{"matchExpressions": [zone]} for zone in zones]
    pod = renderer.render({"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}}).pod
    assert pod["spec"]["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"] == [
        {"matchExpressions": [zone, HAS_ROLE]} for zone in zones
    ]


def test_with_no_election_an_upgrade_never_runs_two_pods(renderer):
    values = {"kind": "Deployment", "replicas": 1, "config": {"leaderElection": {"enabled": False}}}
    assert renderer.render(values).workload["spec"]["strategy"] == {"type": "Recreate"}


def test_the_users_settings_reach_the_pod_as_typed(renderer):
    digest = "sha256:" + "a" * 64
    variable = {"name": "NOTE", "value": "{{ x }}"}
    manifests = renderer.render(
        {
            "image": {"repository": "example.com:5000/cloudctl", "digest": digest},
            "extraEnv": [variable],
            "commonLabels": {"team": "0042"},
            "podLabels": {"app.kubernetes.io/name": "other", "tier": "{{ y }}"},
            "podAnnotations": {"note": "{{ z }}"},
        }
    )
    metadata = manifests.pod["metadata"]
    assert manifests.container["image"] == f"example.com:5000/cloudctl@{digest}"
    assert variable in manifests.container["env"]
    assert {each["metadata"]["labels"]["team"] for each in manifests} == {"0042"}
    assert (metadata["labels"]["tier"], metadata["annotations"]["note"]) == ("{{ y }}", "{{ z }}")
    assert manifests.workload["spec"]["selector"]["matchLabels"].items() <= metadata["labels"].items()


def test_the_webhooks_secret_is_mounted_and_a_missing_one_keeps_no_pod_from_starting(renderer):
    spec = renderer.render({"notifications": {"existingSecret": "chat"}}).pod["spec"]
    mount = {"name": "notifications", "mountPath": "/etc/cloudctl/secrets", "readOnly": True}
    assert mount in spec["containers"][0]["volumeMounts"]
    assert {"name": "notifications", "secret": {"secretName": "chat", "optional": True}} in spec["volumes"]
