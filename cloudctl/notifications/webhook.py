"""Posts one message. The URL is a secret, and libraries quote it, so none of their words are passed on."""

import http.client
import os
import re
import socket
import ssl
import urllib.error
import urllib.request
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import msgspec

from cloudctl import __version__
from cloudctl.config.files import decode, read_bounded
from cloudctl.config.notifications import Webhook
from cloudctl.model.errors import CloudctlError, ConfigError
from cloudctl.notifications.messages import Sender, as_json, as_slack
from cloudctl.notifications.news import News
from cloudctl.runtime.deadline import DeadlineResponse, answer_within

TIMEOUT = 10.0
_URL = re.compile(r"https?://[!-~]{1,4000}", re.IGNORECASE)
_HEADERS = {"Content-Type": "application/json", "User-Agent": f"cloudctl/{__version__}"}


class NotDelivered(CloudctlError):
    def __init__(self, why: str, may_pass: bool = True, retry_after: float = 0.0) -> None:
        super().__init__(why)
        self.may_pass = may_pass
        self.retry_after = retry_after


def read_url(webhook: Webhook) -> str:
    try:
        text = decode(read_bounded(Path(path)), path) if (path := webhook.url_file) else None
    except ConfigError as error:
        raise NotDelivered(str(error).removeprefix(f"{path}:").strip()) from None
    url = (os.environ.get(webhook.url_env, "") if text is None else text).strip()
    if not url:
        raise NotDelivered("the variable is not set" if text is None else "the file is empty")
    try:
        parts = urlsplit(url)
        is_url = _URL.fullmatch(url) and parts.hostname and parts.port != 0
    except ValueError:
        is_url = False
    if not is_url:
        raise NotDelivered("it must hold one URL that starts with https:// or http://, and nothing else")
    if parts.username is not None:
        raise NotDelivered("the URL has a user name. Only a secret in its path or query is supported")
    return url


def post(webhook: Webhook, news: Sequence[News], sender: Sender, timeout: float = TIMEOUT) -> None:
    """Raises NotDelivered."""
    url, body = read_url(webhook), (as_slack if webhook.format == "slack" else as_json)(news, sender)
    # It has no handler for redirects, which would take the message to a host that nobody chose.
    opener = urllib.request.OpenerDirector()
    for handler in (urllib.request.ProxyHandler(), _DeadlineHandler()):
        opener.add_handler(handler)
    try:
        request = urllib.request.Request(url, msgspec.json.encode(body), _HEADERS)
        with answer_within(timeout), opener.open(request, timeout=timeout) as answer:
            status, retry_after = answer.status, answer.headers.get("Retry-After", "")
    except (OSError, ValueError, http.client.HTTPException) as error:
        cause = error.reason if isinstance(error, urllib.error.URLError) else error
        raise NotDelivered(_describe(cause, timeout)) from None
    if not 200 <= status < 300:
        redirect = ", and redirects are not followed" if 300 <= status < 400 else ""
        wait = float(retry_after) if re.fullmatch("[0-9]{1,9}", retry_after) else 0.0
        raise NotDelivered(
            f"it answered HTTP {status}{redirect}", status in (408, 429) or status >= 500, wait
        )


def _describe(error: object, timeout: float) -> str:
    if isinstance(error, TimeoutError):
        return f"no answer within {timeout:g} s"
    if isinstance(error, ssl.SSLCertVerificationError):
        return "its certificate is not trusted, has expired or is for another host"
    if isinstance(error, ssl.SSLError):
        return "the TLS handshake failed"
    if isinstance(error, socket.gaierror):
        return "its host's name does not resolve"
    if isinstance(error, OSError) and error.errno:
        return os.strerror(error.errno).lower()
    return f"no usable answer from it or its proxy ({type(error).__name__})"


class _Plain(http.client.HTTPConnection):
    response_class = DeadlineResponse


class _Secure(http.client.HTTPSConnection):
    response_class = DeadlineResponse


class _DeadlineHandler(urllib.request.AbstractHTTPHandler):
    """urllib limits only each read, so an answer that trickles in would never time out."""

    http_request = https_request = urllib.request.AbstractHTTPHandler.do_request_

    def http_open(self, request: urllib.request.Request) -> Any:
        return self.do_open(_Plain, request)

    def https_open(self, request: urllib.request.Request) -> Any:
        return self.do_open(_Secure, request)
