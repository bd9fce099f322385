"""The threaded loopback server under the sandbox's AWS endpoint."""

import socket
import socketserver
import sys
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from typing import Any, NamedTuple


class LoopbackServer(socketserver.ThreadingTCPServer):
    """Serves from the moment it is made. Stopping it also ends the connections that are open."""

    daemon_threads = True
    request_queue_size = 256

    def __init__(self, serve: Callable[[socket.socket], object], address: str = "127.0.0.1") -> None:
        super().__init__((address, 0), socketserver.BaseRequestHandler)
        self.port: int = self.server_address[1]
        self._serve = serve
        self._open: set[socket.socket] = set()
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def stop(self) -> None:
        self.shutdown()
        self.server_close()
        for connection in self._open.copy():
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def process_request(self, request: Any, client_address: Any) -> None:
        self._open.add(request)
        super().process_request(request, client_address)

    def finish_request(self, request: Any, client_address: Any) -> None:
        try:
            request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._serve(request)
        finally:
            self._open.discard(request)

    def handle_error(self, request: Any, client_address: Any) -> None:
        # Clients that time out or are killed are routine here.
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)


class HttpRequest(NamedTuple):
    method: str
    target: str
    headers: Mapping[str, str]  # names in lower case
    body: bytes


class HttpResponse(NamedTuple):
    status: int
    body: bytes
    headers: Mapping[str, str]


def serve_http(answer: Callable[[HttpRequest], HttpResponse | None]) -> LoopbackServer:
    """An HTTP/1.1 server with keep-alive. When `answer` gives None, the connection closes unanswered."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def respond(self) -> None:
            length = int(self.headers.get("Content-Length") or 0)
            body = self.rfile.read(length)
            headers = {name.lower(): value for name, value in self.headers.items()}
            is_whole = len(body) == length  # a killed client's half request must not be acted on
            response = answer(HttpRequest(self.command, self.path, headers, body)) if is_whole else None
            if response is None:
                self.close_connection = True
                return
            self.send_response(response.status)
            for name, value in response.headers.items():
                self.send_header(name, value)
            self.send_header("Content-Length", str(len(response.body)))
            self.end_headers()
            self.wfile.write(response.body)

        do_GET = do_POST = do_PUT = respond

        def log_message(self, format: str, *args: Any) -> None:
            """The servers that use this keep their own records, so nothing is logged here."""

    server = LoopbackServer(lambda connection: Handler(connection, ("127.0.0.1", 0), server))
    return server
