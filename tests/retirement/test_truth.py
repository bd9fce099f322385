"""`cloudctl retire` says "retired" or "cancelled" only when that is so."""

from functools import partial

import pytest

from cloudctl.controllers.retirement.command.inquiries import is_known_to_be_gone, waits_reader, what_holds
from cloudctl.controllers.retirement.command.request import Requests
from cloudctl.model.errors import CloudctlError, WriteRefused
from tests.retirement.fleet import poll
from tests.support.clock import FakeClock


class Command:
    """The command's own logic. The leader works while it sleeps."""

    def __init__(self, leader, member):
        self.lines = []
        api, clock = leader.given.node_api, FakeClock()

        def sleep(seconds):
            clock.advance(5)
            leader.run_for(5).publish()

        clock.sleep = sleep
        holds = partial(what_holds, leader.given.transport, None, None)
        self._requests = Requests(api, [api.get(member.name)], clock, self.lines.append, holds)
        self._deletion_of = partial(is_known_to_be_gone, leader.given.transport, None, None)
        self._waits = waits_reader(leader.given.transport, None, None)

    def wait(self):
        return list(self._requests.wait(20, self._deletion_of, self._waits, list))

    def cancel(self):
        return list(self._requests.cancel(20))


def test_wait_names_the_pod_and_its_budget(begin, fleet):
    node = fleet.add(asked=True)
    node.add_pod("database")
    fleet.add_budget("quorum")
    command = Command(begin(), node)
    with pytest.raises(CloudctlError, match="is not retired after 20s"):
        command.wait()
    assert command.lines[-1].endswith("pod default/database (the disruption budget quorum does not allow it)")


def test_cancel_is_too_late_while_the_call_is_in_flight(begin, fleet, ec2):
    node = fleet.add(asked=True)
    leader, answers = begin(), []
    command = Command(leader, node)

    def cancel(call):
        if call.action == "TerminateInstances":
            try:
                answers.append(command.cancel())
            except CloudctlError as error:
                answers.append(str(error))

    ec2.faults.before_call = cancel
    poll(leader, 2)
    assert [each[:8] for each in answers] == ["too late"]
    assert (node.reason, node.cordoned, node.asked) == ("Terminated", True, False)


@pytest.mark.parametrize("landed", [True, False])
def test_a_call_with_no_clear_answer_keeps_the_cordon_until_a_read_settles_it(lead, fleet, ec2, landed):
    node = fleet.add(asked=True)
    ec2.faults.state_lag = 3600
    ec2.faults.fail("TerminateInstances", "InternalError", after_write=landed)
    leader = lead()
    with pytest.raises(CloudctlError, match="too late"):
        Command(leader, node).cancel()
    leader = lead(after=leader).run_for(60, step=30)
    assert (node.reason, node.cordoned, node.asked) == ("Terminating", True, False)
    ec2.faults.clear()
    leader.run_for(30, step=30)
    assert (node.reason, node.cordoned) == (("Terminated", True) if landed else (None, False))
    assert node.terminate_calls == 1


@pytest.mark.parametrize("why", ["throttled", "paused"])
def test_a_call_that_surely_did_not_land_can_be_cancelled_at_once(begin, fleet, ec2, monkeypatch, why):
    node = fleet.add(asked=True)
    leader = begin()

    def refuse(instance_id):
        raise WriteRefused("paused")

    if why == "paused":
        monkeypatch.setattr(leader.given.ec2, "terminate", refuse)
    ec2.faults.throttle("TerminateInstances")
    assert Command(leader.settle(), node).cancel() == [f"{node.name}: retirement cancelled"]
    assert (node.cordoned, node.state) == (False, "running")


@pytest.mark.parametrize("ready", ["True", "Unknown"])
def test_not_found_from_the_wrong_account_is_not_retired(lead, fleet, ec2, ready):
    node = fleet.add(asked=True, ready=ready)
    fleet.add()
    ec2.faults.wrong_account = True
    command = Command(lead().run_for(600, step=300), node)
    with pytest.raises(CloudctlError, match="is not retired"):
        command.wait()
    assert "EC2 does not know the instance" in command.lines[-1]
    assert (node.reason, node.state) == ("Queued", "running")


def test_a_node_that_someone_deletes_in_mid_drain_is_not_retired(lead, fleet, cluster):
    node = fleet.add(asked=True)
    node.add_pod("web")
    command = Command(lead(), node)
    cluster.delete_node(node.name)
    with pytest.raises(CloudctlError, match="its instance may still run"):
        command.wait()
    assert node.state == "running"


def test_a_ready_node_whose_instance_we_did_not_end_is_not_retired(lead, fleet, ec2):
    node = fleet.add()
    ec2.set_state(node.instance, "terminated")
    leader = lead()
    node.ask()
    with pytest.raises(CloudctlError, match="another machine has taken the Node's name"):
        Command(leader, node).wait()
    assert not node.cordoned


def test_a_node_that_lifecycle_deletes_between_two_looks_is_retired(lead, fleet, cluster):
    node = fleet.add(asked=True)
    leader = lead(waitForReplacement=False)
    command = Command(leader, node)
    cluster.set_ready(node.name, "Unknown")
    leader.settle()
    assert (node.node, command.wait()) == (None, [f"{node.name}: retired"])
