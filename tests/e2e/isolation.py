"""Keeps the cluster apart from the host.

A kubelet rewrites sysctls and cgroups. So the cluster gets a cgroup of its own, and a user namespace whose
root is an ordinary user of the host: the kernel then refuses whatever is host-wide. Its other namespaces
hang on one process, and end with it.
"""

import ctypes
import os
import shutil
import stat
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.isolation import require_only_loopback
from cloudctl.model.errors import CloudctlError
from cloudctl.sandbox.binaries import VERSION_VARIABLE, cache_directory
from cloudctl.sandbox.process import tied_to_this_process
from tests.e2e.cgroups import Cgroup
from tests.e2e.paths import LOGS, REPOSITORY, RUNTIME, WORK
from tests.e2e.steps import run

UNSHARE = ["unshare", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
# A prefix for a command, which gives it the namespaces of a machine, except for the network's.
NEW_MACHINE = [*UNSHARE, "--uts", "--ipc", "--cgroup", "sh", str(Path(__file__).with_name("mounts.sh"))]

_CGROUP = "cloudctl-e2e"
_HOST_ID_OF_ROOT = 200_000
_ID_MAP = f"0 {_HOST_ID_OF_ROOT} 65536"  # the pods run as 65532
_CLONE_NEWNS = 0x20000


def prepare() -> None:
    clean_up()  # a run that was killed could not
    shutil.rmtree(LOGS, ignore_errors=True)
    Cgroup(_CGROUP).create(owner=_HOST_ID_OF_ROOT)
    Cgroup(_CGROUP).weigh_as(processes=10)  # or on a busy host the cluster starves
    for directory in (WORK, LOGS):
        directory.mkdir(parents=True)
        os.chown(directory, _HOST_ID_OF_ROOT, _HOST_ID_OF_ROOT)


def clean_up() -> None:
    Cgroup(_CGROUP).remove()  # first, because it waits until no process is left to write files
    if WORK.exists():
        shutil.rmtree(WORK)


def run_builder(*command: object) -> str:
    """For a program that needs the host's root and network. Its mounts and its children end when it does."""
    words = tied_to_this_process([*Cgroup(_CGROUP).joining(), *UNSHARE, *map(str, command)])
    return run(*words, timeout=1800, env=os.environ | {"TMPDIR": str(WORK)})


def run_isolated(module: str) -> int:
    """Runs the module as the first process of the namespaces, and returns its exit status."""
    with _returning_to_this_mount_namespace():
        return _run_isolated(module)


def _run_isolated(module: str) -> int:
    sources = [REPOSITORY / name for name in ("benchmarks", "charts", "cloudctl", "docs", "tests")]
    _make_reachable([Path(sys.base_prefix), Path(sys.prefix), cache_directory(), *sources])
    # Nothing is inherited, so no credential, kubeconfig or proxy of the host's can be used.
    environment = {
        "PATH": f"{RUNTIME}/usr/bin:{RUNTIME}/usr/sbin:/usr/sbin:/usr/bin:/sbin:/bin",
        "HOME": str(WORK),
        "TMPDIR": str(WORK),
        "XDG_CACHE_HOME": str(cache_directory().parent.resolve()),
        "PYTHONDONTWRITEBYTECODE": "1",
        VERSION_VARIABLE: os.environ.get(VERSION_VARIABLE, ""),
    }
    with user_namespace() as enter:
        prefix = [*Cgroup(_CGROUP).joining(), *enter, "unshare", "--net", *NEW_MACHINE]
        command = [*prefix, sys.executable, "-m", module]
        with subprocess.Popen(
            command, cwd=REPOSITORY, env=environment, stdin=subprocess.DEVNULL, start_new_session=True
        ) as process:
            try:
                return process.wait()
            finally:
                process.kill()


def require_isolated() -> None:
    if Path("/proc/self/uid_map").read_text().split() != _ID_MAP.split():
        raise CloudctlError("Outside its namespaces this would change the host. Run `make e2e`.")
    require_only_loopback()


@contextmanager
def user_namespace() -> Iterator[list[str]]:
    """A prefix for a command, which makes it root of a new user namespace until this process ends."""
    # unshare maps a range only if /etc/subuid grants it. Root may write the maps of a waiting process.
    waiting = ["unshare", "--user", "sh", "-c", "echo; read -r _"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(waiting, text=True, **pipes) as holder:
        if not holder.stdout.readline():
            raise CloudctlError(holder.stderr.read().strip())
        for name in ("uid_map", "gid_map"):
            Path(f"/proc/{holder.pid}/{name}").write_text(_ID_MAP)
        # A change of user clears the parent-death signal, so it is set afterwards.
        yield ["nsenter", f"--target={holder.pid}", "--user", "setpriv", "--pdeathsig=KILL"]


@contextmanager
def _returning_to_this_mount_namespace() -> Iterator[None]:
    """The next build needs the directories that `_make_reachable` covers."""
    directory = os.getcwd()
    with open("/proc/self/ns/mnt") as namespace:
        try:
            yield
        finally:
            if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), _CLONE_NEWNS):
                raise OSError(ctypes.get_errno(), "Cannot return to the host's mount namespace")
            os.chdir(directory)


def _make_reachable(paths: list[Path]) -> None:
    """Moves this process to a mount namespace in which every user can reach these directories.

    They may lie in a private directory, such as /root. That is covered with an empty one, and only they are
    mounted back, so the rest stays out of reach.
    """
    if ctypes.CDLL(None, use_errno=True).unshare(_CLONE_NEWNS):
        raise OSError(ctypes.get_errno(), "Cannot make a mount namespace")
    run("mount", "--make-rprivate", "/")
    handles = {path.resolve(): os.open(path, os.O_PATH) for path in paths}
    for path in handles:
        for parent in reversed(path.parents):
            if parent.exists() and not parent.stat().st_mode & stat.S_IXOTH:
                run("mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", parent)
    for path, handle in sorted(handles.items()):
        if not path.exists():
            path.mkdir(parents=True)
            run("mount", "--no-canonicalize", "--bind", f"/proc/{os.getpid()}/fd/{handle}", path)
        os.close(handle)
        if not path.stat().st_mode & stat.S_IROTH:
            raise CloudctlError(f"The cluster runs as another user, who may not read {path}.")
