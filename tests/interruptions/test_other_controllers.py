"""Where interruptions meet retirement and lifecycle."""

import pytest

from cloudctl.sandbox import notices
from tests.interruptions.support import RECORD, calls, kinds_on

RETIRING = {"tagging": {"enabled": False}, "retirement": {"enabled": True}}


@pytest.mark.parametrize("first_to_let_go", ["retirement", "interruption"])
@pytest.mark.parametrize("first_to_come", ["retirement", "interruption"])
def test_the_cordon_stays_until_both_have_let_go(world, first_to_come, first_to_let_go):
    node = world.add()
    node.add_pod("web")
    world.add_budget()
    world.lead(RETIRING)
    comes = {"retirement": node.ask, "interruption": lambda: world.spot(node)}
    lets_go = {"retirement": node.withdraw, "interruption": lambda: node.annotate(RECORD, None)}
    for action in (comes.pop(first_to_come), *comes.values()):
        action()
        world.run_for(5, step=5)
    assert (node.reason, kinds_on(node)) == ("Draining", ["spot"])

    versions = []
    send = world.leader.given.transport.send

    def watch(method, path, **options):
        answer = send(method, path, **options)
        versions.append((node.cordoned, node.excluded) if method == "PATCH" else (True, True))
        return answer

    world.leader.given.transport.send = watch
    lets_go.pop(first_to_let_go)()
    world.run_for(20, step=5)
    assert set(versions) == {(True, True)}
    assert (node.reason, kinds_on(node)) == (
        (None, ["spot"]) if first_to_let_go == "retirement" else ("Draining", [])
    )
    lets_go.popitem()[1]()
    world.run_for(20, step=5)
    assert node.untouched


def test_an_interrupted_node_takes_no_slot_even_from_a_new_leader(world):
    interrupted, asked = world.add(), world.add()
    leader = world.lead(RETIRING)
    world.spot(interrupted)
    leader.settle()
    asked.ask()
    world.lead(RETIRING)
    world.run_for(10, step=5)
    assert (asked.terminate_calls, interrupted.cordoned, interrupted.reason) == (1, True, None)
    assert interrupted.terminate_calls == 0


def test_no_control_plane_node_retires_while_another_is_being_taken(world):
    taken, asked, _ = (world.add(labels={"node-role.kubernetes.io/control-plane": ""}) for _ in range(3))
    leader = world.lead(RETIRING)
    world.spot(taken)
    leader.settle()
    asked.ask()
    world.run_for(20, step=10)
    assert (asked.reason, asked.cordoned, taken.name in asked.message) == ("Queued", False, True)


def test_a_state_change_only_makes_lifecycle_read_ec2_now(world, ec2):
    dead, living, ready = world.add(ready="Unknown"), world.add(ready="Unknown"), world.add()
    leader = world.lead({"tagging": {"enabled": False}, "lifecycle": {"monitorPeriod": "1h"}}).settle()
    ec2.set_state(dead.instance, "terminated")
    assert (leader.settle(), dead.node is None) == (leader, False)
    for each in (dead, living, ready):
        world.send(notices.state_change, each.instance, "terminated")
    leader.settle()
    assert (dead.node, living.untouched, ready.untouched) == (None, True, True)
    assert (world.counted("state_change", "passed_on"), world.queue.bodies()) == (3, [])


@pytest.mark.parametrize("scheduled_events", [True, False])
def test_a_health_event_is_an_event_and_makes_retirement_read_ec2_now(world, ec2, scheduled_events):
    due, healthy = world.add(), world.add()
    retirement = {"enabled": True, "scheduledEvents": scheduled_events, "pollPeriod": "1h"}
    world.lead(RETIRING | {"retirement": retirement}).settle()
    ec2.schedule_event(due.instance)
    world.run_for(2)
    assert due.untouched
    arn = f"arn:aws:ec2:us-east-1:123456789012:instance/{due.instance}"
    for _ in range(3):
        world.send(notices.health, [healthy.instance, arn])
    world.run_for(2)
    assert (due.cordoned, kinds_on(due), healthy.untouched) == (scheduled_events, [], True)
    (message,) = world.said(due, "MaintenanceScheduled")
    assert "AWS_EC2_INSTANCE_RETIREMENT_SCHEDULED for " in message
    scans = [each for each in calls(ec2, "DescribeInstanceStatus") if not each.resource_ids]
    assert len(scans) == 2 * scheduled_events
