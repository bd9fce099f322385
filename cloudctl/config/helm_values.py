"""The config that the chart would render from Helm values files.

The chart's own values.yaml sets nothing under `config`, so it is not needed here.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

from cloudctl.config.document import FOREIGN, MAX_VALUES, length_in_values, read_document
from cloudctl.config.files import MAX_BYTES, read_bounded
from cloudctl.config.helm_scalars import key_of, scalar_of
from cloudctl.config.json_schema import json_schema, types_at
from cloudctl.config.keys import ConfigKey, root_key
from cloudctl.config.loader import LayerReader, read_layer
from cloudctl.config.nodes import YamlNode
from cloudctl.config.problems import ConfigProblem, KeyPath, Place, closest, excerpt, quoted
from cloudctl.config.schema import Config
from cloudctl.config.tables import size_as_json
from cloudctl.model.errors import ConfigError

SUBCHART = "cloudctl"
# The chart writes a large config as JSON with no spaces. Helm may write a number longer than it was typed.
_MAX_RENDERED = MAX_BYTES - 4096
# An installed wheel has no chart, so its top-level values are listed here. A test keeps the two alike.
CHART_VALUES = frozenset(
    {
        *("config", "dryRun", "enabled", "global", "image", "imagePullSecrets", "kind", "replicas"),
        *("nodeRoleLabel", "nodeSelector", "affinity", "topologySpreadConstraints", "tolerations"),
        *("priorityClassName", "hostNetwork", "dnsPolicy", "apiServer", "resources"),
        *("podSecurityContext", "securityContext", "serviceAccount", "rbac"),
        *("fullnameOverride", "commonLabels", "annotations", "podLabels", "podAnnotations"),
        *("extraEnv", "extraEnvFrom", "extraVolumes", "extraVolumeMounts"),
        *("podDisruptionBudget", "networkPolicy", "podMonitor", "prometheusRule", "dashboard"),
        "notifications",
    }
)


def load_values(paths: Sequence[Path]) -> Config:
    """Merges the files as `helm -f` does. They may be a parent chart's. Bad input raises ConfigError."""
    return _to_config(_roots((read_bounded(path), path) for path in paths))


def load_config_or_values(paths: Sequence[Path]) -> Config:
    """One config file, or Helm values. A key that only values have tells them apart."""
    contents = [(read_bounded(path), path) for path in paths]  # a pipe can be read only once
    files = _roots(contents)
    only_in_values = (CHART_VALUES | {SUBCHART}) - root_key().children.keys()
    if any(each.key and each.key.text in only_in_values for root in files for each in root.children):
        return _to_config(files)
    if paths[1:]:
        raise ConfigError(f"{paths[1]}: only Helm values can be merged, and these are configs. Give one")
    return read_layer(contents[0][0], str(paths[0])).to_config()


def _roots(contents: Iterable[tuple[bytes, Path]]) -> list[YamlNode]:
    documents = (read_document(data, str(path), FOREIGN) for data, path in contents)
    return [_a_map(each, "a values file") for each in documents if each]


def _to_config(files: list[YamlNode]) -> Config:
    for earlier, later in pairwise(files):
        later.earlier = earlier
    values, prefix = _merged(files[-1] if files else None), ""
    if SUBCHART in values:
        _refuse_the_charts_own(files)
        values, prefix = _merged(_a_map(values[SUBCHART], SUBCHART)), f"{SUBCHART}."
    reader = _ValuesReader()
    for name, value in values.items():
        if name not in CHART_VALUES:
            reader.count(1, value.place)
            fix = partial(_value_fix, name, prefix)
            reader.layer.problems.append(
                ConfigProblem((name,), "the chart has no such value", value.place, fix)
            )
    if (config := values.get("config")) and config.kind != "null":
        reader.count(1, config.place)
        reader.add(root_key(), _a_map(config, f"{prefix}config"))
    loaded = reader.layer.to_config()
    if config and size_as_json(reader.layer.nested()) > _MAX_RENDERED:
        raise ConfigError(f"{config.place}: the config is too large for its ConfigMap, which holds 1 MiB")
    return loaded


def _a_map(node: YamlNode, what: str) -> YamlNode:
    if node.kind not in ("map", "null"):
        raise ConfigError(f"{node.place}: {what} must hold keys and values. Write each as key: value")
    return node


