"""Heartbeats harm nothing, so they go on whatever else is stuck."""

import threading
import time

import pytest

from cloudctl.sandbox.daemon_process import wait_for
from cloudctl.state import pausing
from tests.interruptions.support import QUIET, calls
from tests.retirement.fleet import CLUSTER_TAG, EXCLUSION

HEARTBEAT = "RecordLifecycleActionHeartbeat"


@pytest.mark.parametrize("has_node", [True, False])
def test_they_go_on_while_the_completion_is_throttled(world, ec2, has_node):
    instance = world.add().instance if has_node else ec2.launch(tags={CLUSTER_TAG: "owned"})[0]
    ec2.faults.throttle("CompleteLifecycleAction")
    world.lead(QUIET)
    hook = world.scale_in(instance, timeout=30)
    world.run_for(70, step=5)
    assert calls(ec2, "CompleteLifecycleAction")
    assert hook.result is None
    ec2.faults.clear()
    world.run_for(35, step=5)
    assert hook.result == "CONTINUE"


def test_they_go_on_while_the_cordon_is_refused(world, node, identity):
    reader = identity([{"apiGroups": [""], "resources": ["*"], "verbs": ["get", "list", "watch", "create"]}])
    world.lead(QUIET, {"kubeconfig": reader})
    hook = world.scale_in(node.instance, timeout=30)
    world.run_for(70, step=5)
    assert not node.cordoned
    assert hook.result is None


def test_a_refused_label_stops_neither_them_nor_the_drain(world, node, webhook):
    webhook.refuse_label(EXCLUSION)
    world.lead(QUIET)
    hook = world.scale_in(node.instance, timeout=30)
    world.run_for(70, step=5)
    assert hook.result is None
    assert not node.excluded
    assert world.evicted() == {"web"}
    assert "ExclusionRefused" in node.events
    world.stop_evicted_pods()
    world.run_for(3)
    assert hook.result == "CONTINUE"


def test_a_hook_that_may_be_another_clusters_gets_none(world, ec2):
    ec2.faults.fail("DescribeInstances", "InternalError")
    world.lead(QUIET)
    world.scale_in(ec2.launch()[0])
    world.run_for(20, step=5)
    assert calls(ec2, HEARTBEAT) == []


class TestAfterTheTerm:
    @pytest.fixture
    def hook(self, world, node):
        world.lead(QUIET, drainTimeout="2m")
        hook = world.scale_in(node.instance, timeout=30)
        world.run_for(2)
        return hook

    def end_term(self, world):
        """Returns once the heartbeats have ended. Their sleeps move the clock."""
        (source,) = (
            each for each in world.leader.loops["interruptions"].sources if each.name == "heartbeats"
        )
        stop = threading.Event()
        stop.set()
        world.leader.term.stop()
        world.ec2.clear_calls()
        source.run(stop)

    def test_they_go_on_until_the_deadline(self, world, hook):
        self.end_term(world)
        assert hook.result is None
        assert world.clock.monotonic() == pytest.approx(121, abs=2)

    def test_they_end_with_the_hook(self, world, hook, ec2):
        ec2.autoscaling.complete(hook.group, hook.name, "", hook.instance_id, "CONTINUE")
        self.end_term(world)
        assert len(calls(ec2, HEARTBEAT)) == 1
        assert world.clock.monotonic() < 20

    def test_a_pause_that_comes_after_the_term_stops_them(self, world, hook, ec2):
        sources = world.leader.loops["interruptions"].sources
        (follower,) = (each for each in sources if each.name == "after the term")

        def pause_once(seconds):
            del world.clock.sleep
            pausing.request(world.leader.given.transport, world.leader.documents, True, all_=True)
            follower._step(world.leader.live.snapshot())
            ec2.clear_calls()

        world.clock.sleep = pause_once
        self.end_term(world)
        assert calls(ec2, HEARTBEAT) == []

    @pytest.mark.parametrize("why", ["a dry run", "pause --all", "switched off"])
    def test_what_stops_them_in_a_term_stops_them_after_it(self, world, hook, ec2, why):
        if why == "a dry run":
            world.lead(QUIET, {"dry_run": True})
        elif why == "pause --all":
            world.leader.pause(all_=True)
        else:
            world.leader.reload(world.config(QUIET, enabled=False))
        self.end_term(world)
        assert calls(ec2, HEARTBEAT) == []


def test_a_process_keeps_its_hook_waiting_while_the_api_server_is_away(
    daemon, world, node, ec2, control_plane
):
    ec2.autoscaling.clock = time.monotonic
    timing = {"leaseDuration": "4s", "renewDeadline": "3s", "retryPeriod": "200ms"}
    process = daemon(world.config({**QUIET, "leaderElection": timing}))
    hook = world.scale_in(node.instance, timeout=3600)
    ec2.autoscaling.put_hook(hook.group, hook.name, timeout=2, global_timeout=3600)  # for quick heartbeats
    wait_for(world.evicted, "the drain")
    control_plane.stop_api_server()
    try:
        process.wait_for_log("no longer the leader; standing by")
        before = hook.heartbeats
        wait_for(lambda: hook.heartbeats >= before + 4, "heartbeats with no Lease")
    finally:
        control_plane.start_api_server()
    world.stop_evicted_pods()
    wait_for(lambda: hook.result == "CONTINUE", "the next term to complete the hook", timeout=90)
