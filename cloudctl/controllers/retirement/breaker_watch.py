"""Reads what the breakers go by, for the plans, for `status` and for the gauge."""

import threading
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

from prometheus_client import Gauge

from cloudctl.aws.ec2 import Ec2
from cloudctl.aws.inventory import look_up
from cloudctl.controllers.retirement import breakers, pools
from cloudctl.controllers.retirement.breakers import Suspect, Trip
from cloudctl.controllers.retirement.replacements import Replacements
from cloudctl.controllers.retirement.waits import Waits
from cloudctl.controllers.retirement.watchlist import Watchlist
from cloudctl.kube.node_cache import NodeCache
from cloudctl.model.errors import ApiError
from cloudctl.model.instance import Answer, Instance, Unknown
from cloudctl.model.node import Node
from cloudctl.model.notes import Notes
from cloudctl.model.pool import OTHERS, Pool, labelled_pool, pool_of
from cloudctl.model.problem import Problem, ProblemKind
from cloudctl.model.provider_id import ProviderId, parse_provider_id, zone_in_region
from cloudctl.runtime.queue import WorkQueue
from cloudctl.runtime.snapshot import LiveConfig, Snapshot
from cloudctl.runtime.sources import Timer

LONGEST_PERIOD = 15.0
# A Node can be down for months, so EC2's answers about it are kept this long while no breaker is tripped.
KEEP_ANSWERS = 300.0
# While one is tripped, they are kept for this many poll periods.
KEEP_WHILE_TRIPPED = 2


class _Answered(NamedTuple):
    at: float
    answer: Answer
    last_seen: Instance | None  # which outlasts an error, since an instance keeps its group


class _Listed(NamedTuple):
    at: float
    instance_ids: Collection[str]


