"""The daemon's life: serve health, wait for AWS, compete for the Lease, lead, and stop."""

import math
import os
import socket
import threading
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from typing import TypeVar

import structlog

from cloudctl import __version__
from cloudctl.config.reload import ConfigWatcher, Reload
from cloudctl.config.schema import Config
from cloudctl.controllers.registry import CONTROLLERS
from cloudctl.daemon.connections import Connections
from cloudctl.daemon.publisher import Leader
from cloudctl.daemon.term import Term
from cloudctl.kube.lease import LeaseApi
from cloudctl.model.errors import ApiError, CloudctlError, UnreadableState, WriteRefused
from cloudctl.model.problem import Problem, ProblemKind
from cloudctl.runtime.backoff import Backoff
from cloudctl.runtime.election import Elector, LeaseTiming
from cloudctl.runtime.logs import configure_logs
from cloudctl.runtime.memory import collect_periodically
from cloudctl.runtime.status_server import StatusServer
from cloudctl.runtime.threads import Supervisor, heartbeat, sleep_or_stop
from cloudctl.state.documents import Documents, Installation
from cloudctl.state.location import installation_of
from cloudctl.state.store import StateStore

T = TypeVar("T")

log = structlog.get_logger()

RELOAD_POLL = 1.0
AWS_BACKOFF = Backoff(first=1.0, limit=30.0)
CLUSTER_NAME_BACKOFF = Backoff(first=2.0, limit=300.0)
# How long running batches get at shutdown. A pod has 30 s by default, and must also release the Lease.
SHUTDOWN_LIMIT = 15.0
# After writes are switched off, wait this long for running batches to notice and stop.
GATE_LIMIT = 3.0
# What waits for a webhook gets this long, once the Lease is free for the next leader.
FLUSH_LIMIT = 3.0
# If EC2 does not answer, the fault may be this host's alone. So after this long the leader gives up the
# Lease.
CUT_OFF_LIMIT = 60.0
PROBE_PERIOD = 5.0
HISTORY_PERIOD = 2.0


