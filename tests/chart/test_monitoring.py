"""The alerts, under promtool, and the dashboard."""

import json
import re
import shutil
from pathlib import Path

import pytest
import yaml

from tests.chart.helm import CHART, ROOT
from tests.chart.prometheus import promtool

ENABLED = {name: {"enabled": True} for name in ("podMonitor", "prometheusRule", "dashboard")}
CASES = Path(__file__).with_name("alert_cases.yaml")


@pytest.fixture(scope="module")
def manifests(renderer):
    return renderer.render(ENABLED)


def rules_of(manifests):
    return manifests.one("PrometheusRule")["spec"]["groups"][0]["rules"]


def test_the_alerts_are_valid_as_rendered_and_as_a_plain_file(manifests, tmp_path):
    (tmp_path / "rules.yaml").write_text(yaml.safe_dump(manifests.one("PrometheusRule")["spec"]))
    report = promtool("check", "rules", tmp_path / "rules.yaml", CHART / "files" / "alerts.yaml")
    assert report.count(f"SUCCESS: {len(rules_of(manifests))} rules found") == 2


def test_the_alerts_fire_when_they_should_and_only_then(renderer, tmp_path):
    rendered = renderer.render({"prometheusRule": {"enabled": True, "job": "ours"}})
    (tmp_path / "rules.yaml").write_text(yaml.safe_dump(rendered.one("PrometheusRule")["spec"]))
    assert "SUCCESS" in promtool("test", "rules", shutil.copy(CASES, tmp_path))


def test_each_alert_has_a_runbook_entry_and_cases_both_ways(manifests):
    names = [rule["alert"] for rule in rules_of(manifests)]
    checks = [
        check for case in yaml.safe_load(CASES.read_text())["tests"] for check in case["alert_rule_test"]
    ]
    assert re.findall(r"^## (Cloudctl\w+)$", (ROOT / "docs" / "alerts.md").read_text(), re.MULTILINE) == names
    assert {(check["alertname"], "exp_alerts" in check) for check in checks} == {
        (name, fires) for name in names for fires in (True, False)
    }


def test_the_alerts_select_what_the_pod_monitor_scrapes(manifests):
    monitor = manifests.one("PodMonitor")["spec"]
    (endpoint,) = monitor["podMetricsEndpoints"]
    jobs = {job for rule in rules_of(manifests) for job in re.findall(r'job="(.*?)"', rule["expr"])}
    assert jobs == {endpoint["relabelings"][0]["replacement"]} == {"kube-system/cloudctl"}
    assert monitor["selector"] == manifests.workload["spec"]["selector"]
    assert endpoint["port"] == manifests.container["ports"][0]["name"]


def test_alerts_can_be_disabled_labelled_and_linked(renderer, manifests):
    options = {
        "enabled": True,
        "disabledAlerts": ["CloudctlAwsErrors"],
        "alertLabels": {"team": "platform"},
        "runbookUrl": "https://example.com/alerts.md",
    }
    rules = {rule["alert"]: rule for rule in rules_of(renderer.render(ENABLED | {"prometheusRule": options}))}
    assert set(rules) == {rule["alert"] for rule in rules_of(manifests)} - {"CloudctlAwsErrors"}
    no_leader = rules["CloudctlNoLeader"]
    assert no_leader["labels"] == {"severity": "critical", "team": "platform"}
    assert no_leader["annotations"]["runbook_url"] == "https://example.com/alerts.md#cloudctlnoleader"


def test_the_dashboards_queries_are_valid(manifests, tmp_path):
    (holder,) = [each for each in manifests.all("ConfigMap") if "cloudctl.json" in each["data"]]
    panels = json.loads(holder["data"]["cloudctl.json"])["panels"]
    queries = [target["expr"] for panel in panels for target in panel.get("targets", ())]
    rules = [
        {"record": f"query_{index}", "expr": query.replace("$__rate_interval", "5m")}
        for index, query in enumerate(queries)
    ]
    (tmp_path / "rules.yaml").write_text(yaml.safe_dump({"groups": [{"name": "dashboard", "rules": rules}]}))
    assert f"SUCCESS: {len(queries)} rules found" in promtool("check", "rules", tmp_path / "rules.yaml")
    assert holder["metadata"]["labels"]["grafana_dashboard"] == "1"
