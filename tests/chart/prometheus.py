"""promtool, and what the alerts make of a leader's own series."""

import subprocess
import tempfile
from collections import defaultdict
from pathlib import Path

import yaml
from prometheus_client import generate_latest

from cloudctl.sandbox.binaries import find_binaries
from tests.chart.helm import CHART


def promtool(*arguments):
    binary = find_binaries("promtool")["promtool"]
    result = subprocess.run([binary, *arguments], capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def scrape(leader):
    """A rig's /metrics. It has no election, so this sets that gauge as the process would."""
    metrics = leader.given.metrics
    metrics.leader.labels("cloudctl").set(1)
    metrics.reload_successful.set(1)
    return generate_latest(metrics.registry).decode()


def assert_firing(alerts, *scrapes, minutes=20):
    """Each scrape lasts for `minutes`. At the end of the last, exactly these of alerts.yaml fire."""
    values = defaultdict(lambda: [f"_x{minutes}"] * len(scrapes))
    for index, text in enumerate(scrapes):
        for line in (each for each in text.splitlines() if not each.startswith("#")):
            series, _, value = line.rpartition(" ")
            name, _, labels = series.removesuffix("}").partition("{")
            # promtool's clock starts at 0, so a real time of start would be in its future.
            value = "-86400" if name == "process_start_time_seconds" else f"{float(value):f}"
            values[f'{name}{{job="cloudctl",instance="a",{labels}}}'][index] = f"{value}+0x{minutes - 1}"
    check = {
        "expr": 'group by (alertname) (ALERTS{alertstate="firing"})',
        "eval_time": f"{minutes * len(scrapes) - 1}m",
        "exp_samples": [{"labels": f'{{alertname="{each}"}}', "value": 1} for each in alerts],
    }
    series = [{"series": name, "values": " ".join(each)} for name, each in values.items()]
    case = {"interval": "1m", "input_series": series, "promql_expr_test": [check]}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "case.yaml")
        path.write_text(yaml.safe_dump({"rule_files": [str(CHART / "files/alerts.yaml")], "tests": [case]}))
        assert "SUCCESS" in promtool("test", "rules", path)
