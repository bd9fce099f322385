"""The config, the scope and the time. `LiveConfig` owns them, and gives each batch a frozen `Snapshot`."""

import math
import threading
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, replace

from cloudctl.config.schema import Config
from cloudctl.model.pause import Pause, Span
from cloudctl.model.scope import Scope
from cloudctl.runtime.clock import Clock


@dataclass(frozen=True, slots=True)
class Snapshot:
    """Taken before a batch reads anything, so every answer is from `now` or later."""

    config: Config
    scope: Scope
    now: float  # by the API server's clock, which stamps the Nodes and which every leader shares
    monotonic: float
    # When a reload last changed each section of the config, on the monotonic clock.
    edits: Mapping[str, float] = field(default_factory=dict)
    pause: Pause | None = None
    # The times spent paused, which do not count towards a deadline.
    paused_times: Sequence[Span] = ()
    # A read-only command looks only once, so it shows what would happen if the answers stayed the same.
    is_preview: bool = False
    # If a preview is about one object, that object as `Decision.about` names it.
    only_about: str | None = None

    def edited_at(self, section: str) -> float:
        return self.edits.get(section, -math.inf)

    def for_controller(self, name: str) -> "Snapshot":
        """With the scope narrowed by that controller's own `nodeSelector`, and by no other's."""
        scope = self.scope.for_controller(name)
        return self if scope is self.scope else replace(self, scope=scope)


def scope_of(config: Config, region: str) -> Scope:
    return Scope(
        config.selector,
        region,
        config.cluster_name,
        config.node_eventual_consistency_grace_period,
        config.cluster_name_from_instance,
        config.controller_selectors(),
    )


@dataclass(slots=True)
class _Current:
    config: Config
    scope: Scope
    edits: Mapping[str, float] = field(default_factory=dict)
    pause: tuple[Pause | None, Sequence[Span]] = None, ()


class LiveConfig:
    def __init__(self, config: Config, region: str, clock: Clock, server_now: Callable[[], float]) -> None:
        self._clock = clock
        self._server_now = server_now
        self._lock = threading.Lock()
        self._current = _Current(config, scope_of(config, region))
        self._controller = ""

    def for_controller(self, name: str) -> "LiveConfig":
        """A view that follows this one, and whose snapshots are that controller's."""
        view = copy(self)
        view._controller = name
        return view

    def snapshot(self) -> Snapshot:
        now, monotonic, current = self._server_now(), self._clock.monotonic(), self._current
        with self._lock:
            scope = current.scope.for_controller(self._controller)
            return Snapshot(current.config, scope, now, monotonic, current.edits, *current.pause)

    def reload(self, config: Config) -> Config:
        """Returns the config that it replaces."""
        current = self._current
        with self._lock:
            edited = (name for name, value in config if value != getattr(current.config, name))
            current.edits = {**current.edits, **dict.fromkeys(edited, self._clock.monotonic())}
            before, current.config = current.config, config
            return before

    def set_pause(self, pause: Pause | None, paused_times: Sequence[Span]) -> None:
        with self._lock:
            self._current.pause = pause, paused_times

    def set_cluster_name(self, name: str) -> None:
        with self._lock:
            self._current.scope = replace(self._current.scope, cluster_name=name)
