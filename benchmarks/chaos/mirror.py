"""The run's own copy of a collection, kept by a watch. Each state that it shows is one that has been true."""

import json
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Self

import urllib3

from cloudctl.sandbox.cluster import ClusterAdmin, ClusterError, Object
from cloudctl.sandbox.control_plane import ControlPlane


class Mirror:
    """`items` is by name, and is replaced rather than changed. `on_change` runs on the watch's thread."""

    def __init__(
        self, plane: ControlPlane, path: str, *on_change: Callable[[Mapping[str, Object]], object]
    ) -> None:
        self.items: Mapping[str, Object] = {}
        self._cluster, self._path, self._on_change = ClusterAdmin(plane), path, on_change
        self._url = plane.url + path
        self._http = urllib3.PoolManager(
            ca_certs=str(plane.certificate),
            headers={"Authorization": f"Bearer {plane.admin_token}"},
            retries=False,
            timeout=urllib3.Timeout(connect=10, read=120),
        )
        self._closed = threading.Event()

    def __enter__(self) -> Self:
        threading.Thread(target=self._run, name="mirror", daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()

    def _run(self) -> None:
        while not self._closed.wait(0.1):
            with suppress(ClusterError, urllib3.exceptions.HTTPError):
                listed = self._cluster.request("GET", self._path)
                self._show({each["metadata"]["name"]: each for each in listed["items"]})
                self._watch(listed["metadata"]["resourceVersion"])

    def _watch(self, version: str) -> None:
        url = f"{self._url}?watch=true&resourceVersion={version}"
        with self._http.request("GET", url, preload_content=False) as response:
            for event in map(json.loads, response) if response.status == 200 else ():
                if event["type"] == "ERROR" or self._closed.is_set():
                    return
                name = event["object"]["metadata"]["name"]
                items = {**self.items, name: event["object"]}
                if event["type"] == "DELETED":
                    del items[name]
                self._show(items)

    def _show(self, items: Mapping[str, Object]) -> None:
        self.items = items
        for each in self._on_change:
            each(items)
