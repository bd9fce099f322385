"""Is the daemon well, and what is it waiting for?"""

from contextlib import suppress
from typing import Any

import msgspec

from cloudctl.kube.lease import LeaseApi
from cloudctl.kube.transport import READ_TIMEOUT, Transport
from cloudctl.model.durations import format_duration
from cloudctl.model.errors import Denied, UnreadableState
from cloudctl.model.pause import Pause
from cloudctl.model.timestamps import format_time
from cloudctl.state.documents import Documents, Installation
from cloudctl.state.pause import UNREADABLE, read_pause
from cloudctl.state.status import STATUS, Status

# Our estimate of the API server's clock, and the leader's, can each be a second off.
LEASE_SLACK = 3.0


def pause_entry(pause: Pause | None) -> dict[str, Any] | None:
    return (
        pause
        and {
            "reason": pause.reason,
            "by": pause.by,
            "since": pause.since and format_time(pause.since),
            "until": pause.until and format_time(pause.until),
            "all": pause.stops_all,
        }
    ) or None


def read_status(transport: Transport, where: Installation) -> dict[str, Any]:
    documents, problems, status = Documents(transport, where), [], None
    try:
        status = documents.read(STATUS)
    except UnreadableState as error:
        problems.append(str(error))
    now = transport.server_now()
    record_id, pause = read_pause(documents.read, now)
    leader = _leader(transport, where, status)
    stale = _why_stale(status, leader, now)
    if leader is None:
        problems.insert(0, "nobody leads")
    elif stale and not problems:
        problems.append(stale)
    if pause and pause.since is None and pause.reason.startswith(UNREADABLE):
        problems.append(pause.reason)
    shown = status or Status(leader="", release="")
    problems += (each for each in shown.problems if not any(each in other for other in problems))
    is_taken_up = not stale and shown.pause_id == record_id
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
        "problems": problems,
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


def _why_stale(status: Status | None, leader: str | None, now: float) -> str | None:
    if status is None:
        why = "it is an older release, or lacks the rights that the chart now grants"
        if leader:
            return f"the leader publishes no status: {why}"
        return "no daemon has published a status here. Check --name and --namespace."
    age = format_duration(round(max(0.0, now - status.published)))
    if status.leader != leader:
        return f"this is from {age} ago, and from a leader that has {'stopped' if status.stopped else 'gone'}"
    return None if status.is_fresh(now) else f"this is from {age} ago: the leader has not published since"
