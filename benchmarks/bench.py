"""What the rows share: the options, and one stage at a time."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from benchmarks.cloud import Cloud
from benchmarks.stage import Stage
from benchmarks.support.audit import AuditedControlPlane

FLEET = 5000


class Bench:
    def __init__(
        self, scale: float, peer: Path | None, upstream: Path | None, nth: Path | None, released: Path | None
    ) -> None:
        self.scale = scale
        self.nth = nth
        self.peer = peer
        self.upstream = upstream
        self.released = released
        self._servers = ExitStack()
        self._stage: Stage | None = None
        self._purpose = ""
        self._program: Path | None = None

    def scaled(self, count: int, at_least: int = 1) -> int:
        return max(at_least, round(count * self.scale))

    def stage(self, purpose: str, nodes: int, ready: bool = True) -> Stage:
        """Kept while the purpose stays the same, because registering the Nodes is the slow part."""
        if self._stage is None or purpose != self._purpose:
            self.close()
            plane = self._servers.enter_context(AuditedControlPlane())
            self._stage = Stage(plane, self._servers.enter_context(Cloud()), nodes, ready)
            self._purpose = purpose
        self._stage.program = self._program
        return self._stage

    @contextmanager
    def running(self, program: Path | None) -> Iterator[None]:
        """The stages that are asked for meanwhile start this command as their daemon."""
        self._program = program
        try:
            yield
        finally:
            self._program = None

    def tagging_stage(self) -> Stage:
        return self.stage("tagging", self.scaled(FLEET))

    def close(self) -> None:
        self._stage = None
        self._servers.close()
