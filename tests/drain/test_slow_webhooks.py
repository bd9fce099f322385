"""The real daemon, with evictions that hang in an admission webhook until the test lets them go."""

import time

import pytest

from cloudctl.drain.attachment_watch import AttachmentWatch
from cloudctl.drain.call_queue import FOR_ALL, FOR_ONE_NODE, RESERVE
from cloudctl.drain.drainer import Drainer
from cloudctl.sandbox.daemon_process import wait_for
from tests.interruptions.support import RECORD
from tests.retirement.fleet import EXCLUSION

SETTINGS = {"tagging": {"enabled": False}, "retirement": {"enabled": True}}


@pytest.fixture
def world(world, ec2):
    ec2.autoscaling.clock = time.monotonic
    return world


def filled(world, pods, **options):
    node = world.add(**options)
    for number in range(pods):
        node.add_pod(f"{node.instance}-{number}", phase=None, labels={"slow": "yes"})
    return node


def test_eight_warnings_are_drained_in_two_waves(daemon, world, webhook):
    nodes = [filled(world, 30) for _ in range(8)]
    webhook.hang_evictions()
    daemon(world.config(SETTINGS))
    for each in nodes:
        world.spot(each)
    wait_for(lambda: webhook.in_flight == FOR_ALL + RESERVE, "half of the evictions to be in flight")
    webhook.release()
    wait_for(lambda: len(world.evicted()) == 240, "the rest")
    assert len(webhook.seen) == 240
    assert webhook.most_in_flight == FOR_ALL + RESERVE


def test_a_warning_does_not_wait_for_a_scale_ins_calls(daemon, world, webhook):
    leaving, warned = filled(world, 2 * FOR_ONE_NODE), world.add()
    warned.add_pod("web")
    webhook.hang_evictions({"slow": "yes"})
    daemon(world.config(SETTINGS))
    world.scale_in(leaving.instance)
    wait_for(lambda: webhook.in_flight == FOR_ONE_NODE, "the scale-in's evictions to hang")
    world.spot(warned)
    wait_for(world.evicted, "an eviction")
    assert world.evicted() == {"web"}


def test_a_cancel_sends_no_further_eviction(daemon, world, webhook):
    node = filled(world, 48, asked=True)
    webhook.hang_evictions()
    process = daemon(world.config(SETTINGS))
    wait_for(lambda: webhook.in_flight == FOR_ONE_NODE, "the first wave")
    node.withdraw()
    wait_for(lambda: not node.cordoned, "the withdrawal")
    webhook.release()
    assert process.terminate() == 0  # which waits for the calls in flight
    assert len(webhook.seen) == FOR_ONE_NODE


OPT_OUT = "cloudctl/do-not-retire"


def put_back(node, leader):
    node.withdraw()
    node.annotate(RECORD, None)


STOPS = {
    "a cancel": (lambda node, leader: node.withdraw(), False, 1),
    "a pause": (lambda node, leader: leader.pause(), False, 1),
    "the Node is ignored": (lambda node, leader: node.annotate("cloudctl/ignore", "true"), False, 1),
    "a cancel, under a warning": (lambda node, leader: node.withdraw(), True, 3),
    "a pause, under a warning": (lambda node, leader: leader.pause(), True, 3),
    "a pause of all, under a warning": (lambda node, leader: leader.pause(all_=True), True, 1),
    "the warning's record is removed": (put_back, True, 1),
    "the term ends, under a warning": (lambda node, leader: leader.term.stop(), True, 1),
}


def step_with_one_change(leader, change):
    """Makes the change just after the first eviction. Nothing is planned between that and the second."""
    drainer, transport = leader.given.drainer, leader.given.transport
    send, drainer.step = transport.send, lambda: 0
    leader.settle()
    calls = []

    def send_and_change(method, path, **options):
        answer = send(method, path, **options)
        if path.endswith("/eviction"):
            transport.send = send
            calls.append(path)
            change()
            leader.given.informers.nodes.relist()
        return answer

    transport.send = send_and_change
    while not calls:
        drainer._plan_due()
        call = drainer._take()
        assert call
        drainer._work(call)


@pytest.mark.parametrize(("stop", "is_warned", "evicted"), STOPS.values(), ids=STOPS)
def test_what_stops_a_drain_before_its_next_eviction(world, stop, is_warned, evicted):
    node = filled(world, 3, asked=True)
    leader = world.lead(SETTINGS)
    if is_warned:
        world.spot(node)
    step_with_one_change(leader, lambda: stop(node, leader))
    assert len(world.evicted()) == evicted


@pytest.mark.parametrize("of", ["the Node", "its pods"])
def test_an_opt_out_stops_the_evictions_that_are_queued(world, of):
    node = filled(world, 3, asked=True)
    leader = world.lead(SETTINGS)

    def opt_out():
        if of == "the Node":
            node.annotate(OPT_OUT, "true")
            return
        for number in range(3):
            path = f"/api/v1/namespaces/default/pods/{node.instance}-{number}"
            world.cluster.request("PATCH", path, {"metadata": {"annotations": {OPT_OUT: "true"}}})
        leader.given.drainer._pods.list(node.name)  # as the watch would

    step_with_one_change(leader, opt_out)
    assert len(world.evicted()) == 1


def test_no_call_is_taken_while_the_api_server_asks_for_a_wait(world, monkeypatch):
    node = filled(world, 3)
    leader = world.lead(SETTINGS)
    world.spot(node)
    with monkeypatch.context() as patch:
        step_with_one_change(leader, lambda: patch.setattr(leader.given.transport, "is_held", lambda: True))
        assert len(world.evicted()) == 1
    Drainer.step(leader.given.drainer)
    assert len(world.evicted()) == 3


def test_a_list_of_attachments_that_outlasts_the_term_leaves_no_watch(world, monkeypatch):
    node = world.add()
    leader = world.lead(SETTINGS)
    drainer, list_attachments, watches = leader.given.drainer, AttachmentWatch.list, []

    def close_and_list(watch, name):
        drainer.close()
        watches.append(watch)
        return list_attachments(watch, name)

    monkeypatch.setattr(AttachmentWatch, "list", close_and_list)
    world.spot(node)
    drainer.step = lambda: 0  # the rig's next sync would end the watch too
    leader.settle()
    Drainer.step(drainer)
    assert watches[0].of(node.name) is None


@pytest.mark.parametrize("status", [400, 403])
def test_a_refused_label_keeps_no_node_from_its_drain(world, webhook, status):
    node = filled(world, 1, asked=True)
    webhook.refuse_label(EXCLUSION, status)
    leader = world.lead(SETTINGS).settle()
    assert len(world.evicted()) == 1
    assert not node.excluded
    assert "ExclusionRefused" in node.events
    node.withdraw()
    leader.settle()
    assert node.untouched
