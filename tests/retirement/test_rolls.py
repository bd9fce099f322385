"""What limits a roll: the control-plane rule, the share, and the wait for replacements."""
# ruff: noqa: F811

import pytest

from cloudctl.controllers.retirement.control_plane import control_plane_objection
from cloudctl.controllers.retirement.matching import Newcomers, match
from cloudctl.controllers.retirement.waits import MAX_KNOWN, WAITS, Waits, new_wait
from cloudctl.model.errors import Denied
from cloudctl.model.instance import Instance
from cloudctl.model.node import Node
from cloudctl.model.pool import Pool, pool_of
from tests.commands.conftest import cloudctl, config_file  # noqa: F401
from tests.retirement.fleet import config, poll
from tests.retirement.rolls import (
    CONTROL_PLANE,
    NODEGROUP,
    STATE,
    awaited,
    ended,
    in_group,
    in_pool,
    status,
    store_waits,
    stored_waits,
)

ROLES = {"c": ["control-plane"], "m": ["master"], "e": ["etcd"], "b": ["control-plane", "etcd"], "w": []}

# The Node's role, those of the others (with - if not Ready, and > if retiring), and the objection.
QUORUMS = {
    "a worker": ("w", "c- c>", None),
    "the only one": ("c", "", "only 0 of the 1 control-plane Nodes"),
    "one of two": ("c", "c", "only 1 of the 2"),
    "one of three": ("c", "c c", None),
    "the old label counts": ("c", "m m", None),
    "one of three, another is down": ("c", "c c-", "only 1 of the 3"),
    "half is no majority": ("c", "c c c-", "only 2 of the 4"),
    "one of five, another is down": ("c", "c c c c-", None),
    "one of five, another retires": ("c", "c c c c>", "one at a time"),
    "etcd Nodes are no API servers": ("c", "e e e", "only 0 of the 1 control-plane"),
    "each role keeps its majority": ("b", "c c e", "only 1 of the 2 etcd"),
}


@pytest.mark.parametrize(("role", "others", "objection"), QUORUMS.values(), ids=QUORUMS)
def test_the_control_plane_rule(role, others, objection):
    def node(number, text):
        labels = {f"node-role.kubernetes.io/{each}": "" for each in ROLES[text[0]]}
        return Node(f"{number}{text}", "uid", labels=labels, ready="False" if "-" in text else "True")

    peers = [node(*each) for each in enumerate(others.split())]
    retiring = [each.name for each in peers if ">" in each.name]
    found = control_plane_objection(node("own", role), peers, retiring, is_under_way=False)
    assert objection in found if objection else found is None


def test_control_plane_nodes_go_one_at_a_time_and_keep_a_majority(lead, fleet, cluster, cloudctl):
    nodes = [fleet.add(asked=True, labels=CONTROL_PLANE) for _ in range(3)]
    leader = poll(lead(maxConcurrent=3), 3)
    leader = poll(lead(after=leader, maxConcurrent=3), 3)
    (first,) = ended(nodes)
    rest = [node for node in nodes if node is not first]
    assert all("one at a time" in node.message for node in rest)

    cluster.delete_node(first.name)
    new = fleet.add(labels=CONTROL_PLANE, ready="False")
    poll(leader, 2)
    assert all("has not been replaced" in node.message for node in rest)
    cloudctl("retire", "--continue")
    poll(leader, 2)
    assert all("only 1 of the 3 control-plane Nodes" in node.message for node in rest)
    cluster.set_ready(new.name, "True")
    poll(leader, 3)
    assert len(ended(nodes)) == 2


@pytest.mark.parametrize(("most", "objects"), [(5, True), (4, False)], ids=["two of five died", "a surge"])
def test_the_majority_is_of_the_control_planes_full_size(lead, fleet, cluster, most, objects):
    nodes = [fleet.add(labels=CONTROL_PLANE) for _ in range(most)]
    leader = lead()
    for node in nodes[3:]:
        cluster.delete_node(node.name)
    nodes[0].ask()
    poll(lead(after=leader), 3)
    assert ("only 2 of the 5 control-plane Nodes" in nodes[0].message) == objects
    assert ended(nodes) == ([] if objects else [nodes[0]])


