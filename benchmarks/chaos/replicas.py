"""The two daemons, each behind its own proxies to the API server and EC2."""

import json
import mmap
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from benchmarks.chaos import launcher, settings
from benchmarks.chaos.ledger import Ledger
from benchmarks.support.ec2 import ScratchEc2
from benchmarks.support.proxy import TcpProxy
from cloudctl.sandbox.control_plane import ControlPlane
from cloudctl.sandbox.daemon_process import DaemonProcess


class ConfigFile:
    def __init__(self, path: Path, ledger: Ledger, make: Callable[[int], object]) -> None:
        self.path = path
        self._ledger, self._make = ledger, make
        ledger.ever_wanted |= {settings.TENANT_TAG, settings.APP_TAG, settings.OWNER_TAG}
        if not ledger.profile.is_least:
            ledger.ever_wanted |= {settings.TIER_TAG, settings.PLACE_TAG, settings.POOL_TAG}
        self._revision = -1
        self.edit()

    def edit(self) -> None:
        self._revision += 1
        self._ledger.static_tags = settings.static_tags(self._revision)
        self._ledger.ever_wanted |= self._ledger.static_tags.keys()
        draft = self.path.with_suffix(".new")
        draft.write_text(json.dumps(self._make(self._revision), indent=2))
        draft.replace(self.path)


class Replica:
    process: DaemonProcess

    def __init__(
        self,
        name: str,
        plane: ControlPlane,
        ec2: ScratchEc2,
        token: str,
        webhook: str,
        config: Path,
        counts_objects: bool,
    ) -> None:
        self.name = name
        self.api_proxy, self.ec2_proxy = TcpProxy(plane.port), TcpProxy(ec2.port)
        self.lives: list[DaemonProcess] = []
        self._plane, self._ec2, self._config = plane, ec2, config
        self._token, self._webhook = token, webhook
        self._stack = ExitStack()
        self._controls_file = config.with_name(f"{name}.controls")
        self._controls_file.write_bytes(launcher.CONTROLS.pack(0, 0))
        with self._controls_file.open("r+b") as file:
            self._controls = mmap.mmap(file.fileno(), launcher.CONTROLS.size)
        self._census = config.with_name(f"{name}-census.json") if counts_objects else None

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            stack.enter_context(self.api_proxy)
            stack.enter_context(self.ec2_proxy)
            self._start()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self._stack.close()

    def kill_and_restart(self) -> None:
        self.process.kill()
        self._start()

    def skew_clock(self, seconds: float) -> None:
        self._controls[:] = launcher.CONTROLS.pack(seconds, launcher.CONTROLS.unpack(self._controls)[1])

    def block_log(self, seconds: float) -> None:
        skew, _ = launcher.CONTROLS.unpack(self._controls)
        self._controls[:] = launcher.CONTROLS.pack(skew, time.monotonic() + seconds)

    def take_census(self) -> dict[str, int] | None:
        """The latest count of objects, if it is done. Taking it starts the next."""
        if not (self._census and self._census.exists()):
            return None
        counts = dict(json.loads(self._census.read_text()))
        self._census.unlink()
        return counts

    def holds(self, lease_holder: str) -> bool:
        return lease_holder.startswith(f"{self.name}_")

    def _start(self) -> None:
        server = f"https://127.0.0.1:{self.api_proxy.port}"
        environment = self._ec2.environment() | {
            "KUBECONFIG": str(self._plane.write_kubeconfig(self._token, server)),
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.ec2_proxy.port}",
            settings.WEBHOOK_VARIABLE: self._webhook,
            "POD_NAME": self.name,
            # The daemon sets this before its first thread, but the launcher's threads start sooner.
            "MALLOC_ARENA_MAX": "1",
            "PYTHONPATH": str(Path(__file__).parents[2]),
            launcher.CONTROLS_VARIABLE: str(self._controls_file),
            launcher.CENSUS_VARIABLE: str(self._census or ""),
        }
        log = self._config.with_name(f"{self.name}-{len(self.lives)}.log")
        program = sys.executable, "-m", launcher.__name__
        self.process = DaemonProcess(["--config", str(self._config)], environment, log, program)
        self.lives.append(self.process)
