"""What is wrong with a rule is said at load, with its line and the likely fix."""

import json
import random

import pytest

from cloudctl.config.reload import ConfigWatcher
from cloudctl.controllers.tagging.intent import wanted_tags
from cloudctl.model.errors import ConfigError
from cloudctl.model.node import Node
from cloudctl.model.provider_id import ProviderId
from cloudctl.runtime.snapshot import scope_of


def rule(*lines, section="tagging", after=""):
    return f"{section}:\n  rules:\n  - tags:\n" + "".join(f"      {line}\n" for line in lines) + after


REFUSED = {
    "a misspelt field": (
        rule('T: "{lable:team}"'),
        4,
        "rules[0].tags.T: {lable:team} is not a field here. Did you mean {label:team}?",
    ),
    "a field of volumes": (rule('T: "{storageClass}"'), 4, "The fields are {cluster}, {region}"),
    "a field of Nodes": (rule('T: "{instanceId}"', section="volumeTagging"), 4, "is not a field here"),
    "in a list": (
        rule("T:", "  from:", '  - "{zone}"', '  - "{zome}"'),
        7,
        "T.from[1]: {zome} is not a field here. Did you mean {zone}?",
    ),
    "in a default": (
        rule("T:", '  from: "{zone}"', '  default: "{label}"'),
        6,
        "needs a key. Write {label:KEY}",
    ),
    "a key on a plain field": (rule('T: "{zone:a}"'), 4, "takes no key. Write {zone}"),
    "a space in a label": (rule('T: "{label: team}"'), 4, "in {label: team},"),
    "Python's own syntax": (rule('T: "{node.__class__}"'), 4, "is not a field"),
    "a lone brace": (rule('T: "a{b"'), 4, "has a { with no partner"),
    "unquoted": (rule("T: {zone}"), 4, "Quote a value that starts with it"),
    "unquoted, with a key": (rule("T: {label:team}"), 4, "or quote a template"),
    "unquoted, with more": (rule("T: {cluster}-{zone}"), 4, "Quote a value that starts with it"),
    "unquoted, in a list": (rule("T: {from: [{zone}]}"), 4, "Quote a value that starts with it"),
    "a loop": (rule('A: "{tag:B}"', 'B: "{tag:A}"'), None, "this loops: "),
    "a key from itself": (rule('A: "{tag:A}"'), 4, "A comes from A"),
    "a loop through toLabels": (rule('A: "{label:a}-x"', after="  toLabels: {A: a}\n"), 4, "A comes from A"),
    "a loop through a selector": (
        rule("A: x", after="    nodeSelector: '!a'\n  toLabels: {A: a}\n"),
        5,
        "this loops",
    ),
    "a key that is not wanted": (rule("Team: x", 'A: "{tag:team}"'), 5, "Did you mean Team?"),
    "a reserved key": (rule("aws:x: y"), 4, "is reserved"),
    "the EBS driver's key": (
        rule("ebs.csi.aws.com/cluster: y", section="volumeTagging"),
        4,
        "IAM policy trusts it",
    ),
    "its name key, in another case": (rule("csivolumename: y"), 4, "IAM policy trusts it"),
    "its claim key": (rule("kubernetes.io/created-for/pvc/name: y"), 4, "IAM policy trusts it"),
    "no from": (rule("T: {default: x}"), 4, "T.from: this key is required"),
    "an empty from": (rule("T: {from: []}"), 4, "the list is empty"),
    "a misspelt option": (rule("T: {from: x, defualt: y}"), 4, "Did you mean default?"),
    "another case": (rule("T: {from: x, case: title}"), 4, "Write lower or upper"),
    "a list for a value": (rule("T: [a, b]"), 4, "not a list"),
    "a bad selector": (rule("T: x", after="    nodeSelector: a b\n"), 5, "is not a requirement"),
    "a long template": (rule(f'T: "{"{zone}" * 200}"'), 4, "at most 1,024 characters"),
    "too many keys": (rule(*(f"k{n}: x" for n in range(50))), None, "Remove 1"),
    "no dash": ("tagging:\n  rules:\n    tags: {T: x}\n", 2, "Start each item with a dash"),
}


@pytest.mark.parametrize(("text", "line", "expected"), REFUSED.values(), ids=REFUSED)
def test_refused(refusal, text, line, expected):
    (message,) = refusal(text).splitlines()
    assert message.startswith(f"config.yaml:{line}:" if line else "config.yaml:")
    assert expected in message


def test_values_stay_as_typed(load):
    (loaded,) = load(rule("A: 0042", "B: {from: no, map: {1.10: 0100}, default: 1e3}")).tagging.rules
    assert (loaded.tags["A"], loaded.tags["B"].map, loaded.tags["B"].default) == (
        "0042",
        {"1.10": "0100"},
        "1e3",
    )


