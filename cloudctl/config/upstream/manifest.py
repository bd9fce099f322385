"""Finds upstream's container in a file of Kubernetes manifests."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from cloudctl.config.document import read_documents
from cloudctl.config.files import read_bounded
from cloudctl.config.nodes import YamlNode
from cloudctl.config.problems import Place, excerpt
from cloudctl.model.errors import ConfigError

_UPSTREAMS_NAME = re.compile("cloud-controller-manager|cloud-provider-aws")


@dataclass(frozen=True)
class Container:
    place: Place
    name: str
    image: str
    # `command` and then `args`, as written.
    words: tuple[str, ...]
    # In the order given. A value that comes from elsewhere, such as a Secret, is None.
    env: tuple[tuple[str, str | None], ...]


# A mirror can rename the image, and a sidecar can share the name. So the surest sign is tried first.
_SIGNS: tuple[Callable[[Container], object], ...] = (
    lambda each: _UPSTREAMS_NAME.search(" ".join((each.image.rpartition("/")[2], *each.words[:1]))),
    lambda each: re.search(r"--cloud-provider[= ]aws\b", " ".join(each.words)),
    lambda each: _UPSTREAMS_NAME.search(each.name),
)


def upstream_container(path: Path) -> Container:
    """Raises ConfigError unless the file has one, or several that are run alike."""
    documents = read_documents(read_bounded(path), str(path))
    containers = [each for root in documents for each in _containers(root)]
    if not containers:
        raise ConfigError(
            f"{path}: there is no DaemonSet, Deployment or Pod with containers in it. Give what "
            "kubectl get daemonset NAME -o yaml prints, or give the flags themselves"
        )
    found = next(filter(None, (list(filter(sign, containers)) for sign in _SIGNS)), [])
    if not found:
        raise ConfigError(
            f"{path}: no container looks like cloud-provider-aws by its image, its name or "
            f"--cloud-provider=aws. It has {_listed(containers)}. Check the file, or give the flags "
            "themselves"
        )
    # A DaemonSet's pods repeat its arguments.
    if len({each.words for each in found}) > 1:
        raise ConfigError(
            f"{path}: several containers look like cloud-provider-aws, and their arguments differ: "
            f"{_listed(found)}. Keep one of them in the file"
        )
    return found[0]


def _listed(containers: list[Container]) -> str:
    shown = [f"{excerpt(each.name)} (line {each.place.line})" for each in containers[:5]]
    return ", ".join(shown) + (f" and {len(containers) - 5} more" if len(containers) > 5 else "")


def _containers(manifest: YamlNode) -> Iterator[Container]:
    # The API's own lists leave out each item's kind, so objects are told by their shape.
    for item in (_at(manifest, "items") or manifest).items:
        yield from _containers(item)
    pod = _at(manifest, "spec", "template") or manifest
    for container in _list(_at(pod, "spec"), "containers"):
        variables = _list(container, "env")
        yield Container(
            container.place,
            _text(_at(container, "name")),
            _text(_at(container, "image")),
            tuple(_text(word) for key in ("command", "args") for word in _list(container, key)),
            tuple(
                (_text(_at(each, "name")), None if _at(each, "valueFrom") else _text(_at(each, "value")))
                for each in variables
            ),
        )


def _at(node: YamlNode | None, *path: str) -> YamlNode | None:
    """What these keys lead to; None if one is absent or null."""
    for name in path:
        node = node and node.entries(as_go=True).get(name)
    return node if node and node.kind != "null" else None


def _list(parent: YamlNode | None, key: str) -> Sequence[YamlNode]:
    if not (value := _at(parent, key)):
        return []
    if value.kind != "list":
        raise ConfigError(f"{value.place}: {key}: expected a list. Start each item with a dash and a space")
    return value.items


def _text(value: YamlNode | None) -> str:
    if value and not value.is_scalar:
        raise ConfigError(f"{value.place}: expected a single value. Quote it, or render the template first")
    return value.text if value else ""
