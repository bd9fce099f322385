"""The breakers' pure rules, as tables."""

import pytest

from cloudctl.controllers.retirement.breakers import Suspect, is_too_many, left_out
from cloudctl.controllers.retirement.settings import RetirementConfig
from cloudctl.controllers.retirement.waits import Wait, Waits
from cloudctl.controllers.retirement.watchlist import Watchlist
from cloudctl.kube.node_cache import NodeCache
from cloudctl.model.errors import Throttled
from cloudctl.model.instance import Instance, Missing, Unknown
from cloudctl.model.node import Node
from cloudctl.model.pool import Pool

NOW = 10_000.0

SHARES = {
    "one alone": (1, 1, False),
    "two of nine": (2, 9, True),
    "exactly a fifth": (2, 10, False),
    "just over a fifth": (21, 100, True),
}


@pytest.mark.parametrize(("affected", "total", "trips"), SHARES.values(), ids=SHARES)
def test_a_breaker_trips_over_a_fifth_and_more_than_one(affected, total, trips):
    assert is_too_many(affected, total) is trips


def suspect(name="a", age=5000, state="running", pool="web", **fields):
    node = Node(name, name, created=NOW - age, ready="False")
    return Suspect(node, pool=Pool("pool", pool), **{"answer": Instance("i-1", state)} | fields)


WAITS = Waits(waits=(Wait("old", "old", "i-0", "pool=web", NOW - 2000, NOW - 2000, roles=()),))
# The Nodes that are not Ready, and those of them that are left out.
LEFT_OUT = {
    "running": ([suspect()], ""),
    "stopping": ([suspect(state="stopping")], "a"),
    "stopped": ([suspect(state="stopped")], "a"),
    "shutting down": ([suspect(state="shutting-down")], "a"),
    "terminated": ([suspect(state="terminated")], "a"),
    "not found, as in the wrong account": ([suspect(answer=Missing())], ""),
    "no answer": ([suspect(answer=Unknown(Throttled("")))], ""),
    "booting": ([suspect(age=899, never_ready=True, pool="db")], "a"),
    "booting for too long": ([suspect(age=900, never_ready=True, pool="db")], ""),
    "young, and was Ready": ([suspect(age=60, pool="db")], ""),
    "an awaited replacement": ([suspect(age=1500)], "a"),
    "a wait excuses only one": ([suspect(age=1500), suspect("b", age=1400)], "a"),
}


@pytest.mark.parametrize(("suspects", "names"), LEFT_OUT.values(), ids=LEFT_OUT)
def test_who_is_left_out(suspects, names):
    assert left_out(suspects, WAITS, NOW) == set(names)


# What a Node that was created at NOW shows when a leader first sees it.
FIRST_SIGHTS = {
    "no condition": ({}, True),
    "not Ready since it registered": ({"ready": "False", "ready_changed": NOW + 1}, True),
    "not Ready since later": ({"ready": "False", "ready_changed": NOW + 60}, False),
    "its kubelet went silent": ({"ready": "Unknown", "ready_changed": NOW + 60}, False),
    "its kubelet never spoke": ({"ready": "Unknown", "not_ready_reason": "NodeStatusNeverUpdated: x"}, True),
}


@pytest.mark.parametrize(("fields", "never_ready"), FIRST_SIGHTS.values(), ids=FIRST_SIGHTS)
def test_whether_a_node_was_never_ready(fields, never_ready):
    node, nodes, watchlist = (
        Node("a", "uid", created=NOW, **fields),
        NodeCache(),
        Watchlist(RetirementConfig()),
    )
    nodes.put(node)
    watchlist.note_node(node, NOW + 100)
    assert watchlist.unhealthy(nodes) == [(node, never_ready)]
