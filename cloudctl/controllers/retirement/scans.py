"""What retirement reads of the whole cluster once in each `scanPeriod`. Each scan wakes what it changes."""

import threading
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress

import structlog

from cloudctl.controllers.retirement.metrics import RetirementMetrics
from cloudctl.controllers.retirement.triggers import age
from cloudctl.controllers.retirement.triggers.trigger import AGE
from cloudctl.controllers.retirement.watchlist import Watchlist
from cloudctl.controllers.retirement.windows import next_opening
from cloudctl.controllers.spec import Dependencies
from cloudctl.model.errors import ApiError, Denied, Unauthenticated
from cloudctl.model.group import Group
from cloudctl.model.node import Node
from cloudctl.model.notes import Notes
from cloudctl.model.problem import Problem, ProblemKind
from cloudctl.runtime.queue import WorkQueue
from cloudctl.runtime.snapshot import LiveConfig, Snapshot
from cloudctl.runtime.sources import Source, Timer

log = structlog.get_logger()

# However many Health events come, they lead to one scan in this time.
HINT_PERIOD = 1.0
# This many in a row are a problem. IAM's refusal does not pass by itself, so that is one at once.
FAILURES = 3


class Scan(Timer):
    """One that fails is tried again in the next period."""

    name = "scan"

    def __init__(
        self, queue: WorkQueue, live: LiveConfig, what: str, read: Callable[[Snapshot], Iterable[str]]
    ) -> None:
        super().__init__(queue, live, live.snapshot().config.retirement.scan_period, self._scan)
        self._what = what
        self._read = read
        self._failed = 0
        self._problem = ""

    def _scan(self, at: Snapshot) -> Iterable[str]:
        try:
            keys = self._read(at) if at.config.retirement.enabled else ()
        except ApiError as error:
            log.warning("will try again", controller=self._queue.name, scan=self._what, error=str(error))
            self._failed += 1
            if isinstance(error, Denied):
                fix = "Attach the policy that `cloudctl iam-policy` prints"
                self._problem = f"cannot read {self._what}: {error}. {fix}"
            elif self._failed >= FAILURES:
                self._problem = f"cannot read {self._what}: {error}"
            return self._keeps_failing(at) if self._problem else ()
        self._failed, self._problem = 0, ""
        return keys

    def _keeps_failing(self, at: Snapshot) -> Iterable[str]:
        return ()

    def notes(self) -> Notes:
        problem = Problem(ProblemKind.KEEPS_FAILING, self._problem, self._what)
        return Notes(problems=[problem] if self._problem else [])


class GroupScan(Scan):
    """It also keeps the groups' gauges."""

    def __init__(self, queue: WorkQueue, live: LiveConfig, given: Dependencies, watchlist: Watchlist) -> None:
        super().__init__(queue, live, "the Auto Scaling groups", self._scan_groups)
        self._groups = given.groups
        self._nodes = given.informers.node_cache
        self._watchlist = watchlist
        self._metrics = RetirementMetrics(given.metrics)
        self._lock = threading.Lock()
        self._is_stopped = False
        self._exported: set[str] = set()
        self._unread: dict[str, tuple[int, str]] = {}  # by group: in how many scans in a row, and why

    def _scan_groups(self, at: Snapshot) -> list[str]:
        groups = self._groups.scan(at)
        self._unread = {
            name: (self._unread.get(name, (0, ""))[0] + 1, group.launch_problem)
            for name, group in groups.items()
            if group.launch_problem and group.members and not group.is_eks_managed
        }
        self._export(groups, at.now)
        return self._to_wake(self._watchlist.note_groups(groups, at.now))

    def _keeps_failing(self, at: Snapshot) -> list[str]:
        self._export({}, at.now)
        return self._to_wake(self._watchlist.note_groups(None, at.now))

    def _to_wake(self, instance_ids: Iterable[str]) -> list[str]:
        return oldest_first(node for each in instance_ids for node in self._nodes.claiming(each))

    def _export(self, groups: Mapping[str, Group], now: float) -> None:
        outdated, oldest = self._metrics.outdated, self._metrics.oldest
        with self._lock:
            # A scan can outlast the term, or the reload that switches retirement off.
            if self._is_stopped or not self._live.snapshot().config.retirement.enabled:
                groups = {}
            for name in self._exported - groups.keys():
                outdated.remove(name)
                oldest.remove(name)
            self._exported = set(groups)
            for name, group in groups.items():
                created = (node.created for each in group.members for node in self._nodes.claiming(each))
                outdated.labels(name).set(sum(len(self._nodes.claiming(each)) for each in group.outdated))
                oldest.labels(name).set(max(0.0, now - min(created, default=now)))

    def on_reload(self) -> None:
        at = self._live.snapshot()
        if not at.config.retirement.enabled:
            self._export({}, at.now)
            self._watchlist.note_groups(None, at.now)

    def stop(self) -> None:
        self._is_stopped = True
        self._export({}, 0.0)

    def notes(self) -> Notes:
        if self._problem or self._live.snapshot().config.retirement.outdated_after is None:
            return super().notes()
        problems = [
            Problem(
                ProblemKind.KEEPS_FAILING,
                f"cannot tell which Nodes of the group {name} are outdated: {why}",
                f"group {name}",
            )
            for name, (times, why) in sorted(self._unread.items())
            if times >= FAILURES
        ]
        return Notes(problems=problems)


