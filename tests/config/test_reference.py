import json
import re
from functools import cache
from pathlib import Path

import pytest

from cloudctl.config.json_schema import json_schema
from cloudctl.config.keys import root_key
from cloudctl.config.schema import Config
from cloudctl.config.upstream.known_flags import CARRIED_OVER
from release import key_tables

DOCS = Path(__file__).parents[2] / "docs"


whole_schema = cache(json_schema)


def at(*path):
    schema = whole_schema()
    for name in path:
        schema = schema["properties"][name]
    return schema


def allows(schema, text):
    refused = "not" in schema and re.search(schema["not"]["pattern"], text)
    return bool(re.search(schema.get("pattern", ""), text)) and not refused


def test_the_key_tables_are_fresh():
    text = (DOCS / "reference/configuration.md").read_text(encoding="utf-8")
    assert key_tables.with_fresh_tables(text) == text, "run make generated"


def test_only_the_marked_part_is_rewritten(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(f"before\n{key_tables.BEGIN}\nstale\n{key_tables.END}\nafter\n")
    key_tables.main([str(page)])
    assert (
        page.read_text()
        == f"before\n{key_tables.BEGIN}\n\n{key_tables.key_tables()}\n\n{key_tables.END}\nafter\n"
    )
    page.write_text("no markers")
    with pytest.raises(SystemExit, match="needs the line"):
        key_tables.main([str(page)])


def test_the_documented_example_loads(load):
    example = re.search(r"```yaml\n(.*?)```", (DOCS / "reference/configuration.md").read_text(), re.DOTALL)[1]
    assert load(example).tagging.tags == {"costCenter": "0042"}


def test_the_migration_guide_has_every_flag_that_works():
    guide = (DOCS / "reference/upstream.md").read_text()
    assert [flag for flag in CARRIED_OVER if f"| `--{flag}`" not in guide] == []


def test_every_key_is_described_and_may_be_null():
    assert at()["additionalProperties"] is False
    for key in root_key().descendants():
        schema = at(*key.path)
        assert schema["description"]
        assert "null" in schema["type"]
        assert key.shape != "section" or schema["additionalProperties"] is False


def test_the_schemas_defaults_load_as_the_defaults(load):
    def defaults(schema):
        if "properties" not in schema:
            return schema["default"]
        return {name: defaults(each) for name, each in schema["properties"].items()}

    assert load(json.dumps(defaults(at()))) == Config()


def test_needs_no_references_or_lookaround():
    assert not re.search(r"\$ref|\$defs|x-type|\(\?[^:]|[*+]\+", json.dumps(at()))


def test_what_helm_would_turn_into_a_number_must_be_a_string():
    assert at("tagging", "tags")["additionalProperties"]["type"] == ["string", "null"]
    assert at("aws", "accountId")["type"] == ["string", "null"]


def test_patterns_agree_with_the_loader():
    for schema, good, bad in [
        (at("tagging", "auditPeriod"), ["1h30m", "0.5s", "1d"], ["30", "0s", "1w"]),
        (at("lifecycle", "confirmPeriod"), ["0s"], ["-1s"]),
        (at("retirement", "notReadyAfter"), ["20m"], ["soon"]),
        (at("lifecycle", "maxMissingDeletions"), ["3", "100%"], ["101%", "many"]),
        (at("name"), ["a-1"], ["A", "cloud-controller-manager"]),
        (at("tagging", "tags")["propertyNames"], ["KubernetesClusterRole"], ["Aws:x", "KubernetesCluster"]),
        (at("tagging", "fromLabels")["additionalProperties"], ["karpenterXsh/a"], ["karpenter.sh/a"]),
    ]:
        assert [text for text in good + bad if allows(schema, text)] == good
