"""`load_values` against what the real Helm renders from the same files."""

import json
import re
from pathlib import Path

import pytest
import yaml

from cloudctl.config.helm_values import CHART_VALUES, load_values
from cloudctl.config.source import ConfigSource
from cloudctl.model.errors import ConfigError
from tests.chart.helm import CHART, HelmError, Manifests

BASE = """
image: {repository: example.com/cloudctl}
config:
  clusterName: prod
  lifecycle: {maxMissingDeletions: 3}
  tagging:
    tags: {team: web, costCenter: "0042"}
    fromLabels: {a: A, b: B}
    resources: [instance, volume]
    rules:
      - tags: {Name: "{cluster}-{zone}"}
"""


def tagging(text):
    return f"config: {{tagging: {{{text}}}}}"


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(*texts):
        paths = [Path(f"{number}.yaml") for number in range(1, len(texts) + 1)]
        for path, text in zip(paths, texts, strict=True):
            path.write_text(text, encoding="utf-8")
        return paths

    return write


@pytest.fixture
def rendered(renderer):
    def config(paths):
        text = renderer.run("template", "cloudctl", CHART, *(f"--values={path}" for path in paths))
        manifests = Manifests(filter(None, yaml.safe_load_all(text)))
        return ConfigSource(None).parse(manifests.config_text.encode())

    return config


def test_what_an_installed_wheel_assumes_of_the_chart_is_true():
    assert yaml.safe_load((CHART / "values.yaml").read_text())["config"] == {}
    listed = set(json.loads((CHART / "values.schema.json").read_text())["properties"])
    assert listed == CHART_VALUES, "update CHART_VALUES"


@pytest.mark.parametrize(
    "texts",
    [
        [""],
        [BASE, "# nothing"],
        [BASE, "replicas: 3"],
        [BASE, tagging("tags: {team: data, new: z}, resources: [volume]")],
        [BASE, tagging("tags: {}, rules: []")],
        [BASE, tagging("tags: null"), tagging("tags: {only: this}")],
        [BASE, "config: {lifecycle: {maxMissingDeletions: ~}, clusterName: }"],
        [BASE, "config:"],
        [tagging("tags: {a: 0042}"), tagging("tags: {a: '0042'}")],
        [tagging("tags: {a: 2026-01-01, b: '1:30', c: yEs, d: 1e999, e: _1, f: !!str 5, g: '', h: 'null'}")],
        [tagging("tags: {4100: a, true: b, 1.5: c, '0042': d, 2026-01-01: e}")],
        ["config: {tagging: {enabled: n, removeAll: On}, aws: {tagWriteBurst: 010, tagWritesPerSecond: .5}}"],
        ["config: {aws: {tagWriteBurst: 1_000_000}, lifecycle: {maxMissingDeletions: 0x10}}"],
        ["podLabels: &a {a: m, b: m}\n" + tagging("tags: {a: own, <<: *a, b: own}")],
        ["podLabels: &a {a: one}\nannotations: &b {a: two, b: two}\n" + tagging("tags: {<<: [*a, *b]}")],
        [BASE, json.dumps({"config": {"tagging": {"enabled": False, "tags": {"team": None, "é": "no"}}}})],
        [(CHART / "values-eks.yaml").read_text(), BASE],
        [(CHART / "values-standalone.yaml").read_text(), BASE],
    ],
    ids=lambda texts: texts[-1][-40:],
)
def test_it_loads_what_helm_renders(write, rendered, texts):
    paths = write(*texts)
    assert load_values(paths) == rendered(paths)


