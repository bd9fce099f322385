"""Leader election on a lease.

A standby times the lease from when it last saw it change, on its own clock, so clocks need not agree. The
leader times it from just before it sent its last renewal. It stops leading after `renew_deadline`, which is
shorter than the lease, so it stops before a standby can start.

Losing the lease does not recall a write that is on its way. Such a write can land after a successor starts.
"""

import math
import threading
from dataclasses import dataclass, replace
from typing import Protocol

import structlog

from cloudctl.model.errors import ApiError, Conflict
from cloudctl.runtime.clock import Clock
from cloudctl.runtime.threads import sleep_or_stop

log = structlog.get_logger()


@dataclass(frozen=True)
class Lease:
    holder: str
    duration: float
    acquired: float
    renewed: float
    transitions: int = 0
    version: str = ""  # empty for a lease that does not exist yet


class LeaseStore(Protocol):
    """Where the lease is kept. Each call must have a timeout, and raises ApiError if it fails."""

    def read(self) -> Lease | None:
        """The lease as it is now, or None if it does not exist."""

    def write(self, lease: Lease) -> Lease:
        """Stores the lease, or creates it if it has no version. Returns it with its new version.

        Raises Conflict unless `lease.version` is still current.
        """


@dataclass(frozen=True)
class LeaseTiming:
    lease_duration: float
    renew_deadline: float
    retry_period: float


class Elector:
    def __init__(self, store: LeaseStore, identity: str, timing: LeaseTiming, clock: Clock) -> None:
        self._store = store
        self._identity = identity
        self._timing = timing
        self._clock = clock
        self._lock = threading.Lock()
        self._store_lock = threading.Lock()
        self._seen: Lease | None = None
        self._seen_at = 0.0
        # When our leadership ends, or None on a standby. After that time, this process cannot lead again
        # until `stand_by` has reset it.
        self._leads_until: float | None = None
        self._may_acquire_from = -math.inf
        self.elected = threading.Event()
        # Whether we have seen the lease held, by another process or in an earlier term of ours.
        self.has_predecessor = False
        # Why the latest attempt to use the lease failed. Empty if it worked.
        self.problem = "the Lease has not been read yet"

    def is_leader(self) -> bool:
        """This reads only the clock, so it turns false on time even while a renewal hangs."""
        with self._lock:
            return self._leads_until is not None and self._clock.monotonic() < self._leads_until

    def stand_by(self) -> None:
        """Call this once the work of a lost term has ended. The process may then compete again."""
        with self._lock:
            self._leads_until = None
            self.elected.clear()

    def run(self, stop: threading.Event) -> None:
        while not sleep_or_stop(stop, self.step()):
            pass

    def step(self) -> float:
        """One try to take or renew the lease. Returns how long to wait before the next."""
        started = self._clock.monotonic()
        try:
            with self._store_lock:
                if self.is_leader():
                    self._renew(started)
                elif self._leads_until is None:
                    self._try_to_acquire(started)
            self.problem = ""
        except Conflict:
            self.problem = ""
        except ApiError as error:
            if str(error) != self.problem:
                log.warning("cannot use the Lease; waiting", error=str(error))
            self.problem = str(error)
        return max(0.0, started + self._timing.retry_period - self._clock.monotonic())

    def give_way(self) -> None:
        """Stops leading now, and lets others have the lease before this process competes again."""
        # Long enough for a standby to take the lease even if the release fails.
        self.release(self._timing.lease_duration + 2 * self._timing.retry_period)
        self.has_predecessor = True

    def release(self, stand_again_after: float = math.inf) -> None:
        """Stops leading and hands the lease over."""
        self._may_acquire_from = self._clock.monotonic() + stand_again_after
        # A renewal that is in flight would conflict with the release, so wait for it. It may hang, so wait
        # only briefly.
        idle = self._store_lock.acquire(timeout=self._timing.retry_period)
        with self._lock:
            if has_led := self._leads_until is not None:
                self._leads_until = -math.inf
        if idle:
            self._store_lock.release()
        try:
            lease = self._store.read() if has_led else None
            if lease and lease.holder == self._identity:
                self._store.write(replace(lease, holder="", duration=1, renewed=self._clock.now()))
                log.info("released the Lease")
        except ApiError as error:
            log.warning("could not release the Lease; it will run out", error=str(error))

    def _observe(self, lease: Lease | None) -> Lease | None:
        if lease != self._seen and lease is not None:
            if lease.holder not in (self._identity, "", self._seen and self._seen.holder):
                log.info("standing by", leader=lease.holder)
            self._seen, self._seen_at = lease, self._clock.monotonic()
        return lease

    def _try_to_acquire(self, started: float) -> None:
        current = self._observe(self._store.read())
        # If someone deletes the lease, its holder may still be leading. So the last one seen must run out
        # first.
        last = self._seen
        self.has_predecessor |= bool(last and last.holder)
        if started < self._may_acquire_from:
            return
        if last and last.holder not in ("", self._identity) and started < self._seen_at + last.duration:
            return
        now = self._clock.now()
        transitions = current.transitions + 1 if current else 0
        duration = math.ceil(self._timing.lease_duration)
        lease = Lease(self._identity, duration, now, now, transitions, current.version if current else "")
        self._observe(self._store.write(lease))
        with self._lock:
            if self._leads_until is None and started >= self._may_acquire_from:
                self._leads_until = started + self._timing.renew_deadline
                self.elected.set()

    def _renew(self, started: float) -> None:
        assert self._seen is not None
        lease = replace(self._seen, renewed=self._clock.now())
        try:
            self._observe(self._store.write(lease))
        except Conflict:
            current = self._observe(self._store.read())
            if current and current.holder != self._identity:
                self._extend(-math.inf)
                return
            self._observe(self._store.write(replace(lease, version=current.version if current else "")))
        self._extend(started + self._timing.renew_deadline)

    def _extend(self, until: float) -> None:
        with self._lock:
            if self._leads_until is not None and self._clock.monotonic() < self._leads_until:
                self._leads_until = until
