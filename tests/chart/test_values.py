"""What the chart accepts and refuses, and how the config reaches the pod."""

import json
import re
import runpy

import pytest
import yaml

from cloudctl import __version__
from cloudctl.config.source import ConfigSource
from tests.chart.helm import CHART, ROOT, HelmError

NO_ELECTION = "config: {leaderElection: {enabled: false}}"
RULES = """
tagging:
  rules:
    - tags:
        Team: {from: ["{label:team}", "{label:owner}"], case: lower, default: shared}
        CostCenter: {from: "{tag:Team}", map: {payments: "4100"}, default: "9999"}
    - resources: [instance]
      tags: {Name: "{cluster}-{label:karpenter.sh/nodepool}-{zone}"}
    - nodeSelector: karpenter.sh/nodepool=gpu
      tags: {Workload: gpu, Braces: "{{ .Release.Name }}"}
volumeTagging:
  enabled: true
  rules:
    - tags: {Team: "{namespaceLabel:team}", App: "{label:app}"}
    - {namespaceSelector: env=prod, claimSelector: "!scratch", tags: {Backup: daily}}
"""


def loaded(manifests):
    return ConfigSource(None).parse(manifests.config_text.encode())


def test_the_generated_files_are_fresh():
    fresh = runpy.run_path(str(ROOT / "charts" / "generate.py"))["generated_files"]()
    assert {path: path.read_text() for path in fresh} == fresh, "run make generated"


def test_the_chart_has_the_version_of_the_package():
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    assert (chart["version"], chart["appVersion"]) == (__version__, __version__)


def test_the_docs_list_every_value():
    keys = json.loads((CHART / "values.schema.json").read_text())["properties"]
    del keys["global"]
    for whole in ("config", "affinity", "resources"):
        keys[whole] = {}
    paths = {
        f"{name}.{inner}".rstrip(".") for name, key in keys.items() for inner in key.get("properties", [""])
    }
    table = (ROOT / "docs/reference/chart.md").read_text().partition("## Values")[2]
    first_cells = " ".join(re.findall(r"^\| (.*?) \|", table, re.MULTILINE))
    assert set(re.findall(r"`(.*?)`", first_cells)) == paths


@pytest.mark.parametrize("preset", [None, "eks", "standalone"])
def test_lint(renderer, preset):
    assert "0 chart(s) failed" in renderer.run("lint", "--strict", CHART, preset=preset)


@pytest.mark.parametrize(
    ("values", "complaint"),
    [
        ("config: {taging: {}}", "'taging' not allowed"),
        ("config: {tagging: {fromLabel: {}}}", "'fromLabel' not allowed"),
        ("hostnetwork: true", "'hostnetwork' not allowed"),
        ("serviceAccount: {annotation: {}}", "'annotation' not allowed"),
        ("config: {tagging: {tags: {costCenter: 0042}}}", "tags/costCenter': got number"),
        ("config: {tagging: {tags: {version: 1.10}}}", "tags/version': got number"),
        ("config: {tagging: {tags: {public: no}}}", "tags/public': got boolean"),
        ("config: {tagging: {tags: {'aws:x': y1}}}", "aws:x"),
        ("config: {aws: {accountId: 123456789012}}", "accountId': got number"),
        ("config: {tagging: {auditPeriod: 600}}", "auditPeriod': got number"),
        ("podMonitor: {interval: 30s1m}", "podMonitor/interval"),
        ("podMonitor: {interval: 1s1s}", "podMonitor/interval"),
        ("podMonitor: {interval: ''}", "podMonitor/interval"),
        ("kind: StatefulSet", "/kind"),
        ("image: {tag: 1.10}", "image/tag': got number"),
        ("image: {repository: 'example.com/cloudctl:1'}", "image/repository"),
        ("apiServer: {host: 'https://api.example.com:6443'}", "apiServer/host"),
        ("prometheusRule: {disabledAlerts: [NoLeader]}", "CloudctlNoLeader"),
        (NO_ELECTION, "every pod would act at once"),
        (f"{{kind: Deployment, {NO_ELECTION}}}", "every pod would act at once"),
        ("config: {retirement: {enabled: true}}", "Set config.clusterName"),
        ("config: {unregistered: {enabled: true}}", "Set config.clusterName"),
        ("config: {interruptions: {enabled: true}}", "Set config.clusterName"),
        ("config: {clusterName: a, interruptions: {enabled: true}}", "Set config.interruptions.queueUrl"),
        ("config: {metrics: {bindAddress: ':0'}}", "need a fixed port"),
        ("config: {metrics: {bindAddress: '127.0.0.1:10268'}}", "probes could not reach"),
        ("{hostNetwork: true, config: {metrics: {bindAddress: ':80'}}}", "1024 or more"),
        (
            "{hostNetwork: true, podMonitor: {enabled: true}, config: {metrics: {bindAddress: 'a:9000'}}}",
            "each pod's own IP",
        ),
        ("apiServer: {host: 127.0.0.1}", "the pod itself"),
        ("serviceAccount: {create: false}", "set serviceAccount.name"),
        ("serviceAccount: {create: false, name: default}", "Every pod of the namespace"),
        ("prometheusRule: {enabled: true}", "would find no metrics"),
        ("config: {notifications: {webhooks: [{urlFile: /etc/cloudctl/secrets/a}]}}", "existingSecret"),
    ],
)
def test_refused(renderer, values, complaint):
    with pytest.raises(HelmError, match=re.escape(complaint)):
        renderer.render(values)


