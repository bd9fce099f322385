"""When a problem begins and ends, and how news is worded."""

import pytest

from cloudctl.model.problem import Problem, ProblemKind
from cloudctl.notifications.messages import Origin, as_json, as_slack, origin_of
from cloudctl.notifications.news import ProblemChange
from cloudctl.notifications.problems import MOST_OF_A_KIND, ProblemTracker
from cloudctl.notifications.told import ToldProblem
from cloudctl.notifications.wording import PROBLEMS
from cloudctl.state.history import Entry

PROD = Origin("prod")


@pytest.mark.parametrize(
    ("kind", "seen", "told"),
    [
        pytest.param("breaker-tripped", "xx......", "........", id="a moment's trouble"),
        pytest.param("breaker-tripped", "xxxx....", "..B..E..", id="one that lasts"),
        pytest.param("breaker-tripped", "xxx.x.x.", "..B.....", id="one that flickers"),
        pytest.param("breaker-tripped", "xxx..xxx", "..B.E..B", id="one that comes back"),
        pytest.param("roll-stalled", "x...", "B.E.", id="one that has waited out a timeout"),
        pytest.param("not-ready", "x" * 17 + "...", "." * 20, id="a long first list"),
    ],
)
def test_a_problem_is_told_once_it_has_settled(kind, seen, told):
    """A character is five seconds, and the text changes all the time."""
    tracker, heard = ProblemTracker({}, 0), ""
    for step, each in enumerate(seen):
        changes = tracker.step([Problem(ProblemKind(kind), f"for {step}")] * (each == "x"), 5.0 * step)
        heard += "".join("B" if change.ended is None else "E" for change in changes) or "."
    assert heard == told


def test_a_fault_on_every_node_hides_no_other_problem():
    failed = [Problem(ProblemKind.RETIREMENT_FAILED, "refused", node=f"node-{n}") for n in range(500)]
    changes = ProblemTracker({}, 0).step([*failed, Problem(ProblemKind.ROLL_STALLED, "stalled")], 0)
    assert len(changes) == MOST_OF_A_KIND + 1
    assert changes[-1].problem.text == "stalled"


@pytest.mark.parametrize("kind", ProblemKind)
def test_every_kind_of_problem_names_a_command_that_exists(cloudctl, kind):
    assert kind in PROBLEMS
    news = [ProblemChange("key", ToldProblem(kind, "text", 0, "node-1"))]
    command = as_json(news, origin_of("prod", "second", "tools"))["problems"][0]["next"]
    assert command.endswith(" --name second --namespace tools")
    assert cloudctl(*command.split()[1:], "--help").status == 0


@pytest.mark.parametrize("field", ["node", "reason", "pool", "by", "state_reason", "cluster", "problem"])
@pytest.mark.parametrize(
    "text",
    [
        "<!channel>",
        "<@U123>",
        "<https://a.example|b>",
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
    assert text not in as_slack([news], Origin(cluster))["text"]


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
