"""The benchmark's arithmetic, verdicts and guards. Nothing here is timed."""

import json
import math
import socket

import pytest

from benchmarks.figures import Figure, Target, growth, percentile
from benchmarks.nodes import Machine
from benchmarks.peers import run_peer
from benchmarks.report import Report, RowResult
from benchmarks.rows.lifecycle import first_round
from benchmarks.rows.upstream_tagging import extrapolate
from benchmarks.stand_in import NodeList
from cloudctl.model.errors import CloudctlError


@pytest.mark.parametrize(
    ("count", "percent", "expected"), [(100, 99, 99), (101, 99, 100), (2, 99, 2), (1, 50, 1), (5, 50, 3)]
)
def test_a_percentile_is_by_nearest_rank(count, percent, expected):
    assert percentile(range(count, 0, -1), percent) == expected


@pytest.mark.parametrize(
    ("costs", "expected"), [((70, 80, 170), 10), ((0, 50, 600), 12), ((70, 70, 90), math.inf)]
)
def test_growth_is_above_the_empty_process(costs, expected):
    assert growth(*costs) == expected


@pytest.mark.parametrize(
    ("times", "expected"),
    [([0, 1, 2, 3, 8, 9, 14, 15], (8, 14)), ([0, 5, 10, 15], (5, 10)), ([0, 1, 2, 3, 8, 9], None)],
)
def test_the_rate_at_rest_is_taken_over_a_whole_round(times, expected):
    assert first_round(times, since=2) == expected


def test_extrapolation_leaves_the_burst_out():
    times = [1.0] * 100 + [1 + tick / 10 for tick in range(1, 401)]
    assert extrapolate(times, elapsed=41, size=5000) == pytest.approx(1 + 490)


@pytest.mark.parametrize(
    ("values", "error", "passed", "shown"),
    [
        ([1, 2, 3], "", True, "met"),
        ([1, 2, 4], "", False, "MISSED in 1 of 3"),
        ([1, 2, math.inf], "", False, "MISSED in 1 of 3"),
        ([1, 2], "it exited", False, "FAILED: it exited"),
    ],
)
def test_a_target_must_hold_in_every_run(tmp_path, values, error, passed, shown):
    report = Report(tmp_path / "bench.json", scale=1)
    report.rows["row"] = RowResult("A row", "", [[Figure("s", v, Target("<=", 3))] for v in values], error)
    report.save()
    assert report.passed is json.loads((tmp_path / "bench.json").read_text())["passed"] is passed
    assert shown in report.table()


def test_the_stand_in_pages_distinct_nodes_of_a_real_size():
    nodes = NodeList([Machine(f"i-{n:017x}", f"ip-10-0-1-{n}.ec2.internal", f"10.0.1.{n}") for n in range(5)])
    first = json.loads(nodes.page(0, 3))
    last = json.loads(nodes.page(int(first["metadata"]["continue"].partition(":")[0]), 3))
    assert last["metadata"]["continue"] == ""
    assert len({node["spec"]["providerID"] for node in first["items"] + last["items"]}) == 5
    assert 11_500 < len(nodes.page(0, 5)) / 5 < 12_500


def test_the_stand_ins_watch_gives_each_change_once_as_a_whole_node():
    old, new = (Machine(f"i-{n:017x}", f"node-{n}", f"10.0.1.{n}") for n in range(2))
    nodes = NodeList([old])
    nodes.update(old)
    nodes.update(old)
    nodes.add(new)
    lines = list(nodes.events_after(1, timeout=0))
    assert [
        (event["type"], event["object"]["metadata"]["name"], event["object"]["metadata"]["resourceVersion"])
        for event in map(json.loads, lines)
    ] == [("MODIFIED", "node-0", "2"), ("ADDED", "node-1", "3")]
    assert (nodes.updates_sent, min(map(len, lines)) > 11_500) == (1, True)


def test_no_peer_starts_where_there_is_a_network(monkeypatch, tmp_path):
    monkeypatch.setattr(socket, "if_nameindex", lambda: [(1, "lo"), (2, "eth0")])
    with pytest.raises(CloudctlError, match="eth0"), run_peer(None, tmp_path / "peer", []):
        pass
