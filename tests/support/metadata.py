"""A loopback stand-in for the instance metadata service, with tokens required (IMDSv2)."""

import secrets
from typing import Self

from cloudctl.sandbox.loopback import HttpRequest, HttpResponse, serve_http

_TTL_HEADER = "x-aws-ec2-metadata-token-ttl-seconds"
_MAX_TTL_SECONDS = 21600


class MetadataServer:
    """Point AWS_EC2_METADATA_SERVICE_ENDPOINT at `url`."""

    port: int

    def __init__(self, instance_id: str, zone: str, region: str) -> None:
        self._token = secrets.token_urlsafe(32)
        self._values = {
            "/latest/meta-data/instance-id": instance_id,
            "/latest/meta-data/placement/availability-zone": zone,
            "/latest/meta-data/placement/region": region,
        }

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    def start(self) -> None:
        self._server = serve_http(self._answer)
        self.port = self._server.port

    def stop(self) -> None:
        self._server.stop()

    def _answer(self, request: HttpRequest) -> HttpResponse:
        path = request.target.rstrip("/")
        if (request.method, path) == ("PUT", "/latest/api/token"):
            ttl = request.headers.get(_TTL_HEADER, "")
            if not (ttl.isdecimal() and 1 <= int(ttl) <= _MAX_TTL_SECONDS):
                return _text(400)
            return HttpResponse(200, self._token.encode(), {"Content-Type": "text/plain", _TTL_HEADER: ttl})
        if request.headers.get("x-aws-ec2-metadata-token") != self._token:
            return _text(401)
        if request.method != "GET":
            return _text(405)
        return _text(200, self._values[path]) if path in self._values else _text(404)


def _text(status: int, text: str = "") -> HttpResponse:
    return HttpResponse(status, text.encode(), {"Content-Type": "text/plain"})
