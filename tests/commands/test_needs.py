"""What `check` asks for is what the chart grants."""

import pytest
import yaml

from cloudctl.config.schema import Config
from cloudctl.reports.needs import api_access
from tests.chart.helm import Helm
from tests.chart.test_rbac import OFF, ON, TO_LABELS, rights


@pytest.mark.parametrize(
    ("preset", "config"),
    [
        (None, {}),
        ("eks", {}),
        ("eks", {"tagging": OFF, "volumeTagging": ON}),
        ("eks", {"tagging": TO_LABELS}),
        ("eks", {"tagging": TO_LABELS | OFF, "leaderElection": OFF}),
        ("standalone", {"tagging": OFF, "lifecycle": OFF}),
        (None, {"clusterName": "c", "retirement": ON}),
        (None, {"name": "other", "leaderElection": {"namespace": "locks"}}),
    ],
)
def test_check_asks_for_just_the_rights_that_the_chart_grants(tmp_path, preset, config):
    manifests = Helm(tmp_path).render({"replicas": 1, "config": config}, preset)
    settings = Config.model_validate(yaml.safe_load(manifests.config_text))
    needed = api_access(settings, settings.leader_election.namespace or "kube-system")
    assert set(map(str, needed)) == rights(manifests)
