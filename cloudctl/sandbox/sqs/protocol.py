"""Reads requests and writes answers in SQS's JSON protocol."""

import json
import uuid
from collections.abc import Mapping
from typing import Any

from cloudctl.sandbox.loopback import HttpRequest, HttpResponse
from cloudctl.sandbox.service_error import ServiceError

_TARGET = "AmazonSQS."
# SQS once spoke the query protocol. It still sends those codes in a header, and the SDKs report them.
_QUERY_CODES = {
    "AccessDeniedException": "AccessDenied",
    "BatchEntryIdsNotDistinct": "AWS.SimpleQueueService.BatchEntryIdsNotDistinct",
    "EmptyBatchRequest": "AWS.SimpleQueueService.EmptyBatchRequest",
    "InvalidBatchEntryId": "AWS.SimpleQueueService.InvalidBatchEntryId",
    "MessageNotInflight": "AWS.SimpleQueueService.MessageNotInflight",
    "QueueDoesNotExist": "AWS.SimpleQueueService.NonExistentQueue",
    "TooManyEntriesInBatchRequest": "AWS.SimpleQueueService.TooManyEntriesInBatchRequest",
}
_TYPES = {code: name for name, code in _QUERY_CODES.items()}


def action_of(request: HttpRequest) -> str | None:
    """None if the request is not for SQS."""
    target = request.headers.get("x-amz-target", "")
    return target.removeprefix(_TARGET) if target.startswith(_TARGET) else None


def parameters_of(request: HttpRequest) -> dict[str, Any]:
    try:
        parameters = json.loads(request.body)
    except ValueError:
        parameters = None
    if not isinstance(parameters, dict):
        raise ServiceError("SerializationException", "The request's body is not a JSON object.")
    return parameters


def query_code(error: ServiceError) -> str:
    return _QUERY_CODES.get(error.code, error.code)


def answer(result: Mapping[str, Any], status: int = 200, **headers: str) -> HttpResponse:
    headers |= {"Content-Type": "application/x-amz-json-1.0", "x-amzn-RequestId": str(uuid.uuid4())}
    return HttpResponse(status, json.dumps(result).encode(), headers)


def error_answer(error: ServiceError) -> HttpResponse:
    document = {"__type": f"com.amazonaws.sqs#{_TYPES.get(error.code, error.code)}", "message": error.message}
    fault = "Sender" if error.status < 500 else "Receiver"
    return answer(document, error.status, **{"x-amzn-query-error": f"{query_code(error)};{fault}"})