def _merged(node: YamlNode | None) -> dict[str, YamlNode]:
    """Maps merge. Anything else, null included, replaces all that came before it."""
    if not node or node.kind != "map":
        return {}
    entries = _merged(node.earlier)
    for name, value in node.entries(as_go=True).items():
        entries[name] = replace(value, earlier=entries[name]) if name in entries else value
    return entries


def _written_keys(node: YamlNode) -> Iterator[YamlNode]:
    """A map's keys in every file and under every `<<`, though a later one is spelt the same."""
    if node.earlier and node.earlier.kind == "map":
        yield from _written_keys(node.earlier)
    for each in node.children:
        yield from [each.key] if each.key and each.key.kind != "merge" else _written_keys(each)


def _refuse_the_charts_own(files: list[YamlNode]) -> None:
    """A parent's `config` never reaches a subchart, so one that holds only our keys is misplaced."""
    for config in filter(None, (root.entries(as_go=True).get("config") for root in files)):
        if (names := config.entries(as_go=True).keys()) and names <= root_key().children.keys():
            raise ConfigError(
                f"{config.place}: config: these values are a parent chart's, since they have {SUBCHART}, so "
                f"Helm would not pass this on. Move it under {SUBCHART}"
            )


def _value_fix(name: str, prefix: str) -> str:
    if name in root_key().children:
        fix = f"It belongs under {prefix}config" + ("" if prefix else ", or give this file with --config")
    elif name.endswith(" VALUES"):
        fix = "This is Helm's heading, which helm get values -o yaml leaves out"
    elif name == "apiVersion":
        fix = "This looks like a Kubernetes manifest; give only the values that it holds"
    elif likely := closest(name, sorted(CHART_VALUES if prefix else CHART_VALUES | {SUBCHART})):
        fix = f"Did you mean {likely}?"
    else:
        fix = "Check the indent" + ("" if prefix else f". A parent chart's values need the key {SUBCHART}")
    return fix


class _ValuesReader(LayerReader):
    """Reads `config` as the chart would render it, and refuses what Helm would change on the way."""

    def __init__(self) -> None:
        super().__init__(root_key())
        self._schema = json_schema()
        self._values = 0

    def count(self, values: int, place: Place) -> None:
        """Values get more room than a config, but the pod reads their config within its own bound."""
        self._values += values
        if self._values > MAX_VALUES:
            problem = f"there are over {MAX_VALUES} values for cloudctl. Check that it is the right file"
            raise ConfigError(f"{place}: {problem}")

    def _value(self, key: ConfigKey, node: YamlNode, places: dict[KeyPath, Place]) -> Any:
        self.count(len(node.items) + length_in_values(node.text), node.place)
        return super()._value(key, node, places)

    def _entries(self, key: ConfigKey, node: YamlNode) -> dict[str, YamlNode]:
        entries = _merged(node)
        self.count(len(entries) + sum(map(length_in_values, entries)), node.place)
        if key.children:
            return entries
        for each in _written_keys(node):
            if each.kind == "null" or key_of(each) != each.text:
                problem = f'Helm reads this key as {key_of(each)}. Write "{excerpt(each.text)}"'
                self.layer.refuse(each.place, problem, (*key.path, each.text))
                entries.pop(each.text, None)
        return {name: value for name, value in entries.items() if value.kind != "null"}

    def _text(self, key: ConfigKey, node: YamlNode) -> str:
        """The text that the rendered file would hold."""
        typed, read = node.text, scalar_of(node)
        allowed = types_at(self._schema, key.path)
        if read is None:
            problem = "Helm reads this item as null. Remove it, or quote it"
        elif isinstance(read, str):
            if "string" in allowed or not allowed & {"boolean", "integer", "number"}:
                return typed
            wanted = "true or false" if "boolean" in allowed else "a number"
            problem = f"Helm reads {quoted(typed)} as text. Write {wanted}, with no quotes"
        elif allowed & ({"boolean"} if isinstance(read, bool) else {"integer", "number"}):
            return str(read)
        elif allowed & {"string", "boolean", "integer", "number"}:
            kind = "a boolean" if isinstance(read, bool) else "a number"
            fix = f'Write "{excerpt(typed)}"' if "string" in allowed else "Write a number"
            fix = "Write true or false" if "boolean" in allowed else fix
            problem = f"Helm reads {excerpt(typed)} as {kind}, which the chart refuses here. {fix}"
        else:
            return typed  # It is a list or a map that belongs here, which validation reports.
        self.layer.refuse(node.place, problem, key.path)
        return typed