class Daemon:
    def __init__(
        self,
        connections: Connections,
        stop: threading.Event,
        watcher: ConfigWatcher | None = None,
        dry_run: bool = False,
    ) -> None:
        self._connections = connections
        self._watcher = watcher
        self._dry_run = dry_run
        self._supervisor = Supervisor(connections.clock, self._on_thread_death)
        self._stop = connections.transport.stopping = stop
        self._writes_ended = False
        self._waiting_for = "the daemon is starting"
        self._reloading = threading.Lock()
        self._term: Term | None = None
        self._failure: Exception | None = None
        config, metrics = connections.config, connections.metrics
        self._identity = f"{os.environ.get('POD_NAME') or socket.gethostname()}_{uuid.uuid4()}"
        # A dry run may bear a real installation's name, so it has neither a Lease nor any state.
        where = None if dry_run else installation_of(config, connections.transport.cluster)
        self._namespace = where.namespace if where else ""
        self._store = StateStore(where and Documents(connections.transport, where))
        self._config_problem: Problem | None = None
        self._elector = self._new_elector(where) if where and config.leader_election.enabled else None
        metrics.leader.labels(config.name).set_function(lambda: self._term is not None and self._leads())
        for spec in CONTROLLERS:
            spec.metrics(metrics)
        metrics.reload_successful.set(1)
        metrics.clock_skew.set_function(connections.transport.clock_skew)
        probes = {"/healthz": self._supervisor.problems, "/readyz": self._not_ready}
        self.status = StatusServer(config.metrics.host, config.metrics.port, metrics.registry, probes)

    def run(self) -> None:
        """Returns once `stop` is set. The work has its own thread, so that no hanging call delays that."""
        log.info("starting", version=__version__, port=self.status.port, dry_run=self._dry_run)
        _log_doubts(self._connections.config)
        spawn, stop_electing = self._supervisor.spawn, threading.Event()
        spawn("status", self.status.run)
        if self._watcher:
            spawn("reload", self._watch_config)
        spawn("garbage", lambda: collect_periodically(self._stop))
        spawn("main", lambda: self._work(stop_electing))
        # A signal handler sets `stop` on this same thread. It could deadlock on the lock that `stop.wait`
        # takes, so this polls instead.
        while not self._stop.is_set():
            time.sleep(0.1)

        log.info("stopping")
        with self._reloading:
            term = self._term
        if term:
            term.stop()
        # Running batches may still write, so the Lease is renewed until they have ended.
        finished = term is None or term.join(SHUTDOWN_LIMIT)
        self._writes_ended = True
        if term and not finished:
            finished = term.join(GATE_LIMIT)
        stop_electing.set()
        if self._elector and finished:
            self._elector.release()
        self._connections.outboxes.flush(FLUSH_LIMIT)
        self.status.stop()
        if self._failure:
            raise self._failure

    def _on_thread_death(self, name: str, error: BaseException) -> None:
        """The process needs every one of its threads. If one dies it stops, so that another can lead."""
        self._failure = self._failure or CloudctlError(f"thread {name} died: {error!r}")
        self._stop.set()
        log.error("a thread died", thread=name, exc_info=error)

    def _work(self, stop_electing: threading.Event) -> None:
        connections, elector = self._connections, self._elector
        try:
            identity = self._retry_until_stopped(connections.identity)
            log.info(
                "using AWS", region=connections.aws.region, account=identity.account, identity=identity.arn
            )
            if elector:
                self._supervisor.spawn("election", lambda: elector.run(stop_electing))
                self._supervisor.spawn("ec2 probe", lambda: self._give_way_when_cut_off(elector))
                self._supervisor.spawn("history", self._save_history_on_standby)
            while not self._stop.is_set():
                heartbeat()
                if elector is None or elector.elected.wait(1.0):
                    with suppress(_LostLeadership):
                        self._lead(identity.account)
                    if elector and not self._stop.is_set():
                        elector.stand_by()
        except _Stopped:
            pass
        except CloudctlError as error:
            self._failure = error
            self._stop.set()

    def _lead(self, account: str) -> None:
        connections = self._connections
        cluster_name = self._retry_until_stopped(self._cluster_name_while_leading)
        with self._reloading:
            if self._stop.is_set():
                return
            has_predecessor = self._elector and self._elector.has_predecessor
            took_over_at = connections.clock.monotonic() if has_predecessor else -math.inf
            leader = Leader(
                self._identity, self._elector is not None, self._gate, self._problems, self._namespace
            )
            self._term = term = Term(
                connections,
                account,
                self._store,
                None if self._dry_run else leader,
                self._supervisor,
                took_over_at,
            )
            role = "watching, as a dry run" if self._dry_run else "leading"
            log.info(role, cluster=connections.transport.host, clusterName=cluster_name)
            term.start()
        if connections.config.cluster_name_from_instance and not cluster_name:
            self._supervisor.spawn("cluster name", lambda: self._seek_cluster_name(term))
        while self._leads():
            if sleep_or_stop(self._stop, 0.2):
                return
        log.warning("no longer the leader; standing by")
        term.stop()
        # The gate opens again in our next term. So wait for this term's batches, or one could write then.
        while not term.join(10.0):
            heartbeat()
        self._term = None

    def _save_history_on_standby(self) -> None:
        """What cost us the Lease may also have kept the term's last entries from being saved."""
        while not sleep_or_stop(self._stop, HISTORY_PERIOD):
            if self._term is None:
                with suppress(ApiError, UnreadableState):  # the store logs it
                    self._connections.history.save(self._store)

    def _give_way_when_cut_off(self, elector: Elector) -> None:
        """Gives up the Lease if this host cannot reach EC2.

        The controllers' own calls cannot show that: they may be rare, or all for a zone that is down. So
        while calls go unanswered, this sends a probe that does not depend on any zone.
        """
        aws, clock, ec2 = self._connections.aws, self._connections.clock, self._connections.ec2()
        stood_by_at = clock.monotonic()
        while not sleep_or_stop(self._stop, PROBE_PERIOD):
            if not elector.is_leader():
                stood_by_at = clock.monotonic()
            elif aws.ec2_silent_since is not None:
                ec2.probe()
                since = aws.ec2_silent_since
                if since is not None and clock.monotonic() - max(since, stood_by_at) >= CUT_OFF_LIMIT:
                    log.warning("no answer from EC2; giving way to another process", error=aws.problem)
                    elector.give_way()

    def _seek_cluster_name(self, term: Term) -> None:
        """On a new cluster, EC2 may not show our own instance or its tags yet."""
        for failures in count():
            if sleep_or_stop(term.manager.stopping, CLUSTER_NAME_BACKOFF.delay(failures)):
                return
            with suppress(ApiError):
                if name := self._connections.own_cluster_name()[0]:
                    self._connections.live.set_cluster_name(name)
                    log.info("found the cluster name", clusterName=name)
                    return

    def _cluster_name_while_leading(self) -> str:
        if not self._leads():
            self._waiting_for = ""
            raise _LostLeadership
        return self._connections.find_cluster_name()

    def _retry_until_stopped(self, call: Callable[[], T]) -> T:
        failures = 0
        while True:
            try:
                result = call()
            except ApiError as error:
                self._waiting_for = str(error)
                log.warning("cannot use AWS; waiting", error=str(error))
                if sleep_or_stop(self._stop, AWS_BACKOFF.jittered(failures)):
                    raise _Stopped from None
                failures += 1
            else:
                self._waiting_for = ""
                return result

    def _leads(self) -> bool:
        return not self._writes_ended and (self._elector is None or self._elector.is_leader())

    def _gate(self) -> None:
        if not self._leads():
            raise WriteRefused("this process is not the leader")

    def _not_ready(self) -> list[str]:
        return list(dict.fromkeys(each.text for each in self._unready()))

    def _unready(self) -> list[Problem]:
        texts = [("aws", self._waiting_for), ("lease", self._elector.problem if self._elector else "")]
        if term := self._term:
            texts += [
                *(("cluster", each) for each in term.problems()),
                ("aws", self._connections.aws.problem),
            ]
        elif self._leads():
            texts.append(("cluster", "the controllers are starting"))
        return [Problem(ProblemKind.NOT_READY, text, subject) for subject, text in texts if text]

    def _problems(self) -> list[Problem]:
        return [
            *self._unready(),
            *filter(None, [self._config_problem]),
            *self._connections.outboxes.problems(),
        ]

    def _new_elector(self, where: Installation) -> Elector:
        connections = self._connections
        settings = connections.config.leader_election
        # Short enough for a second try before the deadline.
        timeout = max(1.0, settings.renew_deadline / 2 - settings.retry_period / 2)
        lease = LeaseApi(connections.transport, where.namespace, where.name, timeout)
        timing = LeaseTiming(settings.lease_duration, settings.renew_deadline, settings.retry_period)
        return Elector(lease, self._identity, timing, connections.clock)

    def _watch_config(self) -> None:
        while self._watcher and not sleep_or_stop(self._stop, RELOAD_POLL):
            if reload := self._watcher.poll():
                self._reload(reload)

    def _reload(self, reload: Reload) -> None:
        config = reload.config
        self._connections.metrics.reload_successful.set(config is not None)
        if config is None:
            text = f"the config file is refused, so a restarted pod would not run: {reload.error}"
            self._config_problem = Problem(ProblemKind.CONFIG_REFUSED, text)
            log.error("the config file is unusable; keeping the last good config", error=reload.error)
            return
        waiting = ", ".join(reload.needs_restart)
        text = f"these keys of the config take effect only after a restart: {waiting}"
        self._config_problem = Problem(ProblemKind.RESTART_NEEDED, text) if waiting else None
        configure_logs(config.log.level, config.log.format)
        with self._reloading:
            before = self._connections.live.reload(config)
            if self._term:
                self._term.on_reload(before, config)
        log.info("config reloaded")
        _log_doubts(config)
        if reload.needs_restart:
            log.warning("these keys take effect only after a restart", keys=list(reload.needs_restart))


def _log_doubts(config: Config) -> None:
    for doubt in config.doubts():
        log.warning("a setting is likely a mistake", detail=str(doubt))


class _Stopped(Exception):
    """The daemon was told to stop while it waited for AWS."""


class _LostLeadership(Exception):
    """The Lease was lost before the term had started."""
