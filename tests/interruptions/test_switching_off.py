"""What `status` and the gauges say after interruptions has been switched off and on again."""

from tests.interruptions.support import QUIET, RECORD


def switch(world, enabled):
    world.leader.reload(world.config(QUIET, enabled=enabled))


def test_only_nodes_that_still_have_a_notice_are_listed(world, cluster):
    deleted, mended, still = nodes = [world.add() for _ in range(3)]
    world.lead(QUIET)
    for each in nodes:
        world.spot(each)
    world.run_for(2)
    assert world.interrupted().keys() == {each.name for each in nodes}
    switch(world, False)
    cluster.delete_node(deleted.name)
    mended.annotate(RECORD, None)
    mended.annotate("cloudctl/added", None)
    world.run_for(40, step=20)
    switch(world, True)
    world.run_for(1)
    assert world.interrupted().keys() == {still.name}


def test_the_queues_trouble_is_forgotten(world, ec2):
    leader = world.lead(QUIET)
    ec2.faults.fail("ReceiveMessage", "AccessDenied")
    world.run_for(1)
    assert leader.metric("cloudctl_interruption_queue_failing") == 1
    switch(world, False)
    world.run_for(1)
    assert leader.metric("cloudctl_interruption_queue_failing") == 0
    switch(world, True)
    assert world.problems() == []


def test_a_hooks_trouble_is_forgotten(world, ec2):
    node = world.add()
    node.add_pod("web")
    world.lead(QUIET)
    ec2.faults.fail("RecordLifecycleActionHeartbeat", "AccessDenied")
    world.scale_in(node.instance)
    world.run_for(2)
    assert world.problems()
    switch(world, False)
    world.run_for(1)
    switch(world, True)
    assert world.problems() == []
