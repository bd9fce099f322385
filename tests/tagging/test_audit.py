import threading

import pytest

from cloudctl.tags.audit import CHUNKS_PER_READER, audit_order
from cloudctl.tags.marker import encode
from tests.tagging.fleet import ALL_KINDS, TEAM, config, work_off

PERIOD = 600.0
CHUNKS, CHUNK_SIZE = 5, 4


def test_drift_is_repaired_and_rest_is_quiet(start, fleet, ec2):
    changed, removed, _ = instances = fleet.many(3)
    leader = start()
    ec2.set_tags(changed, {"team": "other"})
    ec2.remove_tags(removed, "team")
    assert leader.audit()
    assert fleet.tagged(instances) == instances
    ec2.clear_calls()
    assert leader.audit()
    assert ec2.writes() == []


def test_a_failed_pass_is_counted_and_retried_sooner_than_a_period(start, fleet, ec2):
    fleet.one()
    leader = start()
    audit = leader.audit_source

    def wait():
        waited = 0
        while not audit.is_due():
            leader.clock.advance(1)
            waited += 1
        return waited

    ec2.faults.fail("DescribeInstances", "UnauthorizedOperation")
    waits = []
    for attempt in range(1, 9):
        assert not leader.audit()
        assert leader.metric("cloudctl_audit_attempt") == attempt
        waits.append(wait())
    assert waits[0] <= 5
    assert waits[:7] == sorted(set(waits[:7]))
    assert max(waits) <= PERIOD / 2
    assert leader.metric("cloudctl_audit_last_success_timestamp_seconds") == 0

    ec2.faults.clear()
    before = leader.clock.now()
    assert leader.audit()
    assert leader.metric("cloudctl_audit_attempt") == 0
    assert before <= leader.metric("cloudctl_audit_last_success_timestamp_seconds") <= leader.clock.now()
    assert 0.9 * PERIOD <= wait() <= PERIOD


def hang(leader, ec2, is_hit):
    """Such calls fail, having used up a pass's whole budget on the leader's clock."""
    ec2.faults.before_call = lambda call: is_hit(call) and leader.clock.advance(PERIOD / 2)


def unrepaired_beside_a_hanging_chunk(start, fleet, ec2, position, passes, counter_works=True):
    """One instance, in the chunk at that position of a first pass, hangs every call that names it."""
    instances = ec2.launch(CHUNKS * CHUNK_SIZE)
    leader = start()
    fleet.cache(leader, instances)
    audit = leader.audit_source
    audit.chunk_size = CHUNK_SIZE
    chunks = audit_order(instances, 0, CHUNK_SIZE)
    culprit = chunks[position][0]
    hang(leader, ec2, lambda call: culprit in call.resource_ids)
    ec2.faults.fail("DescribeInstances", "RequestExpired", resources=[culprit])
    for _ in range(passes):
        assert not audit.step()
        work_off(leader)
        if not counter_works:
            audit.attempt = 0
    return {each for each in instances if not fleet.tags(each)}, chunks


@pytest.mark.parametrize("position", [0, 2])
def test_the_other_chunks_are_repaired_within_as_many_passes_as_there_are_chunks(position, start, fleet, ec2):
    left, chunks = unrepaired_beside_a_hanging_chunk(start, fleet, ec2, position, passes=CHUNKS)
    assert left == set(chunks[position])


def test_all_other_nodes_are_repaired_within_three_deals(start, fleet, ec2):
    left, chunks = unrepaired_beside_a_hanging_chunk(start, fleet, ec2, 0, passes=3 * CHUNKS)
    assert left == {chunks[0][0]}


def test_with_the_counter_held_at_zero_the_tail_starves(start, fleet, ec2):
    left, chunks = unrepaired_beside_a_hanging_chunk(start, fleet, ec2, 1, 3 * CHUNKS, counter_works=False)
    assert left == {each for chunk in chunks[1:] for each in chunk}


def test_a_large_audit_reads_side_by_side_and_loses_no_readers_findings(start, fleet, ec2):
    culprit, *others = instances = ec2.launch(CHUNKS_PER_READER + 2)
    leader = start()
    fleet.cache(leader, instances)
    leader.audit_source.chunk_size = 1
    in_pairs = threading.Barrier(2, timeout=20)
    ec2.faults.before_call = lambda call: call.action == "DescribeInstances" and in_pairs.wait()
    ec2.faults.fail("DescribeInstances", "RequestExpired", resources=[culprit])
    assert not leader.audit_source.step()
    assert not in_pairs.broken
    ec2.faults.clear()
    work_off(leader)
    assert fleet.tagged(instances) == others


def test_a_marker_search_that_hangs_starves_no_node(start, fleet, ec2):
    instance = fleet.one()
    leader = start()
    ec2.remove_tags(instance, "team")
    hang(leader, ec2, lambda call: call.action == "DescribeTags")
    ec2.faults.fail("DescribeTags", "RequestExpired")
    assert not leader.audit()
    assert fleet.tags(instance) == TEAM


def test_short_and_empty_pages_lose_nothing(start, fleet, cluster, ec2):
    instances = fleet.many(3)
    parts = [part for each in instances for part in fleet.parts(each)]
    ec2.faults.empty_pages = True
    start(resources=ALL_KINDS)
    assert fleet.tagged(parts) == parts
    cluster.clear()
    assert start(untagOnNodeDelete=True).run_for(PERIOD, step=PERIOD).audit()
    assert [each for each in parts if ec2.tags(each)] == []


def test_an_audit_of_5000_instances_at_rest_takes_at_most_150_calls(rig, fleet, ec2):
    leader = rig(config(resources=ALL_KINDS, untagOnNodeDelete=True))
    instances = ec2.launch(5000)
    parts = [part for each in instances for part in fleet.parts(each)]
    for each in parts:
        ec2.set_tags(each, {**TEAM, leader.marker_key: encode(TEAM)})
    fleet.cache(leader, instances)
    assert leader.audit_source.step()
    work_off(leader)
    print(f"audit calls: {ec2.count()}")
    assert ec2.count() <= 150
    assert ec2.writes() == []
    for action in ("DescribeInstances", "DescribeVolumes", "DescribeNetworkInterfaces"):
        read = {each for call in ec2.calls if call.action == action for each in call.resource_ids}
        assert read == set(instances)
