"""One queue: long polls, receipt handles and duplicates."""

import json
import random
import re
import time
from collections.abc import Iterable, Mapping
from typing import Any

from cloudctl.sandbox.service_error import ServiceError
from cloudctl.sandbox.sqs.store import Store, StoredMessage

Body = str | Mapping[str, Any]

_HANDLE = re.compile(r"([0-9a-f-]{36})/([0-9]{1,9})")


def receipt_handle(message: StoredMessage) -> str:
    return f"{message.id}/{message.receives}"


class Queue:
    """`send`, `send_many`, `bodies` and `expire_visibility` act out of band: no call, and no fault."""

    def __init__(self, store: Store, url: str, arn: str) -> None:
        self.url = url
        self.arn = arn
        self.visibility_timeout = store.visibility_timeout
        # The chance that a message outlives its delete, and comes again. It does so at most once.
        self.duplicate_share = 0.0
        # This many of the next entries of batch deletes fail, under a 200.
        self.fail_deletes = 0
        # GetQueueAttributes gives these too. They have no other effect.
        self.attributes: dict[str, str] = {}
        self._store = store
        self._receives: dict[str, int] = {}  # of each message that was received and is not deleted
        self._repeated: set[str] = set()
        self._is_closed = False

    def send(self, body: Body) -> str:
        """Returns the message's ID."""
        with self._store.changed:
            return self._store.add(body if isinstance(body, str) else json.dumps(body))

    def send_many(self, bodies: Iterable[Body]) -> None:
        """They all become visible at the same moment."""
        with self._store.changed:
            for body in bodies:
                self.send(body)

    def bodies(self) -> list[str]:
        """Of the messages that are not deleted, whether visible or in flight."""
        with self._store.changed:
            return list(self._store.bodies().values())

    def expire_visibility(self) -> None:
        with self._store.changed:
            for message_id in self._receives:
                self._hide(message_id, 0)

    def depth(self) -> tuple[int, int]:
        """How many messages are visible, and how many are in flight."""
        with self._store.changed:
            in_flight = sum(map(self._store.is_hidden, self._receives))
            return len(self._store.bodies()) - in_flight, in_flight

    def receive(self, count: int, wait: float, hide_for: int) -> list[StoredMessage]:
        deadline = time.monotonic() + wait
        with self._store.changed:
            while not self._is_closed:
                messages = self._store.take(count, hide_for)
                left = deadline - time.monotonic()
                if messages or left <= 0:
                    self._receives.update((message.id, message.receives) for message in messages)
                    return messages
                self._store.changed.wait(min(left, self._store.seconds_until_return()))
            return []

    def delete(self, handle: str) -> None:
        """As in SQS, an outdated handle is no error, and deletes nothing."""
        with self._store.changed:
            if not (message_id := self._holder_of(handle)):
                return
            if message_id not in self._repeated and random.random() < self.duplicate_share:
                self._repeated.add(message_id)
                self._hide(message_id, 0)
            else:
                self._repeated.discard(message_id)
                self._store.remove(message_id)
            del self._receives[message_id]

    def delete_in_batch(self, handle: str) -> None:
        with self._store.changed:
            if self.fail_deletes > 0:
                self.fail_deletes -= 1
                raise ServiceError(
                    "InternalError", "We encountered an internal error. Please try again.", 500
                )
            self.delete(handle)

    def change_visibility(self, handle: str, seconds: int) -> None:
        with self._store.changed:
            message_id = self._holder_of(handle)
            if not message_id or not self._store.is_hidden(message_id):
                raise ServiceError("MessageNotInflight", "The specified message isn't in flight.")
            self._hide(message_id, seconds)

    def close(self) -> None:
        """Empties the queue, and ends the long polls."""
        with self._store.changed:
            self._is_closed = True
            self._receives.clear()
            self._store.close()
            self._store.changed.notify_all()

    def _hide(self, message_id: str, seconds: int) -> None:
        self._store.hide(message_id, seconds)
        self._store.changed.notify_all()

    def _holder_of(self, handle: str) -> str | None:
        """The ID of the message whose latest receipt handle this is."""
        if not (match := _HANDLE.fullmatch(handle)):
            raise ServiceError(
                "ReceiptHandleIsInvalid",
                f'The input receipt handle "{handle}" is not a valid receipt handle.',
                404,
            )
        return match[1] if self._receives.get(match[1]) == int(match[2]) else None
