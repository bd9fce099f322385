"""A child cgroup beneath this process's own, in every hierarchy."""

import os
from pathlib import Path

from tests.e2e.steps import wait_for


def own_directories() -> dict[str, Path]:
    """This process's cgroup in each mounted hierarchy, by its controllers. Those of cgroup v2 are ""."""
    mounts = [line.split() for line in Path("/proc/self/mountinfo").read_text().splitlines()]
    directories = {}
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        for _, _, _, root, mount_point, *_, kind, _, options in mounts:
            is_v1 = kind == "cgroup" and set(controllers.split(",")) <= set(options.split(","))
            is_v2 = kind == "cgroup2" and not controllers
            if (is_v1 or is_v2) and Path(path).is_relative_to(root):
                directories[controllers] = Path(mount_point) / Path(path).relative_to(root)
    return directories


class Cgroup:
    def __init__(self, name: str) -> None:
        self._directories = [parent / name for parent in own_directories().values()]

    def create(self, owner: int = 0) -> None:
        for directory in self._directories:
            directory.mkdir()
            if (directory / "cpuset.mems").exists() and (directory / "cgroup.clone_children").exists():
                # A new v1 cpuset is empty and takes no process, so it and its children copy their parent's.
                for name in ("cpuset.cpus", "cpuset.mems"):
                    (directory / name).write_text((directory.parent / name).read_text())
                (directory / "cgroup.clone_children").write_text("1")
            for path in (directory, *directory.iterdir()):
                os.chown(path, owner, owner)

    def weigh_as(self, processes: int) -> None:
        """By default a whole cgroup competes for the CPU as one process."""
        for directory in self._directories:
            if (shares := directory / "cpu.shares").exists():
                shares.write_text(str(1024 * processes))

    def joining(self) -> list[str]:
        """A prefix for a command, which makes it start in this cgroup."""
        script = 'until [ "$1" = -- ]; do echo 0 > "$1/cgroup.procs"; shift; done; shift; exec "$@"'
        return ["/bin/sh", "-ec", script, "sh", *map(str, self._directories), "--"]

    def remove(self) -> None:
        """Waits for its processes to end, since only an empty cgroup can be removed."""
        wait_for(f"The removal of the cgroup {self._directories[0].name}", self._try_to_remove, [])

    def _try_to_remove(self) -> list[str]:
        failures = []
        for directory in self._directories:
            for path, _, _ in os.walk(directory, topdown=False):
                try:
                    os.rmdir(path)
                except OSError as error:
                    failures.append(str(error))
        return failures