def test_rules_arrive_as_written(renderer):
    manifests = renderer.render({"config": yaml.safe_load(RULES)})
    assert loaded(manifests) == ConfigSource(None).parse(RULES.encode())


@pytest.mark.parametrize(
    ("section", "rule", "complaint"),
    [
        ("tagging", "{nodeSelector: a=b}", "missing property 'tags'"),
        ("tagging", "{tags: {Team: {default: shared}}}", "missing property 'from'"),
        ("tagging", "{tags: {Team: {from: a, case: title}}}", "Team/case"),
        ("tagging", "{tags: {Team: {from: a, fallback: b}}}", "'fallback' not allowed"),
        ("tagging", "{tags: {Team: {from: a, map: {a: 4100}}}}", "map/a': got number"),
        ("tagging", "{tags: {Team: {from: a, default: 9999}}}", "default': got number"),
        ("tagging", "{tags: {Team: {label:team}}}", "'label:team' not allowed"),
        ("tagging", "{tags: {'aws:x': a}}", "aws:x"),
        ("tagging", "{tags: {Team: a}, resources: [snapshot]}", "resources/0"),
        ("tagging", "{tags: {Team: a}, claimSelector: a=b}", "'claimSelector' not allowed"),
        ("volumeTagging", "{tags: {Team: a}, nodeSelector: a=b}", "'nodeSelector' not allowed"),
        ("volumeTagging", "{tags: {ebs.csi.aws.com/cluster: a}}", "ebs.csi.aws.com/cluster"),
    ],
)
def test_bad_rules_are_refused(renderer, section, rule, complaint):
    with pytest.raises(HelmError, match=re.escape(complaint)):
        renderer.render(f"config: {{{section}: {{rules: [{rule}]}}}}")


@pytest.mark.parametrize("values", [None, "config:", "config: {tagging: , metrics: , leaderElection: }"])
def test_what_is_left_out_has_the_daemons_default(renderer, values):
    manifests = renderer.render(values)
    defaults = ConfigSource(None).load()
    assert loaded(manifests) == defaults
    assert manifests.container["ports"] == [{"name": "metrics", "containerPort": defaults.metrics.port}]
    assert manifests.one("ClusterRole") == renderer.render().one("ClusterRole")


def test_an_interval_may_have_several_units(renderer):
    monitor = renderer.render("podMonitor: {enabled: true, interval: 1m30s}").one("PodMonitor")
    assert monitor["spec"]["podMetricsEndpoints"][0]["interval"] == "1m30s"


def test_a_dropped_mapping_needs_no_rights(renderer):
    manifests = renderer.render("config: {tagging: {toLabels: {Team: null}}}", "eks")
    assert manifests.one("ClusterRole") == renderer.render(preset="eks").one("ClusterRole")


def test_tag_values_arrive_as_typed(renderer):
    texts = ["{{ x }}", "{{ .Release.Name }}", "a: b", "0042", "1.10", "no", "null", "~", "", " x ", "# x"]
    texts += ["2026-01-01", 'it\'s "so"', "a\\b", "*x", "---", "$(HOME)", "größe 日本", "word " * 50]
    tags = {f"key {index}": text for index, text in enumerate(texts)} | {"0042": "x", "on": "x"}
    assert loaded(renderer.render({"config": {"tagging": {"tags": tags}}})).tagging.tags == tags


def test_text_that_helm_would_swallow_arrives(renderer):
    tags = {"a": "<no value>", "<<": "0042"}
    assert loaded(renderer.render({"config": {"tagging": {"tags": tags}}})).tagging.tags == tags


def test_false_and_zero_arrive(renderer):
    manifests = renderer.render(
        "{kind: Deployment, replicas: 0, config: {tagging: {enabled: false}, "
        "lifecycle: {maxMissingDeletions: 0}, aws: {tagWriteBurst: 1000000, accountId: '012345678901'}}}"
    )
    config = loaded(manifests)
    assert manifests.workload["spec"]["replicas"] == 0
    assert config.tagging.enabled is False
    assert config.lifecycle.max_missing_deletions == 0
    assert (config.aws.tag_write_burst, config.aws.account_id) == (1_000_000, "012345678901")


@pytest.mark.parametrize("adopt_from", [[], ["old", "cloudctl:old:0123456789ab"]], ids=["none", "both forms"])
def test_adopt_from_and_the_external_id_reach_the_pod(renderer, adopt_from):
    aws = {"roleArn": "arn:aws:iam::123456789012:role/a", "externalId": "0042"}
    config = loaded(renderer.render({"config": {"aws": aws, "tagging": {"adoptFrom": adopt_from}}}))
    assert (config.aws.external_id, list(config.tagging.adopt_from)) == ("0042", adopt_from)
