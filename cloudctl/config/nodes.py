"""A value in a YAML or JSON file, as it was typed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from cloudctl.config.problems import ConfigProblem, KeyPath, Place, refusal

# YAML would infer the type of "plain" text, but not of "quoted". "merge" is the key `<<`.
Kind = Literal["plain", "quoted", "null", "merge", "list", "map"]


def _raise(problem: ConfigProblem) -> None:
    raise refusal([problem])


@dataclass(slots=True)
class YamlNode:
    kind: Kind
    # In a map, that of the key.
    place: Place
    text: str = ""
    children: Sequence["YamlNode"] = ()
    key: "YamlNode | None" = None
    # YAML reads an unquoted `{zone}` as a map of one key with no value.
    is_template: bool = False
    # What earlier files of Helm values have under the same key.
    earlier: "YamlNode | None" = None

    @property
    def is_scalar(self) -> bool:
        return self.kind not in ("list", "map")

    @property
    def items(self) -> Sequence["YamlNode"]:
        """Empty unless this is a list."""
        return self.children if self.kind == "list" else ()

    def entries(
        self,
        path: KeyPath = (),
        refuse: Callable[[ConfigProblem], None] = _raise,
        *,
        as_go: bool = False,
    ) -> dict[str, "YamlNode"]:
        """Empty unless this is a map. Of several maps under `<<`, the first wins.

        A map's own keys win over those. But in Go's YAML, which Helm and kubectl read, only the keys below
        the `<<` do.
        """
        own: dict[str, YamlNode] = {}
        merged: dict[str, YamlNode] = {}
        in_order: dict[str, YamlNode] = {}
        for value in self.children if self.kind == "map" else ():
            assert value.key
            name = value.key.text
            if not value.key.is_scalar:
                found = "a list" if value.key.kind == "list" else "keys and values"
                problem = f"a key must be text, not {found}. Quote it"
                if as_go:
                    problem = "a key must be text. Quote it, or render the template"
                refuse(ConfigProblem(path, problem, value.place))
            elif value.key.kind == "merge":
                brought: dict[str, YamlNode] = {}
                for source in value.items if value.kind == "list" else [value]:
                    if source.kind != "map":
                        refuse(
                            ConfigProblem((*path, name), "only keys and values can be merged", value.place)
                        )
                    brought = source.entries(path, refuse, as_go=as_go) | brought
                merged = brought | merged
                in_order |= brought
            elif name in own:
                problem = f"this key is already set on line {own[name].place.line}. Keep one of the two"
                refuse(ConfigProblem((*path, name), problem, value.place))
            else:
                own[name] = in_order[name] = value
        return in_order if as_go else merged | own
