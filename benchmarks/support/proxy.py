"""A TCP proxy that can fall silent, as a connection does when a firewall or a NAT forgets it."""

import socket
import threading
from contextlib import suppress
from typing import Self

from cloudctl.sandbox.loopback import LoopbackServer


class TcpProxy:
    port: int

    def __init__(self, target_port: int) -> None:
        self._target_port = target_port
        self._changed = threading.Condition()
        self._silent = False
        self._stopped = False

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self) -> None:
        self._server = LoopbackServer(self._relay)
        self.port = self._server.port

    def stop(self) -> None:
        with self._changed:
            self._stopped = True
            self._changed.notify_all()
        self._server.stop()

    def go_silent(self) -> None:
        """Connections, old and new, stay open, but nothing passes: not even a close."""
        with self._changed:
            self._silent = True

    def resume(self) -> None:
        """What was held back now arrives, late, as it does when TCP retransmits."""
        with self._changed:
            self._silent = False
            self._changed.notify_all()

    def _wait_to_pass(self) -> bool:
        with self._changed:
            self._changed.wait_for(lambda: self._stopped or not self._silent)
            return not self._stopped

    def _relay(self, client: socket.socket) -> None:
        if not self._wait_to_pass():
            return
        with socket.create_connection(("127.0.0.1", self._target_port)) as target:
            target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            answers = threading.Thread(target=self._pump, args=(target, client), daemon=True)
            answers.start()
            self._pump(client, target)
            answers.join()

    def _pump(self, source: socket.socket, sink: socket.socket) -> None:
        with suppress(OSError):
            while (data := source.recv(65536)) and self._wait_to_pass():
                sink.sendall(data)
        self._wait_to_pass()
        for end in (source, sink):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
