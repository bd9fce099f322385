"""Reloads, outages and mistakes, on the real process."""

import json
import re
import time
from pathlib import Path

import pytest

from benchmarks.support.proxy import TcpProxy
from cloudctl.controllers.registry import CONTROLLERS
from cloudctl.runtime.telemetry import Metrics
from cloudctl.sandbox.daemon_process import wait_for

RELOADED = "cloudctl_config_last_reload_successful"


def tags(**values):
    return {"metrics": {"bindAddress": "127.0.0.1:0"}, "tagging": {"tags": values}}


def swap_like_a_kubelet(path, content):
    version = path.with_name(f"..{time.monotonic_ns()}")
    version.write_text(content)
    path.with_name("next").symlink_to(version)
    path.with_name("next").replace(path)


@pytest.fixture
def instance(cluster, ec2):
    (instance,) = ec2.launch()
    cluster.add_node("a", ec2.provider_id(instance))
    return instance


def test_an_edit_takes_effect_with_no_restart(daemon, ec2, instance):
    process = daemon(tags(team="core", old="x"))
    process.wait_for_log("tagged")
    edited = {**tags(team="edge"), "lifecycle": {"monitorPeriod": "1s"}}
    swap_like_a_kubelet(process.config_file, json.dumps(edited))
    process.wait_for_log("config reloaded")
    wait_for(lambda: ec2.tags(instance)["team"] == "edge", "the new value")
    assert "old" not in ec2.tags(instance)
    assert process.wait_for_log("these keys take effect only after a restart")["keys"] == [
        "lifecycle.monitorPeriod"
    ]

    process.config_file.write_text(json.dumps({**tags(team="last"), "log": {"format": "text"}}))
    wait_for(lambda: re.search(r"(?m)^\S+ INFO +tagged .*last", process.output()), "a log line as text")


def test_tagging_can_be_switched_on_by_an_edit(daemon, ec2, instance):
    process = daemon({"tagging": {"enabled": False, "tags": {"team": "core"}}})
    process.wait_for_log("synced")
    assert ec2.count() == 0
    process.config_file.write_text(json.dumps(tags(team="core")))
    wait_for(lambda: "team" in ec2.tags(instance), "the tag")


@pytest.mark.parametrize("content", ["tagging: {tagz: {}}", "", None], ids=["bad", "empty", "missing"])
def test_an_unusable_file_keeps_the_last_good_config(daemon, cluster, ec2, instance, content):
    process = daemon(tags(team="core"))
    process.wait_for_log("tagged")
    assert process.metric(RELOADED) == 1
    process.config_file.unlink() if content is None else process.config_file.write_text(content)
    complaint = process.wait_for_log("the config file is unusable; keeping the last good config")
    assert process.config_file.name in complaint["error"]
    assert process.metric(RELOADED) == 0
    (late,) = ec2.launch()
    cluster.add_node("late", ec2.provider_id(late))
    wait_for(lambda: ec2.tags(late).get("team") == ec2.tags(instance)["team"] == "core", "the last good tags")
    process.config_file.write_text(json.dumps(tags(team="core")))
    wait_for(lambda: process.metric(RELOADED) == 1, "the metric to recover")


def test_waits_for_aws_and_then_for_the_api_server(daemon, control_plane, ec2, instance):
    ec2.faults.fail("GetCallerIdentity", "ServiceUnavailable")
    control_plane.stop_api_server()
    process = daemon(tags(team="core"))
    for report, cause in (
        ("cannot use AWS; waiting", "ServiceUnavailable"),
        ("cannot use the Lease; waiting", "API server"),
    ):
        process.wait_for_log(report)
        wait_for(lambda cause=cause: cause in process.get("/readyz")[1], "/readyz to say why")
        assert (process.get("/readyz")[0], process.get("/healthz")[0], ec2.count()) == (503, 200, 0)
        ec2.faults.clear()
    control_plane.start_api_server()
    wait_for(lambda: "team" in ec2.tags(instance), "the tag")
    process.wait_until_ready()


def test_an_ec2_outage_is_reported_and_changes_nothing(daemon, cluster, ec2, instance):
    ec2.set_state(instance, "terminated")
    before = cluster.set_ready("a", "Unknown")
    ec2.faults.fail("*", "Unavailable")
    process = daemon({"nodeEventualConsistencyGracePeriod": "0s", "lifecycle": {"confirmPeriod": "0s"}})
    wait_for(lambda: len(process.logs("will try again")) >= 2, "two reports")
    assert (process.get("/readyz")[0], process.get("/healthz")[0]) == (503, 200)
    assert process.metric("cloudprovider_aws_api_request_errors_total", request="DescribeInstances") > 0
    assert cluster.node("a") == before
    ec2.faults.clear()
    wait_for(lambda: cluster.node("a") is None, "the deletion")
    process.wait_until_ready()


def test_sigterm_exits_0_even_while_aws_is_silent(daemon, ec2):
    with TcpProxy(ec2.port) as proxy:
        proxy.go_silent()
        process = daemon(environment={"AWS_ENDPOINT_URL": f"http://127.0.0.1:{proxy.port}"})
        process.wait_for_log("starting")
        assert process.terminate() == 0
        assert process.logs("cannot use AWS; waiting") == []


def test_sigterm_finishes_the_work_in_hand(daemon, ec2, instance):
    ec2.faults.hang("DescribeInstances", seconds=2, times=1)
    process = daemon(tags(team="core"))
    wait_for(lambda: ec2.count("DescribeInstances"), "the work to start")
    assert process.terminate() == 0
    assert ec2.tags(instance)["team"] == "core"


@pytest.mark.parametrize(
    ("config", "environment", "status", "says"),
    [
        ({"taging": {}}, {}, 2, r"daemon-0.yaml:1: taging: .*tagging"),
        (
            {"aws": {"accountId": "999999999999"}},
            {},
            1,
            "account 123456789012, but aws.accountId is 999999999999",
        ),
        ({}, {"AWS_REGION": None, "AWS_DEFAULT_REGION": None}, 2, "Set aws.region or AWS_REGION"),
        ({}, {"AWS_PROFILE": "absent"}, 2, r"profile \(absent\) could not be found"),
        ({}, {"KUBECONFIG": "/nowhere"}, 2, "no kubeconfig at /nowhere"),
    ],
    ids=["config", "account", "region", "profile", "kubeconfig"],
)
def test_a_mistake_ends_it_with_its_cause(daemon, ec2, config, environment, status, says):
    process = daemon(config, environment=environment)
    assert process.wait() == status
    assert re.search(says, process.output())
    assert "Traceback" not in process.output()
    assert ec2.count() == 0


def test_the_docs_list_exactly_the_metrics_that_are_exported():
    page = (Path(__file__).parents[2] / "docs/reference/metrics.md").read_text()
    page = page.partition("### Interruption messages")[0]  # that table is of a label's values
    metrics = Metrics()
    for spec in CONTROLLERS:
        spec.metrics(metrics)
    exported = {
        family.name + "_total" * (family.type == "counter")
        for family in metrics.registry.collect()
        if not family.name.startswith("process_")
    }
    assert set(re.findall(r"(?m)^\| `([a-z_]+)`", page)) == exported
