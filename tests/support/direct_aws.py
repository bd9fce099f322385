"""Hands botocore's requests straight to the fast EC2 backend in this process, with no socket or signature.

Daemons, moto and the adapters' own tests still go over HTTP, and so does any call that a test holds up.
"""

import io
from urllib.parse import urlsplit

import urllib3
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSResponse
from botocore.httpsession import URLLib3Session

from benchmarks.support.fast_backend import FastBackend
from cloudctl.sandbox.loopback import HttpRequest


def answer_directly(ec2, monkeypatch):
    if not isinstance(ec2.backend, FastBackend):
        return
    over_http = URLLib3Session.send

    def send(session, request):
        faults = ec2.faults
        may_hold_up = faults._hangs or faults.before_call or faults.after_call or ec2.latency
        if may_hold_up or not request.url.startswith(f"{ec2.url}/"):
            return over_http(session, request)
        headers = {name.lower(): _text(value) for name, value in request.headers.items()}
        body = _text(request.body or "").encode()
        answer = ec2._serve(HttpRequest(request.method, urlsplit(request.url).path, headers, body))
        raw = urllib3.HTTPResponse(io.BytesIO(answer.body), preload_content=False)
        return AWSResponse(request.url, answer.status, answer.headers, raw)

    def name_the_caller(auth, request):
        scope = f"{auth.credentials.access_key}/20260101/{auth._region_name}/{auth._service_name}"
        request.headers["Authorization"] = f"AWS4-HMAC-SHA256 Credential={scope}/aws4_request"

    monkeypatch.setattr(URLLib3Session, "send", send)
    monkeypatch.setattr(SigV4Auth, "add_auth", name_the_caller)


def _text(value):
    return value.decode() if isinstance(value, bytes) else value
