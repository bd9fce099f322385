"""Asks the control plane's etcd itself, where the API server would take several times as long."""

import json
import threading
from base64 import b64encode
from collections.abc import Iterable, Mapping
from http.client import HTTPConnection
from typing import Any

from cloudctl.sandbox.control_plane import ControlPlane


class Etcd:
    def __init__(self, control_plane: ControlPlane) -> None:
        self._connection = HTTPConnection(control_plane.etcd_url.removeprefix("http://"), timeout=120)
        self._turn = threading.Lock()

    def revision(self) -> int:
        """It grows with each write to any object."""
        return int(self._ask("range", {"key": _encoded("/")})["header"]["revision"])

    def delete(self, ranges: Iterable[tuple[str, str]]) -> None:
        """Deletes from the first key of each range to just before the second. Watches see each deletion."""
        keys = ({"key": _encoded(start), "range_end": _encoded(end)} for start, end in ranges)
        self._ask("txn", {"success": [{"request_delete_range": each} for each in keys]})

    def put(self, values: Mapping[str, str]) -> None:
        """By key, and at most 128."""
        puts = ({"key": _encoded(key), "value": _encoded(value)} for key, value in values.items())
        self._ask("txn", {"success": [{"request_put": each} for each in puts]})

    def _ask(self, action: str, request: object) -> Any:
        with self._turn:
            self._connection.request("POST", f"/v3/kv/{action}", json.dumps(request).encode())
            answer = json.load(self._connection.getresponse())
        if "error" in answer:
            raise RuntimeError(f"etcd: {answer['error']}")
        return answer


def _encoded(key: str) -> str:
    return b64encode(key.encode()).decode()
