"""One server's queues."""

from collections.abc import Callable
from urllib.parse import urlsplit

from cloudctl.sandbox.service_error import ServiceError
from cloudctl.sandbox.sqs.actions import ACTIONS, Fields, required
from cloudctl.sandbox.sqs.queue import Queue
from cloudctl.sandbox.sqs.store import Store


class SqsService:
    def __init__(
        self,
        endpoint: Callable[[], str],
        partition: str,
        region: str,
        account_id: str,
        new_store: Callable[[str, int], Store],
    ) -> None:
        self._endpoint = endpoint
        self._account_id = account_id
        self._arn_prefix = f"arn:{partition}:sqs:{region}:{account_id}:"
        self._new_store = new_store
        self._queues: dict[str, Queue] = {}  # by the path of the URL

    def create_queue(self, name: str = "interruptions", visibility_timeout: int = 30) -> Queue:
        if self._path(name) in self._queues:
            raise ValueError(f"There is a queue named {name} already.")
        return self.serve(name, self._new_store(name, visibility_timeout))

    def serve(self, name: str, store: Store) -> Queue:
        path = self._path(name)
        self._queues[path] = Queue(store, self._endpoint() + path, self._arn_prefix + name)
        return self._queues[path]

    def reset(self) -> None:
        queues, self._queues = self._queues, {}
        for queue in queues.values():
            queue.close()

    def answer(self, action: str, fields: Fields, authorize: Callable[[str, str], None]) -> Fields:
        """`authorize` gets an IAM action and an ARN, and raises if the caller lacks that right."""
        if action not in ACTIONS:
            raise ServiceError("InvalidAction", f"The sandbox's SQS has no action {action}.")
        queue = self._queues.get(urlsplit(required(fields, "QueueUrl")).path)
        if queue is None:
            raise ServiceError("QueueDoesNotExist", "The specified queue does not exist.")
        # IAM has no actions for batches: the right to the single action covers them.
        authorize(f"sqs:{action.removesuffix('Batch')}", queue.arn)
        return ACTIONS[action](queue, fields)

    def _path(self, name: str) -> str:
        return f"/{self._account_id}/{name}"
