"""Writes answers in EC2's and STS's XML, and errors in the format of each service."""

import time
import uuid
from collections.abc import Mapping
from xml.sax.saxutils import escape

from cloudctl.sandbox.autoscaling import protocol as autoscaling_protocol
from cloudctl.sandbox.ec2.calls import Service
from cloudctl.sandbox.ec2.naming import STATE_CODES
from cloudctl.sandbox.loopback import HttpResponse
from cloudctl.sandbox.service_error import ServiceError
from cloudctl.sandbox.sqs import protocol as sqs_protocol

EC2_NAMESPACE = "http://ec2.amazonaws.com/doc/2016-11-15/"
_STS_NAMESPACE = "https://sts.amazonaws.com/doc/2011-06-15/"


def text(value: str) -> str:
    # A bare carriage return would be read back as a line feed.
    return escape(value).replace("\r", "&#13;")


def timestamp(seconds: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S.000Z", time.gmtime(seconds))


def state(element: str, name: str) -> str:
    return f"<{element}><code>{STATE_CODES[name]}</code><name>{name}</name></{element}>"


def tag_set(tags: Mapping[str, str]) -> str:
    items = "".join(f"<item><key>{text(k)}</key><value>{text(v)}</value></item>" for k, v in tags.items())
    return f"<tagSet>{items}</tagSet>" if items else ""


def response(status: int, document: str) -> HttpResponse:
    return HttpResponse(status, document.encode(), {"Content-Type": "text/xml;charset=UTF-8"})


def ec2_answer(action: str, content: str) -> HttpResponse:
    request_id = f"<requestId>{uuid.uuid4()}</requestId>"
    return response(
        200, f'<{action}Response xmlns="{EC2_NAMESPACE}">{request_id}{content}</{action}Response>'
    )


def sts_answer(action: str, content: str) -> HttpResponse:
    return response(
        200,
        f'<{action}Response xmlns="{_STS_NAMESPACE}"><{action}Result>{content}</{action}Result>'
        f"<ResponseMetadata><RequestId>{uuid.uuid4()}</RequestId></ResponseMetadata></{action}Response>",
    )


def error_answer(error: ServiceError, service: Service) -> HttpResponse:
    if service == "sqs":
        return sqs_protocol.error_answer(error)
    if service == "autoscaling":
        return autoscaling_protocol.error_answer(error)
    detail = f"<Error><Code>{text(error.code)}</Code><Message>{text(error.message)}</Message></Error>"
    if service == "sts":
        document = f"<ErrorResponse>{detail}<RequestId>{uuid.uuid4()}</RequestId></ErrorResponse>"
    else:
        document = f"<Response><Errors>{detail}</Errors><RequestID>{uuid.uuid4()}</RequestID></Response>"
    return response(error.status, document)
