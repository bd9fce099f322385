"""When a problem begins and ends, and how news is worded."""

import re
from pathlib import Path

import msgspec
import pytest

from cloudctl.model.node import Node
from cloudctl.model.notes import Notes
from cloudctl.model.problem import Problem, ProblemKind
from cloudctl.notifications.messages import Sender, as_json, as_slack, sender_of
from cloudctl.notifications.news import ProblemChange
from cloudctl.notifications.problems import MOST_OF_A_KIND, ProblemTracker
from cloudctl.notifications.rolls import STEPS, RollTracker
from cloudctl.notifications.told import Told, ToldProblem
from cloudctl.notifications.wording import ACTIONS, PROBLEMS
from cloudctl.state.history import Entry

PROD = Sender("prod")


@pytest.mark.parametrize(
    ("kind", "seen", "told"),
    [
        pytest.param("breaker-tripped", "xx......", "........", id="a moment's trouble"),
        pytest.param("breaker-tripped", "xxxx....", "..B..E..", id="one that lasts"),
        pytest.param("breaker-tripped", "xxx.x.x.", "..B.....", id="one that flickers"),
        pytest.param("breaker-tripped", "xxx..xxx", "..B.E..B", id="one that comes back"),
        pytest.param(
            "breaker-tripped", "xxx..." * 4, "..B.E...B" + "." * 15, id="one that keeps coming back"
        ),
        pytest.param("roll-stalled", "x...", "B.E.", id="one that has waited out a timeout"),
        pytest.param("not-ready", "x" * 17 + "...", "." * 20, id="a long first list"),
    ],
)
def test_a_problem_is_told_once_it_has_settled(kind, seen, told):
    """A character is five seconds, and the text changes all the time."""
    tracker, heard = ProblemTracker({}, 0), ""
    for step, each in enumerate(seen):
        changes = tracker.step(
            Notes(problems=[Problem(ProblemKind(kind), f"for {step}")] * (each == "x")), 5.0 * step
        )
        heard += "".join("B" if change.ended is None else "E" for change in changes) or "."
    assert heard == told


def test_a_fault_on_every_node_hides_no_other_problem():
    failed = [Problem(ProblemKind.RETIREMENT_FAILED, "refused", node=f"node-{n}") for n in range(500)]
    changes = ProblemTracker({}, 0).step(
        Notes(problems=[*failed, Problem(ProblemKind.ROLL_STALLED, "stalled")]), 0
    )
    assert len(changes) == MOST_OF_A_KIND + 1
    assert changes[-1].problem.text == "stalled"


def test_what_a_kubelet_wrote_can_be_stored():
    tracker = ProblemTracker({}, 0)
    tracker.step(Notes(problems=[Problem(ProblemKind.ROLL_STALLED, "\ud800" * 9000, "\ud800" * 9000)]), 0)
    assert 0 < len(msgspec.json.encode(Told(problems=tracker.told))) < 2000


def test_nodes_that_reach_max_age_one_by_one_are_one_roll():
    tracker, heard = RollTracker({}, 0), []
    for minute in range(300):
        if minute < 200 and (action := {0: "retirement-started", 2: "retired"}.get(minute % 10)):
            entry = Entry("", f"node-{minute}", "", action, f"{minute}", pool="a", cause="age")
            heard += tracker.pick(entry, Node("", ""), (), 60.0 * minute)
        heard += [*tracker.starts({}, 60.0 * minute), *tracker.ends({}, (), 60.0 * minute)]
    assert [each.action for each in heard] == ["retirement-started", "roll-ended"]
    assert heard[1].reason.startswith("20 Nodes retired in 3h12m")


def test_every_documented_action_has_a_headline():
    page = (Path(__file__).parents[2] / "docs/reference/json.md").read_text()
    table = page.split("| `action` | `evidence` |")[1].split("\n\n")[0]
    rows = [line.split("|")[1] for line in table.strip().splitlines()]
    actions = set(re.findall("`([-a-z]+)`", " ".join(rows)))
    assert "delete" in actions
    assert actions - {*ACTIONS, *STEPS} == set()


@pytest.mark.parametrize("kind", ProblemKind)
def test_every_kind_of_problem_names_a_command_that_exists(cloudctl, kind):
    assert kind in PROBLEMS
    news = [ProblemChange("key", ToldProblem(kind, "text", 0, "node-1"))]
    command = as_json(news, sender_of("prod", "second", "tools"))["problems"][0]["next"]
    assert command.endswith(" --name second --namespace tools")
    assert cloudctl(*command.split()[1:], "--help").status == 0


@pytest.mark.parametrize("field", ["node", "reason", "pool", "by", "state_reason", "cluster", "problem"])
@pytest.mark.parametrize(
    "text",
    [
        "<!channel>",
        "<@U123>",
        "<https://a.example|b>",
        "https://a.example",
        "@channel",
        "a@everyone",
        "[a](b)",
        "a\nNext: b",
        "&lt;",
    ],
)
def test_users_text_stays_text(field, text):
    fields = {"node": "node-1", "reason": "why", field: text}
    cluster, problem = fields.pop("cluster", "prod"), fields.pop("problem", None)
    news = Entry(time="", instance_id="i-1", action="pause", **fields)
    news = ProblemChange("key", ToldProblem("state", problem, 0)) if problem else news
    assert text not in as_slack([news], Sender(cluster))["text"]


def test_an_address_and_a_programs_text_are_left_as_they_are():
    entry = Entry("", "", "", "pause", "a <b>", by="ops@example.com")
    assert "(by ops@example.com)" in as_slack([entry], PROD)["text"]
    assert as_json([entry], PROD)["entries"][0]["reason"] == "a <b>"


def test_a_problem_that_ended_before_it_was_sent_does_not_read_as_open():
    problem = ToldProblem("roll-stalled", "stalled", 0)
    text = as_slack([ProblemChange("key", problem), ProblemChange("key", problem, 60)], PROD)["text"]
    assert text == "*prod: resolved: a roll has stalled*\nIt lasted 1m, and was: stalled"


def test_a_message_is_short_whatever_has_happened_and_puts_problems_first():
    entries = [
        Entry("", f"node-{n}", "", f"action-{n % 20}", "x" * 330, pool=f"pool-{n}") for n in range(1000)
    ]
    text = as_slack([*entries, ProblemChange("key", ToldProblem("no-nodes", "none", 0))], PROD)["text"]
    assert text.startswith(":warning: *prod: no Node is looked after*")
    assert len(text) < 4000
    assert text.endswith("And 650 more. See `cloudctl status` and `cloudctl history --since 1h`")
