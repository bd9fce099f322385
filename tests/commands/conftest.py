import json
import subprocess
import sys
import time
from typing import NamedTuple

import pytest

from cloudctl.cli import main


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def words(self):
        """The output with its wrapping and alignment taken out."""
        return " ".join(self.out.split())


@pytest.fixture
def config_file(tmp_path):
    def write(config, name="config.yaml"):
        (tmp_path / name).write_text(json.dumps(config))
        return str(tmp_path / name)

    return write


@pytest.fixture
def cloudctl(control_plane, cluster, ec2, config_file, monkeypatch, capsys, _reused_connections):
    """Runs a command in this process, which saves a second of imports each time."""
    monkeypatch.setenv("KUBECONFIG", str(control_plane.daemon_kubeconfig))
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setattr("cloudctl.cli.reading.configure_logs", lambda *_: None)

    def run(*arguments, config=None):
        options = ["--config", config_file(config)] if config is not None else []
        monkeypatch.setattr(sys, "argv", ["cloudctl", *arguments, *options])
        capsys.readouterr()
        with pytest.raises(SystemExit) as exit_:
            main()
        return Result(exit_.value.code, *capsys.readouterr())

    return run


@pytest.fixture
def spawn():
    started = []

    def spawn(*arguments, **options):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        started.append(subprocess.Popen([sys.executable, "-m", "cloudctl", *arguments], **pipes | options))
        return started[-1]

    yield spawn
    for process in started:
        process.kill()
        process.wait()


@pytest.fixture
def join(cluster, ec2):
    """Launches an instance of cluster `c`, and registers its Node. Returns the name and the ID."""

    def join(name=None, *, tags=None, state=None, with_provider_id=True, **node):
        (instance,) = ec2.launch(tags={"kubernetes.io/cluster/c": "owned", **(tags or {})})
        # An instance that ends gives up its address, and its DNS name with it.
        name = name or (instance if state else ec2.describe(instance)["private_dns_name"])
        provider_id = ec2.provider_id(instance)
        if state == "expired":
            ec2.expire(instance)
        elif state:
            ec2.set_state(instance, state)
        cluster.add_node(name, provider_id if with_provider_id else "", **node)
        return name, instance

    return join


@pytest.fixture
def stray(ec2):
    """Launches an instance that is too old for its Node to be yet to come."""

    def stray(tags=None):
        (instance,) = ec2.launch(tags=tags or {"kubernetes.io/cluster/c": "owned"})
        ec2.set_launch_time(instance, time.time() - 3600)
        return instance

    return stray