class AgeScan(Scan):
    """It also keeps the gauges of `maxAge`."""

    def __init__(self, queue: WorkQueue, live: LiveConfig, given: Dependencies, watchlist: Watchlist) -> None:
        super().__init__(queue, live, "the Nodes' ages", self._scan_ages)
        self._nodes = given.informers.node_cache
        self._watchlist = watchlist
        self._metrics = RetirementMetrics(given.metrics)
        self._lock = threading.Lock()
        self._is_stopped = False
        self._near: set[str] = set()  # UIDs

    def _scan_ages(self, at: Snapshot) -> list[str]:
        near = [node for node in self._nodes.all() if age.is_near(node, at)]
        before, self._near = self._near, {node.uid for node in near}
        self._export(
            at.config.retirement.max_age or 0.0, self._overdue(near, at.for_controller("retirement"))
        )
        return oldest_first(node for node in near if node.uid not in before)

    def _overdue(self, near: Iterable[Node], at: Snapshot) -> float:
        """A Node that is not Ready may be parked on a stopped instance, which maxAge leaves alone."""
        settings = at.config.retirement
        dues = (
            node.created + (settings.max_age or 0.0)  # a trigger's own time is lost once it has begun
            for node, named in at.scope.covered(node for node in near if node.is_ready)
            if any(each.cause == AGE for each in self._watchlist.triggers(node, named.instance_id, at))
        )
        due = min(dues, default=at.now)
        return max(0.0, at.now - (next_opening(settings.windows, due) or due))

    def _export(self, max_age: float, overdue: float) -> None:
        with self._lock:
            # A scan can outlast the term, or the reload that switches retirement off.
            is_on = not self._is_stopped and self._live.snapshot().config.retirement.enabled
            self._metrics.max_age.set(max_age if is_on else 0)
            self._metrics.overdue.set(overdue if is_on else 0)

    def on_reload(self) -> None:
        if not self._live.snapshot().config.retirement.enabled:
            self._export(0, 0)

    def stop(self) -> None:
        self._is_stopped = True
        self._export(0, 0)


class Scans:
    def __init__(self, given: Dependencies, watchlist: Watchlist) -> None:
        self._given = given
        self._nodes = given.informers.node_cache
        self._watchlist = watchlist
        self._has_health_news = threading.Event()
        given.hints.subscribe("health", lambda node: self._has_health_news.set())

    def sources(self, queue: WorkQueue, live: LiveConfig) -> list[Source]:
        config = live.snapshot().config
        settings = config.retirement
        found: list[Source] = [GroupScan(queue, live, self._given, self._watchlist)]
        if settings.max_age:
            found.append(AgeScan(queue, live, self._given, self._watchlist))
        if settings.scheduled_events:
            found.append(Scan(queue, live, "the scheduled events", self._events))
        if settings.scheduled_events and config.interruptions.enabled:
            found.append(Timer(queue, live, HINT_PERIOD, self._events_on_news))
        if settings.status_checks_after:
            found.append(Scan(queue, live, "the status checks", self._status_checks))
        return found

    def once(self, at: Snapshot) -> None:
        """For a preview, which has no sources."""
        settings = at.config.retirement
        # `explain` works without credentials, and says that EC2 was not asked.
        with suppress(*[Unauthenticated] if at.only_about else ()):
            if settings.scheduled_events:
                self._events(at)
            if settings.status_checks_after:
                self._status_checks(at)
            if settings.outdated_after is not None or settings.max_age:
                self._watchlist.note_groups(self._given.groups.scan(at), at.now)

    def _events(self, at: Snapshot) -> list[str]:
        return self._names(self._watchlist.note_events(self._given.ec2.all_scheduled_events()))

    def _events_on_news(self, at: Snapshot) -> list[str]:
        if not (self._has_health_news.is_set() and at.config.retirement.enabled):
            return []
        self._has_health_news.clear()
        return self._events(at)

    def _status_checks(self, at: Snapshot) -> list[str]:
        return self._names(self._watchlist.note_impaired(self._given.ec2.all_impaired(), at.now))

    def _names(self, instance_ids: Iterable[str]) -> list[str]:
        return [node.name for each in instance_ids for node in self._nodes.claiming(each)]


def oldest_first(nodes: Iterable[Node]) -> list[str]:
    return [node.name for node in sorted(nodes, key=lambda node: (node.created, node.name))]
