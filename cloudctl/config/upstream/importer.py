"""Writes the config file that has the same effect as upstream's flags or its manifest."""

import os
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import yaml

from cloudctl.config.keys import root_key
from cloudctl.config.layers import Layer
from cloudctl.config.problems import excerpt
from cloudctl.config.upstream.command_line import Flags, parse_flags
from cloudctl.config.upstream.container_flags import container_flags
from cloudctl.config.upstream.manifest import upstream_container
from cloudctl.config.upstream.translation import UpstreamSettings
from cloudctl.model.tag_rules import is_cluster_key

# Helm reads these as booleans and numbers but PyYAML would leave them unquoted, so `_Dumper` quotes them.
_MISREAD_BY_HELM = re.compile(r"[yYnN]|[-+]?(?:[0-9._]+(?:[eE][-+]?[0-9]+)?|0[oOxXbB]\w+)")
_PROGRAM_ENDING = "controller-manager"


@dataclass(frozen=True)
class Imported:
    yaml: str
    # Each setting that the file does not carry, with the reason.
    left_out: list[str]
    notes: list[str]


class _Dumper(yaml.SafeDumper):
    def represent_data(self, data: object) -> yaml.Node:
        if isinstance(data, str) and _MISREAD_BY_HELM.fullmatch(data):
            return self.represent_scalar("tag:yaml.org,2002:str", data, style="'")
        if isinstance(data, str) and not data.isprintable():
            return self.represent_scalar("tag:yaml.org,2002:str", data, style='"')
        return super().represent_data(data)


def import_config(arguments: Sequence[str]) -> Imported:
    """The arguments are flags, which may follow a manifest's path or a pasted command's program."""
    words = [word for word in arguments if word != "--"]
    if not words or words[0].startswith("-") or ("=" in words[0] and not os.path.exists(words[0])):
        return _import_flags(parse_flags(words), [])
    first, flags = Path(words[0]), parse_flags(words[1:])
    if not _is_program(first, has_flags=bool(flags)):
        return _import_manifest(first, flags)
    doubt = f"{excerpt(words[0])} is taken for the program's name, and is not read"
    return _import_flags(flags, [] if first.name.endswith(_PROGRAM_ENDING) else [doubt])


def _is_program(path: Path, has_flags: bool) -> bool:
    if path.suffix.lower() in (".yaml", ".yml", ".json"):
        return False
    # A pasted command's program is seldom on this machine.
    may_run = not os.path.exists(path) or (os.path.isfile(path) and os.access(path, os.X_OK))
    return may_run and (has_flags or path.name.endswith(_PROGRAM_ENDING))


def _import_manifest(path: Path, replacements: Flags) -> Imported:
    container = upstream_container(path)
    flags = container_flags(container, replacements)
    notes = [
        f"{container.place}: the variable {excerpt(name)} is not imported. If cloudctl needs it, add it "
        "to the chart's extraEnv"
        for name, _ in container.env
        if name.startswith("AWS_")
    ]
    if not flags:
        notes.append(f"{container.place}: the container has no flags, so these are upstream's defaults")
    return _import_flags(flags, notes)


def _import_flags(flags: Flags, notes: list[str]) -> Imported:
    translation = UpstreamSettings.of(flags).over(Layer())

    layer, left_out = Layer(), list(translation.left_out)
    order = [key.path for key in root_key().descendants()]
    for path, setting in sorted(
        translation.layer.settings.items(), key=lambda item: order.index(item[0][:2])
    ):
        if path[:2] == ("tagging", "tags") and is_cluster_key(path[2]):
            left_out.append(
                f"--tags: {path[2]} is left out: a config file may not name a cluster tag. Set it in the "
                "launch template, or keep passing --tags"
            )
        else:
            layer.settings[path] = setting
    text = yaml.dump(layer.nested(), Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=sys.maxsize)
    return Imported(text, left_out, notes + translation.notes)
