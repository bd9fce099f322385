"""The network-node-layer labels."""

import pytest

from tests.initialization.support import labels, waiting

TOPOLOGY = "DescribeInstanceTopology"
LAYER = "topology.k8s.aws/network-node-layer-"
DAY = 24 * 3600


def layers(cluster, name):
    return {key.removeprefix(LAYER): value for key, value in labels(cluster, name).items() if LAYER in key}


@pytest.fixture
def join(register, ec2):
    def join(name, instance_type, topology=("nn-a", "nn-b", "nn-c"), **node):
        (instance,) = ec2.launch(instance_type=instance_type)
        ec2.set_topology(instance, topology)
        register(name, instance, **node)
        return instance

    return join


def test_layers_count_from_one_and_are_set_if_absent(start, join, cluster, ec2):
    asked = {join("fresh", "p5.48xlarge"), join("partly", "g6e.xlarge", labels={f"{LAYER}2": "theirs"})}
    join("labelled", "p5.48xlarge", labels={f"{LAYER}1": "theirs"})
    start().run_for(300, step=300)
    assert layers(cluster, "fresh") == {"1": "nn-a", "2": "nn-b", "3": "nn-c"}
    assert layers(cluster, "partly") == {"1": "nn-a", "2": "theirs", "3": "nn-c"}
    assert layers(cluster, "labelled") == {"1": "theirs"}
    assert [set(call.resource_ids) for call in ec2.calls if call.action == TOPOLOGY] == [asked]


@pytest.mark.parametrize("code", ["RequestLimitExceeded", "InternalError"])
def test_an_error_blocks_only_the_types_that_need_topology(start, join, cluster, ec2, code):
    needy = {"hpc7g.4xlarge", "trn1.2xlarge", "p4d.24xlarge"}
    for instance_type in (*needy, "m5.large", "t3.micro", "h1.2xlarge"):
        join(instance_type, instance_type)
    ec2.faults.fail(TOPOLOGY, code)
    rig = start().settle()
    assert waiting(cluster) == needy
    ec2.faults.clear()
    rig.run_for(5)
    assert (waiting(cluster), [len(layers(cluster, name)) for name in needy]) == (set(), [3, 3, 3])


@pytest.mark.parametrize("code", ["UnsupportedOperation", "UnauthorizedOperation"])
def test_unsupported_or_denied_blocks_none_and_is_remembered_for_a_day(start, join, cluster, ec2, code):
    ec2.faults.fail(TOPOLOGY, code, times=1)
    rig = start()
    for name, wait in (("first", DAY - 1), ("second", 1), ("third", 0)):
        join(name, "p5.48xlarge")
        rig.settle().clock.advance(wait)
    assert (waiting(cluster), ec2.count(TOPOLOGY)) == (set(), 2)
    assert [len(layers(cluster, name)) for name in ("first", "second", "third")] == [0, 0, 3]


def test_an_empty_answer_is_remembered_by_type_unless_the_type_should_have_one(start, join, cluster, ec2):
    join("m-1", "m5.large", topology=())
    join("p-1", "p5.48xlarge", topology=())
    ec2.set_state(join("g-1", "g6e.xlarge"), "shutting-down")
    rig = start().settle()
    ec2.clear_calls()
    join("m-2", "m5.large", topology=())
    asked = {join("p-2", "p5.48xlarge"), join("g-2", "g6e.xlarge")}
    rig.settle()
    assert [set(call.resource_ids) for call in ec2.calls if call.action == TOPOLOGY] == [asked]
    assert waiting(cluster) == {"g-1"}


def test_more_nodes_than_fit_a_call_get_through_a_limit_of_one_call_at_a_time(start, join, cluster, ec2):
    for number in range(101):
        join(f"n{number}", "p5.48xlarge")
    ec2.faults.after_call = lambda call: call.action == TOPOLOGY and ec2.faults.throttle(TOPOLOGY)
    rig = start().settle()
    assert len(waiting(cluster)) == 1
    ec2.faults.clear()
    rig.run_for(5)
    assert waiting(cluster) == set()
    assert all(f"{LAYER}3" in node["metadata"]["labels"] for node in cluster.nodes())


def test_an_instance_whose_topology_is_refused_blocks_no_other(start, join, cluster, ec2):
    instances = [join(f"n{number}", "p5.48xlarge") for number in range(4)]
    ec2.faults.fail(TOPOLOGY, "SomethingNew", resources=instances[2])
    start().settle()
    assert waiting(cluster) == {"n2"}
