import codecs
import json
import time
from pathlib import Path

import pytest

from cloudctl.config.schema import Config
from cloudctl.config.source import ConfigSource
from cloudctl.model.errors import ConfigError

CLEAN = "clusterName: prod\ntagging:\n  tags:\n    team: Zürich 🚀\n  resources: [instance, volume]\n"
DATA = {
    "clusterName": "prod",
    "tagging": {"tags": {"team": "Zürich 🚀"}, "resources": ["instance", "volume"]},
}
SAME_AS_CLEAN = {
    "clean": CLEAN,
    "bom": codecs.BOM_UTF8 + CLEAN.encode(),
    "utf-16-le": codecs.BOM_UTF16_LE + CLEAN.encode("utf-16-le"),
    "utf-16-be": codecs.BOM_UTF16_BE + CLEAN.encode("utf-16-be"),
    "utf-16-le with no bom": CLEAN.encode("utf-16-le"),
    "utf-32-le": codecs.BOM_UTF32_LE + CLEAN.encode("utf-32-le"),
    "utf-32-be": codecs.BOM_UTF32_BE + CLEAN.encode("utf-32-be"),
    "two boms": codecs.BOM_UTF8 * 2 + json.dumps(DATA).encode(),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "comments": "# ours\n" + CLEAN.replace("\n", "  # why\n"),
    "trailing tabs": CLEAN.replace("\n", "\t\n"),
    "document marks": f"---\n{CLEAN}...\n",
    "empty documents": f"---\n# Source: chart\n---\n{CLEAN}---\n",
    "empty sections": f"{CLEAN}  fromLabels:\nlifecycle:\naws: {{}}\nlog: null\n",
    "json": json.dumps(DATA),
    "compact json": json.dumps(DATA, separators=(",", ":"), ensure_ascii=False),
    "json with tabs": json.dumps(DATA, indent="\t"),
    "json between tabs": f"\t{json.dumps(DATA)}\n\t",
    "json with a line break before each colon": json.dumps(DATA, separators=(",", "\n:")),
    "json with a trailing comma": json.dumps(DATA, ensure_ascii=False)[:-1] + ",}",
    "json with a comment": json.dumps(DATA, ensure_ascii=False) + "\n# ours",
}


@pytest.mark.parametrize("form", SAME_AS_CLEAN)
def test_same_as_the_clean_file(load, form):
    assert load(SAME_AS_CLEAN[form]) == Config.model_validate(DATA)


@pytest.mark.parametrize("text", ["", "\n", "# nothing yet\n", "---\n", "{}", "null\n", codecs.BOM_UTF8])
def test_an_empty_file_gives_the_defaults(load, text):
    assert load(text) == Config()


def test_text_stays_as_typed(load):
    tags = {
        "costCenter": "0042",
        "version": "1.10",
        "public": "no",
        "since": "2026-01-01",
        "empty": "",
        "shift": "12:30",
        "owner": "null",
        "007": "1e3",
        "on": "=",
    }
    lines = "".join(f"    {key}: {value}\n" for key, value in tags.items())
    config = load(f"aws:\n  accountId: 012345678901\ntagging:\n  tags:\n{lines}")
    assert config.tagging.tags == tags
    assert config.aws.account_id == "012345678901"


def test_json_text_stays_as_typed(load):
    config = load(r'{"tagging": {"tags": {"a": 1.10, "b": true, "c": null, "d": "\"]\/\\", "<<": ""}}}')
    assert config.tagging.tags == {"a": "1.10", "b": "true", "c": "", "d": '"]/\\', "<<": ""}


def test_json_strings_are_not_read_by_yamls_rules(load):
    tags = {"a": "x \u2028 y", "b": "\x85", "c": "null", "d:e": None}
    config = load(json.dumps({"tagging": {"tags": tags}}, ensure_ascii=False))
    assert config.tagging.tags == tags | {"d:e": ""}


def test_a_flag_does_not_hide_a_section_of_the_wrong_shape(refusal):
    message = refusal("tagging: true\n", flags=["--controllers=tagging", "--tags=a=b"])
    assert message.startswith("config.yaml:1: tagging: expected keys and values")


