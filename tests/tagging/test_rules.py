"""`tagging.rules`: the values as a table, and then on EC2."""

import pytest

from cloudctl.config.schema import Config
from cloudctl.controllers.tagging.intent import intent_for
from cloudctl.model.node import Node
from cloudctl.runtime.snapshot import scope_of
from cloudctl.sandbox.daemon_process import wait_for
from cloudctl.tags.templates import Template
from tests.tagging.fleet import ALL_KINDS, config, work_off

ID = "i-0123456789abcdef0"
TIDY = {"from": ["{label:team}", "{label:owner}"], "case": "lower", "default": "shared"}
COST = {"from": "{tag:Team}", "map": {"payments": "4100"}, "default": "9999"}


def one(value):
    return {"rules": [{"tags": {"T": value}}]}


def rules(*each, **settings):
    return {"rules": list(each), **settings}


def asked(tagging, labels, kind="instance", provider_id=f"aws:///us-east-1a/{ID}", **top):
    settings = Config.model_validate({"clusterName": "prod", "tagging": tagging, **top})
    node = Node("n", "1", labels=labels, annotations={"note": "hi"}, provider_id=provider_id)
    return intent_for(ID, [node], scope_of(settings, "us-east-1"), settings.tagging).wanted[kind]


VALUES = {
    "an empty label is passed over": (one(TIDY), {"team": "", "owner": "Search"}, {"T": "search"}),
    "the first that yields": (one(TIDY), {"team": "Payments", "owner": "x"}, {"T": "payments"}),
    "the default": (one(TIDY), {}, {"T": "shared"}),
    "fromLabels still copies an empty value": ({"fromLabels": {"team": "T"}}, {"team": ""}, {"T": ""}),
    "an absent field yields nothing": (one("pool-{label:pool}"), {}, {}),
    "every plain field": (
        one("{cluster} {region} {zone} {node} {instanceId} {annotation:note}"),
        {},
        {"T": f"prod us-east-1 us-east-1a n {ID} hi"},
    ),
    "doubled braces": (one("{{{label:a}}} {{zone}}"), {"a": "x"}, {"T": "{x} {zone}"}),
    "upper": (one({"from": "{label:a}", "case": "upper"}), {"a": "x"}, {"T": "X"}),
    "case comes before map": (
        one({"from": "{label:a}", "case": "lower", "map": {"X": "no", "x": "Yes"}}),
        {"a": "X"},
        {"T": "Yes"},
    ),
    "what map lacks does not go on to the next of from": (
        one({"from": ["{label:a}", "{label:b}"], "map": {"known": "1"}}),
        {"a": "other", "b": "known"},
        {},
    ),
    "the default is a template, and case does not touch it": (
        one({"from": "{label:a}", "case": "lower", "default": "No-{zone}"}),
        {},
        {"T": "No-us-east-1a"},
    ),
    "a default can yield nothing too": (one({"from": "{label:a}", "default": "{label:b}"}), {}, {}),
    "a look-up of a key that a later rule sets": (
        rules({"tags": {"Cost": COST}}, {"tags": {"Team": TIDY}}),
        {"team": "PAYMENTS"},
        {"Team": "payments", "Cost": "4100"},
    ),
    "a look-up of a mapped key": (
        rules({"tags": {"Cost": COST}}, fromLabels={"team": "Team"}),
        {"team": "web"},
        {"Team": "web", "Cost": "9999"},
    ),
    "the last rule that yields wins": (
        rules({"tags": {"T": "first"}}, {"tags": {"T": "second"}}, {"tags": {"T": "{label:no}"}}),
        {},
        {"T": "second"},
    ),
    "a rule wins over tags and mappings": (
        rules({"tags": {"T": "rule"}}, tags={"T": "static"}, fromLabels={"a": "T"}),
        {"a": "label"},
        {"T": "rule"},
    ),
    "they stand where it yields nothing": (
        one("{label:no}") | {"tags": {"T": "static"}},
        {},
        {"T": "static"},
    ),
    "selected": (rules({"nodeSelector": "pool=gpu", "tags": {"T": "gpu"}}), {"pool": "gpu"}, {"T": "gpu"}),
    "not selected": (rules({"nodeSelector": "pool=gpu", "tags": {"T": "gpu"}}), {"pool": "web"}, {}),
    "a value is never a template": (
        rules(
            {
                "tags": {
                    "A": "{label:a}",
                    "B": "{tag:A}",
                    "C": {"from": "{tag:B}", "map": {"{zone}": "{node}"}},
                }
            }
        ),
        {"a": "{zone}"},
        {"A": "{zone}", "B": "{zone}", "C": "{node}"},
    ),
}


@pytest.mark.parametrize(("tagging", "labels", "expected"), VALUES.values(), ids=VALUES)
def test_values(tagging, labels, expected):
    assert asked(tagging, labels).values == expected


def test_each_value_says_which_rule_gave_it_and_from_what():
    wanted = asked(rules({"tags": {"Team": TIDY}}, {"tags": {"Cost": COST}}), {"owner": "Search"}).wanted
    assert wanted["Team"] == ("search", "rules[0]: {label:owner} = 'Search'", False)
    assert wanted["Cost"] == ("9999", "rules[1] default", True)


