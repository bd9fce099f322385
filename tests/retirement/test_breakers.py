"""What trips a breaker, what it holds, and how it shows."""
# ruff: noqa: F811

import pytest

from cloudctl.model.node import Node
from tests.commands.conftest import cloudctl, config_file  # noqa: F401
from tests.retirement.fleet import POLL, config, poll
from tests.retirement.rolls import NODEGROUP, ended, in_group, in_pool, status

GAUGE = "cloudctl_breakers_tripped"
KINDS = pytest.mark.parametrize("kind", [in_pool, in_group], ids=["by label", "by group"])


def add(fleet, count, **options):
    return [fleet.add(**options) for _ in range(count)]


def maintenance_begins(leader, fleet, ec2):
    """Maintenance heeds the cluster's breaker, so this shows that the breaker has not tripped."""
    node = fleet.add(**in_pool("other"))
    ec2.schedule_event(node.instance)
    leader.run_for(60, step=POLL)  # until the next scan
    poll(leader, 2)
    return node.state == "terminated"


@pytest.mark.parametrize("way", ["the breaker lets go", "--force"])
def test_a_request_for_a_ready_node_waits_while_the_cluster_is_unwell(lead, fleet, cluster, cloudctl, way):
    down = add(fleet, 14, ready="Unknown", **in_pool("db"))
    add(fleet, 36, **in_pool("db" if way == "--force" else "web"))
    node = fleet.add(asked=True, **in_pool("web"))
    leader = poll(lead())
    assert node.reason == "Queued"
    assert "the cluster's breaker has tripped" in node.message
    assert "the cluster's breaker has tripped: 14 of 51 Nodes are not Ready" in status(leader, cloudctl)[1]

    if way == "--force":
        assert cloudctl("retire", node.name, "--force").status == 0
    for each in down[:4] if way != "--force" else ():
        cluster.set_ready(each.name, "True")
    poll(leader, 2)
    assert node.state == "terminated"


@KINDS
def test_a_request_heeds_its_own_pools_breaker_unless_the_node_is_down(lead, fleet, kind):
    down, _ = add(fleet, 2, ready="Unknown", **kind("gpu"))
    held = fleet.add(asked=True, **kind("gpu"))
    elsewhere, *_ = add(fleet, 12, **kind("web"))
    elsewhere.ask()
    leader = poll(lead(maxConcurrent=3, surge=False))
    assert held.reason == "Queued"
    assert "gpu are unhealthy that its breaker has tripped" in held.message
    assert elsewhere.state == "terminated"
    down.ask()
    poll(leader)
    assert down.state == "terminated"


def test_a_pools_breaker_holds_repairs_of_nodes_that_are_not_ready(lead, fleet):
    group = {"labels": {"kops.k8s.io/instancegroup": "nodes-a"}}
    down = add(fleet, 10, ready="Unknown", **group)
    add(fleet, 15, **group)
    add(fleet, 26, labels={"kops.k8s.io/instancegroup": "nodes-b"})
    lead(notReadyAfter="1m").run_for(120, step=60)
    assert ended(down) == []


def test_a_tripped_breaker_is_a_problem_though_nothing_is_asked(lead, fleet, cluster, cloudctl):
    first, second, *_ = add(fleet, 4, **in_pool("gpu"))
    add(fleet, 8, **in_pool("web"))
    leader = lead()
    for node in (first, second):
        cluster.set_ready(node.name, "Unknown")
    problems = status(poll(leader), cloudctl)[1]
    assert f"the breaker of {NODEGROUP}=gpu has tripped: 2 of 4 Nodes are unhealthy" in problems
    assert first.name in problems
    assert "--force" in problems
    assert leader.metric(GAUGE) == 1

    cluster.set_ready(first.name, "True")
    assert "breaker" not in status(poll(leader), cloudctl)[1]
    assert leader.metric(GAUGE) == 0


@pytest.mark.parametrize("end", ["the term ends", "switched off"])
def test_only_a_working_leader_reports_breakers(lead, fleet, end):
    add(fleet, 2, ready="Unknown")
    leader = lead()
    assert leader.metric(GAUGE) == 2
    leader.term.stop() if end == "the term ends" else leader.reload(config(enabled=False))
    assert leader.metric(GAUGE) == 0


def test_a_pool_that_grows_from_none_trips_nothing_for_15_minutes(lead, fleet, ec2):
    fleet.add(**in_pool("web"))
    leader = lead(scheduledEvents=True)
    add(fleet, 2, ready="False", **in_pool("gpu"))
    leader = lead(after=leader, scheduledEvents=True)
    assert maintenance_begins(leader, fleet, ec2)
    assert leader.metric(GAUGE) == 0
    assert leader.run_for(900, step=900).metric(GAUGE) == 2