@pytest.mark.parametrize(("text", "waits"), [(None, False), ("{", True)], ids=["removed", "unreadable"])
def test_the_stored_full_size(lead, fleet, cluster, text, waits):
    nodes = [fleet.add(labels=CONTROL_PLANE) for _ in range(5)]
    leader = lead()
    for node in nodes[3:]:
        cluster.delete_node(node.name)
    poll(leader, 2)
    cluster.request("PATCH", STATE, {"data": {"control-plane.json": text}})
    nodes[0].ask()
    poll(leader, 3)
    assert ("full size is not known" in nodes[0].message) == waits
    assert ended(nodes) == ([] if waits else [nodes[0]])


def test_a_drained_control_plane_node_is_spared_if_a_peer_has_failed_unless_forced(lead, fleet, cluster):
    node, peer, _ = (fleet.add(asked=not each, labels=CONTROL_PLANE) for each in range(3))
    node.add_pod("web")
    leader = lead()
    cluster.set_ready(peer.name, "False")
    fleet.stop_evicted_pods()
    poll(leader, 2)
    assert (node.reason, node.state, "no majority" in node.message) == ("Draining", "running", True)
    node.ask("force")
    poll(leader)
    assert node.state == "terminated"


@pytest.mark.parametrize(("share", "at_once"), [("25%", 2), ("40%", 2)])
def test_a_share_is_rounded_up_and_counts_only_ec2_nodes(lead, fleet, cluster, share, at_once):
    nodes = [fleet.add(asked=True) for _ in range(5)]
    cluster.add_node("metal", "k3s://metal")
    lead(maxConcurrent=share, loadBalancerDelay="1m")
    assert sum(node.cordoned for node in nodes) == at_once


def test_replacements_that_are_not_ready_do_not_widen_a_share(lead, fleet, cluster):
    nodes = [fleet.add(asked=True) for _ in range(4)]
    leader = poll(lead(maxConcurrent="50%", waitForReplacement=True), 2)
    for node in ended(nodes):
        cluster.delete_node(node.name)
        fleet.add(ready="False")
    poll(leader, 3)
    assert len(ended(nodes)) == 2


def test_retired_nodes_that_linger_do_not_widen_a_share(lead, fleet):
    nodes = [fleet.add(asked=True) for _ in range(6)]
    leader = poll(lead(maxConcurrent="33%", waitForReplacement=True), 2)
    for _ in ended(nodes):
        fleet.add()
    poll(leader, 3)
    assert (len(ended(nodes)), len(awaited(leader))) == (4, 2)


KARPENTER = {"karpenter.sh/nodepool": "spot"}
GROUP = {"aws:autoscaling:groupName": "asg"}
POOLS = {
    "poolLabel comes first": ("team", {"team": "a"} | KARPENTER, GROUP, "team=a"),
    "a Node without it": ("team", KARPENTER, GROUP, "karpenter.sh/nodepool=spot"),
    "EKS": ("", {NODEGROUP: "web"}, GROUP, f"{NODEGROUP}=web"),
    "kOps": ("", {"kops.k8s.io/instancegroup": "a"}, GROUP, "kops.k8s.io/instancegroup=a"),
    "the group": ("", {"team": "a"}, GROUP, "Auto Scaling group asg"),
    "none": ("", {}, {}, "the Nodes with no pool"),
}


@pytest.mark.parametrize(("pool_label", "labels", "tags", "pool"), POOLS.values(), ids=POOLS)
def test_pools(pool_label, labels, tags, pool):
    found = pool_of(Node("a", "uid", labels=labels), Instance("i-1", "running", tags=tags), pool_label)
    assert str(found) == pool


def joined(name, created, ready="True", **fields):
    return Node(name, name, created=created, ready=ready, **fields)


OLD = [joined("a", 50), joined("b", 50), joined("newest", 100)]
# Who is there besides, and who replaces `a` and `b`. A name that starts with "other" is of another pool.
REPLACEMENTS = {
    "nobody": ([], [None, None]),
    "one frees one": ([joined("x", 101)], ["x", None]),
    "the oldest first": ([joined("x", 102), joined("y", 101), joined("z", 103)], ["y", "x"]),
    "in the same second as the newest": ([joined("x", 100)], ["x", None]),
    "an older Node that turns Ready": ([joined("x", 99)], [None, None]),
    "not Ready": ([joined("x", 101, "False"), joined("y", 102)], ["y", None]),
    "being deleted": ([joined("x", 101, deleting=True)], [None, None]),
    "another pool": ([joined("other", 101)], [None, None]),
}


