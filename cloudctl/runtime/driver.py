"""Takes a controller through its steps, for the daemon and for the dry run."""

from collections.abc import Callable, Mapping, Sequence
from contextvars import copy_context
from typing import Any, Generic

import structlog

from cloudctl.config.schema import Config
from cloudctl.model.decision import Decision
from cloudctl.model.errors import WriteRefused
from cloudctl.runtime.controller import Controller, Plan, Seen
from cloudctl.runtime.gate import own_gate
from cloudctl.runtime.snapshot import LiveConfig, Snapshot
from cloudctl.runtime.worker import Done, Outcome

log = structlog.get_logger()


class Driver(Generic[Seen, Plan]):
    def __init__(
        self,
        name: str,
        controller: Controller[Seen, Plan],
        live: LiveConfig,
        dry_run: bool,
        is_enabled: Callable[[Config], bool],
    ) -> None:
        self.is_enabled = is_enabled
        self.name = name
        self.controller = controller
        self._live = live.for_controller(name)
        self._dry_run = dry_run
        # A hash of what the dry run last said of each key. Only the key's own worker touches its entry.
        self._announced: dict[str, int] = {}

    def for_part(self, part: Controller[Any, Any]) -> "Driver[Any, Any]":
        """It has this one's name and scope, and is on and off with it."""
        return Driver(self.name, part, self._live, self._dry_run, self.is_enabled)

    def reconcile(self, keys: list[str]) -> Mapping[str, Outcome]:
        controller, at = self.controller, self._live.snapshot()
        # A key with no plan is forgotten, and all are queued again once the controller is back on.
        plans = controller.plan(controller.observe(keys, at), at) if self.is_enabled(at.config) else {}
        outcomes = {**dict.fromkeys(keys, Done()), **controller.record(keys, plans, at)}
        if at.pause and at.pause.stops_all:
            return outcomes  # all keys are queued again on resume
        if not self._dry_run:
            return {**outcomes, **copy_context().run(self._apply, plans, at)}
        for key in keys:
            self._announce(key, controller.describe(key, plans[key], at) if key in plans else [])
        return outcomes

    def _apply(self, plans: Mapping[str, Plan], at: Snapshot) -> Mapping[str, Outcome]:
        own_gate.set(self._refuse_if_off)
        return self.controller.apply(plans, at)

    def _refuse_if_off(self) -> None:
        """A batch keeps the config that it began with, so a reload can stop it only at its next write."""
        if not self.is_enabled(self._live.snapshot().config):
            raise WriteRefused(f"{self.name} has been switched off")

    def _announce(self, key: str, decisions: Sequence[Decision]) -> None:
        """A dry run changes nothing, so the same decisions come again and again. Each is logged once."""
        acting = [each for each in decisions if each.action]
        said = hash(tuple((each.action, each.changes) for each in acting))
        if self._announced.pop(key, None) != said:
            for each in acting:
                log.info(
                    "dry run: would change",
                    controller=self.name,
                    **each.subject_fields,
                    action=each.action,
                    reason=each.reason,
                    diff=tuple(map(str, each.changes)),
                )
        if acting:
            self._announced[key] = said
