"""Whatever is typed, the result is a config or a ConfigError that says where the mistake is."""

import json
import re

from hypothesis import given, settings
from hypothesis import strategies as st

from cloudctl.config.keys import root_key
from cloudctl.config.layers import Layer
from cloudctl.config.schema import Config
from cloudctl.config.source import ConfigSource
from cloudctl.config.upstream import import_config
from cloudctl.config.upstream.cloud_conf import SECTIONS
from cloudctl.config.upstream.known_flags import CARRIED_OVER
from cloudctl.config.upstream.translation import UpstreamSettings
from cloudctl.model.errors import ConfigError
from tests.support.strategies import any_text

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=200)

KEYS = list(root_key().descendants())
VALUES = any_text(max_size=6) | st.sampled_from(
    [
        "",
        "0",
        "-1",
        "5s",
        "1e999",
        "9" * 400,
        "true",
        "20%",
        "ipv6",
        "ec2",
        "us-east-1",
        "a=b",
        "http://[",
        "*",
    ]
)
YAML_PIECES = [*"\n\t:-,[]{}'\"#|>!?%\\", ": ", "\n  ", "&a ", "*a", "<<: ", "---\n", "null"]
YAML_PIECES += [f"{key.path[-1]}: " for key in KEYS]
CONF_PIECES = [*'\n\r\t =;#"\\[]', "\n[Global]\n", '\n[ServiceOverride "1"]\n']
CONF_PIECES += [f"\n{key}=" for keys in SECTIONS.values() for key in keys]


def files(pieces, start=""):
    texts = st.lists(st.sampled_from(pieces) | VALUES, max_size=16).map("".join)
    return st.binary(max_size=30) | texts.map(str.encode) | texts.map(lambda text: (start + text).encode())


def check(read, place):
    try:
        outcome = read()
    except ConfigError as error:
        outcome = str(error)
    assert isinstance(outcome, Config) or all(re.match(place, line) for line in outcome.split("\n")), outcome


@seeded
@given(files(YAML_PIECES, "tagging:\n  tags:\n    "))
def test_any_config_file(data):
    check(lambda: ConfigSource(None).parse(data), r"config:\d+: \S")


@seeded
@given(
    st.sampled_from(KEYS),
    st.recursive(
        VALUES | st.none() | st.floats() | st.just("\ud800"),
        lambda inner: st.lists(inner, max_size=2) | st.dictionaries(VALUES, inner, max_size=2),
        max_leaves=3,
    ),
)
def test_any_value_under_any_key(key, value):
    for name in reversed(key.path):
        value = {name: value}
    check(lambda: ConfigSource(None).parse(json.dumps(value).encode()), r"config:1: \S")


@seeded
@given(files(CONF_PIECES, "[Global]\nZone="))
def test_any_cloud_conf(data):
    check(lambda: UpstreamSettings({}, "cloud.conf", data).over(Layer()).config, r"cloud\.conf:\d+: \S")


@seeded
@given(st.dictionaries(st.sampled_from(sorted(set(CARRIED_OVER) - {"cloud-config"})), VALUES, max_size=2))
def test_any_flags(values):
    flags = ["--v=2", *(f"--{name}={value}" for name, value in values.items())]

    def load_both_ways():
        config = ConfigSource(None, flags).load()
        assert ConfigSource(None).parse(import_config(flags).yaml.encode()) == config
        return config

    check(load_both_ways, r"--[-a-z]+: \S")
