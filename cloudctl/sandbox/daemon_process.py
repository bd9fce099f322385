"""`cloudctl run` as a child process that can reach only the local servers."""

import json
import os
import signal
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self, TypeVar

import urllib3
from prometheus_client.parser import text_string_to_metric_families

from cloudctl.model.errors import CloudctlError
from cloudctl.sandbox.process import Child

T = TypeVar("T")


def wait_for(
    condition: Callable[[], T | None], what: str, timeout: float = 60.0, interval: float | None = None
) -> T:
    """Most conditions cost a request. So with no `interval`, a long wait asks less often than a short one."""
    began = time.monotonic()
    while not (result := condition()):
        if (waited := time.monotonic() - began) > timeout:
            raise CloudctlError(f"waited {timeout:g} s in vain for {what}")
        time.sleep(min(max(0.05, waited / 5), 0.25) if interval is None else interval)
    return result


def isolated_environment(local: Mapping[str, str]) -> dict[str, str]:
    """Our environment, with `local` in place of all that could lead to a real cluster or account."""
    outward = ("AWS_", "KUBE", "POD_")
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(outward) and not name.lower().endswith("_proxy")
    }
    return {**kept, **local}


class DaemonProcess:
    """The daemon's port is read from its log, so its config must give JSON logs at level info or debug."""

    def __init__(
        self,
        arguments: Sequence[str],
        environment: Mapping[str, str],
        log: Path,
        program: Sequence[str] = (sys.executable, "-m", "cloudctl"),
    ) -> None:
        self._log = log
        self._child = Child([*program, "run", *arguments], log, isolated_environment(environment))
        self.pid = self._child.pid
        self._port: int | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    @property
    def running(self) -> bool:
        return self._child.running

    def signal(self, number: int) -> None:
        self._child.signal(number)

    def wait(self, timeout: float = 30.0) -> int:
        return self._child.wait(timeout)

    def terminate(self) -> int:
        self.signal(signal.SIGTERM)
        return self.wait()

    def kill(self) -> None:
        self._child.kill()

    def output(self) -> str:
        return self._log.read_text(errors="replace")

    def logs(self, message: str | None = None) -> list[dict[str, Any]]:
        whole_lines = self.output().split("\n")[:-1]
        entries = (json.loads(line) for line in whole_lines if line.startswith("{"))
        return [entry for entry in entries if message in (None, entry["message"])]

    def wait_for_log(self, message: str, timeout: float = 60.0) -> dict[str, Any]:
        def found() -> list[dict[str, Any]]:
            was_running = self.running
            if (entries := self.logs(message)) or was_running:
                return entries
            raise CloudctlError(f"the daemon has exited:\n{self.output()[-2000:]}")

        return wait_for(found, f"the daemon to log {message!r}", timeout)[0]

    def get(self, path: str) -> tuple[int, str]:
        self._port = self._port or self.wait_for_log("starting")["port"]
        response = urllib3.request("GET", f"http://127.0.0.1:{self._port}{path}", timeout=10, retries=False)
        return response.status, response.data.decode()

    def wait_until_ready(self) -> None:
        wait_for(lambda: self.get("/readyz")[0] == 200, "the daemon to be ready")

    def metric(self, metric: str, /, **labels: str) -> float:
        """The sum of the samples that have these labels."""
        # Callers poll, and parsing every line would keep a core busy.
        lines = (line for line in self.get("/metrics")[1].splitlines(True) if line.startswith(metric))
        return sum(
            sample.value
            for family in text_string_to_metric_families("".join(lines))
            for sample in family.samples
            if sample.name == metric and labels.items() <= sample.labels.items()
        )