DOUBTED = {
    "a kind that is not tagged": (
        rule("T: x", after="    resources: [volume]\n"),
        "not in tagging.resources",
    ),
    "an entry that case rules out": (
        rule("T: {from: x, case: lower, map: {Web: a}}"),
        "never matches. Write web",
    ),
    "no cluster name": (
        rule('T: "{cluster}"', section="volumeTagging", after="  enabled: true\n"),
        "Set clusterName",
    ),
    "volume rules that were never switched on": (rule("T: x", section="volumeTagging"), "Add enabled: true"),
}


@pytest.mark.parametrize(("text", "expected"), DOUBTED.values(), ids=DOUBTED)
def test_loaded_with_a_warning(load, text, expected):
    (doubt,) = load(text).doubts()
    assert expected in str(doubt)


def test_volume_rules_that_are_switched_off_on_purpose_get_no_warning(load):
    assert list(load(rule("T: x", section="volumeTagging", after="  enabled: false\n")).doubts()) == []


@pytest.mark.parametrize(
    ("started", "edited", "runs"), [(True, False, False), (False, True, False), (True, True, True)]
)
def test_a_reload_switches_volume_tagging_off_but_not_on(make_source, started, edited, runs):
    source = make_source(json.dumps({"volumeTagging": {"enabled": started}}))
    watcher = ConfigWatcher(source, source.load(), source.read())
    source.path.write_text(
        json.dumps({"volumeTagging": {"enabled": edited, "rules": [{"tags": {"a": "b"}}]}})
    )
    reload = watcher.poll() or watcher.poll()
    assert (reload.config.volume_tagging.enabled, reload.config.volume_tagging.wanted_keys) == (runs, {"a"})
    assert reload.needs_restart == (("volumeTagging.enabled",) if edited != runs else ())


GOOD = [
    "{label:a}",
    "{annotation:b}",
    "{zone}",
    "{tag:A}",
    "{tag:B}",
    "{{",
    "}}",
    "x",
    "-",
    "%s",
    "$a",
    "\\1",
]
BAD = ["{", "}", "{}", "{0}", "{label:a!r}", "{label}", "{zone:>9}", "{tag:}", "\n", "\ud800", "{tag:Z}"]
HOSTILE = ["{node}", "{label:secret}", "{{node}}", "{", "}", "{0}", "%(node)s", "${node}", "\\g<0>"]


def any_rule(pick):
    def template():
        return "".join(pick.choices(GOOD + BAD, [12] * len(GOOD) + [1] * len(BAD), k=pick.randint(0, 3)))

    def value():
        options = {
            "from": pick.choice([template(), [template(), template()]]),
            "case": pick.choice(["lower", None]),
            "map": pick.choice([None, None, {pick.choice(HOSTILE): pick.choice(HOSTILE)}]),
            "default": pick.choice([None, template()]),
        }
        junk = pick.choice(
            [[], [[]], {}, {"from": {}}, {"from": [None]}, {"from": "x", "map": []}, None, 1.5]
        )
        return pick.choices([template(), options, junk], [10, 10, 1])[0]

    return {"tags": {key: value() for key in pick.sample("ABC", pick.randint(1, 2))}}


@pytest.mark.parametrize("seed", range(4))
def test_any_rule_gives_a_config_or_a_clear_error_and_no_value_is_read_as_a_template(make_source, seed):
    pick, source, loaded, rendered = random.Random(seed), make_source("{}"), 0, 0
    for _ in range(400):
        text = json.dumps(
            {"tagging": {"rules": [any_rule(pick) for _ in range(pick.randint(1, 2))]}}, indent=1
        )
        config, messages = None, []
        try:
            config = source.parse(text.encode())
        except ConfigError as error:
            messages = str(error).splitlines()
        assert all(each.startswith("config.yaml:") and "tagging.rules[" in each for each in messages), text
        assert not any("Input should" in each for each in messages), messages
        if config:
            loaded += 1
            hostile = pick.choice(HOSTILE)

            def values(given, config=config):
                node = Node("leaked", "1", labels={"a": given, "secret": "leaked"}, annotations={"b": given})
                scope = scope_of(config, "us-east-1")
                wanted = wanted_tags(node, ProviderId("i-1", "z"), "instance", scope, config.tagging)
                return {key: tag.value for key, tag in wanted.wanted.items()}

            got = values(hostile)
            assert not any("leaked" in each for each in got.values())
            if '"map": {' not in text:  # a look-up depends on the value, as it should
                assert got == {key: each.replace("@", hostile) for key, each in values("@").items()}
                rendered += any(hostile in each for each in got.values())
    assert loaded > 40
    assert rendered > 10
