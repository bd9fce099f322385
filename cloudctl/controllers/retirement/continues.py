"""`continue.json`: the waits that operators have given up. This is stored data.

Whoever can write the waits can have instances terminated. So `retire --continue` writes this instead, next to
the pause, and the leader makes the change.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import msgspec

from cloudctl.controllers.retirement.asker import Asker
from cloudctl.controllers.retirement.waits import WAITS, Wait, Waits
from cloudctl.model.errors import Denied, UnreadableState
from cloudctl.state.documents import Document, Stored
from cloudctl.state.status import Seconds


class ContinueRequest(msgspec.Struct, frozen=True, omit_defaults=True):
    # Each wait's `since`, by its Node's UID. A later wait for the same Node is not meant.
    waits: dict[str, Seconds]
    by: str = ""
    reason: str = ""

    def gives_up(self, wait: Wait) -> bool:
        return not wait.is_continued and self.waits.get(wait.uid) == wait.since


class ContinueRequests(Stored, frozen=True):
    requests: tuple[ContinueRequest, ...] = ()


CONTINUES = Document("pause", "continue.json", ContinueRequests)

GivenUp = Sequence[tuple[Wait, Asker]]


def read_waits(read: Callable[[Document[Any]], Any]) -> tuple[Waits, GivenUp]:
    """The waits with every request carried out, and those for which the leader has yet to save that."""
    waits: Waits = read(WAITS) or Waits()
    asked = ContinueRequests()
    if not all(each.is_continued for each in waits.waits):
        with suppress(Denied, UnreadableState):  # the store and `retire --continue` report these
            asked = read(CONTINUES) or asked
    given_up = [
        (wait, Asker(request.by, request.reason).bounded())
        for wait in waits.waits
        if (request := next((each for each in asked.requests if each.gives_up(wait)), None))
    ]
    return continued(waits, given_up), given_up


def continued(waits: Waits, given_up: GivenUp) -> Waits:
    for wait, _ in given_up:
        if (stored := waits.of(wait.uid)) and stored.since == wait.since:
            # A surge must stay on record, since a cancel would have to take its instance out of Standby.
            waits = waits.edited(wait.uid, is_continued=True) if wait.is_surge else waits.without([wait.uid])
    return waits
