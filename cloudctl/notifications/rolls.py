"""Picks the history's entries that are worth a message, and tells a roll by its start and its end.

A roll is the retirements of one pool that are outdated, too old or asked for. Pure, but for its own memory.
"""

import zlib
from collections.abc import Collection, Iterator, Mapping

from msgspec.structs import replace

from cloudctl.model.durations import format_duration
from cloudctl.model.node import Node
from cloudctl.model.notes import RollNote
from cloudctl.model.problem import ProblemKind
from cloudctl.model.timestamps import format_time
from cloudctl.notifications.news import ROLL_BLOCKED, ROLL_ENDED, ROLL_WAITS
from cloudctl.notifications.told import REDISCOVERY, ToldProblem, ToldRoll
from cloudctl.state.documents import clipped
from cloudctl.state.history import Entry

ROLL_CAUSES = ("outdated", "age", "operator")
# The start and the end of a retirement or an interruption say all that these would.
STEPS = ("surge", "replaced", "terminate", "hook-completed")
# Between two Nodes of a roll there is a moment when none moves.
SETTLES = 10.0
# Nodes reach maxAge one by one, and those within this time of each other are one roll.
AGE_SETTLES = 3600.0
STARTS_KEPT = 10
# The start is told when the rest of the pool has been looked at.
START_DELAY = 3.0


class RollTracker:
    def __init__(self, told: Mapping[str, ToldRoll], now: float) -> None:
        self.told = dict(told)
        self._moved_at = dict.fromkeys(told, now)
        self._unseen = dict.fromkeys(told, now + REDISCOVERY)  # taken over, and not ended before this
        self._starts: list[tuple[float, Entry]] = []

    def pick(self, entry: Entry, node: Node, problems: Collection[ToldProblem], now: float) -> list[Entry]:
        """`problems` are those that have been told."""
        if entry.action in STEPS or (entry.action == "delete" and _was_retired(node)):
            return []
        if entry.action in ("retirement-started", "retirement-failed") and any(
            each.kind == ProblemKind.RETIREMENT_FAILED and each.node == entry.node for each in problems
        ):
            return []  # another try
        if entry.cause not in ROLL_CAUSES or entry.action not in ("retirement-started", "retired"):
            return [entry]
        roll = self.told.get(entry.pool)
        roll = roll if roll and not roll.is_resting else ToldRoll(now, is_by_age=True)
        roll = replace(roll, is_by_age=roll.is_by_age and entry.cause == "age")
        if entry.action == "retired":
            roll = replace(
                roll, retired=roll.retired + 1, last_node=entry.node, last_instance_id=entry.instance_id
            )
        elif (start := _checksum(entry)) not in roll.starts:
            roll = replace(roll, starts=(*roll.starts, start)[-STARTS_KEPT:])
            self._starts.append((now + START_DELAY, entry))
        self.told[entry.pool], self._moved_at[entry.pool] = roll, now
        return []

    def starts(self, notes: Mapping[str, RollNote], now: float) -> Iterator[Entry]:
        while self._starts and self._starts[0][0] <= now:
            _, entry = self._starts.pop(0)
            note = notes.get(entry.pool, RollNote())
            if (due := note.moving + note.held) > 1:
                entry = replace(entry, reason=f"{entry.reason}. {due:,} Nodes of the pool are to retire")
            yield entry

    def ends(
        self, notes: Mapping[str, RollNote], problems: Collection[ToldProblem], now: float
    ) -> Iterator[Entry]:
        troubled = {each.pool for each in problems if each.pool}
        protected = [pool for pool, note in notes.items() if _is_protected(note)]
        self._moved_at = {pool: self._moved_at.get(pool, now) for pool in (*self.told, *protected)}
        self._unseen = {
            pool: until for pool, until in self._unseen.items() if pool not in notes and now < until
        }
        for pool, moved_at in list(self._moved_at.items()):
            roll, note = self.told.get(pool, ToldRoll(now)), notes.get(pool, RollNote())
            is_told = roll.is_resting and note.held and roll.is_protected >= _is_protected(note)
            if note.moving or note.blocked or pool in troubled or is_told:
                self._moved_at[pool] = now
            elif pool not in self._unseen and now >= moved_at + (AGE_SETTLES if roll.is_by_age else SETTLES):
                self.told.pop(pool, None)
                if note.held:
                    self.told[pool] = ToldRoll(now, is_resting=True, is_protected=_is_protected(note))
                if roll.retired or _is_protected(note):
                    yield _end(pool, roll, note, moved_at - roll.since, now)


def _is_protected(note: RollNote) -> bool:
    return 0 < note.protected == note.held + note.moving


def _was_retired(node: Node) -> bool:
    return node.retiring is not None and node.retiring.reason in ("Terminating", "Terminated")


def _checksum(start: Entry) -> int:
    """Each Node is outdated or old in words of its own, but a person's reason is the same for all."""
    return zlib.crc32((f"{start.by} {start.reason}" if start.cause == "operator" else start.cause).encode())


def _end(pool: str, roll: ToldRoll, note: RollNote, seconds: float, now: float) -> Entry:
    time, took = format_time(now, micro=True), format_duration(round(max(0.0, seconds)))
    done = f"{_nodes(roll.retired)} retired in {took}"
    if note.held:
        waiting = f"{_nodes(note.held)} still to retire. {note.node}: {clipped(note.why, 400)}"
        reason = f"{done}, and {waiting}" if roll.retired else waiting
        return Entry(
            time, note.node, "", ROLL_BLOCKED if _is_protected(note) else ROLL_WAITS, reason, pool=pool
        )
    if roll.retired == 1:
        return Entry(time, roll.last_node, roll.last_instance_id, "retired", f"it took {took}", pool=pool)
    return Entry(time, "", "", ROLL_ENDED, f"{done}, and no other is due now", pool=pool)


def _nodes(number: int) -> str:
    return "1 Node" if number == 1 else f"{number:,} Nodes"