def test_young_nodes_count_once_they_have_been_ready(lead, fleet, cluster):
    nodes = add(fleet, 2, ready="False")
    leader = lead()
    for ready in ("True", "False"):
        for node in nodes:
            cluster.set_ready(node.name, ready)
        leader.settle()
    leader.queue_all("retirement")  # as on resume
    assert poll(leader).metric(GAUGE) == 2


@KINDS
def test_a_roll_trips_nothing_however_slow_its_replacements(lead, fleet, cluster, ec2, kind):
    ec2.faults.slow_termination = True
    old = add(fleet, 2, asked=True, **kind("web"))
    add(fleet, 2, **kind("web"))
    leader = poll(lead(maxConcurrent=3, scheduledEvents=True, waitForReplacement=True, surge=False))
    for node in old:
        cluster.set_ready(node.name, "Unknown")
    add(fleet, 2, ready="False", **kind("web"))
    ec2.faults.slow_termination = False
    assert maintenance_begins(leader.run_for(1000, step=1000), fleet, ec2)
    assert leader.metric(GAUGE) == 0


@KINDS
def test_a_warm_pool_trips_nothing_and_hides_nothing(lead, fleet, cluster, ec2, kind):
    for node in add(fleet, 7, ready="Unknown", **kind("web")):
        ec2.set_state(node.instance, "stopped")
    serving = add(fleet, 3, **kind("web"))
    leader = lead(scheduledEvents=True)
    assert maintenance_begins(leader, fleet, ec2)
    assert leader.metric(GAUGE) == 0
    for node in serving[:2]:
        cluster.set_ready(node.name, "Unknown")
    assert poll(leader).metric(GAUGE) == 2


def test_nodes_that_ec2_does_not_answer_for_count(lead, fleet, ec2):
    parked = add(fleet, 2, ready="Unknown", **in_group("web"))
    for node in parked:
        ec2.set_state(node.instance, "stopped")
    add(fleet, 10, **in_group("db"))
    ec2.faults.fail("DescribeInstances", "SomethingNew", resources=[node.instance for node in parked])
    asked = fleet.add(asked=True, **in_group("web"))
    leader = poll(lead(surge=False))
    assert asked.reason == "Queued"
    ec2.faults.clear()
    poll(leader, 3)
    assert asked.state == "terminated"


def test_a_breaker_that_trips_for_want_of_an_answer_says_so(lead, fleet, ec2, cloudctl):
    for node in add(fleet, 2, ready="Unknown", **in_pool("web")):
        ec2.set_state(node.instance, "stopped")
    ec2.faults.throttle("DescribeInstances")
    assert "2 count because EC2 gave no answer" in status(lead(), cloudctl)[1]


# How many of 200 Nodes are down, how they are pooled, and the calls that ten minutes may take.
COSTS = {
    "all are well": (0, in_group, 0),
    "three are down in a labelled pool": (3, in_pool, 0),
    "three are down in a group": (3, in_group, 6),
}


@pytest.mark.parametrize(("down", "kind", "calls"), COSTS.values(), ids=COSTS)
def test_breakers_that_are_not_tripped_cost_few_calls(rig, ec2, down, kind, calls):
    """On a filled cache, and with only retirement's sources running."""
    leader, options = rig(config(), dry_run=True), kind("web")
    labels = options.get("labels", {})
    leader.nodes.replace(
        Node(
            each,
            each,
            labels=labels,
            provider_id=ec2.provider_id(each),
            ready="Unknown" if n < down else "True",
        )
        for n, each in enumerate(ec2.launch(200, tags=options.get("tags", {})))
    )
    leader.queue_all("retirement")
    ec2.clear_calls()
    for _ in range(41):
        for source in leader.loops["retirement"].sources[1:]:
            source.poll()
        leader.clock.advance(15)
    assert ec2.count("DescribeInstances") == calls


def test_force_names_each_rule_that_it_passes(fleet, cloudctl):
    node = fleet.add()
    listing = cloudctl("retire", node.name, "--force", "--dry-run").words
    help_text = " ".join(cloudctl("retire", "--help").words.replace("│", " ").split())
    for rule in ("the windows", "the cluster's breaker", "the pool's breaker", "the control-plane rule"):
        assert rule in listing
        assert rule in help_text


def test_healthy_groups_do_not_hide_the_failure_of_the_nodes_with_no_pool(lead, fleet):
    down = add(fleet, 2, ready="Unknown")
    fleet.add()
    add(fleet, 8, **in_group("web"))
    leader = lead(notReadyAfter="1m").run_for(120, step=60)
    assert ended(down) == []
    assert leader.metric(GAUGE) == 1
