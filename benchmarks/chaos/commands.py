"""Runs cloudctl's commands as an operator does."""

import json
import subprocess
import sys
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Self

from cloudctl.sandbox.cluster import Object
from cloudctl.sandbox.control_plane import ControlPlane
from cloudctl.sandbox.daemon_process import isolated_environment


class Commands:
    def __init__(self, plane: ControlPlane) -> None:
        self._environment = isolated_environment(
            {"KUBECONFIG": str(plane.kubeconfig), "AWS_EC2_METADATA_DISABLED": "true"}
        )
        self._reader = ThreadPoolExecutor(1)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._reader.shutdown(cancel_futures=True)

    def run(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        command = [sys.executable, "-m", "cloudctl", *arguments, "--namespace", "kube-system"]
        return subprocess.run(command, env=self._environment, capture_output=True, text=True, check=False)

    def read(self, *arguments: str) -> Future[Object | None]:
        """A command takes seconds, so it runs on another thread. It gives None if the command fails."""

        def output() -> Object | None:
            done = self.run(*arguments, "-o", "json")
            return None if done.returncode else dict(json.loads(done.stdout))

        return self._reader.submit(output)


class Withdrawals:
    """The instances whose withdrawal `cloudctl history` has named. It forgets, so it is read as they come."""

    PERIOD = 10.0

    def __init__(self, commands: Commands) -> None:
        self.named: set[str] = set()
        self._commands = commands
        self._reading: Future[Object | None] | None = None
        self._due = 0.0

    def follow(self, expected: list[str], now: float) -> None:
        if self._reading and self._reading.done():
            entries = (self._reading.result() or {}).get("entries", ())
            self.named |= {each["instanceId"] for each in entries if each["action"] == "retirement-cancelled"}
            self._reading, self._due = None, now + self.PERIOD
        if not self._reading and now >= self._due and not self.named.issuperset(expected):
            self._reading = self._commands.read("history")
