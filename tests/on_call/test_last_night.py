"""`history --since`, and what the history keeps."""

import json

import pytest

from cloudctl.model.node import Node
from cloudctl.model.timestamps import format_time
from tests.on_call.support import store

ASKED = 'alice asked ("kernel CVE")'
WEB = {"pool": "Auto Scaling group web", "cause": "operator"}


def machine(number):
    return Node(f"ip-10-0-{number // 250}-{number % 250}.ec2.internal", f"{number:036}"), f"i-{number:017}"


@pytest.fixture
def night(rig):
    leader = rig()
    add, advance = leader.given.history.add, leader.clock.advance
    add(*machine(999), "delete", "long ago", "terminated")
    advance(13 * 3600)
    for number in range(200):
        it, moved = (
            machine(number),
            [f"shop/Deployment/app-{each % 20}" for each in range(number, number + 12)],
        )
        add(*it, "retirement-started", ASKED, by="alice", **WEB)
        add(*it, "surge", "it is put in Standby", **WEB)
        add(*it, "replaced", "another has replaced it", **WEB)
        if number == 7:
            add(*it, "retirement-failed", "the disruption budget shop/db does not allow it", **WEB)
            leader.pause(reason="INC-7").resume()
            continue
        add(*it, "terminate", "the Node is drained", moved=moved, **WEB)
        add(*it, "retired", "it is gone", **WEB)
        add(*it, "delete", "its instance is terminated", "terminated")
        advance(60)
    for number in range(200, 350):
        add(*machine(number), "delete", "its instance is terminated", "terminated", group="batch")
    for number, outcome in enumerate(("drained", "drained", "incomplete"), 400):
        add(*machine(number), "interruption", "a Spot warning", "spot")
        add(
            *machine(number),
            f"interruption-{outcome}",
            "the deadline came with 1 pod left: shop/db-0",
            "spot",
        )
        add(*machine(number), "delete", "its instance is terminated", "terminated", group="spot")
    return leader.publish()


def since(leader, hours):
    """The command's clock is not the rig's."""
    return format_time(leader.live.snapshot().now - hours * 3600)


def test_a_busy_night_fits_one_screen(night, cloudctl):
    result = cloudctl("history", "--since", since(night, 12))
    assert len(result.out.splitlines()) <= 24
    assert "Auto Scaling group web: 199 retired, 1 failed (retirement: operator)" in result.words
    assert "Auto Scaling group batch: 150 deleted (terminated)" in result.words
    assert "Auto Scaling group spot: 2 drained, 1 incomplete (interruption: spot)" in result.words
    assert "Drains moved 2,388 pods: shop/Deployment/app-" in result.words
    assert f"{ASKED}: ip-10-0-0-0.ec2.internal and 199 more" in result.words
    assert "retirement-failed ip-10-0-0-7.ec2.internal: the disruption budget shop/db" in result.words
    assert "1 pod left: shop/db-0" in result.words
    assert "INC-7" in result.words
    assert "resume by" in result.words
    assert "No known pool" not in result.words
    assert "pushed out" not in result.words
    report = cloudctl("history", "--since", since(night, 12), "-o", "json").json
    assert len(report["entries"]) == 199 * 6 + 4 + 2 + 150 + 9
    assert report["pushedOutBefore"] is None


def test_a_night_in_which_all_is_different_still_has_a_bound(rig, cloudctl):
    leader = rig()
    for number in range(100):
        about = {"pool": f"pool={number}", "cause": "operator"}
        leader.given.history.add(*machine(number), "retirement-started", f"user {number} asked", **about)
        leader.given.history.add(*machine(number), "retirement-failed", "why " * 100, **about)
    leader.publish()
    result = cloudctl("history", "--since", "2d")
    assert len(result.out.splitlines()) <= 50
    assert "the 10 largest of 100" in result.out
    assert "Failures (the last 4 of 100)" in result.out


def test_a_pause_from_before_is_shown_even_if_nothing_has_happened_since(rig, cloudctl):
    leader = rig().pause(reason="freeze").publish()
    leader.clock.advance(3 * 24 * 3600)
    assert "freeze" in cloudctl("history", "--since", since(leader, 12)).words


NOTICES = {
    "during the drain": (("", "rebalance"), ("", "spot"), ("-drained", "spot")),
    "after the drain": (("", "rebalance"), ("-drained", "rebalance"), ("", "spot")),
}


@pytest.mark.parametrize("steps", NOTICES.values(), ids=NOTICES)
def test_a_node_that_gets_a_second_notice_counts_once(rig, cloudctl, steps):
    leader = rig()
    for ending, kind in steps:
        leader.given.history.add(*machine(1), f"interruption{ending}", "why", kind)
    leader.publish()
    words = cloudctl("history", "--since", "1d").words
    assert words.count(machine(1)[0].name) == 1
    assert "drained (interruption: rebalance, spot)" in words


def test_a_nodes_history_is_never_cut(rig, cloudctl):
    leader = rig()
    for number in range(40):
        leader.given.history.add(*machine(1), "taint", f"time {number}")
    leader.publish()
    assert cloudctl("history", machine(1)[0].name).out.count("taint") == 40


def test_old_workloads_go_before_entries_do_and_it_says_when_entries_have(rig, cloudctl):
    leader, moved = rig(), [f"{'n' * 63}/Deployment/{each:040}" for each in range(35)]
    for number in range(1500):
        leader.given.history.add(*machine(number), "terminate", "the Node is drained", moved=moved)
    leader.publish()
    report = cloudctl("history", "-o", "json").json
    oldest, *_, newest = report["entries"]
    assert len(report["entries"]) >= 1000
    assert (len(newest["workloads"]), newest["otherPods"]) == (30, 5)
    assert ("workloads" in oldest, oldest["otherPods"]) == (False, 35)
    assert report["pushedOutBefore"] == oldest["time"]
    assert "have been pushed out" in cloudctl("history", "--since", "1d").words


def test_the_history_of_0_2_0_opens_whole(rig, cluster, cloudctl):
    old = {
        "time": "2026-01-01T00:00:00.000000Z",
        "node": "a",
        "instanceId": "i-1",
        "reason": "why",
        "uid": "u",
    }
    entries = [old | {"action": "retirement-started"}, old | {"action": "delete", "stateReason": "User"}]
    store(cluster, "history", history=json.dumps({"version": 1, "entries": entries}))
    rig().pause().publish()
    assert cloudctl("history", "a", "-o", "json").json["entries"] == entries
    assert "No known pool: a retired (retirement)" in cloudctl("history", "--since", "2026-01-01").words


@pytest.mark.parametrize("text", ["", "yesterday", "12", "-1h"])
def test_a_wrong_time_is_named(cloudctl, text):
    result = cloudctl("history", f"--since={text}")
    assert result.status == 2
    assert "--since" in result.err
