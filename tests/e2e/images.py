"""Builds the repository's Dockerfile with buildah, on a base made with debootstrap. Nothing is pulled."""

import ast
import shutil
import sys
from pathlib import Path

from cloudctl import __version__
from cloudctl.model.errors import CloudctlError
from tests.e2e.isolation import run_builder
from tests.e2e.packages import debian_mirror
from tests.e2e.paths import ARCHIVES, IMAGE_STORE, RELEASED, REPOSITORY, WORK
from tests.e2e.steps import note, run

_RELEASE = "bookworm"  # as in the Dockerfile's default base
# Its command only sleeps, so it is also the pods' sandbox ("pause") image.
BASE_IMAGE = f"localhost/cloudctl-base:{_RELEASE}"
IMAGE = f"localhost/cloudctl:{__version__}"  # the chart's default
# Main can bear the last release's version, so an upgrade gives its image another tag.
UPGRADE_TAG = "next"
RELEASES = {"0.2.0": "ba1dca2", "0.1.0": "b23f8fd"}

_MOST_ADDED_MB = 80
_PIP_SETTINGS = ("index-url", "extra-index-url", "trusted-host", "proxy", "cert")


def build_base() -> None:
    if _is_stored(BASE_IMAGE):
        note("cached")
        return
    root = WORK / "base"
    packages = "--include=python3,python3-venv,ca-certificates"
    run_builder("debootstrap", "--variant=minbase", packages, _RELEASE, root, debian_mirror())
    for unused in ("var/cache/apt", "var/lib/apt/lists", "usr/share/doc", "usr/share/locale"):
        shutil.rmtree(root / unused)
    container = _buildah("from", "scratch").strip()
    _buildah("add", container, root, "/")
    _buildah("config", "--env=PATH=/usr/sbin:/usr/bin:/sbin:/bin", "--cmd=sleep infinity", container)
    _buildah("commit", "--rm", container, BASE_IMAGE)


def build() -> None:
    _buildah("rm", "--all")  # an interrupted build leaves its containers
    options = ["--layers", *_build_options()]
    # Pruning removes every layer that no tag leads to, so the first stage needs a tag to stay cached.
    _buildah("build", *options, "--target=build", "--tag=localhost/cloudctl-build", REPOSITORY)
    _buildah("build", *options, f"--tag={IMAGE}", REPOSITORY)
    _buildah("rmi", "--prune")
    added = (export(IMAGE).stat().st_size - export(BASE_IMAGE).stat().st_size) / 1e6
    note(f"it adds {added:.0f} MB to its base")
    if added > _MOST_ADDED_MB:
        raise CloudctlError(f"The image may add {_MOST_ADDED_MB} MB to its base. See release/prune.py.")


def build_released(version: str) -> None:
    """Unpacks a release, and exports its image under the name that its chart expects."""
    commit = RELEASES[version]
    RELEASED.mkdir()
    run("git", "-C", REPOSITORY, "archive", f"--output={WORK / 'released.tar'}", commit)
    run("tar", "--extract", f"--file={WORK / 'released.tar'}", f"--directory={RELEASED}")
    stored = f"localhost/cloudctl-released:{commit}"
    if _is_stored(stored):
        note("cached")
    else:
        _buildah("build", *_build_options(), f"--tag={stored}", RELEASED)
    export(stored, f"localhost/cloudctl:{version}")


def export(image: str, name: str = "") -> Path:
    """Writes an uncompressed archive, which the Nodes import as they boot."""
    ARCHIVES.mkdir(exist_ok=True)
    archive = ARCHIVES / f"{len(list(ARCHIVES.iterdir()))}.tar"
    _buildah("push", image, f"docker-archive:{archive}:{name or image}")
    return archive


def _is_stored(image: str) -> bool:
    return image in _buildah("images", "--format", "{{.Name}}:{{.Tag}}").split()


def _build_options() -> list[str]:
    return ["--isolation=chroot", "--pull-never", f"--build-arg=BASE_IMAGE={BASE_IMAGE}", *_pip_volumes()]


def _pip_volumes() -> list[str]:
    """Gives the build this host's package index and CA bundle. As mounts, they stay out of the image."""
    lines = run(sys.executable, "-m", "pip", "config", "list").splitlines()
    host = dict(line.split("=", 1) for line in lines)
    settings = {
        name: " ".join(ast.literal_eval(host[key]).split())
        for section in ("global", "install", ":env:")  # pip's order: the last wins
        for name in _PIP_SETTINGS
        if (key := f"{section}.{name}") in host
    }
    volumes = []
    if "cert" in settings:
        volumes.append(f"--volume={settings['cert']}:/etc/pip-ca.crt:ro")
        settings["cert"] = "/etc/pip-ca.crt"
    file = WORK / "pip.conf"
    file.touch(0o600)  # an index's URL may hold a password
    file.write_text("[global]\n" + "".join(f"{name} = {value}\n" for name, value in settings.items()))
    return [*volumes, f"--volume={file}:/etc/pip.conf:ro"]


def _buildah(*arguments: object) -> str:
    store = [f"--root={IMAGE_STORE}", f"--runroot={WORK / 'buildah'}", "--storage-driver=overlay"]
    # Whatever its store, buildah keeps a cache under /var/lib and a lock beside the host's CNI config.
    config = WORK / "containers.conf"
    config.write_text(f'[network]\nnetwork_config_dir = "{WORK / "cni"}"\n')
    private = ["sh", "-ec", 'mount -t tmpfs tmpfs /var/lib; exec "$@"', "sh"]
    return run_builder(*private, "env", f"CONTAINERS_CONF={config}", "buildah", *store, *arguments)
