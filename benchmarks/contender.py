"""A process under measurement: cloudctl or a peer."""

import json
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.cloud import WANTED_TAGS, Cloud
from cloudctl.model.errors import CloudctlError
from cloudctl.sandbox.daemon_process import DaemonProcess, wait_for
from cloudctl.sandbox.process import Child

Settings = Mapping[str, Any]

# The API server stamps each Node's creation, so only a short grace period can make a stage's Nodes old.
OLD: Settings = {"nodeEventualConsistencyGracePeriod": "1s"}
TAGGING: Settings = {"tagging": {"tags": WANTED_TAGS}}
PATIENCE = 600.0


def require(holds: bool, otherwise: str) -> None:
    if not holds:
        raise CloudctlError(otherwise)


def wait_on(process: Child, condition: Callable[[], object], what: str, interval: float = 0.05) -> float:
    """Returns when it was seen to hold. Fails at once if the process ends."""

    def holds() -> bool:
        if not process.running:
            raise CloudctlError(f"the process exited before {what}:\n{process.log_tail()}")
        return bool(condition())

    wait_for(holds, what, PATIENCE, interval)
    return time.time()


def write_config(path: Path, settings: Settings) -> None:
    draft = path.with_suffix(".draft")
    draft.write_text(json.dumps({"metrics": {"bindAddress": "127.0.0.1:0"}, **settings}))
    draft.replace(path)


def local_environment(cloud: Cloud, kubeconfig: Path) -> dict[str, str]:
    return cloud.environment() | {"KUBECONFIG": str(kubeconfig)}


class Daemon(DaemonProcess):
    def __init__(
        self, cloud: Cloud, kubeconfig: Path, settings: Settings, directory: Path, program: Path | None
    ) -> None:
        self._cloud = cloud
        self.config_file = directory / "config.yaml"
        write_config(self.config_file, settings)
        environment = local_environment(cloud, kubeconfig)
        self.started = time.time()
        # With this checkout on its path, a release would run this checkout's code.
        released = ["/usr/bin/env", "-u", "PYTHONPATH", str(program)]
        command = released if program else [sys.executable, "-m", "cloudctl"]
        super().__init__(["--config", str(self.config_file)], environment, directory / "daemon.log", command)
        self.process = self._child

    def wait_until_synced(self) -> float:
        return datetime.fromisoformat(self.wait_for_log("synced", PATIENCE)["time"]).timestamp()

    def wait_until_idle(self, queue: str = "tagging") -> None:
        def idle() -> bool:
            quiet = time.time() - self._cloud.last_answer > 1.0
            return quiet and not any(
                self.metric(metric, name=queue)
                for metric in ("workqueue_depth", "workqueue_longest_running_processor_seconds")
            )

        wait_on(self.process, idle, "an empty queue", interval=0.2)

    def last_audit(self) -> float:
        return self.metric("cloudctl_audit_last_success_timestamp_seconds")


@contextmanager
def run_daemon(
    cloud: Cloud, kubeconfig: Path, settings: Settings, program: Path | None = None
) -> Iterator[Daemon]:
    with (
        TemporaryDirectory(prefix="cloudctl-bench-") as directory,
        Daemon(cloud, kubeconfig, settings, Path(directory), program) as daemon,
    ):
        yield daemon