def test_the_zone_comes_from_the_label_if_the_provider_id_has_none():
    labels = {"topology.kubernetes.io/zone": "us-east-1b"}
    assert asked(one("{zone}"), labels, provider_id=f"aws:///{ID}").values == {"T": "us-east-1b"}


def test_values_that_repeat_each_other_stay_small():
    tags = {"k0": "x" * 200} | {f"k{n}": f"{{tag:k{n - 1}}}" * 50 for n in range(1, 49)}
    assert len(asked(rules({"tags": tags}), {}).values["k48"]) == 257


def test_a_rule_narrows_the_kinds(start, fleet):
    instance = fleet.one()
    start(resources=ALL_KINDS, rules=[{"resources": ["instance"], "tags": {"Name": "{node}"}}])
    assert [fleet.tags(each).get("Name") for each in fleet.parts(instance)] == [instance, None, None]


def test_where_nothing_is_yielded_ours_goes_and_anothers_stays(start, fleet):
    theirs, ours = fleet.one(tags={"Name": "theirs"}), fleet.one(labels={"pool": "web"})
    leader = start(tags={}, rules=[{"tags": {"Name": "{label:pool}"}}])
    assert fleet.tags(ours) == {"Name": "web"}
    fleet.label(ours, pool=None)
    assert leader.audit()
    assert (fleet.tags(theirs), fleet.tags(ours)) == ({"Name": "theirs"}, {})


def test_a_value_that_breaks_ec2s_rules_costs_only_its_key(start, fleet):
    instance = fleet.one(annotations={"long": "x" * 250, "lines": "a\nb"})
    tags = {"Long": "{annotation:long}-{zone}", "Lines": "{annotation:lines}", "Zone": "{zone}"}
    leader = start(tags={}, rules=[{"tags": tags}])
    assert fleet.tags(instance) == {"Zone": "us-east-1a"}
    assert [reason for reason, _ in fleet.events(instance)] == ["TagNotWritten"] * 2
    assert leader.audit()
    assert leader.metric("cloudctl_resources_missing_tags", kind="instance") == 1


def test_the_gauge_counts_what_the_last_audit_found(start, fleet, ec2):
    first, _ = fleet.many(2)
    leader = start(resources=ALL_KINDS)
    ec2.remove_tags(fleet.parts(first)[1], "team")

    def after_an_audit():
        assert leader.audit()
        return [leader.metric("cloudctl_resources_missing_tags", kind=kind) for kind in ALL_KINDS]

    assert (after_an_audit(), after_an_audit()) == ([0, 1, 0], [0, 0, 0])


def test_only_a_change_of_the_value_costs_a_call_and_a_heartbeat_costs_no_rendering(
    start, fleet, cluster, ec2, monkeypatch
):
    instance = fleet.one(labels={"team": "payments"})
    leader = start(rules=[{"tags": {"Team": TIDY}}])
    ec2.clear_calls()
    with monkeypatch.context() as patch:
        patch.setattr("cloudctl.controllers.tagging.controller.wanted_tags", lambda *_: 1 / 0)
        patch.setattr(Template, "render", lambda *_: 1 / 0)
        cluster.set_ready(instance, "False")
        cluster.heartbeat(instance)
        leader.settle()
    fleet.label(instance, team="Payments", other="x")
    leader.settle()
    assert ec2.calls == []
    fleet.label(instance, team="Search")
    leader.settle()
    assert fleet.tags(instance)["Team"] == "search"


def test_until_the_clusters_name_is_found_its_keys_are_left(rig, fleet):
    instance = fleet.one()
    tagging = {
        "tags": {},
        "rules": [{"tags": {"Name": "{cluster}-a", "Copy": "{tag:Name}", "Zone": "{zone}"}}],
    }
    rig(config({"clusterName": "prod"}, **tagging)).settle()
    before = fleet.tags(instance)
    assert before == {"Name": "prod-a", "Copy": "prod-a", "Zone": "us-east-1a"}
    assert rig(config({"clusterNameFromInstance": True}, **tagging)).settle().audit()
    assert fleet.tags(instance) == before
    assert "need the cluster's name" in fleet.events(instance)[0][1]


def test_nodes_with_the_same_values_share_calls_across_the_fleet(rig, ec2):
    leader = rig(config(rules=[{"tags": {"Team": TIDY}}]))
    for number, each in enumerate(ec2.launch(1200)):
        leader.nodes.put(
            Node(each, each, labels={"team": f"t{number % 12}"}, provider_id=ec2.provider_id(each))
        )
    leader.queue_all("tagging")
    work_off(leader)
    assert [len(call.resource_ids) for call in ec2.writes()] == [100] * 12


def test_rules_reload_in_the_running_process(daemon, fleet):
    instance = fleet.one(labels={"team": "Payments"})
    process = daemon(config(tags={}, rules=[{"tags": {"Team": "{label:team}", "Old": "x"}}]))
    wait_for(lambda: fleet.tags(instance), "the first tags")
    process.config_file.write_text(
        "metrics: {bindAddress: '127.0.0.1:0'}\nlifecycle: {enabled: false}\n"
        "tagging:\n  rules:\n  - tags:\n      Team: {from: '{label:team}', case: lower}\n"
    )
    wait_for(lambda: fleet.tags(instance) == {"Team": "payments"}, "the new rule")
    assert process.logs("these keys take effect only after a restart") == []
