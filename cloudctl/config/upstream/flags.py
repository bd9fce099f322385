"""What upstream's flags mean in cloudctl's settings."""

import ipaddress
import math
from collections.abc import Callable

from cloudctl.config.layers import Layer, Setting
from cloudctl.config.problems import Place, closest, quoted
from cloudctl.config.schema import MetricsConfig
from cloudctl.config.upstream.command_line import TRUE_WORDS, Flags, split_list, split_pairs
from cloudctl.config.upstream.known_flags import NO_EFFECT
from cloudctl.config.values import UPSTREAM_LEASE, split_address

_KEY_OF_TEXT_FLAG = {
    "node-monitor-period": "lifecycle.monitorPeriod",
    "node-status-update-frequency": "initialization.refreshPeriod",
    "leader-elect-lease-duration": "leaderElection.leaseDuration",
    "leader-elect-renew-deadline": "leaderElection.renewDeadline",
    "leader-elect-retry-period": "leaderElection.retryPeriod",
    "leader-elect-resource-namespace": "leaderElection.namespace",
}
_KEY_OF_LIMIT_FLAG = {
    "tagging-controller-rate-limit": "aws.tagWritesPerSecond",
    "tagging-controller-burst-limit": "aws.tagWriteBurst",
}
_CONTROLLERS = {
    "cloud-node": "initialization",
    "cloud-node-controller": "initialization",
    "cloud-node-lifecycle": "lifecycle",
    "cloud-node-lifecycle-controller": "lifecycle",
    "tagging": "tagging",
    "service": "service",
    "service-lb-controller": "service",
    "route": "route",
    "node-route-controller": "route",
}
_UPSTREAM_ONLY = ("service", "route")
# Whether upstream runs each controller with --controllers=*, which is its default.
_ON_WITH_STAR = {"initialization": True, "lifecycle": True, "tagging": False}
# By Kubernetes' convention, --v=2 is the usual level and --v=4 is for debugging.
_DEBUG_VERBOSITY = 4


def upstream_defaults() -> Layer:
    """The defaults that replace cloudctl's own once any of upstream's flags is given."""
    layer = Layer()
    for controller, enabled in _ON_WITH_STAR.items():
        layer.set(f"{controller}.enabled", enabled)
    layer.set("tagging.untagOnNodeDelete", True)
    return layer


class FlagReader:
    """Turns the flags into `layer`, with `warnings` for those that have no effect."""

    def __init__(self, flags: Flags, file_layer: Layer) -> None:
        self.layer = Layer()
        self.warnings: list[str] = []
        self.tag_keys: set[str] = set()
        self._file_layer = file_layer
        for name, values in flags.items():
            try:
                self._read(name, values)
            except ValueError as error:
                self.layer.refuse(Place(name=f"--{name}"), str(error))
        if "controllers" not in flags:
            self._warn_of_star("--controllers is * by default", list(_UPSTREAM_ONLY))

    def _read(self, name: str, values: list[str]) -> None:
        flag, last = Place(name=f"--{name}"), values[-1]
        match name:
            case "cloud-provider" if last not in ("", "aws"):
                raise ValueError(f"cloudctl is not the provider {quoted(last)}. Write --cloud-provider=aws")
            case "leader-elect-resource-name" if last == UPSTREAM_LEASE:
                raise ValueError(
                    f"the Lease {last} belongs to cloud-provider-aws, and sharing it would let only one of "
                    "the two run. Remove the flag"
                )
            case "controllers":
                self._read_controllers([item.strip() for value in values for item in split_list(value)])
            case "tags":
                for value in values:
                    for key, text in split_pairs(value).items():
                        self.layer.settings["tagging", "tags", key] = Setting(text, flag)
                        self.tag_keys.add(key)
            case "resources":
                kinds = dict.fromkeys(kind for value in values for kind in value.split(","))
                self.layer.set("tagging.resources", list(kinds), flag)
            case "leader-elect":
                self.layer.set("leaderElection.enabled", last in TRUE_WORDS, flag)
            case "bind-address":
                self.layer.set("metrics.bindAddress", f"{_host(last)}:{self._metrics_port()}", flag)
            case "v":
                level = "debug" if _amount(last, int) >= _DEBUG_VERBOSITY else "info"
                self.layer.set("log.level", level, flag)
            case _ if name in _KEY_OF_TEXT_FLAG:
                self.layer.set(_KEY_OF_TEXT_FLAG[name], last, flag)
            case _ if name in _KEY_OF_LIMIT_FLAG:
                key = _KEY_OF_LIMIT_FLAG[name]
                if limit := _amount(last, int if "burst" in name else float):
                    self.layer.set(key, limit, flag)
                else:
                    self.warnings.append(f"{flag}=0 has no effect: cloudctl always keeps within {key}")
            case _ if name in NO_EFFECT:
                self.warnings.append(f"{flag} has no effect: {NO_EFFECT[name]}")

    def _read_controllers(self, items: list[str]) -> None:
        # Upstream lets the first mention of a controller decide, and * covers those that are not mentioned.
        named: dict[str, bool] = {}
        for item in items:
            if item == "*":
                continue
            name = item.removeprefix("-")
            if name not in _CONTROLLERS:
                likely = closest(name, _CONTROLLERS)
                fix = (
                    f"Did you mean {likely}?" if likely else "Use cloud-node, cloud-node-lifecycle or tagging"
                )
                raise ValueError(f"there is no controller {quoted(name)}. {fix}")
            named.setdefault(_CONTROLLERS[name], name == item)
        if wanted := [controller for controller in _UPSTREAM_ONLY if named.get(controller)]:
            raise ValueError(
                f"cloudctl has no {' or '.join(wanted)} controller. Take it off the list, and keep "
                "cloud-provider-aws running for it"
            )
        star = "*" in items
        for controller, on_with_star in _ON_WITH_STAR.items():
            enabled = named.get(controller, star and on_with_star)
            self.layer.set(f"{controller}.enabled", enabled, Place(name="--controllers"))
        if star:
            self._warn_of_star("--controllers has *", [name for name in _UPSTREAM_ONLY if name not in named])

    def _warn_of_star(self, how: str, not_run: list[str]) -> None:
        if not_run:
            self.warnings.append(
                f"{how}, but cloudctl runs no {' or '.join(not_run)} controller: keep cloud-provider-aws "
                "for load balancers and routes, if the cluster uses them"
            )

    def _metrics_port(self) -> int:
        address = self._file_layer.get("metrics.bindAddress")
        return MetricsConfig().port if address is None else split_address(str(address))[1]


def _host(text: str) -> str:
    try:
        address = ipaddress.ip_address(text)
    except ValueError:
        raise ValueError(
            f"{quoted(text)} is not an IP address. Write it like 127.0.0.1, with no port"
        ) from None
    return f"[{address}]" if address.version == 6 else str(address)


def _amount(text: str, convert: Callable[[str], float]) -> float:
    try:
        amount = convert(text)
    except ValueError:
        amount = -1
    if not 0 <= amount < math.inf:
        raise ValueError(f"{quoted(text)} is not a {'whole ' if convert is int else ''}number of 0 or more")
    return amount
