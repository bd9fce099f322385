"""Each pause and resume is in the history once, whoever leads."""

import json

import pytest

from cloudctl.model.timestamps import format_time
from cloudctl.reports.history import history_entries
from cloudctl.state import pausing
from tests.on_call.support import CONFIG_MAPS, store, stored


def told(leader):
    entries = history_entries(leader.follow_pause().publish().documents) or ()
    return [(each["action"], each["reason"]) for each in entries]


def actions(leader):
    return [action for action, _ in told(leader)]


def test_a_pause_and_its_resume_say_who_and_why(rig):
    leader = rig().pause(reason="INC-7").resume().publish()
    pause, resume = history_entries(leader.documents)
    assert pause["reason"] == "deletions, retirements and removals are paused until `cloudctl resume`: INC-7"
    assert (pause["action"], resume["action"]) == ("pause", "resume")
    assert pause["by"] == resume["by"] == pausing.own_username(leader.given.transport)


def test_a_new_leader_does_not_repeat_them(rig):
    leader = rig().pause().resume().pause().publish()
    successor, heard = rig(clock=leader.clock), []
    assert not successor.given.history._waiting
    successor.given.history.on_add = lambda entry, node: heard.append(entry.action)
    assert actions(successor.resume()) == ["pause", "resume", "pause", "resume"]
    assert heard == ["resume"]


def test_what_a_killed_leader_had_not_saved_is_recorded_by_the_next(rig):
    leader = rig().pause()
    successor = rig(clock=leader.clock)
    assert actions(successor) == ["pause"]
    assert actions(leader) == ["pause"]  # it was only frozen


def test_a_pause_that_is_widened_and_runs_out_in_two_steps(rig):
    leader = rig().pause(reason="a", lasts=600).pause(all_=True, lasts=60)
    leader.clock.advance(100)
    assert actions(leader) == ["pause"] * 3
    leader.clock.advance(600)
    _, widened, narrowed, over = told(leader)
    assert widened[1].startswith("the pause was changed; all changes are paused until ")
    assert narrowed[1].startswith("--all has run out; deletions, retirements and removals are paused until ")
    assert over == ("resume", "the pause has run out")
    assert len(told(rig(clock=leader.clock))) == 4


def test_what_began_and_ended_while_nobody_led_has_its_own_times(rig):
    leader = rig()
    for options in ({"paused": True, "lasts": 60}, {"paused": True}, {"paused": False}):
        pausing.request(leader.given.transport, leader.documents, **options)
        leader.clock.advance(3600)
    entries = history_entries(rig(clock=leader.clock).publish().documents)
    assert [each["action"] for each in entries] == ["pause", "resume", "pause", "resume"]
    assert len({each["time"][:16] for each in entries}) == 4


@pytest.mark.parametrize("text", ['{"version": 1, "paused": true}', "{"], ids=["by hand", "unreadable"])
def test_a_record_that_no_command_wrote_and_its_removal(rig, cluster, text):
    store(cluster, "pause", pause=text)
    leader = rig().publish()
    leader.clock.advance(60)
    successor = rig(clock=leader.clock)
    assert actions(successor) == ["pause"]
    cluster.request("DELETE", f"{CONFIG_MAPS}/cloudctl.pause")
    assert told(successor)[1:] == [("resume", "the pause's record was removed")]


@pytest.mark.parametrize("since", [None, "1970-01-01T00:00:00+01:00"])
def test_a_record_by_hand_that_runs_out_is_resumed(rig, cluster, since):
    leader = rig()
    until = format_time(leader.live.snapshot().now + 60)
    store(cluster, "pause", pause=json.dumps({"version": 1, "paused": True, "since": since, "until": until}))
    assert actions(leader) == ["pause"]
    leader.clock.advance(100)
    assert told(leader)[1:] == [("resume", "the pause has run out")]


def test_an_edit_by_hand_repeats_nothing(rig, cluster):
    leader, heard = rig().pause().resume().pause(), []
    leader.given.history.on_add = lambda entry, node: heard.append(entry.action)
    edited = json.loads(stored(cluster, "pause")["pause.json"]) | {"paused": False}
    patch = {"data": {"pause.json": json.dumps(edited)}}
    cluster.request("PATCH", f"{CONFIG_MAPS}/cloudctl.pause", patch, "application/merge-patch+json")
    leader.follow_pause().follow_pause()
    assert heard == ["resume"]


def test_a_pause_that_was_over_before_an_upgrade_is_no_news(rig, cluster):
    old = {"version": 1, "paused": True, "since": "2020-01-01T00:00:00Z", "until": "2020-01-02T00:00:00Z"}
    store(cluster, "pause", pause=json.dumps(old))
    leader = rig()
    assert actions(leader) == []
    assert actions(leader.pause()) == ["pause"]
