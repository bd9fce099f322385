"""`cloudctl retire` as a process, against a real daemon."""

from contextlib import ExitStack

import pytest

from cloudctl.sandbox.daemon_process import isolated_environment, wait_for
from tests.retirement.fleet import CLUSTER_TAG, config
from tests.support.forked import Piped

QUICK = config(pollPeriod="200ms", scanPeriod="200ms", scheduledEvents=True, waitForReplacement=False) | {
    "leaderElection": {"enabled": False}
}


@pytest.fixture
def start(control_plane):
    def start(*arguments):
        kubeconfig = ["--kubeconfig", control_plane.kubeconfig]
        process = Piped(["retire", *kubeconfig, *arguments], isolated_environment({}))
        stack.callback(process.kill)
        return process

    with ExitStack() as stack:
        yield start


def result(process):
    said = process.stderr.read()
    assert "Traceback" not in said
    return process.wait(), process.stdout.read(), said


@pytest.fixture
def retire(start):
    return lambda *arguments: result(start(*arguments))


def test_wait_shows_progress_until_the_end(start, retire, daemon, fleet):
    node = fleet.add()
    node.add_pod("web")
    running = daemon(QUICK)
    command = start(node.name, "--wait")
    assert shown(command, "Draining: admin asked")
    wait_for(fleet.evicted, "the eviction")
    fleet.stop_evicted_pods()
    status, out, err = result(command)
    assert (status, out) == (0, f"{node.name}: retirement requested\n{node.name}: retired\n")
    assert f"Terminated: {node.instance} is gone" in err
    wait_for(lambda: running.metric("cloudctl_retirements_total", outcome="succeeded") == 1, "the count")

    status, _, err = retire(node.name, "--cancel")
    assert status == 1
    assert "too late" in err


def shown(process, text):
    return any(text in line for line in iter(process.stderr.readline, ""))


def test_a_refusal_exits_1_each_time_and_not_once_it_is_mended(start, retire, daemon, fleet, ec2):
    node = fleet.add(tags={})
    running = daemon(QUICK)
    for _ in range(2):
        status, _, err = retire(node.name, "--wait", "--timeout", "2m")
        assert status == 1
        assert f"error: {node.name}: refused: {node.instance} lacks the tag" in err
    running.kill()
    ec2.set_tags(node.instance, {CLUSTER_TAG: "owned"})
    command = start(node.name, "--wait")
    assert shown(command, "earlier: Failed: refused")
    daemon(QUICK)
    assert result(command)[0] == 0


def test_cancel_undoes_a_request_but_not_an_automatic_trigger(retire, daemon, fleet, ec2):
    node = fleet.add(asked=True)
    node.add_pod("web")
    fleet.add_budget()
    daemon(QUICK)
    wait_for(lambda: node.reason == "Draining", "the drain")
    assert retire(node.name, "--cancel", "--wait")[:2] == (0, f"{node.name}: retirement cancelled\n")
    assert node.untouched

    ec2.schedule_event(node.instance)
    node.ask()
    wait_for(lambda: node.reason == "Draining", "the drain")
    status, _, err = retire(node.name, "--cancel", "--wait")
    assert (status, node.asked) == (1, False)
    assert "an automatic trigger holds: AWS has scheduled instance-retirement" in err


def test_with_no_daemon_an_earlier_failure_is_no_answer(retire, fleet):
    node = fleet.add()
    node.write_condition("Failed", "the drain timed out")
    status, _, err = retire(node.name, "--wait", "--timeout", "1s")
    assert (status, node.asked) == (1, True)
    assert "retirement.enabled" in err
    assert err.endswith(f"error: {node.name} is not retired after 1s; the request stands\n")


def test_wait_ends_when_the_node_is_gone_or_the_request_is_withdrawn(start, fleet, cluster):
    gone, kept = fleet.add(), fleet.add()
    commands = [start(node.name, "--wait") for node in (gone, kept)]
    wait_for(lambda: gone.asked and kept.asked, "the labels")
    cluster.delete_node(gone.name)
    kept.withdraw()
    (gone_status, _, gone_err), (kept_status, _, err) = map(result, commands)
    assert (gone_status, kept_status) == (1, 1)
    assert "cloudctl did not delete it, so its instance may still run" in gone_err
    assert "withdrew" in err


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["nobody"], 1, "there is no Node named 'nobody'"),
        (["ignored"], 1, "has the annotation cloudctl/ignore"),
        (["metal"], 1, "does not name an EC2 instance"),
        (["ignored", "--wait", "--timeout", "30"], 2, "Write 30s"),
        (["ignored", "--timeout", "30s"], 2, "needs --wait"),
    ],
)
def test_mistakes_get_a_clear_error_and_no_label(retire, fleet, cluster, arguments, status, message):
    fleet.add(name="ignored", annotations={"cloudctl/ignore": "true"})
    cluster.add_node("metal", "k3s://metal")
    got, out, err = retire(*arguments)
    assert (got, out) == (status, "")
    assert message in err
    assert not any(node["metadata"].get("labels") for node in cluster.nodes())


def test_a_leader_that_dies_with_its_own_host_is_succeeded(daemon, fleet, cluster, ec2):
    host = fleet.add()
    ec2.faults.slow_termination = True
    leader = daemon(QUICK)
    ec2.faults.after_call = lambda call: call.action == "TerminateInstances" and leader.kill()
    host.ask()
    wait_for(lambda: not leader.running, "the leader's death")
    assert (host.state, host.record["step"]) == ("shutting-down", "Draining")
    ec2.faults.after_call = None
    daemon(QUICK)
    wait_for(lambda: host.reason == "Terminating", "the successor")
    ec2.set_state(host.instance, "terminated")
    cluster.set_ready(host.name, "Unknown")
    wait_for(lambda: host.node is None, "the Node's deletion")
    assert host.terminate_calls == 1
