"""The daemon as a process, from start to SIGTERM."""

import platform
import re
import time
from pathlib import Path

import pytest

from cloudctl.sandbox.daemon_process import wait_for

SHUTDOWN = "node.cloudprovider.kubernetes.io/shutdown"
TAGS = {"tagging": {"tags": {"team": "core"}}}


@pytest.mark.parametrize("_", [pytest.param(each, marks=pytest.mark.ec2(each)) for each in ("moto", "bare")])
def test_tags_instances_and_removes_dead_nodes(_, daemon, cluster, ec2):
    live, dead, stopped, late = ec2.launch(4)
    for name, instance in (("live", live), ("dead", dead), ("stopped", stopped)):
        cluster.add_node(name, ec2.provider_id(instance))
    cluster.add_node("ghost", ec2.provider_id(ec2.unknown_instance_id()), ready="Unknown")
    lifecycle = {"monitorPeriod": "200ms", "confirmPeriod": "500ms"}
    config = {**TAGS, "lifecycle": lifecycle, "nodeEventualConsistencyGracePeriod": "1s"}
    process = daemon(config, forked=False)
    wait_for(lambda: all(ec2.tags(each).get("team") == "core" for each in (live, dead, stopped)), "tags")
    wait_for(lambda: cluster.node("ghost") is None, "the deletion of the Node with no instance")

    cluster.add_node("late", ec2.provider_id(late))
    for name, instance, state in (("dead", dead, "terminated"), ("stopped", stopped, "stopped")):
        ec2.set_state(instance, state)
        cluster.set_ready(name, "Unknown")
    wait_for(lambda: "team" in ec2.tags(late), "the new Node's tags")
    wait_for(lambda: cluster.node("dead") is None and SHUTDOWN in cluster.taints("stopped"), "lifecycle")
    wait_for(lambda: process.metric("cloudctl_nodes_deleted_total", evidence="terminated") == 1, "the count")

    assert process.get("/healthz")[0] == process.get("/readyz")[0] == 200
    assert process.metric("workqueue_queue_duration_seconds_count", name="tagging") >= 5
    assert process.terminate() == 0
    assert {node["metadata"]["name"] for node in cluster.nodes()} == {"live", "stopped", "late"}
    assert [event["reason"] for event in cluster.events("dead")] == ["DeletingNode"]
    (started,) = process.logs("using AWS")
    assert (started["region"], started["account"]) == (ec2.region, ec2.account_id)
    assert [entry for entry in process.logs() if entry["level"] in ("warning", "error")] == []


def test_is_quiet_at_rest(daemon, cluster, ec2):
    (instance,) = ec2.launch()
    cluster.add_node("a", ec2.provider_id(instance))
    process = daemon({**TAGS, "lifecycle": {"monitorPeriod": "100ms"}})
    process.wait_for_log("tagged")
    said, calls = process.output(), ec2.count()
    for _ in range(3):
        time.sleep(1)
        cluster.heartbeat("a")
    assert (process.output(), ec2.count()) == (said, calls)


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc gives a thread a heap of its own")
def test_its_threads_share_one_heap(daemon):
    process = daemon(TAGS, forked=False)
    process.wait_for_log("synced")
    maps = Path(f"/proc/{process.pid}/maps").read_text()
    # A further heap is aligned to 64 MiB, and reserves whatever it has not used of that.
    reserved = re.findall(r"^(\w+)-(\w+) ---p 0+ 00:00", maps, re.MULTILINE)
    spans = [(int(start, 16), int(end, 16)) for start, end in reserved]
    assert spans, "each thread's stack has a guard page"
    assert [end for start, end in spans if end % (64 << 20) == 0 and end - start > 32 << 20] == []