def replacing(waits, nodes):
    pools = {node.uid: Pool("pool", "other" if node.name.startswith("other") else "web") for node in nodes}
    return [each.replacement and each.replacement.name for each in match(waits, Newcomers(nodes, pools))]


@pytest.mark.parametrize(("new", "replacements"), REPLACEMENTS.values(), ids=REPLACEMENTS)
def test_who_is_a_replacement(new, replacements):
    waits = Waits(waits=tuple(new_wait(node, "i-1", "pool=web", OLD, 200) for node in OLD[:2]))
    assert replacing(waits, OLD + new) == replacements


def test_a_replacement_is_remembered_only_while_it_could_count_again():
    waits, new = (
        Waits(waits=tuple(new_wait(node, "i-1", "pool=web", OLD, 200) for node in OLD[:2])),
        joined("x", 101),
    )
    waits = waits.using(new, waits.of("a")).without(["a"])
    assert replacing(waits, [*OLD, new]) == [None]
    assert waits.without(["b"]).used == {}


def test_replacements_that_turn_ready_out_of_order_free_every_slot():
    slow, quick = joined("slow", 101, "False"), joined("quick", 102)
    first, second = (
        new_wait(OLD[0], "i-1", "pool=web", OLD, 200),
        new_wait(OLD[1], "i-2", "pool=web", [*OLD, slow], 300),
    )
    waits = Waits(waits=(first, second))
    assert replacing(waits, [slow, quick]) == [None, "quick"]
    assert replacing(waits.using(quick, second).without(["b"]), [joined("slow", 101), quick]) == ["slow"]


def test_a_fleet_that_was_made_in_one_second_is_not_listed_in_each_wait():
    nodes = [joined(str(each), 100) for each in range(MAX_KNOWN + 1)]
    wait = new_wait(nodes[0], "i-1", "pool=web", nodes, 200)
    assert (wait.known, replacing(Waits(waits=(wait,)), [*nodes, joined("x", 101)])) == ((), ["x"])


def test_each_ready_replacement_of_the_pool_frees_one_slot_across_leaders(lead, fleet, cluster):
    nodes = [fleet.add(asked=True, **in_pool("web")) for _ in range(4)]
    settings = {"maxConcurrent": 2, "waitForReplacement": True}
    leader = poll(lead(**settings), 2)
    for node in ended(nodes):
        cluster.delete_node(node.name)
    fleet.add(**in_pool("db"))
    fleet.add(**in_group("web"))
    new = fleet.add(ready="False", **in_pool("web"))
    leader = poll(lead(after=leader, **settings), 2)
    assert awaited(leader) == sorted(node.name for node in ended(nodes))
    assert len(ended(nodes)) == 2

    cluster.set_ready(new.name, "True")
    poll(leader, 2)
    assert len(ended(nodes)) == 3
    poll(lead(after=leader, **settings), 2)
    assert len(ended(nodes)) == 3


def test_a_replacement_that_joined_between_two_leaders_counts_even_under_the_same_name(lead, fleet, cluster):
    old = fleet.add(asked=True)
    leader = poll(lead(waitForReplacement=True), 2)
    cluster.delete_node(old.name)
    new = fleet.add(name=old.name)
    leader = poll(lead(after=leader, waitForReplacement=True))
    assert (old.state, awaited(leader), new.untouched) == ("terminated", [], True)


def test_plan_and_a_dry_run_show_the_first_wave_and_store_nothing(rig, fleet, cloudctl):
    nodes = [fleet.add(asked=True) for _ in range(3)]
    settings = config(waitForReplacement=True, maxConcurrent=2)
    leader = poll(rig(settings, dry_run=True))
    result = cloudctl("plan", config=settings)
    first_wave = ", ".join(sorted(node.name for node in nodes)[:2])
    assert f"retirement: {first_wave} ~ cordon, drain" in result.words
    assert "a slot is held until its replacement is usable" in result.words
    assert (awaited(leader), all(node.untouched for node in nodes)) == ([], True)


