"""A validating admission webhook on loopback, which slows evictions down or refuses a Node's label."""

import json
import socket
import ssl
import threading
from base64 import b64encode
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple, Self

from cloudctl.sandbox.cluster import ClusterAdmin, ClusterError, Object
from cloudctl.sandbox.credentials import write_certificate
from cloudctl.sandbox.daemon_process import wait_for
from cloudctl.sandbox.loopback import LoopbackServer

_CONFIGURATIONS = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations"
_NAME = "webhook.sandbox.cloudctl"
# No pod has this name. Its eviction is refused, which shows that the API server calls the webhook.
_PROBE = "webhook-probe"


class _Hang(NamedTuple):
    labels: Mapping[str, str]
    seconds: float | None
    released: threading.Event


class Webhook:
    """It allows everything until it is told otherwise. The API server waits 30 s for it at most."""

    def __init__(self, cluster: ClusterAdmin) -> None:
        self.seen: list[str] = []  # the pod of each eviction that has arrived, dry runs apart
        self.in_flight = 0  # the evictions that hang now
        self.most_in_flight = 0
        self.held = 0  # all that have hung so far
        self.refusals = 0
        self._cluster = cluster
        self._lock = threading.Lock()
        self._hang: _Hang | None = None
        self._refused: dict[str, int] = {}
        self._undo = ExitStack()

    def hang_evictions(self, labels: Mapping[str, str] = {}, seconds: float | None = None) -> None:
        """Those of the pods with these labels are allowed after `seconds`, or else on `release`."""
        self.release()
        self._hang = _Hang(labels, seconds, threading.Event())

    def release(self) -> None:
        """Allows the evictions that hang, and hangs no more."""
        hang, self._hang = self._hang, None
        if hang:
            hang.released.set()

    def refuse_label(self, key: str, status: int = 403) -> None:
        """Refuses each update of a Node that sets this label. Policy engines answer 400, 403 or 422."""
        self._refused[key] = status

    def allow_label(self, key: str) -> None:
        del self._refused[key]

    def __enter__(self) -> Self:
        with ExitStack() as undo:
            with TemporaryDirectory(prefix="cloudctl-webhook-") as directory:
                certificate, key = Path(directory, "tls.crt"), Path(directory, "tls.key")
                write_certificate(certificate, key, "127.0.0.1")
                self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
                self._tls.load_cert_chain(certificate, key)
                authority = certificate.read_bytes()
            self._server = LoopbackServer(self._serve)
            undo.callback(self._server.stop)
            self._cluster.request("POST", _CONFIGURATIONS, _configuration(self._server.port, authority))
            undo.callback(self._unregister)
            wait_for(self._is_called, "the API server to call the webhook", interval=0.02)
            self._undo = undo.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self.release()
        self._undo.close()

    def _unregister(self) -> None:
        self._cluster.request("DELETE", f"{_CONFIGURATIONS}/{_NAME}")
        wait_for(lambda: not self._is_called(), "the API server to forget the webhook", interval=0.02)

    def _is_called(self) -> bool:
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": _PROBE}}
        try:
            self._cluster.request("POST", f"/api/v1/namespaces/default/pods/{_PROBE}/eviction", eviction)
        except ClusterError as error:
            if error.status not in (403, 404):
                raise
            return error.status == 403
        return False

    def _serve(self, connection: socket.socket) -> None:
        review = self._review

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"

            def do_POST(self) -> None:
                body = json.dumps(review(json.loads(self.rfile.read(int(self.headers["Content-Length"])))))
                self.send_response(200)
                self.send_header("Content-Type", "application/json")
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body.encode())

            def log_message(self, format: str, *args: Any) -> None:
                """The counts are the record."""

        # TLS takes its socket over, and the server needs the original to end the connection.
        with suppress(ssl.SSLError), self._tls.wrap_socket(connection.dup(), server_side=True) as secure:
            Handler(secure, ("127.0.0.1", 0), self._server)

    def _review(self, review: Object) -> Object:
        request = review["request"]
        refusal = (
            self._on_eviction(request) if request["kind"]["kind"] == "Eviction" else self._on_node(request)
        )
        response = {"uid": request["uid"], "allowed": refusal is None, "status": refusal}
        return {"apiVersion": review["apiVersion"], "kind": review["kind"], "response": response}

    def _on_node(self, request: Object) -> Object | None:
        old, new = (request[each]["metadata"].get("labels", {}) for each in ("oldObject", "object"))
        for key, status in self._refused.copy().items():
            if key in new and new[key] != old.get(key):
                with self._lock:
                    self.refusals += 1
                return {"code": status, "message": f"the label {key} may not be set"}
        return None

    def _on_eviction(self, request: Object) -> Object | None:
        if request["name"] == _PROBE:
            return {"code": 403, "message": "the webhook is in use"}
        if not request.get("dryRun"):
            self.seen.append(request["name"])
        if (hang := self._hang) and (not hang.labels or hang.labels.items() <= self._labels(request).items()):
            self._count(1)
            hang.released.wait(hang.seconds)
            self._count(-1)
        return None

    def _labels(self, request: Object) -> dict[str, str]:
        """An Eviction does not carry its pod's labels."""
        try:
            pod = self._cluster.request(
                "GET", "/api/v1/namespaces/{namespace}/pods/{name}".format_map(request)
            )
        except ClusterError:
            return {}
        return dict(pod["metadata"].get("labels", {}))

    def _count(self, change: int) -> None:
        with self._lock:
            self.in_flight += change
            self.held += change > 0
            self.most_in_flight = max(self.most_in_flight, self.in_flight)


def _configuration(port: int, authority: bytes) -> Object:
    core = {"apiGroups": [""], "apiVersions": ["v1"]}
    webhook = {
        "name": _NAME,
        "clientConfig": {"url": f"https://127.0.0.1:{port}/", "caBundle": b64encode(authority).decode()},
        "rules": [
            core | {"operations": ["CREATE"], "resources": ["pods/eviction"]},
            core | {"operations": ["UPDATE"], "resources": ["nodes", "nodes/status"]},
        ],
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "timeoutSeconds": 30,
    }
    return {"metadata": {"name": _NAME}, "webhooks": [webhook]}
