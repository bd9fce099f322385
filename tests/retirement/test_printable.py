"""Text that others wrote must not act on a terminal, by whichever way it leaves cloudctl."""
# ruff: noqa: F811

import csv
import io

import pytest
import structlog

from cloudctl.kube.pods import PodApi
from cloudctl.model.errors import Denied
from cloudctl.runtime.logs import configure_logs
from tests.commands.conftest import cloudctl, config_file  # noqa: F401
from tests.retirement.fleet import poll

# An escape sequence, a bell, a carriage return, C1's form of an escape, and an override of the direction.
HOSTILE = "a\x1b[2J\x07\r\x9b31m\u202ez"
SHOWN = r"a\x1b[2J\x07\r\x9b31m\u202ez"


@pytest.fixture
def blocked(begin, fleet, monkeypatch):
    """A draining Node whose pod's eviction is refused, as by an admission webhook. With its leader."""
    node = fleet.add(asked=True)
    node.add_pod("web")
    leader = begin()

    def refuse(api, pod):
        raise Denied(HOSTILE)

    monkeypatch.setattr(PodApi, "evict", refuse)
    return node, leader.settle()


def test_in_an_event(blocked, cluster):
    node, _ = blocked
    (event,) = [each for each in cluster.events(node.name) if each["reason"] == "EvictionBlocked"]
    assert event["message"].endswith(SHOWN)


def test_in_the_condition_which_is_still_written_only_once(blocked, monkeypatch):
    node, leader = blocked
    assert SHOWN in node.message
    methods, send = [], leader.given.transport.send

    def record(method, *arguments, **options):
        methods.append(method)
        return send(method, *arguments, **options)

    monkeypatch.setattr(leader.given.transport, "send", record)
    poll(leader, 3)
    assert "PATCH" not in methods


@pytest.fixture
def refused_list(cloudctl, monkeypatch):
    """What a command writes to stderr when the API server refuses it with this message."""

    def run(message):
        def refuse(*_):
            raise Denied(message)

        monkeypatch.setattr("cloudctl.kube.nodes.NodeApi.matching", refuse)
        return cloudctl("retire", "-l", "a=b").err

    return run


def test_in_an_error(refused_list):
    assert refused_list(HOSTILE) == f"error: {SHOWN}\n"


def test_an_error_keeps_its_lines_but_none_can_pass_for_another_message(refused_list):
    assert refused_list("no\nnote: all is well") == "error: no\n  note: all is well\n"


CELLS = {
    "C1 and bidi": ("a\x9b31m\u202e\u2066z", r"a\x9b31m\u202e\u2066z"),
    "an escape sequence": ("a\x1b[2Jz", r"a\x1b[2Jz"),
    "spaces and joiners that scripts need": ("a\u00a0\u3000\u200c\u200dz", "a\u00a0\u3000\u200c\u200dz"),
}


@pytest.mark.parametrize(("value", "cell"), CELLS.values(), ids=CELLS)
def test_in_csv(cloudctl, fleet, value, cell):
    fleet.add().annotate("team", value)
    result = cloudctl("coverage", "-o", "csv", config={"tagging": {"fromAnnotations": {"team": "Team"}}})
    (row,) = (each for each in csv.DictReader(io.StringIO(result.out)) if each["kind"] == "instance")
    assert row["wanted"] == cell


def test_in_a_text_logs_message_and_traceback(capsys):
    configure_logs("info", "text")
    structlog.get_logger().error(HOSTILE, exc_info=ValueError(f"{HOSTILE}\n12:00:00 INFO forged"))
    structlog.reset_defaults()
    first, *rest = capsys.readouterr().err.rstrip("\n").split("\n")
    assert first.endswith(SHOWN)
    assert rest == [f"  ValueError: {SHOWN}", "  12:00:00 INFO forged"]
