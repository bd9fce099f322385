"""Serves /metrics, /healthz and /readyz."""

import socket
import socketserver
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from typing import Any

from prometheus_client import CollectorRegistry
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from cloudctl.model.errors import CloudctlError
from cloudctl.runtime.threads import heartbeat

MAX_CONNECTIONS = 32


class StatusServer(socketserver.ThreadingTCPServer):
    """Each probe returns its problems; with none, it answers 200.

    Each connection takes a thread, so their number is limited. A probe or a scrape is over in a moment, so
    the oldest connection is probably idle. At `MAX_CONNECTIONS` it is closed to make room.
    """

    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 1024

    def __init__(
        self, host: str, port: int, registry: CollectorRegistry, probes: Mapping[str, Callable[[], list[str]]]
    ) -> None:
        self.registry = registry
        self.probes = probes
        self._changed = threading.Condition()
        self._connections: list[socket.socket] = []  # oldest first
        if ":" in host or (not host and socket.has_dualstack_ipv6()):
            self.address_family = socket.AF_INET6
        try:
            super().__init__((host, port), _Handler)
        except OSError as error:
            raise CloudctlError(
                f"cannot listen on {host}:{port}: {error.strerror}. Choose another metrics.bindAddress."
            ) from error
        self.port: int = self.server_address[1]

    def server_bind(self) -> None:
        if self.address_family == socket.AF_INET6:
            self.socket.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
        super().server_bind()

    def handle_error(self, request: Any, client_address: Any) -> None:
        """A client that hangs up early is not worth a traceback."""

    def process_request(self, request: Any, client_address: Any) -> None:
        with self._changed:
            if len(self._connections) >= MAX_CONNECTIONS:
                with suppress(OSError):  # its client has gone already
                    self._connections[0].shutdown(socket.SHUT_RDWR)
                self._changed.wait_for(lambda: len(self._connections) < MAX_CONNECTIONS)
            self._connections.append(request)
        super().process_request(request, client_address)

    def close_request(self, request: Any) -> None:
        with self._changed:
            self._connections.remove(request)
            self._changed.notify()
        super().close_request(request)

    def service_actions(self) -> None:
        heartbeat()

    def run(self) -> None:
        self.serve_forever(0.25)

    def stop(self) -> None:
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    server: StatusServer
    timeout = 10

    def do_GET(self) -> None:
        path = self.path.partition("?")[0]
        if path == "/metrics":
            # Not OpenMetrics, which has one name for cloudctl_retirements and cloudctl_retirements_total.
            self._answer(200, generate_latest(self.server.registry), CONTENT_TYPE_PLAIN_0_0_4)
        elif probe := self.server.probes.get(path):
            problems = probe()
            self._answer(503 if problems else 200, ("\n".join(problems or ["ok"]) + "\n").encode())
        else:
            self._answer(404, b"Try /metrics, /healthz or /readyz.\n")

    def _answer(self, status: int, body: bytes, content_type: str = "text/plain; charset=utf-8") -> None:
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        """Probes and scrapes come every few seconds, so requests are not logged."""
