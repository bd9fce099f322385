"""`maxConcurrent`, and what many waiting Nodes cost."""

import pytest

from cloudctl.controllers.retirement import reader
from cloudctl.controllers.retirement.controller import RetirementController
from cloudctl.model import possible_nodes
from cloudctl.model.node import Node
from tests.retirement.fleet import CLUSTER_TAG, LABEL, POLL, config, poll


def reasons(nodes):
    return sorted(node.reason for node in nodes)


def test_the_limit_holds_across_restarts_until_all_are_retired(lead, fleet):
    nodes = [fleet.add(asked=True) for _ in range(3)]
    for number, node in enumerate(nodes):
        node.add_pod(f"web-{number}")
    leader = lead(maxConcurrent=2, waitForReplacement=False)
    for _ in range(6):
        assert sum(node.record is not None for node in nodes) <= 2
        fleet.stop_evicted_pods()
        leader = lead(after=leader, maxConcurrent=2, waitForReplacement=False)
    poll(leader, 2)
    assert reasons(nodes) == ["Terminated"] * 3


def test_the_limit_holds_while_the_cache_shows_none_of_our_writes(rig, fleet):
    nodes = [fleet.add(asked=True) for _ in range(2)]
    for number, node in enumerate(nodes):
        node.add_pod(f"web-{number}")
    leader = rig(config())
    for _ in range(3):
        for node in nodes:
            leader.loops["retirement"].driver.reconcile([node.name])
    assert [node.reason for node in nodes] == ["Draining", "Queued"]


def test_a_failed_node_keeps_its_slot_so_that_one_fault_cannot_cordon_the_cluster(lead, fleet, ec2):
    ec2.faults.fail("TerminateInstances", "UnauthorizedOperation")
    first, second = fleet.add(asked=True), fleet.add()
    leader = lead()
    second.ask()
    poll(leader, 7)
    assert not second.cordoned
    leader.run_for(600, step=600)
    if first.reason != "Failed":
        poll(leader)
    assert (second.reason, second.cordoned) == ("Queued", False)
    leader = lead(after=leader)
    assert (second.reason, second.cordoned) == ("Queued", False)
    first.withdraw()
    poll(leader)
    assert (first.cordoned, second.cordoned) == (False, True)


def test_a_written_record_does_not_jump_the_queue(lead, fleet):
    first, second = fleet.add(asked=True), fleet.add()
    first.add_pod("web")
    leader = lead()
    second.ask()
    second.cordon()
    second.write_record("Draining")
    poll(leader, 2)
    assert (second.reason, second.record, second.state) == ("Queued", None, "running")


def test_a_written_record_does_not_block_the_queue(lead, fleet):
    squatter, node = fleet.add(), fleet.add()
    node.add_pod("web")
    leader = lead()
    squatter.cordon()
    squatter.write_record("Terminating", deadline="2021-01-01T00:00:00Z")
    node.ask()
    leader.settle()
    assert node.reason == "Draining"
    assert leader.metric("cloudctl_retirements_total", outcome="failed") == 0


def test_preview_decides_as_the_daemon_would_and_writes_nothing(rig, fleet):
    first, second = sorted((fleet.add(asked=True) for _ in range(2)), key=lambda node: node.name)
    idle, ignored = fleet.add(), fleet.add(asked=True, annotations={"cloudctl/ignore": "true"})
    leader = rig(config(waitForReplacement=False))  # a wait would be a second decision about its Node

    def preview(*members):
        decisions = leader.preview("retirement")
        return [(decisions[each.name].action, decisions[each.name].skipped) for each in members]

    expected = [("begin", False), ("report", False), (None, False), (None, True)]
    assert preview(first, second, idle, ignored) == expected
    assert all(node.untouched for node in (first, second, idle))
    leader.work()
    leader.sync()
    assert preview(first) + preview(second) == [("terminate", False), (None, True)]
    assert first.state == "running"


@pytest.mark.parametrize("tags", [{CLUSTER_TAG: "owned"}, {}], ids=["queued", "refused"])
def test_a_thousand_waiting_nodes_cost_few_calls_and_linear_work(rig, ec2, monkeypatch, tags):
    """A dry run on a filled cache, since the API server would take long over so many Nodes."""
    leader = rig(config(), dry_run=True)
    loop = leader.loops["retirement"]
    nodes = [
        Node(each, each, labels={LABEL: "true"}, provider_id=ec2.provider_id(each), ready="True")
        for each in ec2.launch(1000, tags=tags)
    ]
    unnamed = [Node(f"new-{number}", str(number), ready="True") for number in range(100)]
    leader.nodes.replace(nodes + unnamed)
    leader.queue_all("retirement")
    looked_at, host_name = [], reader.host_name
    for module in (reader, possible_nodes):
        monkeypatch.setattr(module, "host_name", lambda name: looked_at.append(name) or host_name(name))
    while leader.work():
        pass
    assert ec2.count("DescribeInstances") == 5
    assert 1000 < len(looked_at) < 10_000

    leader.sync()  # they are all gone
    while leader.work():
        pass
    leader.clock.advance(POLL)
    assert loop.queue.depth() == 0
    assert loop.driver.controller._progress.all() == {}
    assert not loop.driver.controller._slots.has_waiters()
    assert loop.driver._announced == {}


def in_name_order(fleet, **options):
    return sorted((fleet.add(**options) for _ in range(2)), key=lambda node: node.name)


def test_a_pod_that_the_watch_has_not_shown_yet_is_evicted_first(begin, fleet):
    node = fleet.add(asked=True)
    leader = begin()
    leader.work()  # the Drainer finds the Node empty
    node.add_pod("late")
    leader.work()
    assert node.terminate_calls == 0
    assert fleet.evicted() == {"late"}


def test_a_holder_that_is_deleted_just_as_a_new_leader_starts_frees_its_slot(
    rig, fleet, cluster, monkeypatch
):
    holder, waiting = in_name_order(fleet)
    for node in (holder, waiting):
        node.add_pod(f"on-{node.instance}")
    holder.ask()
    first = rig(config(waitForReplacement=False)).settle()
    waiting.ask()
    start = RetirementController.start

    def start_then_lose_the_holder(controller, at):
        start(controller, at)
        cluster.delete_node(holder.name)
        controller._sources._informer.relist()

    monkeypatch.setattr(RetirementController, "start", start_then_lose_the_holder)
    poll(rig(config(waitForReplacement=False), clock=first.clock))
    assert waiting.reason == "Draining"


def test_a_slot_that_is_freed_in_a_batch_goes_on_with_no_stop_at_queued(lead, fleet, monkeypatch):
    leaving, next_one = in_name_order(fleet)
    for node in (leaving, next_one):
        node.add_pod(f"on-{node.instance}")
    leaving.ask()
    leader, written = lead(), []
    write = leader.given.node_api.set_retiring
    monkeypatch.setattr(
        leader.given.node_api,
        "set_retiring",
        lambda *given, **options: written.append(given[1]) or write(*given, **options),
    )
    leaving.withdraw()
    next_one.ask()
    leader.settle()
    # The second message names the pod.
    assert [each and each.reason for each in written] == [None, "Draining", "Draining"]
