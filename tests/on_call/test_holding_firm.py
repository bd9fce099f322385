"""What must not loosen a pause, the cap or a switch by accident."""

import json

import pytest

from cloudctl.model.errors import Denied
from tests.on_call.support import CONFIG_MAPS, OLD, names, store, stored
from tests.on_call.test_state import CAPPED, ghosts  # noqa: F401
from tests.retirement.fleet import config, poll


def refuse(*_):
    raise Denied("403")


@pytest.mark.parametrize("record", ['{"version": 1, "paused": true}', "{"])
def test_losing_the_right_to_read_a_pause_does_not_lift_it(rig, cluster, join, monkeypatch, record):
    join("ready")
    join("dead", state="terminated", ready="Unknown")
    store(cluster, "pause", pause=record)
    leader = rig(OLD).run_for(20)
    monkeypatch.setattr(leader.documents, "read", refuse)
    leader.follow_pause().run_for(20).follow_pause().settle()
    assert names(cluster) == ["dead", "ready"]
    assert "cannot read the pause, so nothing is destroyed: 403" in leader.term.brake.problem


@pytest.mark.usefixtures("ghosts")
def test_a_refused_read_does_not_lose_the_caps_count(rig, cluster, monkeypatch):
    first = rig(CAPPED).settle()
    second = rig(CAPPED, clock=first.clock)
    monkeypatch.setattr(second.documents, "read", refuse)
    second.settle()
    counts = json.loads(stored(cluster, "state")["deletions.json"])["counts"]
    assert sum(count for _, count in counts) == 6 - len(names(cluster))


@pytest.mark.parametrize(
    ("first", "second", "stops_all", "lasts"),
    [
        pytest.param({"all_": True}, {"lasts": 600}, True, None, id="narrower and shorter"),
        pytest.param({"lasts": 7200}, {"lasts": 600}, False, 7200, id="shorter"),
        pytest.param({"lasts": 600}, {"all_": True}, True, None, id="wider and longer"),
        pytest.param({"all_": True}, {"lasts": 600, "replaces": True}, False, 600, id="replaced"),
    ],
)
def test_a_second_pause(rig, first, second, stops_all, lasts):
    pause = rig().pause(**first).pause(**second).live.snapshot().pause
    assert pause.stops_all == stops_all
    assert (pause.until and pause.until - pause.since) == (lasts and pytest.approx(lasts, abs=30))


def test_switching_off_stops_the_batch_in_hand(rig, ec2, fleet):
    nodes = [fleet.add(asked=True) for _ in range(4)]
    leader = rig(config(maxConcurrent=4))

    def switch_off(call):
        if call.action == "TerminateInstances":
            leader.reload(config(maxConcurrent=4, enabled=False))

    ec2.faults.before_call = switch_off
    poll(leader, 3)
    assert sorted(each.terminate_calls for each in nodes) == [0, 0, 0, 1]


def test_a_mended_problem_leaves_the_status(rig, cluster):
    store(cluster, "state", paused_times="{")
    leader = rig().publish()
    assert len(leader.given.state.problems()) == 1
    cluster.request("DELETE", f"{CONFIG_MAPS}/cloudctl.state")
    assert leader.run_for(100, step=100).publish().given.state.problems() == []


def test_a_time_at_the_calendars_edge_is_malformed_and_so_a_pause(rig, cluster, cloudctl):
    store(cluster, "pause", pause='{"version": 1, "paused": true, "until": "9999-12-31T23:59:59-01:00"}')
    rig().publish()
    assert "a time is out of range" in cloudctl("status", "-o", "json").json["paused"]["reason"]


def test_a_config_found_in_another_namespace_cannot_choose_the_endpoint(cluster, cloudctl):
    path = "/api/v1/namespaces/default/configmaps"
    settings = {"aws": {"region": "us-east-1", "endpointUrl": "http://127.0.0.1:9"}}
    for part in ("status", "config"):
        metadata = {"name": f"cloudctl.{part}", "labels": {"cloudctl/state": part}}
        data = {f"{part}.json": json.dumps({"version": 1, "config": settings})}
        cluster.request("POST", path, {"metadata": metadata, "data": data})
    try:
        found = cloudctl("iam-policy", "--from-cluster")
        named = cloudctl("iam-policy", "--from-cluster", "--namespace", "default")
    finally:
        for part in ("status", "config"):
            cluster.request("DELETE", f"{path}/cloudctl.{part}")
    assert (found.status, "add --namespace default" in found.err, named.status) == (2, True, 0)
