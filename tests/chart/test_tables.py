"""A table on its way through the real Helm."""

import subprocess
import sys

from cloudctl.config.helm_values import load_values
from cloudctl.config.source import ConfigSource
from tests.support.tables import large_csv, large_table

IMAGE = "image: {repository: example.com/cloudctl}\n"


def as_values(path, content):
    path.write_text(content, encoding="utf-8")
    command = [sys.executable, "-m", "cloudctl", "table", path, "--key", "Team", "-o", "values"]
    return IMAGE + subprocess.run(command, check=True, capture_output=True, encoding="utf-8").stdout


def test_5000_rows_are_installed_and_load_in_the_pod(helm, cluster, tmp_path):
    values = as_values(tmp_path / "teams.csv", large_csv())
    helm.install(values)
    stored = cluster.request("GET", "/api/v1/namespaces/kube-system/configmaps/cloudctl")
    in_pod = ConfigSource(None).parse(stored["data"]["config.yaml"].encode())
    assert in_pod.tables == {"teams": large_table()}
    (tmp_path / "values.yaml").write_text(values)
    assert load_values([tmp_path / "values.yaml"]) == in_pod


def test_cells_stay_text(renderer, tmp_path):
    words = [
        "0041",
        "1e3",
        "1_000",
        "y",
        "null",
        "~",
        "1.10",
        "0x1F",
        "2027-01-01",
        "{{ .Values }}",
        "Zoë 😀",
    ]
    values = as_values(tmp_path / "on.csv", "Team,no\n" + "".join(f"{each},{each}\n" for each in words))
    in_pod = ConfigSource(None).parse(renderer.render(values).config_text.encode())
    assert in_pod.tables == {"on": {each: {"no": each} for each in words}}


def test_an_edit_of_a_table_restarts_no_pod(renderer):
    before, after = (
        renderer.render(f"{IMAGE}config: {{tables: {{enabled: {{a: {{b: {cell}}}}}}}}}") for cell in "cd"
    )
    assert before.config_text != after.config_text
    assert before.pod == after.pod
