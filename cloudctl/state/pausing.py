"""The operator's side of a pause: writes the record, and waits for the leader to take it up."""

import math
import secrets
from contextlib import suppress
from datetime import UTC, datetime

from msgspec.structs import replace

from cloudctl.kube.access import own_username
from cloudctl.kube.transport import Transport
from cloudctl.model.durations import format_duration
from cloudctl.model.errors import ApiError, CloudctlError, Throttled, Unavailable, UnreadableState
from cloudctl.runtime.clock import Clock
from cloudctl.runtime.gate import open_gate
from cloudctl.state.documents import Documents, clipped
from cloudctl.state.pause import PAUSE, PauseRecord
from cloudctl.state.status import STATUS, Status

LOOK_PERIOD = 0.2
MAX_EARLIER = 10
# With no status at all, the name is most likely wrong, and waiting long would not help.
NO_STATUS_PATIENCE = 5.0


def request(
    transport: Transport,
    documents: Documents,
    paused: bool,
    reason: str = "",
    lasts: float | None = None,
    all_: bool = False,
    replaces: bool = False,
) -> PauseRecord:
    """Someone may rely on a pause that is in force, so only `replaces` narrows or shortens it."""
    by = "unknown"
    with suppress(ApiError):  # nothing may stand in the way of a pause
        by = own_username(transport)
    record_id = secrets.token_hex(8)

    def replacing(before: PauseRecord | None) -> PauseRecord:
        now = transport.server_now()
        earlier = before.in_force(now) if before and paused else None
        until = math.inf if lasts is None else now + lasts
        all_until = until if all_ else -math.inf
        # Each kind of pause lasts as long as anyone has asked for that kind.
        if earlier and not replaces:
            until = max(until, earlier.until or math.inf)
            if earlier.stops_all:
                all_until = max(all_until, earlier.all_until or earlier.until or math.inf)
        return PauseRecord(
            paused=paused,
            id=record_id,
            reason=clipped(reason or (earlier.reason if earlier else ""), 500),
            by=clipped(by, 200),
            since=_time((earlier and earlier.since) or now),
            until=_time(until),
            all=all_until > -math.inf,
            all_until=_time(all_until) if all_until < until else None,
            asked_at=_time(now),
            earlier=_ending_with(before)[-MAX_EARLIER:],
        )

    try:
        return documents.update(PAUSE, replacing, open_gate)
    except UnreadableState as error:
        raise CloudctlError(f"{error}\nUntil then it counts as a pause, and it is not overwritten.") from None


def _ending_with(record: PauseRecord | None) -> tuple[PauseRecord, ...]:
    return (*record.earlier, replace(record, earlier=())) if record else ()


def _time(seconds: float) -> datetime | None:
    return datetime.fromtimestamp(seconds, UTC) if math.isfinite(seconds) else None


def wait_until_taken_up(documents: Documents, record: PauseRecord, patience: float, clock: Clock) -> Status:
    started, status = clock.monotonic(), None
    stored = f"the {'pause' if record.paused else 'resume'} is stored in {documents.where}"
    while True:
        try:
            status, current = documents.read(STATUS), documents.read(PAUSE)
        except (Unavailable, Throttled):
            pass
        except CloudctlError as error:
            raise CloudctlError(f"{stored}, but cannot be confirmed: {error}") from None
        else:
            # Two people may ask for the same at once, and then the later record stands for both.
            if current is None or current.paused != record.paused or current.all < record.all:
                raise CloudctlError(f"{current.by if current else 'someone'} has changed the pause meanwhile")
            if status and status.pause_id == current.id:
                return status
        waited = clock.monotonic() - started
        if status is None and waited >= min(patience, NO_STATUS_PATIENCE):
            raise CloudctlError(
                f"{stored}, but no daemon publishes a status there, so none may follow it. Check --name "
                "and --namespace, and then the pods' log."
            )
        if waited >= patience:
            raise CloudctlError(
                f"{stored}, but no leader has taken it up within {format_duration(patience)}. The next "
                "leader follows it before it does anything. See `cloudctl status`."
            )
        clock.sleep(LOOK_PERIOD)
