"""The SQS actions that we call."""

from collections.abc import Sequence
from typing import NamedTuple

from cloudctl.aws.session import AwsSession
from cloudctl.runtime.gate import WriteGate

BATCH_LIMIT = 10


class Message(NamedTuple):
    id: str
    receipt: str
    body: str


class Sqs:
    def __init__(self, session: AwsSession, url: str, gate: WriteGate) -> None:
        self._session = session
        self._url = url
        self._gate = gate

    def receive(self, wait: int, visibility: int) -> list[Message]:
        """Receiving hides a message from other readers, so it counts as a write."""
        self._gate()  # so that a process which may not receive does not even look for credentials
        request = {
            "QueueUrl": self._url,
            "MaxNumberOfMessages": BATCH_LIMIT,
            "WaitTimeSeconds": wait,
            "VisibilityTimeout": visibility,
        }
        answer = self._session.call("sqs", "ReceiveMessage", request, self._gate)
        return [
            Message(each.get("MessageId", ""), each.get("ReceiptHandle", ""), each.get("Body", ""))
            for each in answer.get("Messages", ())
        ]

    def delete(self, messages: Sequence[Message]) -> str:
        """Entries can fail under a 200. Returns why one did, or nothing if all are deleted."""
        entries = [{"Id": str(number), "ReceiptHandle": each.receipt} for number, each in enumerate(messages)]
        request = {"QueueUrl": self._url, "Entries": entries}
        failed = self._session.call("sqs", "DeleteMessageBatch", request, self._gate).get("Failed")
        return (
            f"DeleteMessageBatch: {failed[0].get('Code')}: {failed[0].get('Message', '')}" if failed else ""
        )

    def attributes(self) -> dict[str, str]:
        request = {"QueueUrl": self._url, "AttributeNames": ["All"]}
        return dict(self._session.call("sqs", "GetQueueAttributes", request).get("Attributes", {}))
