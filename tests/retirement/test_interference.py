"""What disturbs a retirement from outside: the selector, a throttled EC2, a reload, a missing right."""
# ruff: noqa: F811

import pytest

from tests.commands.conftest import cloudctl, config_file  # noqa: F401
from tests.retirement.fleet import config, poll
from tests.retirement.rolls import status
from tests.support.clock import FakeClock

THROTTLED = "RequestLimitExceeded"


@pytest.fixture
def retire(cloudctl, monkeypatch):
    """Runs the command. Whenever it sleeps, the leader, if there is one, works for 5 s."""

    def retire(leader, *arguments):
        clock = FakeClock()

        def sleep(_, seconds):
            clock.advance(5)
            if leader:
                leader.run_for(5).publish()

        with monkeypatch.context() as patch:
            patch.setattr("cloudctl.runtime.clock.Clock.sleep", sleep)
            patch.setattr("cloudctl.runtime.clock.Clock.monotonic", lambda _: clock.monotonic())
            return cloudctl("retire", *arguments)

    return retire


def timeouts(leader, cloudctl):
    leader.publish()
    return [line for line in cloudctl("history", "-o", "json").out.splitlines() if "timed out" in line]


@pytest.mark.parametrize("fails_over", ["while it is away", "once it is back"])
def test_a_draining_node_keeps_its_slot_outside_the_selector(rig, fleet, cluster, cloudctl, fails_over):
    settings = config(waitForReplacement=False) | {"nodeSelector": "!away"}
    first, second = fleet.add(asked=True), fleet.add()
    for node in (first, second):
        node.add_pod(node.instance)
    leader = rig(settings).settle()
    second.ask()
    cluster.patch_node(first.name, {"metadata": {"labels": {"away": "yes"}}})
    poll(leader, 2)
    if fails_over == "while it is away":
        leader = poll(rig(settings, clock=leader.clock), 2)
    problems = status(leader, cloudctl)[1]
    cluster.patch_node(first.name, {"metadata": {"labels": {"away": None}}})
    leader = poll(rig(settings, clock=leader.clock), 2)
    assert second.reason == "Queued"
    assert first.reason == "Draining"
    assert f"{first.name} holds others up: the Node does not match nodeSelector" in problems


@pytest.mark.parametrize("way", ["deleted", "put back by hand"])
def test_an_ignored_node_frees_its_slot_once_it_is_not_half_retired(lead, fleet, cluster, way):
    first, second = fleet.add(asked=True), fleet.add()
    first.add_pod("web")
    leader = lead(waitForReplacement=False)
    first.annotate("cloudctl/ignore", "true")
    second.ask()
    leader = poll(lead(after=leader, waitForReplacement=False))
    assert second.reason == "Queued"
    if way == "deleted":
        cluster.delete_node(first.name)
    else:
        first.cordon(False)
        first.annotate("cloudctl/retirement", None)
    poll(leader, 2)
    assert second.state == "terminated"


def test_cancel_lifts_the_cordon_while_ec2_throttles(lead, fleet, ec2, retire):
    node = fleet.add(asked=True)
    node.add_pod("web")
    leader = lead(scheduledEvents=True)
    ec2.faults.throttle()
    result = retire(poll(leader, 2), node.name, "--cancel")
    assert not node.cordoned
    assert result.out == f"{node.name}: retirement cancelled\n"
    assert result.status == 0


def test_a_cancel_that_needs_ec2_fails_and_names_the_throttle(lead, fleet, ec2, retire):
    node = fleet.add(asked=True)
    node.add_pod("web")
    ec2.schedule_event(node.instance)
    leader = lead(scheduledEvents=True)
    ec2.faults.throttle()
    result = retire(leader, node.name, "--cancel")
    assert result.status == 1
    assert THROTTLED in result.err
    assert node.cordoned


