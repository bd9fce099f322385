"""What keeps the cost of a first pass in proportion to the cluster."""

import gc
import threading

import pytest

from cloudctl.model.node import Node
from cloudctl.runtime.memory import collect_rarely
from tests.tagging.fleet import config, work_off


@pytest.fixture
def backlog(rig, fleet, ec2):
    leader, instances = rig(config()), ec2.launch(1200)
    fleet.cache(leader, instances)
    leader.queue_all("tagging")
    return leader, instances


def test_a_backlog_fills_its_writes(backlog, fleet, ec2):
    leader, instances = backlog
    work_off(leader)
    assert fleet.tagged(instances) == instances
    assert [len(call.resource_ids) for call in ec2.writes()] == [1000, 200]
    assert ec2.count() == 2 + 6


def test_a_backlog_is_read_side_by_side(backlog, fleet, ec2):
    leader, instances = backlog
    all_six = threading.Barrier(6, timeout=20)
    ec2.faults.before_call = lambda call: call.action == "DescribeInstances" and all_six.wait()
    leader.work()
    assert fleet.tagged(instances) == instances


def test_an_audit_waits_for_the_last_batch_of_a_backlog(backlog, ec2):
    leader, _ = backlog
    meanwhile = set()
    ec2.faults.before_call = lambda call: meanwhile.add(leader.audit_source.may_start())
    assert leader.work() == 1200
    assert meanwhile == {False}
    assert leader.audit_source.may_start()


def test_an_audit_waits_for_a_backlog_for_one_period_at_most(backlog):
    leader, _ = backlog
    leader.clock.advance(600)
    assert not leader.audit_source.may_start()
    leader.clock.advance(60)
    assert leader.audit_source.may_start()


def test_batches_stay_small_while_their_writes_run_out(rig, ec2):
    leader = rig(config(tags={}, fromLabels={"own": "own"}))
    for each in ec2.launch(600):
        leader.nodes.put(Node(each, each, labels={"own": each}, provider_id=ec2.provider_id(each)))
    leader.queue_all("tagging")
    # Each of the two workers finds out from its first batch.
    assert [leader.work() for _ in range(4)] == [600, 575, 400, 400]


def test_parsed_answers_do_not_reach_the_generation_that_holds_the_cache(backlog, fleet):
    def promotions():
        return sum(generation["collections"] for generation in gc.get_stats()[1:])

    leader, instances = backlog
    collect_rarely()  # as the entry point does
    gc.collect()
    before = promotions()
    work_off(leader)
    assert promotions() == before
    assert fleet.tagged(instances) == instances