def test_null_drops_a_tag_a_mapping_and_a_rules_key(write, rendered):
    rule = "{tags: {Gone: null, T: {from: '{zone}', case: null, map: {a: b, c: null}}}}"
    paths = write(BASE, tagging(f"tags: {{team: null}}, fromLabels: {{a: }}, rules: [{rule}]"))
    config = rendered(paths)
    assert load_values(paths) == config
    assert (config.tagging.tags, config.tagging.from_labels) == ({"costCenter": "0042"}, {"b": "B"})
    assert {key: value.map for key, value in config.tagging.rules[0].tags.items()} == {"T": {"a": "b"}}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (tagging("tags: {a: 0042}"), "tagging.tags.a: Helm reads 0042 as a number, which the chart refuses"),
        (tagging("tags: {a: 1.10}"), 'Write "1.10"'),
        (tagging("tags: {a: 0089}"), 'Write "0089"'),
        (tagging("tags: {a: .inf}"), 'Write ".inf"'),
        (tagging("tags: {a: y}"), "Helm reads y as a boolean"),
        (tagging("rules: [{tags: {A: {from: x, map: {x: 41}}}}]"), "rules[0].tags.A.map.x: Helm reads 41"),
        (tagging("rules: [{tags: {A: {zone}}}]"), "Quote a value that starts with it"),
        (tagging("enabled: 'true'"), "Write true or false, with no quotes"),
        (tagging("enabled: 1"), "Write true or false"),
        (tagging("auditPeriod: 600"), "Write 600s for seconds"),
        (tagging("adoptFrom: [null]"), "tagging.adoptFrom[0]: Helm reads this item as null"),
        (tagging("resources: volume"), "Write [volume]"),
        (tagging("tags: 5"), "expected keys and values"),
        (tagging("tags: [a]"), "expected keys and values"),
        (tagging("tags: {null: a}"), "Helm reads this key as null"),
        ("config: {aws: {accountId: 123456789012}}", 'Write "123456789012"'),
        ("config: {aws: {tagWriteBurst: '5'}}", "Write a number, with no quotes"),
        ("config: {taging: null}", "taging: unknown key. Did you mean tagging?"),
        ("config: {retirement: {enabled: true}, clusterName: null}", "Set clusterName"),
        ("config: prod", "config must hold keys and values"),
        ("confg: {}", "confg: the chart has no such value. Did you mean config?"),
        ("tagging: {}", "It belongs under config, or give this file with --config"),
        ("nodes: {config: {}}", "A parent chart's values need the key cloudctl"),
        ("[a]", "a values file must hold keys and values"),
    ],
)
def test_what_the_chart_refuses_is_refused_with_its_place(write, rendered, text, message):
    paths = write(BASE, f"\n{text}")
    with pytest.raises(HelmError):
        rendered(paths)
    with pytest.raises(ConfigError, match=rf"(?m)^2\.yaml:2: .*{re.escape(message)}"):
        load_values(paths)


@pytest.mark.parametrize(("key", "becomes"), [("0042", "34"), ("1.10", "1.1"), ("no", "false")])
def test_a_key_that_helm_would_change_unnoticed_is_refused(write, rendered, key, becomes):
    paths = write(tagging(f"tags: {{{key}: a}}"))
    assert rendered(paths).tagging.tags == {becomes: "a"}
    with pytest.raises(ConfigError, match=f'Helm reads this key as {becomes}. Write "{key}"'):
        load_values(paths)


@pytest.mark.parametrize(
    "texts",
    [
        [tagging("tags: {0042: a}"), tagging("tags: {'0042': b}")],
        [tagging("tags: {<<: {0042: a}, '0042': b}")],
    ],
    ids=["in a later file", "below a merge"],
)
def test_a_quoted_key_does_not_hide_one_that_helm_would_change(write, rendered, texts):
    paths = write(*texts)
    assert rendered(paths).tagging.tags == {"34": "a", "0042": "b"}
    with pytest.raises(ConfigError, match="Helm reads this key as 34"):
        load_values(paths)


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (["config: {}\nconfig: {}"], "1.yaml:2: config: this key is already set on line 1"),
        (["config: {}\n---\nconfig: {}"], "1.yaml:3: a second document"),
        (["cloudctl: {tagging: {}}"], "1.yaml:1: tagging: the chart has no such value. It belongs under cl"),
        ([BASE, "cloudctl: {}"], "1.yaml:3: config: these values are a parent chart's"),
        ([BASE.replace("volume]", "disk]"), tagging("enabled: true")], "1.yaml:9: tagging.resources[1]: "),
    ],
)
def test_other_mistakes_name_the_file_that_has_them(write, texts, message):
    with pytest.raises(ConfigError, match=f"^{re.escape(message)}"):
        load_values(write(*texts))