def test_a_cancelled_retirement_waits_for_no_replacement(lead, fleet):
    node = fleet.add(asked=True)
    node.add_pod("web")
    leader = lead(waitForReplacement=True)
    assert awaited(leader) == [node.name]
    following = fleet.add(asked=True, ready="False")
    node.withdraw()
    poll(leader, 2)
    assert (node.untouched, following.state, awaited(leader)) == (True, "terminated", [following.name])


def test_status_says_what_a_slot_waits_for_and_calls_a_long_wait_a_problem(lead, fleet, cluster, cloudctl):
    node = fleet.add(asked=True, **in_pool("web"))
    leader = poll(lead(waitForReplacement=True), 2)
    cluster.delete_node(node.name)
    retiring, problems = status(poll(leader), cloudctl)
    assert retiring[node.name].endswith(f"a new Node of {NODEGROUP}=web is usable; none has joined")
    assert node.name not in problems
    _, problems = status(leader.run_for(900, step=900), cloudctl)
    assert f"{node.name} has not been replaced within 15m" in problems


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("{", "is malformed"),
        ('{"version": 2}', "version 2"),
    ],
)
def test_unreadable_waits_are_kept_and_reported_and_nothing_begins(
    lead, fleet, cluster, cloudctl, text, said
):
    store_waits(cluster, text)
    node = fleet.add(asked=True)
    leader = poll(lead(waitForReplacement=True), 2)
    assert (node.reason, node.cordoned, said in node.message) == ("Queued", False, True)
    assert said in status(leader, cloudctl)[1]
    result = cloudctl("retire", "--continue")
    assert (result.status, said in result.err, stored_waits(cluster)) == (1, True, text)


@pytest.mark.parametrize("new_leader", [False, True])
def test_a_roll_goes_on_once_the_waits_are_mended(lead, fleet, cluster, new_leader):
    nodes = [fleet.add(asked=True) for _ in range(2)]
    leader = poll(lead(waitForReplacement=True), 2)
    cluster.delete_node(ended(nodes)[0].name)
    text = stored_waits(cluster)
    store_waits(cluster, "{")
    fleet.add()
    leader = poll(lead(after=leader, waitForReplacement=True) if new_leader else leader, 2)
    assert len(ended(nodes)) == 1
    store_waits(cluster, text)
    poll(leader, 4)
    assert len(ended(nodes)) == 2


def test_nothing_begins_without_the_right_to_store_its_wait(rig, fleet, identity, logs):
    """A wait that is only in memory would end with its leader, whose own pod a roll evicts."""
    resources = ["nodes", "nodes/status", "pods", "pods/eviction", "events", "namespaces"]
    rules = [{"apiGroups": [""], "resources": resources, "verbs": ["*"]}]
    rules += [{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get"]}]
    kubeconfig, node = identity(rules), fleet.add(asked=True)
    poll(rig(config(), kubeconfig=kubeconfig), 2)
    assert node.untouched
    assert "cannot write ConfigMap cloudctl.state" in str(logs)


@pytest.mark.parametrize("another_is_asked", [False, True])
def test_a_wait_outlasts_a_refused_read(rig, lead, fleet, cluster, cloudctl, monkeypatch, another_is_asked):
    node = fleet.add(asked=True)
    other = fleet.add()
    first = poll(lead())
    cluster.delete_node(node.name)
    leader = rig(config(), clock=first.clock)
    read = leader.given.state.read

    def refuse_waits(document):
        if document is WAITS:
            raise Denied("the server is starting")
        return read(document)

    with monkeypatch.context() as patch:
        patch.setattr(leader.given.state, "read", refuse_waits)
        other.ask(str(another_is_asked))
        poll(leader)
        assert not other.cordoned
    assert status(poll(leader), cloudctl)[0][node.name].startswith("Replacing")


@pytest.mark.parametrize(
    ("settings", "warns"),
    [
        ({}, False),
        ({"waitForReplacement": False}, True),
        ({"enabled": False, "waitForReplacement": False}, False),
    ],
)
def test_check_warns_of_retirement_that_waits_for_no_replacement(cloudctl, settings, warns):
    result = cloudctl("check", "--offline", config=config(**settings))
    assert (result.status, "even if no new Node ever joins" in result.words) == (0, warns)
