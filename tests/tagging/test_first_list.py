"""Nothing is tagged until the first list is whole. Then a Node that joined meanwhile goes first."""

import threading
import time

import pytest

from cloudctl.aws.ec2 import MAX_TAG_RESOURCES
from cloudctl.kube import decoding
from cloudctl.kube.list_watch import KubeListWatch
from cloudctl.model.node import IGNORE_ANNOTATION, Node
from cloudctl.runtime.clock import Clock
from cloudctl.sandbox.daemon_process import wait_for
from tests.tagging.fleet import config, work_off

pytestmark = pytest.mark.ec2("fast")


def test_a_node_that_joined_during_the_list_is_in_the_first_write(rig, fleet, ec2):
    leader = rig(config())
    *old, joined = ec2.launch(MAX_TAG_RESOURCES + 1)
    fleet.cache(leader, old)
    leader.nodes.put(Node("z", "z", created=time.time(), provider_id=ec2.provider_id(joined)))
    leader.queue_all("tagging")
    work_off(leader)
    assert len(ec2.writes()) > 1
    assert joined in ec2.writes()[0].resource_ids


@pytest.fixture
def start(rig, monkeypatch):
    """`start()` is a leader with real threads, which lists one Node to a page."""
    monkeypatch.setattr(decoding, "PAGE_SIZE", 1)
    terms = []

    def start(before):
        # A rig lists and starts at once, so its Term is taken before that.
        with monkeypatch.context() as patch:
            patch.setattr("tests.support.rig.Rig.sync", lambda self: None)
            patch.setattr("tests.support.rig.Rig.follow_pause", lambda self: self)
            patch.setattr("cloudctl.runtime.manager.ControlLoop.start", lambda self: None)
            patch.setattr("tests.support.rig.AdvancedServerClock.now", lambda self: Clock().now())
            leader = rig(config(), clock=Clock())
        leader.given.transport.server_clock.now = Clock().now
        before(leader)
        terms.append(leader.term)
        leader.term.start()
        return leader

    yield start
    for term in terms:
        term.stop()
        assert term.join(30)


def test_tagging_waits_for_the_last_page(start, fleet, cluster, ec2, monkeypatch):
    shared, listed, joined = ec2.launch(3)
    cluster.add_node("a", ec2.provider_id(shared))
    cluster.add_node("b", ec2.provider_id(listed))
    cluster.add_node("z", ec2.provider_id(shared), annotations={IGNORE_ANNOTATION: "true"})
    is_held, go_on, pages = threading.Event(), threading.Event(), KubeListWatch.list

    def hold_the_last_page(self):
        for page in pages(self):
            if [each.name for each in page.records] == ["z"]:
                is_held.set()
                go_on.wait(60)
            yield page

    leader = start(lambda leader: monkeypatch.setattr(KubeListWatch, "list", hold_the_last_page))
    assert is_held.wait(60)
    fleet.join(joined)
    assert leader.nodes.all() == []
    assert ec2.count("DescribeInstances") == 0
    go_on.set()
    wait_for(lambda: len(fleet.tagged([listed, joined])) == 2, "the tags")
    assert fleet.tags(shared) == {}


def test_nothing_is_taken_up_before_the_pause_is_read(start, fleet, ec2):
    instance, may_read = fleet.one(), threading.Event()

    def hold_the_pause(leader):
        step = leader.term.brake.step
        leader.term.brake.step = lambda on_resume: may_read.wait(60) and step(on_resume)

    leader = start(hold_the_pause)
    assert leader.given.informers.nodes.synced.wait(60)
    assert not may_read.wait(0.5)
    assert ec2.count() == 0
    may_read.set()
    wait_for(lambda: fleet.tagged([instance]), "the tags")
