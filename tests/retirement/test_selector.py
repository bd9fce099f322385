"""`cloudctl retire` for many Nodes: the selector, its question, and the flags of a roll."""
# ruff: noqa: F811

import io

import pytest

from cloudctl.cli.retire import FORCE_PASSES
from tests.commands.conftest import cloudctl, config_file  # noqa: F401
from tests.retirement.fleet import LABEL, poll
from tests.retirement.rolls import CONTROL_PLANE, NODEGROUP, awaited, ended, in_pool, window_in

WEB = ("-l", f"{NODEGROUP}=web")


@pytest.fixture
def retire(cloudctl, monkeypatch):
    def retire(*arguments, answer=""):
        monkeypatch.setattr("sys.stdin", io.StringIO(answer) if isinstance(answer, str) else answer)
        return cloudctl("retire", *arguments)

    return retire


@pytest.fixture
def web(fleet):
    return sorted((fleet.add(**in_pool("web")) for _ in range(3)), key=lambda node: node.name)


ANSWERS = {
    "y": ([], "y\n", 0, True),
    "yes": ([], " Yes \n", 0, True),
    "no": ([], "n\n", 1, False),
    "just Enter": ([], "\n", 1, False),
    "no input": ([], "", 1, False),
    "--yes": (["--yes"], "", 0, True),
    "--dry-run": (["--dry-run"], "y\n", 0, False),
    "--dry-run wins over --yes": (["--dry-run", "--yes", "--wait"], "", 0, False),
}


@pytest.mark.parametrize(("flags", "answer", "status", "asked"), ANSWERS.values(), ids=ANSWERS)
def test_a_selector_shows_its_nodes_and_asks_first(retire, fleet, web, flags, answer, status, asked):
    other = fleet.add(**in_pool("db"))
    result = retire(*WEB, *flags, answer=answer)
    assert (result.status, "Go on?" in result.err) == (status, not flags)
    assert "This would ask to drain and terminate 3 Nodes" in result.words
    assert [node.name in result.out for node in (*web, other)] == [True, True, True, False]
    assert [node.asked for node in (*web, other)] == [asked, asked, asked, False]


def test_only_the_nodes_that_were_shown_are_asked_though_the_pool_changes(retire, fleet, cluster, web):
    joined = []

    class SlowOperator:
        def readline(self):
            cluster.delete_node(web[0].name)
            cluster.delete_node(web[1].name)
            joined.extend(fleet.add(name=name, **in_pool("web")) for name in (web[1].name, "new"))
            return "y\n"

    result = retire(*WEB, answer=SlowOperator())
    assert (result.status, [node.asked for node in (*joined, web[2])]) == (0, [False, False, True])
    assert all(f"left out: {node.name} is gone" in result.err for node in web[:2])


def test_the_list_marks_what_needs_a_second_look(retire, fleet, cluster, monkeypatch):
    monkeypatch.setattr("cloudctl.cli.retire.NODES_SHOWN", 2)
    fleet.add(name="a", asked=True, **in_pool("web"))
    fleet.add(name="b", **in_pool("web"))
    fleet.add(name="z", labels={NODEGROUP: "web"} | CONTROL_PLANE)
    fleet.add(name="ignored", annotations={"cloudctl/ignore": "true"}, **in_pool("web"))
    cluster.add_node("metal", "k3s://metal", **in_pool("web"))
    result = retire(*WEB, "--dry-run", "--force")
    assert f"3 Nodes, past {FORCE_PASSES}:" in result.words
    assert result.words.endswith("z True control plane a True asked already ... and 1 more")
    assert [f"left out: {name} " in result.err for name in ("ignored", "metal")] == [True, True]


def test_cancel_takes_a_selector_and_asks_no_question(retire, web):
    for node in web[:2]:
        node.ask()
    assert "withdraw the request for 2 Nodes" in retire(*WEB, "--cancel", "--dry-run").words
    assert web[0].asked
    assert (retire(*WEB, "--cancel").status, any(node.asked for node in web)) == (0, False)


def test_force_frees_a_queued_request_and_asking_again_does_not_undo_it(retire, lead, fleet):
    node = fleet.add(asked=True, labels=CONTROL_PLANE)
    leader = lead(windows=window_in(2))
    assert node.reason == "Queued"
    assert [retire(node.name, *flags).status for flags in (["--force"], [])] == [0, 0]
    assert node.node["metadata"]["labels"][LABEL] == "force"
    poll(leader, 2)
    assert node.state == "terminated"


def test_force_does_not_go_past_the_slots(retire, lead, web):
    assert retire(*WEB, "--force", "--yes").status == 0
    poll(lead(waitForReplacement=True), 3)
    assert ended(web) == web[:1]


def test_continue_frees_the_slots_that_wait_now(retire, lead, fleet, cluster):
    nodes = sorted((fleet.add(asked=True) for _ in range(6)), key=lambda node: node.name)
    names = [node.name for node in nodes]
    assert retire("--continue").out == "No slot waits for a replacement.\n"
    leader = poll(lead(maxConcurrent=2, waitForReplacement=True), 2)
    cluster.delete_node(names[0])

    assert retire("--continue", "--dry-run").out.count("would no longer wait") == 2
    result = retire("--continue", names[0], names[5])
    assert (result.status, f"no slot waits for a replacement of {names[5]}" in result.err) == (1, True)
    assert awaited(leader) == names[:2]

    assert retire("--continue", names[0]).out == f"{names[0]}: no longer waiting for its replacement\n"
    assert (awaited(poll(leader, 3)), ended(nodes)) == (names[1:3], nodes[:3])
    assert retire("--continue").status == 0
    assert (awaited(poll(leader, 3)), ended(nodes)) == (names[3:5], nodes[:5])


MISTAKES = {
    "nothing": ([], 2, "name a Node, or give a selector"),
    "both": (["a", *WEB], 2, "not both"),
    "an empty selector": (["-l", "", "--yes"], 2, "would match every Node"),
    "a blank selector": (["-l", " ", "--yes"], 2, "would match every Node"),
    "a malformed selector": (["-l", "a in (", "--yes"], 2, "the selector is wrong"),
    "no match": (["-l", "a=b", "--yes"], 1, "no Node that matches 'a=b' can be retired"),
    "a typo in one name": (["a", "b"], 1, "there is no Node named 'b'"),
    "--force --cancel": (["a", "--force", "--cancel"], 2, "cannot go with --cancel"),
    "--continue --wait": (["--continue", "--wait"], 2, "--continue cannot go with"),
    "--continue with a selector": (["--continue", *WEB], 2, "--continue takes no selector"),
}


@pytest.mark.parametrize(("arguments", "status", "message"), MISTAKES.values(), ids=MISTAKES)
def test_a_mistake_asks_for_nothing(retire, fleet, arguments, status, message):
    node = fleet.add(name="a", **in_pool("web"))
    result = retire(*arguments)
    assert (result.status, result.out, node.asked) == (status, "", False)
    assert message in result.err
