import platform
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from cloudctl.model.errors import CloudctlError
from cloudctl.sandbox import binaries
from cloudctl.sandbox.binaries import VERSION_VARIABLE, find_binaries


@pytest.fixture(autouse=True)
def cache(monkeypatch, tmp_path):
    monkeypatch.delenv("KUBEBUILDER_ASSETS", raising=False)
    monkeypatch.delenv(VERSION_VARIABLE, raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return tmp_path / "cloudctl"


@pytest.fixture
def installs(monkeypatch):
    """Stands in for the download, and records what was asked for."""
    asked = []

    def install(names, scratch):
        asked.append(names)
        (scratch / "prefix" / "bin").mkdir(parents=True)
        time.sleep(0.05)
        for name in names:
            (scratch / "prefix" / "bin" / name).write_text(name)

    monkeypatch.setattr(binaries, "_install", install)
    return asked


def test_only_what_is_missing_is_fetched_and_only_once(installs, capsys):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(find_binaries, ["etcd"] * 4))
    found = find_binaries("etcd", "helm")

    assert installs == [["etcd"], ["helm"]]
    assert {name: path.read_text() for name, path in found.items()} == {"etcd": "etcd", "helm": "helm"}
    assert capsys.readouterr().err.count("Fetching") == 2


def test_versions_are_cached_side_by_side_and_share_etcd(installs, monkeypatch):
    paths = []
    for version in ("1.30", "1.33", "1.30"):
        monkeypatch.setenv(VERSION_VARIABLE, version)
        paths.append(find_binaries("etcd", "kube-apiserver")["kube-apiserver"])

    assert installs == [["etcd", "kube-apiserver"], ["kube-apiserver"]]
    assert paths[0] != paths[1]
    assert paths[0] == paths[2]


def test_assets_cannot_pass_for_a_version(monkeypatch, tmp_path):
    (tmp_path / "kube-apiserver").touch(0o755)
    monkeypatch.setenv("KUBEBUILDER_ASSETS", str(tmp_path))
    monkeypatch.setenv(VERSION_VARIABLE, "1.30")
    with pytest.raises(CloudctlError, match=r"1\.30 was asked for, but KUBEBUILDER_ASSETS"):
        find_binaries("kube-apiserver")


def test_an_interrupted_fetch_is_started_afresh(installs, cache):
    (cache / "fetching" / "prefix" / "bin").mkdir(parents=True)
    (cache / "fetching" / "prefix" / "bin" / "etcd").write_text("half")
    assert find_binaries("etcd")["etcd"].read_text() == "etcd"


def test_a_failed_fetch_says_what_else_to_do(monkeypatch):
    monkeypatch.setattr(binaries, "_install", lambda names, scratch: "connection refused")
    with pytest.raises(CloudctlError, match=r"(?s)connection refused.*KUBEBUILDER_ASSETS"):
        find_binaries("etcd")


def test_assets_are_used_and_must_hold_the_control_plane(monkeypatch, tmp_path, installs):
    monkeypatch.setenv("KUBEBUILDER_ASSETS", str(tmp_path))
    (tmp_path / "etcd").touch(0o755)
    assert find_binaries("etcd") == {"etcd": tmp_path / "etcd"}
    with pytest.raises(CloudctlError, match="no executable kube-apiserver"):
        find_binaries("kube-apiserver")
    assert not installs


def test_an_unsupported_platform_is_named(monkeypatch):
    monkeypatch.setattr(platform, "machine", lambda: "riscv64")
    with pytest.raises(CloudctlError, match="riscv64"):
        find_binaries("etcd")


def test_promtool_comes_from_the_path(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(CloudctlError, match="not on PATH"):
        find_binaries("promtool")
    (tmp_path / "promtool").touch(0o755)
    assert find_binaries("promtool") == {"promtool": tmp_path / "promtool"}
