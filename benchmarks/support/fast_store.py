"""A queue's messages in plain collections, for bulk runs."""

import heapq
import threading
import time
import uuid
from collections import deque
from dataclasses import replace

from cloudctl.sandbox.sqs.store import StoredMessage


class FastStore:
    """No call that a consumer makes grows with the length of the queue."""

    def __init__(self, visibility_timeout: int) -> None:
        self.changed = threading.Condition()
        self.visibility_timeout = visibility_timeout
        self._messages: dict[str, StoredMessage] = {}
        self._hidden_until: dict[str, float] = {}
        # Removing from the middle of these two is slow, so outdated entries are skipped when they come up.
        self._visible: deque[str] = deque()
        self._returns: list[tuple[float, str]] = []

    def add(self, body: str) -> str:
        message = StoredMessage(str(uuid.uuid4()), body, time.time())
        self._messages[message.id] = message
        self._visible.append(message.id)
        self.changed.notify_all()
        return message.id

    def take(self, count: int, hide_for: int) -> list[StoredMessage]:
        self._return_due()
        taken: list[StoredMessage] = []
        while self._visible and len(taken) < count:
            message = self._messages.get(self._visible.popleft())
            if message and message.id not in self._hidden_until:
                message.receives += 1
                self.hide(message.id, hide_for)
                taken.append(replace(message))
        return taken

    def hide(self, message_id: str, seconds: int) -> None:
        until = self._hidden_until[message_id] = time.monotonic() + seconds
        heapq.heappush(self._returns, (until, message_id))

    def remove(self, message_id: str) -> None:
        del self._messages[message_id]
        self._hidden_until.pop(message_id, None)

    def is_hidden(self, message_id: str) -> bool:
        return self._hidden_until.get(message_id, 0) > time.monotonic()

    def bodies(self) -> dict[str, str]:
        return {message.id: message.body for message in self._messages.values()}

    def seconds_until_return(self) -> float:
        return self._returns[0][0] - time.monotonic() if self._returns else float("inf")

    def close(self) -> None:
        self._messages.clear()

    def _return_due(self) -> None:
        while self.seconds_until_return() <= 0:
            until, message_id = heapq.heappop(self._returns)
            if self._hidden_until.get(message_id) == until:
                del self._hidden_until[message_id]
                self._visible.append(message_id)
