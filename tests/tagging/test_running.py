"""The daemon as a process: its own threads run the workers, the audit and the reload."""

import json

import pytest

from cloudctl.sandbox.daemon_process import wait_for
from tests.tagging.fleet import TEAM, config


@pytest.mark.ec2("moto")
def test_a_daemon_follows_labels_repairs_drift_and_reloads(daemon, fleet, ec2):
    instance, volume, _ = fleet.parts(fleet.one())
    settings = {"fromLabels": {"team": "team"}, "auditPeriod": "1s"}
    process = daemon(config(resources=["instance", "volume"], **settings))
    wait_for(lambda: fleet.tags(volume) == TEAM, "the first tags")

    fleet.label(instance, team="web")
    wait_for(lambda: fleet.tags(volume) == {"team": "web"}, "the label to become a tag")
    ec2.remove_tags(instance, "team")
    wait_for(lambda: fleet.tags(instance) == {"team": "web"}, "the repair")

    edited = process.config_file.with_suffix(".new")
    edited.write_text(json.dumps(json.loads(process.config_file.read_text()) | config(**settings)))
    edited.replace(process.config_file)
    wait_for(lambda: ec2.tags(volume) == {}, "the volume to lose our tags")
    assert fleet.tags(instance) == {"team": "web"}
    assert process.terminate() == 0
