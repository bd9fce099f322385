"""During a long first list, a Node that has just joined gets its first tags, and nothing else happens."""

import threading

import pytest

from cloudctl.controllers.tagging import newcomers
from cloudctl.kube import decoding
from cloudctl.model.node import IGNORE_ANNOTATION, Node
from cloudctl.runtime.clock import Clock
from cloudctl.runtime.queue import Priority
from cloudctl.sandbox.daemon_process import wait_for
from cloudctl.tags.marker import encode
from tests.tagging.fleet import GRACE, TEAM, config, work_off

pytestmark = pytest.mark.ec2("fast")


def work_on_a_first_page(leader, ec2, instance, **node):
    leader.nodes.add_page([Node("a", "a", provider_id=ec2.provider_id(instance), **node)])
    leader.loops["tagging"].queue.add([instance], Priority.NEW)
    work_off(leader)


def test_a_new_instance_gets_its_first_tags_but_its_node_no_labels(rig, fleet, ec2, control_plane):
    (instance,) = ec2.launch(tags={"Name": "n"})
    leader = rig(config(toLabels={"Name": "example.com/name"}))
    sent, request = [], leader.given.transport.open
    leader.given.transport.open = lambda method, *rest, **more: (
        sent.append(method) or request(method, *rest, **more)
    )
    work_on_a_first_page(leader, ec2, instance)
    assert fleet.tags(instance) == {"Name": "n", **TEAM}
    assert "PATCH" not in sent


@pytest.mark.parametrize(
    ("tags", "ours", "age"),
    [
        pytest.param({"team": "other"}, [], 0, id="a value to replace"),
        pytest.param({"stale": "1"}, ["stale"], 0, id="a key to remove"),
        pytest.param({}, [], GRACE + 1, id="an old instance"),
    ],
)
def test_all_else_waits_for_the_whole_cache(rig, fleet, ec2, tags, ours, age):
    leader = rig(config())
    (instance,) = ec2.launch(tags=tags | ({leader.marker_key: encode(ours)} if ours else {}))
    leader.clock.advance(age)
    work_on_a_first_page(leader, ec2, instance)
    assert (ec2.count("DescribeInstances"), ec2.writes()) == (1, [])
    fleet.join(instance)
    leader.sync()
    leader.queue_all("tagging")
    work_off(leader)
    assert fleet.tags(instance) == TEAM


def test_an_instance_whose_node_is_on_a_later_page_keeps_its_tags(rig, fleet, ec2):
    leader = rig(config(untagOnNodeDelete=True))
    (instance,) = ec2.launch(tags={**TEAM, leader.marker_key: encode(TEAM)})
    leader.clock.advance(GRACE + 1)
    leader.nodes.add_page([])
    leader.loops["tagging"].queue.add([instance], Priority.NEW)
    work_off(leader)
    assert (ec2.count("DescribeInstances"), ec2.writes()) == (1, [])


@pytest.fixture
def listing(rig, monkeypatch):
    """`listing()` is a leader with real threads, whose first list stops before the Node `z` until `go_on`."""
    monkeypatch.setattr(decoding, "PAGE_SIZE", 1)
    monkeypatch.setattr(newcomers, "JUST_JOINED", 240.0)
    terms, go_on = [], threading.Event()

    def start(before=lambda leader: None):
        # A rig lists and starts at once, so its Term is taken before that.
        with monkeypatch.context() as patch:
            patch.setattr("tests.support.rig.Rig.sync", lambda self: None)
            patch.setattr("tests.support.rig.Rig.follow_pause", lambda self: self)
            patch.setattr("cloudctl.runtime.manager.ControlLoop.start", lambda self: None)
            patch.setattr("tests.support.rig.AdvancedServerClock.now", lambda self: Clock().now())
            leader = rig(config(), clock=Clock())
        leader.given.transport.server_clock.now = Clock().now
        before(leader)
        leader.given.informers.nodes.subscribe_to_first_pages(
            lambda page: page[0].name == "y" and go_on.wait(60)
        )
        terms.append(leader.term)
        leader.term.start()
        return leader, go_on

    yield start
    go_on.set()
    for term in terms:
        term.stop()
        assert term.join(30)


@pytest.fixture
def pages(cluster, ec2):
    """The instances of the Nodes `a`, `y` and `z`."""
    instances = ec2.launch(3)
    for name, instance in zip("ayz", instances, strict=True):
        cluster.add_node(name, ec2.provider_id(instance))
    return instances


def test_a_node_that_has_just_joined_is_tagged_before_the_list_ends(listing, pages, fleet):
    leader, go_on = listing()
    wait_for(lambda: fleet.tagged(pages) == pages[:1], "the first page's tags")
    assert not leader.given.informers.nodes.synced.is_set()
    go_on.set()
    wait_for(lambda: fleet.tagged(pages) == pages, "all tags")


def test_a_second_node_on_a_later_page_still_protects_its_instances_tags(listing, pages, fleet, cluster, ec2):
    ec2.set_tags(pages[0], {"team": "other"})
    cluster.add_node("zz", ec2.provider_id(pages[0]), annotations={IGNORE_ANNOTATION: "true"})
    _, go_on = listing()
    wait_for(lambda: ec2.count("DescribeInstances"), "the early read")
    go_on.set()
    wait_for(lambda: fleet.tagged(pages) == pages[1:], "the others' tags")
    assert fleet.tags(pages[0]) == {"team": "other"}


def test_nothing_is_taken_up_before_the_pause_is_read(listing, pages, fleet, ec2):
    may_read = threading.Event()

    def hold_the_pause(leader):
        step = leader.term.brake.step
        leader.term.brake.step = lambda on_resume: may_read.wait(60) and step(on_resume)

    leader, _ = listing(hold_the_pause)
    queue = leader.loops["tagging"].queue
    wait_for(queue.depth, "the first page")
    assert not may_read.wait(0.5)
    assert (queue.depth(), ec2.count()) == (1, 0)
    may_read.set()
    wait_for(lambda: fleet.tagged(pages) == pages[:1], "the first page's tags")
