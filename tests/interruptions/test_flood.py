"""Hooks for instances that EC2 does not know must keep no real notice waiting."""

from cloudctl.controllers.interruptions.intake import inbox
from cloudctl.controllers.interruptions.intake.receiving import Receiver
from cloudctl.sandbox import notices
from tests.interruptions.support import QUIET, calls
from tests.retirement.fleet import CLUSTER_TAG


def flood(world, count):
    body = notices.scale_in(world.ec2.autoscaling.begin_termination("i-00000000"), time=world.clock.now())
    ids = (f"i-f{number:016x}" for number in range(count))
    world.queue.send_many(body | {"detail": body["detail"] | {"EC2InstanceId": each}} for each in ids)


def test_a_warning_behind_10100_of_them_is_received_and_the_flood_is_a_problem(world, node, monkeypatch):
    # The queue's clock is real, so on a slow machine the messages in hand would come again.
    monkeypatch.setattr("cloudctl.controllers.interruptions.intake.receiving.VISIBILITY", 3600)
    leader = world.lead(QUIET)
    flood(world, 10_100)
    world.spot(node)
    receiver = next(each for each in leader.loops["interruptions"].sources if isinstance(each, Receiver))
    while receiver.step(wait=0):
        pass
    leader.settle()
    assert node.cordoned
    assert world.evicted() == {"web"}
    assert world.clock.monotonic() < 10
    assert world.counted("scale_in", "dropped") == 9_100
    assert len(world.queue.bodies()) == 1_000
    (problem,) = world.problems()
    assert "the queue is flooded" in problem


def test_a_nodes_hook_is_served_in_a_flood_and_the_room_comes_back(world, ec2, monkeypatch):
    monkeypatch.setattr(inbox, "NODELESS_CAPACITY", 3)
    node = world.add()
    world.lead(QUIET)
    flood(world, 5)
    hook = world.scale_in(node.instance)
    world.run_for(4)
    assert hook.result == "CONTINUE"
    assert world.problems()
    world.run_for(900, step=300)
    assert world.queue.bodies() == []
    assert world.problems() == []
    hook = world.scale_in(ec2.launch(tags={CLUSTER_TAG: "owned"})[0])
    world.run_for(3)
    assert hook.result == "CONTINUE"


def test_ec2_is_asked_about_them_ever_less_often(world, ec2):
    world.lead(QUIET)
    flood(world, 1)
    world.run_for(200, step=5)
    assert len(calls(ec2, "DescribeInstances")) <= 7