class BreakerReader:
    """The timer and the worker share it. It asks EC2 only what could keep a breaker from tripping."""

    def __init__(self, nodes: NodeCache, ec2: Ec2, watchlist: Watchlist, replacements: Replacements) -> None:
        self._nodes = nodes
        self._ec2 = ec2
        self._watchlist = watchlist
        self._replacements = replacements
        self._lock = threading.Lock()
        self._answers: dict[str, _Answered] = {}  # by Node UID
        self._groups: dict[Pool, _Listed] = {}

    def tripped(self, at: Snapshot, also: Collection[Pool] = ()) -> list[Trip]:
        """`also` names pools to judge even if none of their Nodes is known to be affected."""
        settings = at.config.retirement
        suspects = [
            Suspect(node, never_ready, labelled_pool(node, settings.pool_label))
            for node, never_ready in self._watchlist.unhealthy(self._nodes)
        ]
        with self._lock:
            uids = {each.node.uid for each in suspects}
            self._answers = {uid: each for uid, each in self._answers.items() if uid in uids}
            if len(suspects) < 2:
                self._groups = {}
                return []
            everyone, waits = self._nodes.all(), self._replacements.last_read().in_force(settings)
            is_placed = all(each.pool for each in suspects)
            if is_placed and not self._judge(suspects, everyone, waits, also, at, KEEP_ANSWERS):
                return []
            fresh = min(KEEP_ANSWERS, KEEP_WHILE_TRIPPED * settings.poll_period)
            for max_age in (KEEP_ANSWERS, fresh):
                answered = self._with_answers(suspects, at, max_age)
                if not (trips := self._judge(answered, everyone, waits, also, at, max_age)):
                    break
            return trips

    def _judge(
        self,
        suspects: Sequence[Suspect],
        everyone: Sequence[Node],
        waits: Waits,
        also: Collection[Pool],
        at: Snapshot,
        max_age: float,
    ) -> list[Trip]:
        excused = breakers.left_out(suspects, waits, at.now)
        affected = breakers.affected_by_pool(suspects, excused, also)
        self._list_groups(affected, at, max_age)

        def members_of(pool: Pool) -> Iterable[Node]:
            in_group = self._groups[pool].instance_ids if pool in self._groups else ()
            return pools.members_of(pool, everyone, at.config.retirement.pool_label, in_group)

        cluster = breakers.cluster_trip(suspects, excused, len(everyone))
        return [*([cluster] if cluster else []), *breakers.pool_trips(affected, excused, members_of)]

    def _with_answers(self, suspects: Sequence[Suspect], at: Snapshot, max_age: float) -> list[Suspect]:
        def is_stale(uid: str) -> bool:
            return uid not in self._answers or at.monotonic >= self._answers[uid].at + max_age

        # A Node that is out of scope counts too, so it is asked about like any other.
        stale = {
            each.node.uid: named
            for each in suspects
            if is_stale(each.node.uid)
            and isinstance(named := parse_provider_id(each.node.provider_id), ProviderId)
            and (not named.zone or zone_in_region(named.zone, at.scope.region))
        }
        answers = look_up(self._ec2, dict(stale.values())) if stale else {}
        for uid, (instance_id, _) in stale.items():
            answer, before = answers[instance_id], self._answers.get(uid)
            last_seen = answer if isinstance(answer, Instance) else before.last_seen if before else None
            self._answers[uid] = _Answered(at.monotonic, answer, last_seen)
        return [self._with_answer(each, at.config.retirement.pool_label) for each in suspects]

    def _with_answer(self, suspect: Suspect, pool_label: str) -> Suspect:
        _, answer, last_seen = self._answers.get(suspect.node.uid) or (0.0, None, None)
        if last_seen:
            return suspect._replace(pool=pool_of(suspect.node, last_seen, pool_label), answer=answer)
        no_group = None if isinstance(answer, Unknown) else OTHERS
        return suspect._replace(pool=suspect.pool or no_group, answer=answer)

    def _list_groups(self, wanted: Iterable[Pool], at: Snapshot, max_age: float) -> None:
        """A list that is old or missing leaves members out, which can only trip the breaker."""
        never = _Listed(at.monotonic - max_age, ())
        known = {pool: self._groups.get(pool, never) for pool in wanted if not pool.label}
        if stale := [
            pool for pool, each in known.items() if each is never or at.monotonic >= each.at + max_age
        ]:
            found = {pool: known[pool].instance_ids for pool in stale}
            with suppress(ApiError):
                found |= pools.instances_of(stale, at.scope.cluster_name, self._ec2)
            self._groups |= {pool: _Listed(at.monotonic, ids) for pool, ids in found.items()}


class BreakerWatch(Timer):
    """A tripped breaker is a problem even if nothing is asked to retire, so no batch can report it."""

    name = "breakers"

    def __init__(self, queue: WorkQueue, live: LiveConfig, reader: BreakerReader, gauge: Gauge) -> None:
        period = min(LONGEST_PERIOD, live.snapshot().config.retirement.poll_period)
        super().__init__(queue, live, period, self._look)
        self._reader = reader
        self._gauge = gauge
        self._lock = threading.Lock()
        self._is_stopped = False
        self._problems: list[Problem] = []

    def _look(self, at: Snapshot) -> list[str]:
        """It wakes no key, since each Node that a breaker holds is polled."""
        self._show(self._reader.tripped(at) if at.config.retirement.enabled else [])
        return []

    def _show(self, trips: Sequence[Trip]) -> None:
        with self._lock:
            # A look can outlast the term, or the reload that switches retirement off.
            is_on = not self._is_stopped and self._live.snapshot().config.retirement.enabled
            self._problems = [
                Problem(ProblemKind.BREAKER_TRIPPED, each.problem, pool=str(each.pool or ""))
                for each in trips
                if is_on
            ]
            self._gauge.set(len(self._problems))

    def on_reload(self) -> None:
        if not self._live.snapshot().config.retirement.enabled:
            self._show([])

    def notes(self) -> Notes:
        with self._lock:
            return Notes(problems=self._problems)

    def stop(self) -> None:
        self._is_stopped = True
        self._show([])
