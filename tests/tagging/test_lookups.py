"""Look-ups in tables and maps: their values, and what is said of one that fails."""

import difflib

import pytest

from cloudctl.config.schema import Config
from cloudctl.controllers.tagging.intent import tags_without_node
from cloudctl.runtime.snapshot import scope_of
from cloudctl.tags.tables import KnownValues
from tests.tagging.fleet import TEAMS, billing, config, cost_center
from tests.tagging.test_rules import asked

LOOKUP = {"table": "teams", "column": "Cost centre"}
TEAM = {"from": "{label:team}", "default": "shared"}
OF_TEAM = {"from": "{tag:Team}", "lookup": LOOKUP}


def computed(labels, *rules, **tagging):
    return asked({"rules": [{"tags": each} for each in rules], **tagging}, labels, tables={"teams": TEAMS})


VALUES = {
    "a row": ("payments", "Cost centre", "0041"),
    "the value in another case": ("PAYMENTS", "Cost centre", "0041"),
    "the value with outer spaces": (" payments ", "Cost centre", "0041"),
    "the key in another case": ("search", "Cost centre", "0042"),
    "the column in another case": ("payments", "cost CENTRE", "0041"),
    "a cell is never a template": ("payments", "Owner", "{zone}"),
    "no row": ("paymnets", "Cost centre", "9999"),
    "no cell": ("search", "Owner", "9999"),
}


@pytest.mark.parametrize(("team", "column", "expected"), VALUES.values(), ids=VALUES)
def test_values(team, column, expected):
    value = cost_center(lookup={**LOOKUP, "column": column})
    assert computed({"team": team}, {"C": value}).values == {"C": expected}


TYPO = "'paymnets' is not in table 'teams'; the nearest is 'payments'"
MAP = {"from": "{label:team}", "map": {"payments": "1"}}
MAP_TYPO = "'paymnets' is not in the map of rules[0]; the nearest is 'payments'"
# The label, the rules, the keys that have a default, and what is unknown.
STATES = {
    "a real value": ("payments", [{"Team": TEAM, "C": OF_TEAM}], set(), {}),
    "a look-up from a defaulted tag": ("", [{"Team": TEAM, "C": OF_TEAM}], {"Team", "C"}, {}),
    "a template of a defaulted tag": ("", [{"Team": TEAM, "N": "x-{tag:Team}"}], {"Team", "N"}, {}),
    "no label is no mistake": ("", [{"C": cost_center()}], {"C"}, {}),
    "a typo": ("paymnets", [{"C": cost_center()}], {"C"}, {"C": TYPO}),
    "a typo, and no default": ("paymnets", [{"C": cost_center(default=None)}], set(), {"C": TYPO}),
    "a typo in a map": ("paymnets", [{"C": MAP}], set(), {"C": MAP_TYPO}),
    "nothing is near": ("zzz", [{"C": cost_center()}], {"C"}, {"C": "'zzz' is not in table 'teams'"}),
    "an empty cell": (
        "search",
        [{"C": cost_center(lookup={**LOOKUP, "column": "Owner"})}],
        {"C"},
        {"C": "table 'teams' has no 'Owner' for 'search'"},
    ),
    "what follows from a typo": (
        "paymnets",
        [{"Team": {**MAP, "default": "shared"}, "C": OF_TEAM}],
        {"Team", "C"},
        {"Team": MAP_TYPO, "C": MAP_TYPO},
    ),
    "one default leads to another": (
        "",
        [{"Team": {**TEAM, "default": "none"}, "C": {**OF_TEAM, "default": "9999"}}],
        {"Team", "C"},
        {},
    ),
    "a default that leads nowhere": (
        "",
        [{"Team": {**TEAM, "default": "none"}, "C": OF_TEAM}],
        {"Team"},
        {"C": "'none' is not in table 'teams'"},
    ),
    "a map of exceptions": ("web", [{"C": "{label:team}"}, {"C": MAP}], set(), {}),
}


@pytest.mark.parametrize(("team", "rules", "defaults", "unknown"), STATES.values(), ids=STATES)
def test_defaults_and_unknown_values(team, rules, defaults, unknown):
    result = computed({"team": team}, *rules)
    assert {key for key, tag in result.wanted.items() if tag.is_default} == defaults
    assert result.yielding == defaults
    assert {key: str(each) for key, each in result.unknown.items()} == unknown


@pytest.mark.parametrize("typo", ["paymnets", "apyments", "Payment", "payments-"])
def test_the_nearest_of_5000_takes_a_few_comparisons(typo, monkeypatch):
    compared, search = [], difflib.get_close_matches
    monkeypatch.setattr(
        difflib,
        "get_close_matches",
        lambda word, keys, **how: compared.extend(keys) or search(word, keys, **how),
    )
    assert KnownValues([*(f"team-{n}" for n in range(5000)), "payments"]).nearest(typo) == "payments"
    assert len(compared) <= 16


def test_the_values_that_need_no_owner():
    tags = {"Team": TEAM, "C": OF_TEAM, "Where": "{cluster}/{zone}", "App": "{label:app}"}
    settings = Config.model_validate(
        {
            "clusterName": "prod",
            "tables": {"teams": TEAMS},
            "tagging": {
                "tags": {"Env": "prod"},
                "rules": [{"tags": tags}, {"nodeSelector": "!gpu", "tags": {"Cpu": "yes"}}],
            },
            "volumeTagging": {"rules": [{"tags": tags}, {"claimSelector": "!a", "tags": {"A": "no"}}]},
        }
    )
    scope, expected = scope_of(settings, "us-east-1"), {"Team": "shared", "C": "0001", "Where": "prod/z"}
    of_instance = tags_without_node("instance", "z", scope, settings.tagging).wanted
    of_volume = settings.volume_tagging.without_claim("z", scope).wanted
    assert {key: tag.value for key, tag in of_instance.items()} == {**expected, "Env": "prod"}
    assert {key: tag.value for key, tag in of_volume.items()} == expected


def test_a_typo_leaves_the_right_cost_centre_and_names_the_nearest_value(rig, fleet, ec2):
    instance = fleet.one(labels={"team": "paymnets"}, tags={"CostCenter": "0041"})
    leader = rig(billing()).settle()
    assert leader.audit()
    assert ec2.tags(instance) == {"CostCenter": "0041"}
    assert fleet.events(instance) == [
        ("TagValueUnknown", f"{TYPO}, so tags ['CostCenter'] get at most a default")
    ]


def test_a_typo_is_reported_though_the_default_was_there_already(rig, fleet):
    instance = fleet.one()
    leader = rig(billing()).settle()
    fleet.label(instance, team="paymnets")
    leader.settle()
    assert [reason for reason, _ in fleet.events(instance)] == ["TagValueUnknown"]


def test_an_edit_of_the_table_alone_retags(rig, fleet):
    instance = fleet.one(labels={"team": "payments"})
    leader = rig(billing()).settle()
    leader.reload({**billing(), "tables": {"teams": {"payments": {"Cost centre": "0050"}}}})
    leader.settle()
    assert fleet.tags(instance) == {"CostCenter": "0050"}


def test_an_edit_of_a_table_that_no_rule_reads_makes_no_call(rig, fleet, ec2):
    fleet.one()
    leader = rig(config()).settle()
    ec2.clear_calls()
    leader.reload(config({"tables": {"teams": TEAMS}}))
    leader.settle()
    assert ec2.count() == 0
