"""The Kubernetes version that was asked for is the one that runs, and the one that the docs name."""

import os
import re
import subprocess
from pathlib import Path

import pytest
from typer.testing import CliRunner

from cloudctl.cli.sandbox import sandbox_app
from cloudctl.model.errors import ConfigError
from cloudctl.sandbox.binaries import (
    KUBERNETES,
    NEWEST,
    OLDEST,
    VERSION_VARIABLE,
    find_binaries,
    kubernetes_release,
)
from cloudctl.sandbox.workload_controllers import PROGRAMS

ROOT = Path(__file__).parents[2]
# make passes K8S on as it was typed, so this does not depend on what the Makefile makes of it.
ASKED = os.environ.get("K8S") or os.environ.get(VERSION_VARIABLE) or NEWEST
pinned = pytest.mark.skipif(bool(os.environ.get("KUBEBUILDER_ASSETS")), reason="the programs are your own")


@pinned
def test_the_server_is_of_the_version_that_was_asked_for(cluster):
    version = cluster.request("GET", "/version")["gitVersion"]
    assert version.startswith(f"v{ASKED}.")
    assert version == f"v{KUBERNETES[ASKED]}"


@pinned
@pytest.mark.parametrize("name", PROGRAMS)
def test_so_are_its_controllers(name):
    printed = subprocess.check_output([find_binaries(*PROGRAMS)[name], "--version"], text=True)
    assert printed.startswith(f"Kubernetes v{ASKED}.")


@pytest.fixture
def started(monkeypatch):
    """The release that each start of the sandbox or its tour would have run."""
    releases = []
    monkeypatch.delenv("KUBEBUILDER_ASSETS", raising=False)
    monkeypatch.setenv(VERSION_VARIABLE, "")  # so that what the command sets is undone
    monkeypatch.setattr("signal.signal", lambda *_: None)
    for start in ("cloudctl.cli.sandbox._serve", "cloudctl.sandbox.demo.play"):
        monkeypatch.setattr(start, lambda *_: releases.append(kubernetes_release()))
    return releases


def sandbox(*arguments):
    return CliRunner().invoke(sandbox_app, arguments, catch_exceptions=False)


CHOICES = {
    "none": ([], NEWEST),
    "the oldest": (["--kubernetes-version", OLDEST], OLDEST),
    "for the tour": (["--demo", "--kubernetes-version", OLDEST], OLDEST),
}


@pytest.mark.parametrize(("arguments", "version"), CHOICES.values(), ids=CHOICES)
def test_the_sandbox_takes_a_version(started, arguments, version):
    sandbox(*arguments)
    assert started == [KUBERNETES[version]]


@pytest.mark.parametrize("version", ["1.29", "1.99", "1.3", "1.30.1", "latest"])
def test_another_version_is_refused_with_the_choices(started, version):
    with pytest.raises(ConfigError, match=f"no Kubernetes '{version}'. Choose one of {OLDEST}, .*{NEWEST}"):
        sandbox("--kubernetes-version", version)
    assert started == []


def test_a_running_sandbox_cannot_change_its_version(started):
    with pytest.raises(ConfigError, match="those options start a sandbox"):
        sandbox("--kubernetes-version", OLDEST, "launch")


@pytest.mark.parametrize(
    "file", ["README.md", "CONTRIBUTING.md", "docs/reference/compatibility.md", "charts/cloudctl/Chart.yaml"]
)
def test_the_stated_range_is_the_pinned_one(file):
    stated = re.findall(r"Kubernetes (1\.\d+) to (1\.\d+)", (ROOT / file).read_text())
    assert set(stated) == {(OLDEST, NEWEST)}
