"""The invariant that work which stands still is reported. AWS and the Nodes show what stands still."""

import json
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from typing import NamedTuple, Self

from benchmarks.chaos.checker import REPORTED, Violation
from benchmarks.chaos.commands import Commands
from benchmarks.chaos.ledger import Ledger, Timeline
from cloudctl.sandbox.cluster import Object
from cloudctl.sandbox.loopback import HttpRequest, HttpResponse, serve_http

# Past the limit, for a poll, the looks at `status`, and a change of leader.
PATIENCE = 60.0
# A problem that shows only now and then would be missed, so `status` must have it for this long on end.
SAID_FOR = 12.0
LOOK_PERIOD = 6.0


class Standstill(NamedTuple):
    node: str
    what: str
    limit: float
    try_since: float = 0.0  # a new template starts the wait again


def standing_still(
    ledger: Ledger, nodes: Mapping[str, Object], states: Mapping[str, str]
) -> Iterator[Standstill]:
    """`states` has each member's LifecycleState."""
    profile = ledger.profile
    for machine in (each for each in ledger.machines.values() if each.group and not each.flaw):
        instance, node = machine.instance, nodes.get(machine.node)
        published = ledger.published_at.get(machine.group, 0.0)
        if instance in ledger.died_at:
            barren_since = ledger.barren_since.get(machine.group, float("inf"))
            if instance in ledger.terminate_calls and ledger.died_at[instance] > barren_since:
                yield Standstill(machine.node, "not replaced", profile.replacement_timeout, published)
        elif not node or instance in ledger.noticed_at or instance in ledger.terminate_calls:
            continue
        elif node["spec"].get("unschedulable"):
            yield Standstill(machine.node, "cordoned", profile.drain_timeout)
        elif states.get(instance) == "Standby":
            yield Standstill(machine.node, "in Standby", profile.replacement_timeout, published)


class Receiver:
    """The webhook that the daemons notify."""

    def __init__(self, timeline: Timeline) -> None:
        self.problems: list[Object] = []
        self._timeline = timeline

    def __enter__(self) -> Self:
        self._server = serve_http(self._answer)
        self.url = f"http://127.0.0.1:{self._server.port}/"
        return self

    def __exit__(self, *_: object) -> None:
        self._server.stop()

    def _answer(self, request: HttpRequest) -> HttpResponse:
        for each in json.loads(request.body)["problems"]:
            self.problems.append(each)
            self._timeline.note(f"posted: {each['kind']} {each['state']}: {each['text'][:200]}")
        return HttpResponse(200, b"ok", {})


@dataclass
class _Case:
    due: float  # by the time at work
    said_since: float | None = None
    is_said: bool = False
    is_closed: bool = False


class Standstills:
    def __init__(
        self, commands: Commands, posted: Sequence[Object], ledger: Ledger, timeline: Timeline
    ) -> None:
        self._commands, self._posted, self._ledger, self._timeline = commands, posted, ledger, timeline
        self._cases: dict[Standstill, _Case] = {}
        self._look: tuple[float, Future[Object | None]] | None = None
        self._looked_at = -LOOK_PERIOD

    def follow(self, found: Iterator[Standstill]) -> Iterator[Violation]:
        now = self._ledger.time_at_work
        self._cases = {each: self._cases.get(each) or _Case(now + each.limit) for each in found}
        overdue = {each: case for each, case in self._cases.items() if now > case.due and not case.is_closed}
        if self._look and self._look[1].done():
            (at, look), self._look = self._look, None
            if status := look.result():
                for each, case in overdue.items():
                    yield from self._judge(each, case, status["problems"], at)
        if overdue and not self._look and now >= self._looked_at + LOOK_PERIOD:
            self._looked_at, self._look = now, (now, self._commands.read("status"))

    def _judge(self, it: Standstill, case: _Case, problems: Sequence[str], at: float) -> Iterator[Violation]:
        if not any(it.node in each for each in problems):
            case.said_since = None
        elif case.said_since is None:
            case.said_since = at
        elif at >= case.said_since + SAID_FOR:
            case.is_said = True
        is_posted = self._is_posted(it.node)
        if case.is_said and is_posted:
            case.is_closed = True
            self._ledger.reported.add(it.node)
            self._timeline.note(f"{it.node} is {it.what}, and that was reported")
            self._timeline.count("exercised: standstills past their limit")
        elif at > case.due + PATIENCE:
            lack = "no notification was sent" if case.is_said else f"status has only {problems}"
            yield Violation(REPORTED, f"{it.node} has been {it.what} for over {it.limit:g} s, and {lack}")

    def _is_posted(self, node: str) -> bool:
        """Whether the webhook has heard of a problem with the Node, and not of its end."""
        return (
            "began" in {each["id"]: each["state"] for each in self._posted if each["node"] == node}.values()
        )
