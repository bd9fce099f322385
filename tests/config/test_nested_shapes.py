"""The loader reads any nesting that a schema describes. This schema exists only for these tests."""

import json
import time
from typing import Annotated, Literal

import pytest
import yaml
from pydantic import AfterValidator, Field

from cloudctl.config import values
from cloudctl.config.loader import read_layer
from cloudctl.config.problems import ConfigProblem
from cloudctl.config.section import Section
from cloudctl.model.errors import ConfigError


class ValueRule(Section):
    sources: values.TagValue | Annotated[tuple[str, ...], AfterValidator(values.distinct_and_not_empty)] = (
        Field(alias="from")
    )
    case: Literal["lower", "upper"] | None = None
    map: dict[str, str] = Field(default={})
    default: str = "none"

    def _conflicts(self):
        if self.case == "lower" and not self.default.islower():
            yield ConfigProblem(("default",), "this is not lower case")


class Rule(Section):
    node_selector: values.SelectorText = ""
    tags: dict[values.MappedTagKey, values.TagValue | ValueRule] = Field(default={})


class Tagging(Section):
    rules: tuple[Rule, ...] = ()

    def _conflicts(self):
        for index, rule in enumerate(self.rules):
            if getattr(rule.tags.get("Name"), "case", None):
                yield ConfigProblem(("rules", index, "tags", "Name", "case"), "a name keeps its case")


class Window(Section):
    days: tuple[Literal["Mon", "Tue"], ...] = ("Mon",)
    start: str = "00:00"
    max_concurrent: values.CountOrPercent = 1


class Example(Section):
    tagging: Tagging = Field(default_factory=Tagging)
    windows: dict[str, Window] = Field(default={})
    when: values.Period | Window | None = None
    grid: tuple[tuple[values.Count, ...], ...] = ()


GOOD = """\
tagging:
  rules:
  - tags: {Owner: no, Empty: }
  - nodeSelector: pool=gpu
    tags:
      Team: &team
        from: ["{label:team}", 1.10]
        case: lower
        map: {payments: 0042}
        default: null
      Unit: {<<: *team, from: "{tag:Team}"}
windows:
  night: {days: [Tue], start: 22:00, maxConcurrent: 10%}
  plain: {}
when: {}
grid: [[1, 2], []]
"""
TEAM = {"from": ["{label:team}", "1.10"], "case": "lower", "map": {"payments": "0042"}}
MEANING = {
    "tagging": {
        "rules": [
            {"tags": {"Owner": "no", "Empty": ""}},
            {"nodeSelector": "pool=gpu", "tags": {"Team": TEAM, "Unit": TEAM | {"from": "{tag:Team}"}}},
        ]
    },
    "windows": {"night": {"days": ["Tue"], "start": "22:00", "maxConcurrent": "10%"}, "plain": {}},
    "when": {},
    "grid": [[1, 2], []],
}
# What follows this text starts on line 6.
BEFORE_TEAM = "tagging:\n  rules:\n  - tags: {Owner: a}\n  - tags:\n      Team:\n"
AT_TEAM = "tagging.rules[1].tags.Team"


def load(text):
    return read_layer(text.encode(), "config.yaml", Example).validate(Example)


def refusal(text):
    with pytest.raises(ConfigError) as caught:
        load(text)
    return str(caught.value)


def team(*lines):
    return BEFORE_TEAM + "".join(f"        {line}\n" for line in lines)


@pytest.mark.parametrize(
    "text", [GOOD, json.dumps(MEANING, indent="\t"), yaml.dump(MEANING)], ids=["by hand", "json", "dumped"]
)
def test_nested_lists_and_maps_load_as_typed(text):
    assert load(text) == Example.model_validate(MEANING)


MISTAKES = {
    "bad choice": (team("from: a", "case: Lower"), f"7: {AT_TEAM}.case", "Write lower or upper"),
    "unknown key in a union": (
        team("from: a", "defualt: b"),
        f"7: {AT_TEAM}.defualt",
        "Did you mean default?",
    ),
    "missing key": (team("case: lower"), f"5: {AT_TEAM}.from", "required"),
    "repeated key": (team("from: a", "from: b"), f"7: {AT_TEAM}.from", "already set on line 6"),
    "list for text or section": (
        team("- a"),
        f"5: {AT_TEAM}",
        "a single value or keys and values, not a list",
    ),
    "map for text or list": (
        team("from: {a: b}"),
        f"6: {AT_TEAM}.from",
        "a single value or a list, not keys",
    ),
    "bad text in a union": (team("v" * 257), f"5: {AT_TEAM}", "256 characters"),
    "bad list in a union": (team("from: [a, a]"), f"6: {AT_TEAM}.from", "listed twice"),
    "bad item in a union": (team("from:", "- a", "- [b]"), f"8: {AT_TEAM}.from[1]", "single value"),
    "bad entry of an inner map": (team("from: a", "map:", "  b: []"), f"8: {AT_TEAM}.map.b", "single value"),
    "conflict": (team("from: a", "case: lower", "default: B"), f"8: {AT_TEAM}.default", "not lower case"),
    "conflict seen from above": (
        team("from: a", "case: upper").replace("Team", "Name"),
        "7: tagging.rules[1].tags.Name.case",
        "keeps its case",
    ),
    "bad key of a map": (
        team("from: a").replace("Team", "aws:x"),
        "5: tagging.rules[1].tags.aws:x",
        "reserved",
    ),
    "unknown key in an item": (
        "tagging:\n  rules:\n  - {}\n  - tags: {}\n    nodeSelecter: a\n",
        "5: tagging.rules[1].nodeSelecter",
        "Did you mean nodeSelector?",
    ),
    "no dash": ("tagging:\n  rules:\n    tags: {}\n", "2: tagging.rules", "Start each item with a dash"),
    "text for an item": ("tagging:\n  rules:\n  - a\n", "3: tagging.rules[0]", "key: value"),
    "map of sections": (
        "windows:\n  a:\n    days:\n    - Mon\n    - Fri\n",
        "5: windows.a.days[1]",
        "Mon or Tue",
    ),
    "bad count or percent": (
        "windows:\n  a:\n    maxConcurrent: 110%\n",
        "3: windows.a.maxConcurrent",
        "20%",
    ),
    "list for a count": (
        "windows:\n  a:\n    maxConcurrent: [1]\n",
        "3: windows.a.maxConcurrent",
        "single value",
    ),
    "unknown key with keys below it": (team("from: a", "mapp: {a: b}"), f"7: {AT_TEAM}.mapp", "mean map?"),
    "section beside a parsed value": ("when:\n  stat: a\n", "2: when.stat", "Did you mean start?"),
    "parsed value beside a section": ("when: 5\n", "1: when", "Write 5s"),
    "list of lists": ("grid:\n- [1]\n- - 2\n  - 0\n", "4: grid[1][1]", "at least 1"),
    "json": ('{"windows": {"a": {"days": [\n"Mon",\n"Fri"]}}}', "3: windows.a.days[1]", "Mon or Tue"),
}


@pytest.mark.parametrize("name", MISTAKES)
def test_a_nested_mistake_gets_one_message_with_its_line_path_and_fix(name):
    text, place, fix = MISTAKES[name]
    (message,) = refusal(text).splitlines()
    assert message.startswith(f"config.yaml:{place}: ")
    assert fix in message


def test_many_nested_mistakes_are_refused_quickly():
    started = time.process_time()
    assert "and many more" in refusal("tagging:\n  rules:\n" + "  - tags: {Team: {}}\n" * 1900)
    assert time.process_time() - started < 2
