"""`cloudctl schema`. Helm has a JSON Schema validator, so an empty chart stands in for an editor."""

import json
import re

import pytest
import yaml

from cloudctl.config.keys import root_key
from cloudctl.config.source import ConfigSource
from cloudctl.model.errors import ConfigError
from tests.chart.helm import ROOT, HelmError
from tests.compatibility.facts import RELEASED, cloudctl


@pytest.fixture(scope="module")
def complaints(renderer, tmp_path_factory):
    chart = tmp_path_factory.mktemp("editor")
    (chart / "Chart.yaml").write_text("{apiVersion: v2, name: editor, version: 1.0.0}")
    printed = cloudctl("schema").stdout
    assert json.loads(printed)["properties"].keys() == root_key().children.keys()
    (chart / "values.schema.json").write_text(printed)

    def complaints(text):
        try:
            renderer.run("template", chart, values=text)
        except HelmError as error:
            return str(error)
        return ""

    return complaints


def test_the_docs_examples_are_valid(complaints):
    pages = [ROOT / "README.md", *(ROOT / "docs").rglob("*.md")]
    blocks = [each for page in pages for each in re.findall(r"```yaml\n(.*?)```", page.read_text(), re.S)]
    ours = root_key().children.keys()
    examples = [each for each in blocks if set(next(yaml.safe_load_all(each))) <= ours]
    assert len(examples) >= 5
    assert {each: found for each in examples if (found := complaints(each))} == {}


@pytest.mark.parametrize(
    "text",
    [
        (RELEASED / "config.yaml").read_text(),
        "tagging: {tags: {costCenter: 0042, version: 1.10, public: no, empty: }}",
        "tagging: {rules: [{tags: {A: 1, B: {from: '{zone}', map: {a: 4100}, default: 9999}}}]}",
        "{clusterName: 42, aws: {accountId: 123456789012, tagWriteBurst: '5'}}",
        "{lifecycle: {enabled: 'yes', confirmPeriod: 0, maxMissingDeletions: 20%}, tagging: }",
    ],
    ids=range(5),
)
def test_what_cloudctl_loads_is_valid(complaints, text):
    assert ConfigSource(None).parse(text.encode()) != ConfigSource(None).load()
    assert complaints(text) == ""


@pytest.mark.parametrize(
    ("text", "place"),
    [
        ("taging: {}", "taging"),
        ("tagging: {auditPeriod: 600}", "auditPeriod"),
        ("tagging: {auditPeriod: 0}", "auditPeriod"),
        ("lifecycle: {confirmPeriod: 30}", "confirmPeriod"),
        ("tagging: {enabled: maybe}", "enabled"),
        ("tagging: {resources: [disk]}", "resources"),
        ("tagging: {tags: {'aws:x': a}}", "aws:x"),
        ("aws: {tagWriteBurst: many}", "tagWriteBurst"),
    ],
)
def test_a_mistake_is_marked(complaints, text, place):
    assert place in complaints(text)
    with pytest.raises(ConfigError):
        ConfigSource(None).parse(text.encode())