def test_null_leaves_upstreams_default_in_force(load):
    assert not load("tagging:\n  enabled: null\n", flags=["--v=2"]).tagging.enabled


def test_what_helm_writes(load):
    config = load(
        "aws:\n  tagWriteBurst: 1e+06\n  tagWritesPerSecond: 5\n"
        "lifecycle:\n  maxMissingDeletions: 1e+06\nretirement:\n  notReadyAfter: null\n"
    )
    assert config.aws.tag_write_burst == config.lifecycle.max_missing_deletions == 1_000_000
    assert config.retirement.not_ready_after is None


def test_anchors_and_merge_keys(load):
    config = load(
        "lifecycle: {monitorPeriod: &often 7s}\n"
        "tagging:\n  auditPeriod: *often\n  fromLabels: &base {a: A, b: B}\n"
        "  tags:\n    b: own\n    <<: [*base, {a: later, c: C}]\n"
    )
    assert config.tagging.audit_period == 7
    assert config.tagging.tags == {"a": "A", "b": "own", "c": "C"}


@pytest.mark.parametrize(
    ("text", "start", "fix"),
    [
        ("\ntagging:\n  enabeld: true\n", "3: tagging.enabeld: ", "Did you mean enabled?"),
        ("cluster_name: a\n", "1: cluster_name: ", "Did you mean clusterName?"),
        ("tagging:\ntags:\n  a: b\n", "2: tags: ", "belongs under tagging"),
        ("log:\n  clusterName: a\n", "2: log.clusterName: ", "top level"),
        ("log.level: debug\n", "1: log.level: ", "indented under log"),
        ("log:\n  colour:\n", "2: log.colour: ", "level, format"),
        ("config:\n  name: a\n", "1: config: ", "Helm values"),
        ("name: a\nlog:\nname: b\n", "3: name: ", "already set on line 1"),
        ("tagging:\n  tags:\n    a: 1\n    'a': 2\n", "4: tagging.tags.a: ", "line 3"),
        ('{\n\t"name": "a",\n\t"name": "b"\n}', "3: name: ", "line 2"),
        ("tagging:\n\tenabled: true\n", "2: enabled: ", "Use spaces"),
        ("tagging:\n  enabled: true\n\tremoveAll: true\n", "3: removeAll: ", "Use spaces"),
        ("lifecycle:\n  monitorPeriod: 30\n", "2: lifecycle.monitorPeriod: ", "Write 30s"),
        (
            "leaderElection:\n  renewDeadline: 20s\n",
            "2: leaderElection.renewDeadline: ",
            "leaseDuration (15s)",
        ),
        ("leaderElection:\n  enabled: true\n  leaseDuration: 5s\n", "3: leaderElection.", "Lower renew"),
        ("tagging:\n  resources: volume\n", "2: tagging.resources: ", "Write [volume]"),
        ("tagging:\n  tags:\n  - a=b\n", "2: tagging.tags: ", "key: value"),
        ("tagging:\n  tags:\n    a:\n      b: c\n", "3: tagging.tags.a: ", "single value"),
        ("tagging:\n  tags: {team:web}\n", "2: team:web: ", "space after the colon"),
        ("tagging: true\n", "1: tagging: ", "key: value"),
        ("- name: a\n", "1: ", "not a list"),
        ("nodeSelector: !spot\n", "1: ", "Quote the value"),
        ("nodeSelector: ! spot\n", "1: ", "Quote the value"),
        ("name: a\n---\nname: b\n", "3: ", "second document"),
        ("name: 'a\nlog:\n", "1: ", "Close the quote"),
        ("name: a\nclusterName:b\nlog:\n", "2: ", "space after the colon"),
        ('{"tagging": {"tags": {\n"a": 1 // one\n}}}', "2: ", "JSON has no comments"),
        ('// ours\n{"name": "a"}', "1: ", "JSON has no comments"),
        ("name:\N{NO-BREAK SPACE}a\nlog:\n", "1: ", "no-break space"),
        ("```yaml\nname: a\n```\n", "1: ", "Markdown fence"),
        ("clusterName: 'prod '\n", "1: clusterName: ", "ends with a space"),
        ("name: -\n", "1: ", "starts with punctuation"),
        ("tagging:\n  resources:\n  - instance\n  - disk\n", "4: tagging.resources[1]: ", "volume"),
        ("name: *a\n", "1: ", "quote it"),
        ('{\n"name": "a"\n"log": {}}', "3: ", "not valid JSON"),
        (r'{"clusterName": "\ud83d"}', "1: clusterName: ", "control characters"),
        ("name: a\n# Zürich\n".encode("latin-1"), "2: ", "Save the file as UTF-8"),
        ("#\0 ours\nname: ab\n", "1: ", "Save the file as UTF-8"),
        ("name: a\n\0\0\0", "2: ", "control character"),
        ("tagging:\n  resources:\n  - [volume]\n", "3: tagging.resources[0]: ", "like [a, b]"),
        (codecs.BOM_UTF16_LE + b"n\0\n\0a", "2: ", "Save the file as UTF-8"),
        ("taging:\n  enabled: true\n", "1: taging: ", "Did you mean tagging?"),
        ("tagging:\n  resorces: [volume]\n", "2: tagging.resorces: ", "Did you mean resources?"),
        ("'[key]': a\n", "1: [key]: ", "The keys here are"),
        (r'{"\ud800": 1}', r"1: '\ud800': ", "The keys here are"),
        ("log: {level:debug}\nname: 'a\n", "1: level:debug: ", "space after the colon"),
    ],
)
def test_a_mistake_gets_its_line_key_and_fix(refusal, text, start, fix):
    message = refusal(text)
    assert message.startswith(f"config.yaml:{start}")
    assert fix in message
    assert "\n" not in message


