"""A queue's messages in moto, where moto's EventBridge and SNS can deliver to them."""

import time
from typing import Any, Self

from moto.sqs.models import SQSBackend, sqs_backends

from cloudctl.sandbox.sqs.store import StoredMessage


class MotoStore:
    def __init__(self, model: Any) -> None:
        self._model = model
        self.changed = model._messages_lock
        self.visibility_timeout = int(model.visibility_timeout)
        # moto keeps one set of queues for the whole process, and two servers may use the same name.
        self._backend: Any = SQSBackend(model.region, model.account_id)
        self._backend.queues[model.name] = model
        self._shared_queues: dict[str, Any] = sqs_backends[model.account_id][model.region].queues
        self._shared_queues[model.name] = model

    @classmethod
    def create(cls, account_id: str, region: str, name: str, visibility_timeout: int) -> Self:
        return cls(SQSBackend(region, account_id).create_queue(name, VisibilityTimeout=visibility_timeout))

    def add(self, body: str) -> str:
        return str(self._backend.send_message(self._model.name, body).id)

    def take(self, count: int, hide_for: int) -> list[StoredMessage]:
        return [
            StoredMessage(
                message.id, message.body, message.sent_timestamp / 1000, message.approximate_receive_count
            )
            for message in self._backend.receive_message(self._model.name, count, 0, hide_for)
        ]

    def hide(self, message_id: str, seconds: int) -> None:
        self._message(message_id).change_visibility(seconds)

    def remove(self, message_id: str) -> None:
        self._model.delete_message(self._message(message_id).receipt_handle)

    def is_hidden(self, message_id: str) -> bool:
        return not self._message(message_id).visible

    def bodies(self) -> dict[str, str]:
        return {message.id: message.body for message in self._model._messages}

    def seconds_until_return(self) -> float:
        returns = (message.visible_at / 1000 for message in self._model._messages)
        return float(min(returns, default=float("inf"))) - time.time()

    def close(self) -> None:
        self._model._messages.clear()
        name = self._model.name
        if self._shared_queues.get(name) is self._model:
            del self._shared_queues[name]

    def _message(self, message_id: str) -> Any:
        return next(message for message in self._model._messages if message.id == message_id)
