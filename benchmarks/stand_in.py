"""An API server with more Nodes than the real one could be given in time: it lists and watches them."""

import json
import re
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from benchmarks.nodes import Machine, node, timestamp
from cloudctl.sandbox.loopback import LoopbackServer

# More than on the real server, to make up the 12 kB without managedFields.
_IMAGES = 44
_LONG_AGO = "2025-01-01T00:00:00Z"
_NAMESPACE = b'{"metadata": {"name": "kube-system", "uid": "00000000-0000-4000-8000-000000000000"}}'


class NodeList:
    """Each Node is filled in from one template, which is far cheaper than the client's decoding of it.

    A resourceVersion counts the events. Nodes that are added show only in the watch.
    """

    def __init__(self, machines: Sequence[Machine]) -> None:
        self._machines = machines
        self._events: list[tuple[str, Machine]] = []
        self._changed = threading.Condition()
        self._created: dict[Machine, str] = {}
        self.updates_sent = 0
        template = node(Machine("<id>", "<name>", "<ip>"), images=_IMAGES)
        template["metadata"] |= {
            "uid": "00000000-0000-<id>",
            "resourceVersion": "<version>",
            "creationTimestamp": "<created>",
        }
        for condition in template["status"]["conditions"]:
            condition["lastHeartbeatTime"] = "<now>"
        self._template = re.split(r"<(\w+)>", json.dumps(template, separators=(",", ":")))

    def add(self, machine: Machine) -> None:
        self._created[machine] = timestamp()
        self._publish("ADDED", machine)

    def update(self, machine: Machine) -> None:
        """The status update of a kubelet that has nothing new to say."""
        self._publish("MODIFIED", machine)

    def page(self, start: int, limit: int, version: int = 0) -> bytes:
        end, now = start + limit, timestamp()
        token = f"{end}:{version}" if end < len(self._machines) else ""
        metadata = json.dumps({"resourceVersion": str(version), "continue": token})
        items = ",".join(self._filled(machine, version, now) for machine in self._machines[start:end])
        return f'{{"kind":"NodeList","metadata":{metadata},"items":[{items}]}}'.encode()

    @property
    def version(self) -> int:
        return len(self._events)

    def events_after(self, version: int, timeout: float) -> Iterator[bytes]:
        """Waits this long for the first."""
        with self._changed:
            self._changed.wait_for(lambda: self.version > version, timeout)
        for reached, (kind, machine) in enumerate(self._events[version:], start=version + 1):
            yield f'{{"type":"{kind}","object":{self._filled(machine, reached, timestamp())}}}\n'.encode()
            self.updates_sent += kind == "MODIFIED"

    def _publish(self, kind: str, machine: Machine) -> None:
        with self._changed:
            self._events.append((kind, machine))
            self._changed.notify_all()

    def _filled(self, machine: Machine, version: int, now: str) -> str:
        values = {
            "id": machine.instance_id,
            "name": machine.name,
            "ip": machine.ip,
            "version": str(version),
            "created": self._created.get(machine, _LONG_AGO),
            "now": now,
        }
        parts = self._template.copy()
        parts[1::2] = map(values.__getitem__, parts[1::2])
        return "".join(parts)


@contextmanager
def stand_in_api_server(nodes: NodeList) -> Iterator[Path]:
    """Gives its kubeconfig."""
    closing = threading.Event()

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_GET(self) -> None:
            url = urlsplit(self.path)
            query = dict(parse_qsl(url.query))
            if url.path == "/api/v1/namespaces/kube-system":
                self.answer(_NAMESPACE)
            elif url.path != "/api/v1/nodes":
                self.send_error(404)
            elif "watch" in query:
                self.watch(int(query["resourceVersion"]), time.monotonic() + float(query["timeoutSeconds"]))
            else:
                start, version = map(int, query.get("continue", f"0:{nodes.version}").split(":"))
                self.answer(nodes.page(start, int(query["limit"]), version))

        def watch(self, version: int, end: float) -> None:
            self.begin("Transfer-Encoding", "chunked")
            while time.monotonic() < end and not closing.is_set():
                for event in nodes.events_after(version, timeout=0.5):
                    self.wfile.write(b"%x\r\n%b\r\n" % (len(event), event))
                    version += 1
            self.wfile.write(b"0\r\n\r\n")

        def begin(self, framing: str, value: str) -> None:
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.send_header(framing, value)
            self.end_headers()

        def answer(self, body: bytes) -> None:
            self.begin("Content-Length", str(len(body)))
            self.wfile.write(body)

        def log_message(self, format: str, *args: Any) -> None:
            """Quiet."""

    server = LoopbackServer(lambda connection: Handler(connection, ("127.0.0.1", 0), server))
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "bench", "cluster": {"server": f"http://127.0.0.1:{server.port}"}}],
        "users": [{"name": "bench", "user": {"token": "dummy"}}],
        "contexts": [{"name": "bench", "context": {"cluster": "bench", "user": "bench"}}],
        "current-context": "bench",
    }
    try:
        with TemporaryDirectory(prefix="cloudctl-bench-") as directory:
            kubeconfig = Path(directory, "kubeconfig")
            kubeconfig.write_text(json.dumps(config))
            yield kubeconfig
    finally:
        closing.set()
        server.stop()
