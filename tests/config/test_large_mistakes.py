"""A large file that is wrong throughout is refused at a small cost."""

import difflib
import json
import subprocess
import sys
from unittest.mock import Mock

import pytest

from cloudctl.config import explanations
from cloudctl.config.explanations import MAX_EXPLAINED
from cloudctl.config.helm_values import load_values
from cloudctl.config.source import ConfigSource
from cloudctl.model.errors import ConfigError

SHOWN = 30


def rules(*tags):
    return {"tagging": {"rules": [{"tags": each} for each in tags]}}


def container(args, env=()):
    return {"spec": {"containers": [{"name": "cloud-controller-manager", "args": args, "env": list(env)}]}}


CONFIG = ("check", "--offline", "--config")
DOUBLING = [{"name": f"v{n + 1}", "value": f"$(v{n})$(v{n})"} for n in range(25)]
# The command, the file, and what the refusal says.
COSTLY = {
    "2,400 keys with bad tag fields": (
        CONFIG,
        rules({f"CostCentre{n:05}": f"{{tag:CostCenter{n:05}}}" for n in range(2400)}),
        "name 2400 tag keys",
    ),
    "800 kB of unknown fields": (
        CONFIG,
        rules({f"k{n}": "{x}" * 333 for n in range(800)}),
        "{x} is not a field",
    ),
    "a table of 60,000 cells": (
        CONFIG,
        {"tables": {"t": {f"r{n}": dict.fromkeys("abcde", "1") for n in range(12_000)}}},
        "over 50000 values",
    ),
    "variables that double": (
        ("import",),
        container(["--v=$(v25)"], DOUBLING),
        "variables expand to over 128 KiB",
    ),
}
# A child's peak of memory starts at its parent's, so a small process stands between pytest and the command.
METER = """
import resource, subprocess, sys
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
status = subprocess.call([sys.executable, "-m", "cloudctl", *sys.argv[1:]], stdout=subprocess.DEVNULL)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(status, used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)
"""


@pytest.fixture(scope="module")
def cost_of(tmp_path_factory):
    """The exit status, the seconds of CPU, the peak in MiB and stderr."""
    path = tmp_path_factory.mktemp("large") / "file.yaml"

    def run(command, document):
        path.write_text(json.dumps(document))
        done = subprocess.run([sys.executable, "-c", METER, *command, path], capture_output=True, text=True)
        return *map(float, done.stdout.split()), done.stderr

    return run


@pytest.fixture(scope="module")
def one_mistake(cost_of):
    """Machines differ in speed, so the seconds of a refusal of one line are the measure."""
    return cost_of(CONFIG, {"taging": {}})[1]


@pytest.mark.parametrize(("command", "document", "says"), COSTLY.values(), ids=COSTLY)
def test_it_costs_little_more_than_one_mistake(cost_of, one_mistake, command, document, says):
    status, seconds, mebibytes, errors = cost_of(command, document)
    assert seconds < 5 * one_mistake
    assert mebibytes < 200
    assert status == 2
    assert says in errors


def as_config(path):
    return ConfigSource(path).load()


def as_values(path):
    return load_values([path])


MANY = range(100)
MISSPELT = {
    "keys": (as_config, {f"clusterNam{n}": "a" for n in MANY}),
    "fields": (as_config, rules(*({"a": f"{{anotation{n}}}"} for n in MANY))),
    "tags in fields": (as_config, rules(*({"Centre": f"{{tag:Centre{n}}}"} for n in MANY))),
    "time zones": (
        as_config,
        {
            "retirement": {
                "windows": [{"start": "1:00", "end": "2:00", "timeZone": f"Berlin{n}"} for n in MANY]
            }
        },
    ),
    "the chart's values": (as_values, {f"affinity{n}": {} for n in MANY}),
    "keys in values": (as_values, {"config": {f"clusterNam{n}": "a" for n in MANY}}),
}


@pytest.mark.parametrize(("load", "document"), MISSPELT.values(), ids=MISSPELT)
def test_only_the_mistakes_that_are_shown_get_a_suggestion(tmp_path, monkeypatch, load, document):
    searches, search = [], difflib.get_close_matches

    def counted(word, *arguments, **options):
        searches.append(word)
        return search(word, *arguments, **options)

    monkeypatch.setattr(difflib, "get_close_matches", counted)
    (tmp_path / "file.yaml").write_text(json.dumps(document, indent=1))
    with pytest.raises(ConfigError) as refusal:
        load(tmp_path / "file.yaml")
    assert len(searches) == SHOWN
    assert str(refusal.value).count("Did you mean") == SHOWN
    assert str(refusal.value).endswith("and 70 more")


def test_values_hold_no_more_config_than_the_pod_would_load(tmp_path):
    (tmp_path / "file.yaml").write_text(json.dumps({"config": {"tagging": {"adoptFrom": ["a"] * 50_001}}}))
    with pytest.raises(ConfigError, match="over 50000 values"):
        as_values(tmp_path / "file.yaml")


def test_only_the_first_of_very_many_mistakes_are_explained(refusal, monkeypatch):
    explained = Mock(wraps=explanations.explain_wrong_shape)
    monkeypatch.setattr(explanations, "explain_wrong_shape", explained)
    lines = refusal(json.dumps(rules({f"k{n}": [] for n in range(3 * MAX_EXPLAINED)}))).splitlines()
    assert explained.call_count <= MAX_EXPLAINED
    assert "tags.k0: expected a single value" in lines[0]
    assert lines[SHOWN:] == ["and many more"]


@pytest.mark.parametrize("before", [MAX_EXPLAINED - 1, MAX_EXPLAINED])
def test_the_last_mistake_that_is_explained_is_not_mistaken_for_another(refusal, before):
    # The rule is first in the file, so it is shown, but it is validated after the tags.
    tagging = rules({"a": {"from": "x", "case": "title"}})["tagging"]
    tagging["tags"] = {f"aws:{n}": "a" for n in range(before)}
    lines = refusal(json.dumps({"tagging": tagging}, indent=1)).splitlines()
    assert [each for each in lines[:-1] if "is reserved" not in each and "choices" not in each] == []
    assert lines[-1] == "and many more"
