"""The config that the chart would render from Helm values files.

The chart's own values.yaml sets nothing under `config`, so it is not needed here.
"""

from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import yaml

from cloudctl.config.document import FOREIGN, MAX_DEPTH, MAX_VALUES, TOO_DEEP, read_document
from cloudctl.config.explanations import UNQUOTED_TEMPLATE, unknown_key
from cloudctl.config.files import read_bounded
from cloudctl.config.go_yaml import Value, key_of, scalar_of
from cloudctl.config.json_schema import json_schema, types_at
from cloudctl.config.keys import ConfigKey, root_key
from cloudctl.config.layers import Layer, Setting
from cloudctl.config.loader import is_unquoted_template, read_layer
from cloudctl.config.problems import ConfigProblem, KeyPath, closest, dotted, excerpt, quoted
from cloudctl.config.schema import Config
from cloudctl.model.errors import ConfigError

SUBCHART = "cloudctl"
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
    }
)

# What each file gives for one key, in the order of the files.
_Stack = list[Value]


def load_values(paths: Sequence[Path]) -> Config:
    """Merges the files as `helm -f` does. They may be a parent chart's. Bad input raises ConfigError."""
    return _to_config([root for path in paths if (root := _root(read_bounded(path), path))])


def load_config_or_values(paths: Sequence[Path]) -> Config:
    """One config file, or Helm values. A key that only values have tells them apart."""
    contents = [(read_bounded(path), path) for path in paths]  # a pipe can be read only once
    files = [root for data, path in contents if (root := _root(data, path))]
    only_in_values = (CHART_VALUES | {SUBCHART}) - root_key().children.keys()
    if any(name.value in only_in_values for root in files for name in _names(root)):
        return _to_config(files)
    if paths[1:]:
        raise ConfigError(f"{paths[1]}: only Helm values can be merged, and these are configs. Give one")
    return read_layer(contents[0][0], str(paths[0])).to_config()


def _names(root: Value) -> list[yaml.Node]:
    return [name for name, _ in root.node.value if isinstance(name, yaml.ScalarNode)]


def _to_config(files: list[Value]) -> Config:
    values, prefix = _merged(files), ""
    if SUBCHART in values:
        _refuse_the_charts_own(files)
        values, prefix = _merged(_a_map(values[SUBCHART], SUBCHART)), f"{SUBCHART}."
    converter = _Converter()
    converter.count(values[name][-1] for name in values.keys() - CHART_VALUES)
    for name in values.keys() - CHART_VALUES:
        origin, fix = values[name][-1].origin, partial(_value_fix, name, prefix)
        converter.layer.problems.append(ConfigProblem((name,), "the chart has no such value", origin, fix))
    converter.add_config(_a_map(values.get("config", []), f"{prefix}config"))
    return converter.layer.to_config()


def _root(data: bytes, path: Path) -> Value | None:
    document = read_document(data, str(path), FOREIGN)
    return _a_map([Value(document, str(path))], "a values file")[0] if document else None


def _a_map(stack: _Stack, what: str) -> _Stack:
    if stack and not (stack[-1].is_map or stack[-1].is_null):
        raise ConfigError(f"{stack[-1].origin}: {what} must hold keys and values. Write each as key: value")
    return stack


def _merged(stack: _Stack) -> dict[str, _Stack]:
    """Maps merge. Anything else, null included, replaces all that came before it."""
    entries: dict[str, _Stack] = {}
    for value in stack:
        if not value.is_map:
            entries = {}
        for name, inner in value.entries().items():
            entries.setdefault(name, []).append(inner)
    return entries


def _refuse_the_charts_own(files: list[Value]) -> None:
    """A parent's `config` never reaches a subchart, so one that holds only our keys is misplaced."""
    for config in filter(None, (root.at("config") for root in files)):
        if (names := config.entries().keys()) and names <= root_key().children.keys():
            raise ConfigError(
                f"{config.origin}: config: these values are a parent chart's, since they have {SUBCHART}, so "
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


class _Converter:
    """Turns the merged `config` into a layer, and refuses what Helm would change on the way."""

    def __init__(self) -> None:
        self.layer = Layer()
        self._origins: dict[KeyPath, str] = {}
        self._schema = json_schema()
        self._values = 0

    def count(self, values: Iterable[Value]) -> None:
        """Values get more room than a config, but the pod reads their config within its own bound."""
        for each in values:
            self._values += 1
            if self._values > MAX_VALUES:
                problem = f"there are over {MAX_VALUES} values for cloudctl. Check that it is the right file"
                raise ConfigError(f"{each.origin}: {problem}")

    def add_config(self, stack: _Stack) -> None:
        for name, value in self._map(root_key(), stack).items():
            self.layer.settings[name,] = Setting(value, self._origins[name,], self._origins)

    def _value(self, key: ConfigKey, stack: _Stack) -> Any:
        last = stack[-1]
        self._origins[key.path] = last.origin
        if len(key.path) > MAX_DEPTH:  # Aliases can nest a value deeper than it is written.
            raise ConfigError(f"{last.origin}: {TOO_DEEP}")
        if str in key.input_types and is_unquoted_template(last.node):
            raise ConfigError(f"{last.origin}: {dotted(key.path)}: {UNQUOTED_TEMPLATE}")
        if last.is_map:
            return self._map(key, stack)
        if last.is_list:
            self.count(items := last.items())
            return [self._value(key.child(index), [item]) for index, item in enumerate(items)]
        return self._scalar(key, last)

    def _map(self, key: ConfigKey, stack: _Stack) -> dict[str, Any]:
        result, entries = {}, _merged(stack)
        self.count(inner[-1] for inner in entries.values())
        for name, inner in entries.items():
            child, last = key.child(name), inner[-1]
            if key.children and name not in key.children:
                self.layer.problems.append(unknown_key(root_key(), key, name, last.origin))
            elif changed := [(each.origin, each.key) for each in inner if each.key and _changes(each.key)]:
                for origin, node in changed:
                    problem = f'Helm reads this key as {key_of(node)}. Write "{excerpt(name)}"'
                    self.layer.refuse(origin, problem, child.path)
            elif not last.is_null:
                result[name] = self._value(child, inner)
        return result

    def _scalar(self, key: ConfigKey, value: Value) -> str:
        """The text that the rendered file would hold."""
        typed, read = str(value.node.value), scalar_of(value.node)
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
        self.layer.refuse(value.origin, problem, key.path)
        return typed


def _changes(key: yaml.Node) -> bool:
    return bool(key.tag == "null" or key_of(key) != key.value)
