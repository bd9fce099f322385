"""The actions on a queue, with SQS's limits."""

import hashlib
import re
from collections.abc import Callable, Mapping
from typing import Any

from cloudctl.sandbox.service_error import ServiceError
from cloudctl.sandbox.sqs.protocol import query_code
from cloudctl.sandbox.sqs.queue import Queue, receipt_handle
from cloudctl.sandbox.sqs.store import StoredMessage

Fields = Mapping[str, Any]

_MAX_BATCH = 10
_MAX_WAIT = 20
_MAX_VISIBILITY = 12 * 3600
_ENTRY_ID = re.compile(r"[A-Za-z0-9_-]{1,80}")
# SQS knows these too. The sandbox's queues have no value for them.
_OTHER_ATTRIBUTES = {
    "All",
    "ApproximateNumberOfMessagesDelayed",
    "CreatedTimestamp",
    "DelaySeconds",
    "KmsDataKeyReusePeriodSeconds",
    "KmsMasterKeyId",
    "LastModifiedTimestamp",
    "MaximumMessageSize",
    "MessageRetentionPeriod",
    "Policy",
    "RedriveAllowPolicy",
    "RedrivePolicy",
    "SqsManagedSseEnabled",
}


def required(fields: Fields, name: str) -> str:
    value = fields.get(name)
    if not value or not isinstance(value, str):
        raise ServiceError("MissingParameter", f"The request must contain the parameter {name}.")
    return value


def _send_message(queue: Queue, fields: Fields) -> Fields:
    body = required(fields, "MessageBody")
    return {"MessageId": queue.send(body), "MD5OfMessageBody": _md5(body)}


def _receive_message(queue: Queue, fields: Fields) -> Fields:
    messages = queue.receive(
        _number(fields, "MaxNumberOfMessages", 1, _MAX_BATCH, default=1),
        _number(fields, "WaitTimeSeconds", 0, _MAX_WAIT, default=0),
        _number(fields, "VisibilityTimeout", 0, _MAX_VISIBILITY, default=queue.visibility_timeout),
    )
    wanted = [*fields.get("AttributeNames", ()), *fields.get("MessageSystemAttributeNames", ())]
    return {"Messages": [_described(message, wanted) for message in messages]} if messages else {}


def _described(message: StoredMessage, wanted: list[str]) -> Fields:
    attributes = {"SentTimestamp": int(message.sent_at * 1000), "ApproximateReceiveCount": message.receives}
    return {
        "MessageId": message.id,
        "ReceiptHandle": receipt_handle(message),
        "MD5OfBody": _md5(message.body),
        "Body": message.body,
        **_chosen(attributes, wanted),
    }


def _delete_message(queue: Queue, fields: Fields) -> Fields:
    queue.delete(required(fields, "ReceiptHandle"))
    return {}


def _delete_message_batch(queue: Queue, fields: Fields) -> Fields:
    return _batch(fields, lambda entry: queue.delete_in_batch(required(entry, "ReceiptHandle")))


def _change_message_visibility(queue: Queue, fields: Fields) -> Fields:
    seconds = _number(fields, "VisibilityTimeout", 0, _MAX_VISIBILITY)
    queue.change_visibility(required(fields, "ReceiptHandle"), seconds)
    return {}


def _change_message_visibility_batch(queue: Queue, fields: Fields) -> Fields:
    return _batch(fields, lambda entry: _change_message_visibility(queue, entry))


def _get_queue_attributes(queue: Queue, fields: Fields) -> Fields:
    visible, in_flight = queue.depth()
    attributes = {
        "QueueArn": queue.arn,
        "ApproximateNumberOfMessages": visible,
        "ApproximateNumberOfMessagesNotVisible": in_flight,
        "ReceiveMessageWaitTimeSeconds": 0,
        "VisibilityTimeout": queue.visibility_timeout,
        **queue.attributes,
    }
    wanted = fields.get("AttributeNames", [])
    for name in wanted:
        if name not in attributes and name not in _OTHER_ATTRIBUTES:
            raise ServiceError("InvalidAttributeName", f"Unknown Attribute {name}.")
    return _chosen(attributes, wanted)


def _batch(fields: Fields, act: Callable[[Fields], object]) -> Fields:
    entries = fields.get("Entries", [])
    ids = [str(entry.get("Id", "")) for entry in entries]
    if not entries:
        raise ServiceError("EmptyBatchRequest", "The batch request doesn't contain any entries.")
    if len(entries) > _MAX_BATCH:
        raise ServiceError("TooManyEntriesInBatchRequest", f"A batch takes at most {_MAX_BATCH} entries.")
    if not all(map(_ENTRY_ID.fullmatch, ids)):
        raise ServiceError(
            "InvalidBatchEntryId", "An Id is up to 80 letters, digits, hyphens and underscores."
        )
    if len(set(ids)) < len(ids):
        raise ServiceError("BatchEntryIdsNotDistinct", "Two or more entries have the same Id.")
    successful, failed = [], []
    for entry in entries:
        try:
            act(entry)
            successful.append({"Id": entry["Id"]})
        except ServiceError as error:
            cause = {"Code": query_code(error), "Message": error.message, "SenderFault": error.status < 500}
            failed.append({"Id": entry["Id"], **cause})
    return {"Successful": successful, "Failed": failed}


def _number(fields: Fields, name: str, least: int, most: int, default: int | None = None) -> int:
    value = fields.get(name, default)
    if not isinstance(value, int) or not least <= value <= most:
        raise ServiceError(
            "InvalidParameterValue",
            f"Value {value} for parameter {name} is invalid. Reason: Must be between {least} and {most}.",
        )
    return value


def _chosen(attributes: Fields, wanted: list[str]) -> Fields:
    chosen = {name: str(value) for name, value in attributes.items() if name in wanted or "All" in wanted}
    return {"Attributes": chosen} if chosen else {}


def _md5(body: str) -> str:
    return hashlib.md5(body.encode(errors="replace"), usedforsecurity=False).hexdigest()


ACTIONS: dict[str, Callable[[Queue, Fields], Fields]] = {
    "ChangeMessageVisibility": _change_message_visibility,
    "ChangeMessageVisibilityBatch": _change_message_visibility_batch,
    "DeleteMessage": _delete_message,
    "DeleteMessageBatch": _delete_message_batch,
    "GetQueueAttributes": _get_queue_attributes,
    "ReceiveMessage": _receive_message,
    "SendMessage": _send_message,
}