@pytest.mark.parametrize(
    ("hindrance", "said"),
    [("no daemon", "check that a daemon runs"), ("a pause", "is paused"), ("ignored", "cloudctl/ignore")],
)
def test_a_cancel_that_leaves_the_cordon_fails(lead, fleet, retire, hindrance, said):
    node = fleet.add(asked=True)
    node.add_pod("web")
    leader = lead()
    if hindrance == "a pause":
        leader.pause(all_=True)
    elif hindrance == "ignored":
        node.annotate("cloudctl/ignore", "true")
    result = retire(None if hindrance == "no daemon" else leader, node.name, "--cancel")
    assert result.status == 1
    assert "the cordon stays" in result.err
    assert said in result.err


def test_wait_names_the_throttle(lead, fleet, ec2, retire):
    node, leader = fleet.add(), lead()
    ec2.faults.throttle()
    result = retire(leader, node.name, "--wait", "--timeout", "20s")
    assert THROTTLED in result.err
    assert "check that a daemon runs" not in result.err


def test_status_names_a_throttled_terminate_call(lead, fleet, ec2, cloudctl):
    node = fleet.add(asked=True)
    ec2.faults.throttle("TerminateInstances")
    assert THROTTLED in status(poll(lead()), cloudctl)[0][node.name]


@pytest.mark.parametrize("fails_over", [False, True], ids=["one leader", "a failover"])
def test_a_drain_that_a_throttle_timed_out_blames_no_pod(begin, lead, fleet, ec2, cloudctl, fails_over):
    node = fleet.add(asked=True)
    node.add_pod("web")
    leader = begin()
    ec2.faults.throttle()
    leader.run_for(960, step=320)
    ec2.faults.clear()
    leader = lead(after=leader) if fails_over else poll(leader)
    (reason,) = timeouts(leader, cloudctl)
    assert "default/web" not in reason
    assert ("before this leader could try an eviction" if fails_over else THROTTLED) in reason


def test_a_brief_throttle_does_not_hide_the_pod_that_held_a_drain(lead, fleet, ec2, cloudctl):
    fleet.add(asked=True).add_pod("web")
    fleet.add_budget()
    leader = lead()
    ec2.faults.throttle()
    poll(leader)
    ec2.faults.clear()
    poll(leader).run_for(900, step=900)
    (reason,) = timeouts(leader, cloudctl)
    assert "timed out on pod default/web" in reason
    assert THROTTLED not in reason


def test_status_drops_what_ended_while_retirement_was_off(lead, fleet, cluster, cloudctl):
    draining, ailing = fleet.add(asked=True), fleet.add(ready="Unknown")
    draining.add_pod("web")
    leader = lead(notReadyAfter="1h")
    assert set(status(leader, cloudctl)[0]) == {draining.name, ailing.name}
    leader.reload(config(notReadyAfter="1h", enabled=False))
    cluster.set_ready(ailing.name, "True")
    poll(leader)
    leader.reload(config(notReadyAfter="1h"))
    assert set(status(poll(leader), cloudctl)[0]) == {draining.name}


def test_a_slot_outlasts_being_switched_off(lead, fleet):
    first, second = sorted((fleet.add() for _ in range(2)), key=lambda node: node.name, reverse=True)
    first.ask()
    first.add_pod("web")
    leader = lead(waitForReplacement=False)
    record = first.record
    leader.reload(config(waitForReplacement=False, enabled=False))
    second.ask()
    poll(leader)
    leader.reload(config(waitForReplacement=False))
    poll(leader)
    assert first.record == record
    assert second.reason == "Queued"


def test_wait_asks_for_nothing_without_the_right_to_the_history(fleet, identity, retire):
    node = fleet.add()
    kubeconfig = identity([{"apiGroups": [""], "resources": ["nodes", "events"], "verbs": ["*"]}])
    result = retire(None, node.name, "--wait", "--timeout", "5s", "--kubeconfig", str(kubeconfig))
    assert not node.asked
    assert result.status == 1
    assert "you may not get the ConfigMap cloudctl.history" in result.err


def test_another_installations_drain_takes_no_slot_of_ours(rig, fleet):
    theirs, ours = fleet.add(asked=True, labels={"gpu": "yes"}), fleet.add(asked=True)
    theirs.add_pod("web")
    rig(config() | {"nodeSelector": "gpu", "name": "gpu"}).settle()
    poll(rig(config() | {"nodeSelector": "!gpu"}))
    assert theirs.reason == "Draining"
    assert ours.state == "terminated"
