"""Where a queue keeps its messages."""

import threading
from dataclasses import dataclass
from typing import Protocol


@dataclass
class StoredMessage:
    id: str
    body: str
    sent_at: float  # epoch seconds
    receives: int = 0


class Store(Protocol):
    """The caller holds `changed` around every call. It is notified when a message is added."""

    changed: threading.Condition
    visibility_timeout: int

    def add(self, body: str) -> str:
        """Returns the message's ID."""

    def take(self, count: int, hide_for: int) -> list[StoredMessage]: ...

    def hide(self, message_id: str, seconds: int) -> None: ...

    def remove(self, message_id: str) -> None: ...

    def is_hidden(self, message_id: str) -> bool: ...

    def bodies(self) -> dict[str, str]:
        """By message ID, in the order of sending."""

    def seconds_until_return(self) -> float:
        """No hidden message becomes visible sooner than this."""

    def close(self) -> None: ...
