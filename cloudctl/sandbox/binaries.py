"""Finds the programs that the sandbox and the tests run, fetching each once from conda-forge."""

import importlib.util
import os
import platform
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from cloudctl.model.errors import CloudctlError, ConfigError
from cloudctl.sandbox.process import tied_to_this_process

FETCH_TIMEOUT_SECONDS = 900


class Package(NamedTuple):
    name: str
    version: str


# The versions that cloudctl supports, oldest first, each with the patch release that is fetched.
KUBERNETES = {"1.30": "1.30.3", "1.31": "1.31.4", "1.32": "1.32.3", "1.33": "1.33.4", "1.34": "1.34.3"}
OLDEST, *_, NEWEST = KUBERNETES
# In the environment, so that child processes choose the same programs.
VERSION_VARIABLE = "CLOUDCTL_SANDBOX_KUBERNETES"

_KUBERNETES_PACKAGES = {
    "kube-apiserver": "kubernetes-server",
    "kube-controller-manager": "kubernetes-server",
    "kube-scheduler": "kubernetes-server",
    "kubelet": "kubernetes-node",
    "kubectl": "kubernetes-client",
}
_OTHER_PACKAGES = {"etcd": Package("etcd", "3.4.16"), "helm": Package("kubernetes-helm", "4.2.0")}
PACKAGES = (*_KUBERNETES_PACKAGES, *_OTHER_PACKAGES)
_PROMTOOL = "promtool"  # conda-forge's prometheus package leaves it out
_CONTROL_PLANE = ("etcd", "kube-apiserver")
_ASSETS_HINT = "Or set KUBEBUILDER_ASSETS to a directory that holds etcd and kube-apiserver."


def find_binaries(*names: str) -> dict[str, Path]:
    """The path of each named program. What is not in the cache yet is fetched."""
    if unknown := [name for name in names if name not in (*PACKAGES, _PROMTOOL)]:
        raise CloudctlError(f"No such program: {unknown[0]}. Known: {', '.join(PACKAGES)}, {_PROMTOOL}.")
    kubernetes_release()  # or KUBEBUILDER_ASSETS would pass for the version that was asked for
    found = {name: _in_assets(name) or _usual_path(name) for name in names}
    if not all(path.is_file() for path in found.values()):
        _require_supported_platform([name for name, path in found.items() if not path.is_file()])
        try:
            with _cache_lock():
                # Another process may have fetched them while this one waited.
                if missing := [name for name, path in found.items() if not path.is_file()]:
                    _fetch(missing)
        except OSError as error:
            raise CloudctlError(
                f"Cannot use the cache {cache_directory()}: {error}. XDG_CACHE_HOME chooses another."
            ) from error
    return found


def kubernetes_release() -> str:
    """The patch release of the version that the environment asks for, or of the newest."""
    asked = os.environ.get(VERSION_VARIABLE)
    if not asked:
        return KUBERNETES[NEWEST]
    if asked not in KUBERNETES:
        raise ConfigError(f"The sandbox has no Kubernetes {asked!r}. Choose one of {', '.join(KUBERNETES)}.")
    if os.environ.get("KUBEBUILDER_ASSETS"):
        raise ConfigError(
            f"Kubernetes {asked} was asked for, but KUBEBUILDER_ASSETS brings its own programs. "
            "Unset it, or ask for no version."
        )
    return KUBERNETES[asked]


def cache_directory() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "cloudctl"


def _in_assets(name: str) -> Path | None:
    assets = os.environ.get("KUBEBUILDER_ASSETS")
    if not assets:
        return None
    path = Path(assets, name).absolute()
    if path.is_file() and os.access(path, os.X_OK):
        return path
    if name in _CONTROL_PLANE:
        raise CloudctlError(
            f"KUBEBUILDER_ASSETS is {assets}, which holds no executable {name}. "
            "Put it there, or unset KUBEBUILDER_ASSETS to have it fetched."
        )
    return None


def _usual_path(name: str) -> Path:
    if name in PACKAGES:
        return _cached_path(name)
    if installed := shutil.which(name):
        return Path(installed)
    raise CloudctlError(f"{name} is not on PATH, and conda-forge does not have it. It comes with Prometheus.")


def _package(name: str) -> Package:
    return _OTHER_PACKAGES.get(name) or Package(_KUBERNETES_PACKAGES[name], kubernetes_release())


def _cached_path(name: str) -> Path:
    return cache_directory() / f"{name}-{_package(name).version}" / name


def _hint(names: list[str]) -> str:
    return f" {_ASSETS_HINT}" if any(name in _CONTROL_PLANE for name in names) else ""


def _require_supported_platform(names: list[str]) -> None:
    system, machine = platform.system(), platform.machine()
    if (system, machine) != ("Linux", "x86_64"):
        raise CloudctlError(
            f"{', '.join(names)} can be fetched only for Linux x86-64, and this is {system} {machine}. "
            "Set KUBEBUILDER_ASSETS to a directory that holds your own copies."
        )


@contextmanager
def _cache_lock() -> Iterator[None]:
    import fcntl  # Windows lacks it, and must get as far as the platform check.

    cache_directory().mkdir(parents=True, exist_ok=True)
    with (cache_directory() / "fetch.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _fetch(names: list[str]) -> None:
    if importlib.util.find_spec("rattler") is None:
        raise CloudctlError(f"Fetching {', '.join(names)} needs cloudctl[sandbox]. Install it.{_hint(names)}")
    wanted = ", ".join(f"{name} {_package(name).version}" for name in names)
    print(f"Fetching {wanted} from conda-forge into {cache_directory()} (once)...", file=sys.stderr)
    scratch = cache_directory() / "fetching"
    shutil.rmtree(scratch, ignore_errors=True)  # left by an interrupted fetch
    try:
        if failure := _install(names, scratch):
            raise CloudctlError(
                f"Could not fetch {wanted} from conda-forge: {failure}\n"
                f"Check the network and try again.{_hint(names)}"
            )
        for name in names:
            # These are self-contained Go programs. The rename is atomic, so a cached one is whole.
            _cached_path(name).parent.mkdir(exist_ok=True)
            (scratch / "prefix" / "bin" / name).resolve(strict=True).rename(_cached_path(name))
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _install(names: list[str], scratch: Path) -> str | None:
    """Returns why it failed, if it did."""
    specs = sorted({f"{_package(name).name}=={_package(name).version}" for name in names})
    script = Path(__file__).with_name("conda_install.py")
    try:
        result = subprocess.run(
            tied_to_this_process([sys.executable, "-P", str(script), str(scratch), *specs]),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=FETCH_TIMEOUT_SECONDS,
        )
    except subprocess.TimeoutExpired:
        return f"it took more than {FETCH_TIMEOUT_SECONDS} s"
    if result.returncode == 0:
        return None
    return result.stderr.strip()[-600:] or f"the installer exited with status {result.returncode}"