def test_mistakes_come_together_in_order(refusal):
    message = refusal("log:\n  level: loud\nnme: a\nleaderElection:\n  retryPeriod: 1m\nname: A\nname: b\n")
    assert [line.split(":")[1] for line in message.splitlines()] == ["2", "3", "5", "6", "7"]


def test_an_unknown_key_does_not_hide_a_conflict(refusal):
    unknown, conflict = refusal("leaderElection:\n  colour: red\n  renewDeadline: 20s\n").splitlines()
    assert unknown.startswith("config.yaml:2: leaderElection.colour: unknown key")
    assert conflict.startswith("config.yaml:3: leaderElection.renewDeadline: 20s is not shorter")


def aliases(template):
    return "a0: &a0 {x: y}\n" + "".join(
        f"a{n + 1}: &a{n + 1} {template.replace('@', f'*a{n}')}\n" for n in range(2000)
    )


UNBOUNDED = {
    "large": ("#" * 2**20 + "\n", "1 MiB"),
    "deep yaml": ("a: " + "[" * 500_000, "nested"),
    "deep json": ('{"a":' * 100_000, "nested"),
    "wide": ("- a\n" * 250_000, "50000 values"),
    "doubling aliases": (aliases("[@, @]"), "aliases"),
    "chained merges": (aliases("{<<: @}"), "aliases"),
    "a long text many times": (f"a: &a {'x' * 500_000}\nb: [{'*a,' * 5000}]", "aliases"),
    "deep through aliases": (
        "name:\n- &a0 x\n" + "".join(f"- &a{n + 1} {'[' * 17}*a{n}{']' * 17}\n" for n in range(30)),
        "nested",
    ),
    "wide json": ('{"a": [' + '"",' * 300_000 + '""]}', "50000 values"),
    "circular": ("tagging: &a {<<: *a}\n", "alias"),
    "many unknown keys": ("".join(f"key{n}: 1\n" for n in range(1000)), "and 970 more"),
}


@pytest.mark.parametrize("kind", UNBOUNDED)
def test_unbounded_input_is_refused_quickly(refusal, kind):
    text, cause = UNBOUNDED[kind]
    started = time.process_time()
    assert cause in refusal(text)
    assert time.process_time() - started < 2


def test_unreadable_paths(tmp_path):
    for path, cause in [
        (tmp_path / "gone", "no such file"),
        (tmp_path, "directory"),
        (Path("/dev/zero"), "MiB"),
    ]:
        with pytest.raises(ConfigError, match=cause):
            ConfigSource(path).load()
