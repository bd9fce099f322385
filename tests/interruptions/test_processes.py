"""The real daemon, with its threads and its long polls."""

import time
from functools import partial

import pytest

from cloudctl.sandbox import notices
from cloudctl.sandbox.daemon_process import wait_for
from tests.interruptions.support import QUIET, calls
from tests.support.preludes import PATIENT_BURST, PATIENT_CALLS

FAILING = "cloudctl_interruption_queue_failing"


@pytest.fixture
def world(world, ec2):
    ec2.autoscaling.clock = time.monotonic
    return world


def polling(daemon, world, others=QUIET, **options):
    process = daemon(world.config(others), **options)
    wait_for(lambda: calls(world.ec2, "ReceiveMessage"), "the first poll")
    return process


def test_every_cordon_of_a_burst_comes_before_any_eviction(daemon, world, cluster):
    nodes = [world.add() for _ in range(60)]
    for each in nodes:
        each.add_pod(each.instance)
    process = polling(daemon, world, prelude=PATIENT_BURST)
    world.queue.duplicate_share = 0.2
    world.queue.send_many([notices.spot(each.instance) for each in nodes])
    wait_for(lambda: len(world.evicted()) == 60, "the evictions")
    # One etcd numbers the versions of Nodes and pods alike.
    cordons, evictions = (
        [int(each["metadata"]["resourceVersion"]) for each in cluster.request("GET", path)["items"]]
        for path in ("/api/v1/nodes", "/api/v1/pods")
    )
    assert max(cordons) < min(evictions)
    assert process.metric("cloudctl_interruption_notices_total", outcome="accepted") == 60
    wait_for(lambda: not world.queue.bodies(), "the deletes")


def test_a_standby_does_not_poll_and_a_long_poll_delays_no_handover(daemon, world, ec2):
    node = world.add()
    node.add_pod("web")
    election = {"leaderElection": {"retryPeriod": "200ms"}, **QUIET}
    leader = polling(daemon, world, election)
    hook = world.scale_in(node.instance)
    wait_for(lambda: hook.heartbeats and world.evicted(), "the drain")
    standby = daemon(world.config(election))
    standby.wait_until_ready()
    assert (
        standby.metric("cloudprovider_aws_api_request_duration_seconds_count", request="ReceiveMessage") == 0
    )
    # Its polls last 15 s, so one that begins now is still open at the signal.
    polls = len(calls(ec2, "ReceiveMessage"))
    world.queue.send("wake up")
    wait_for(lambda: len(calls(ec2, "ReceiveMessage")) > polls, "a new poll")
    started = time.monotonic()
    assert leader.terminate() == 0
    assert time.monotonic() - started < 10
    world.stop_evicted_pods()
    wait_for(lambda: hook.result == "CONTINUE", "the successor to complete the hook")


def test_the_queue_and_ec2_each_show_their_own_trouble(daemon, world, ec2, cloudctl):
    world.add(ready="Unknown")
    ec2.faults.fail("ReceiveMessage", "InternalError")
    process = polling(daemon, world, {**QUIET, "lifecycle": {"monitorPeriod": "200ms"}})

    def problems():
        return " ".join(cloudctl("status", "-o", "json").json["problems"])

    wait_for(lambda: process.metric(FAILING) == 1 and ec2.count() > 2, "EC2 to answer while the queue fails")
    process.wait_until_ready()
    ec2.faults.fail("DescribeInstances", "InternalError")
    wait_for(
        lambda: "DescribeInstances" in (said := problems()) and "cannot receive" in said, "both", interval=0.5
    )

    ec2.faults.clear()
    ec2.faults.fail("DescribeInstances", "InternalError")
    world.queue.send("wake up")
    wait_for(lambda: process.metric(FAILING) == 0 and not world.queue.bodies(), "the queue to work again")
    assert "DescribeInstances" in process.get("/readyz")[1]


def test_no_drain_waits_for_a_silent_ec2_or_auto_scaling(daemon, world, ec2):
    scaled, taken = world.add(), world.add()
    taken.add_pod("web")
    polling(partial(daemon, prelude=PATIENT_CALLS), world)
    for action in ("DescribeInstances", "RecordLifecycleActionHeartbeat"):
        ec2.faults.hang(action, seconds=200)
    world.scale_in(scaled.instance)
    wait_for(lambda: ec2.count() and calls(ec2, "RecordLifecycleActionHeartbeat"), "both calls to hang")
    world.spot(taken)
    wait_for(lambda: world.evicted() == {"web"}, "the eviction")


def test_pods_move_within_their_budget_under_the_real_scheduler(daemon, reacting, ec2):
    queue = ec2.sqs.create_queue()
    (going,) = reacting.launch()
    reacting.add_deployment("web", 3)
    reacting.add_budget("web", max_unavailable=1)
    (staying,) = reacting.launch()
    ready = reacting.record_ready("web")
    daemon({"clusterName": "prod", "interruptions": {"enabled": True, "queueUrl": queue.url}, **QUIET})
    hook = ec2.autoscaling.begin_termination(going.instance)
    queue.send(notices.scale_in(hook))
    reacting.wait_for(lambda: reacting.cluster.node(going.name) is None, "the Node's end", timeout=90)
    assert (hook.result, len(reacting.pods("web", staying.name)), min(ready)) == ("CONTINUE", 3, 2)
