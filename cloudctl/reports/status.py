"""Is the daemon well, and what is it waiting for?"""

from contextlib import suppress
from enum import Enum, auto
from typing import Any, NamedTuple

import msgspec

from cloudctl.kube.lease import LeaseApi
from cloudctl.kube.transport import READ_TIMEOUT, Transport
from cloudctl.model.durations import format_duration
from cloudctl.model.errors import Denied, UnreadableState
from cloudctl.model.pause import Pause
from cloudctl.model.timestamps import format_time
from cloudctl.state.documents import Document, Documents, Installation, T
from cloudctl.state.pause import PAUSE, read_pause
from cloudctl.state.rights import refused_writes
from cloudctl.state.status import STATUS, Status

# Our estimate of the API server's clock, and the leader's, can each be a second off.
LEASE_SLACK = 3.0


class Symptom(Enum):
    """A problem that the command finds itself. It is in no published status, so each needs its own way to
    an alert, which tests/on_call/test_alerts.py follows."""

    NO_LEADER = auto()
    NO_STATUS = auto()
    IMMUTABLE_STATUS = auto()
    FORMER_LEADERS_STATUS = auto()
    OLD_STATUS = auto()
    UNREADABLE_STATUS = auto()
    UNREADABLE_PAUSE = auto()
    REFUSED_STATUS = auto()
    REFUSED_PAUSE = auto()


class Observation(NamedTuple):
    symptom: Symptom
    text: str


class Examination(NamedTuple):
    now: float
    status: Status | None
    leader: str | None
    stale: str | None
    pause_id: str
    pause: Pause | None
    observations: list[Observation]


def pause_entry(pause: Pause | None) -> dict[str, Any] | None:
    return (
        pause
        and {
            "reason": pause.reason,
            "by": pause.by,
            "since": pause.since and format_time(pause.since),
            "until": pause.until and format_time(pause.until),
            "all": pause.stops_all,
            "allUntil": pause.all_until and format_time(pause.all_until),
        }
    ) or None


def examine(transport: Transport, where: Installation) -> Examination:
    documents = Documents(transport, where)
    unreadable: list[Observation] = []

    def read(document: Document[T], symptom: Symptom) -> T | None:
        try:
            return documents.read(document)
        except UnreadableState as error:
            unreadable.append(Observation(symptom, str(error)))
            raise

    def refused(part: str, symptom: Symptom) -> list[Observation]:
        return [Observation(symptom, each) for each in refused_writes(transport, where, [part])]

    status = None
    with suppress(UnreadableState):
        status = read(STATUS, Symptom.UNREADABLE_STATUS)
    now = transport.server_now()
    leader = _leader(transport, where, status)
    stale = _why_stale(documents, status, leader, now)
    found = [stale] if stale and not unreadable else []
    if leader is None:
        found = [Observation(Symptom.NO_LEADER, "nobody leads")]
    pause_id, pause = read_pause(lambda document: read(document, Symptom.UNREADABLE_PAUSE), now)
    # The leader may not write the pause, and cannot publish that it cannot publish.
    found += unreadable + refused(PAUSE.part, Symptom.REFUSED_PAUSE)
    if stale:
        found += refused(STATUS.part, Symptom.REFUSED_STATUS)
    return Examination(now, status, leader, stale.text if stale else None, pause_id, pause, found)


def read_status(transport: Transport, where: Installation) -> dict[str, Any]:
    now, status, leader, stale, pause_id, pause, observations = examine(transport, where)
    shown = status or Status(leader="", release="")
    is_taken_up = not stale and shown.pause_id == pause_id
    return {
        "name": where.name,
        "namespace": where.namespace,
        "time": format_time(now),
        "leader": leader,
        "leadingSince": None if stale else format_time(shown.leading_since),
        "version": shown.release or None,
        "published": format_time(status.published) if status else None,
        "stale": stale,
        "paused": (entry := pause_entry(pause)) and {**entry, "takenUp": is_taken_up},
        "controllers": [
            {
                "name": each.name,
                "queued": each.queued,
                "lastAudit": each.last_audit and format_time(each.last_audit),
            }
            for each in shown.controllers
        ],
        "held": msgspec.to_builtins(shown.held),
        "heldCount": shown.held_count,
        "retiring": msgspec.to_builtins(shown.retiring),
        "retiringCount": shown.retiring_count,
        "interrupted": msgspec.to_builtins(shown.interrupted),
        "interruptedCount": shown.interrupted_count,
        "unregistered": [
            {
                "instanceId": each.instance_id,
                "group": each.group or None,
                "since": format_time(each.since),
                "reason": each.reason,
            }
            for each in shown.unregistered
        ],
        "unregisteredCount": shown.unregistered_count,
        "problems": list(dict.fromkeys((*(each.text for each in observations), *shown.problems))),
    }


def _leader(transport: Transport, where: Installation, status: Status | None) -> str | None:
    """The Lease shows a dead leader within seconds. Without it, that takes until the status is stale."""
    if status is None or status.holds_lease:
        with suppress(Denied):
            lease = LeaseApi(transport, where.namespace, where.name, READ_TIMEOUT).read()
            now = transport.server_now() + (status.clock_skew if status else 0.0)
            is_held = lease is not None and now < lease.renewed + lease.duration + LEASE_SLACK
            return lease.holder or None if lease and is_held else None
    return status.leader if status and status.is_fresh(transport.server_now()) else None


def _why_stale(
    documents: Documents, status: Status | None, leader: str | None, now: float
) -> Observation | None:
    if status is None:
        if leader:
            return Observation(Symptom.NO_STATUS, "the leader publishes no status. Its log says why")
        advice = "no daemon has published a status here. Check --name and --namespace."
        return Observation(Symptom.NO_LEADER, advice)
    age = f"this is from {format_duration(round(max(0.0, now - status.published)))} ago"
    if documents.is_immutable(STATUS.part):
        name = documents.where.config_map(STATUS.part)
        text = f"{age}: ConfigMap {name} is immutable. Delete it, and the leader makes another"
        return Observation(Symptom.IMMUTABLE_STATUS, text)
    if status.leader != leader:
        text = f"{age}, and from a leader that has {'stopped' if status.stopped else 'gone'}"
        return Observation(Symptom.FORMER_LEADERS_STATUS, text)
    if status.is_fresh(now):
        return None
    return Observation(Symptom.OLD_STATUS, f"{age}: the leader has not published since")
