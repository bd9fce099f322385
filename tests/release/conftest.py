import json
import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from release.prune import prune


class Pruned:
    """A process that imports the packages as the image has them. It has no environment but each call's."""

    def __init__(self, process, home):
        self._process, self.home = process, home

    def __call__(self, function, environment=None, **arguments):
        closed = {"AWS_EC2_METADATA_DISABLED": "true", "AWS_ENDPOINT_URL": "http://127.0.0.1:1"}
        request = [function, {"HOME": str(self.home)} | closed | (environment or {}), arguments]
        print(json.dumps(request), file=self._process.stdin, flush=True)
        answer = json.loads(self._process.stdout.readline())
        if "error" in answer:
            raise RuntimeError(answer["error"])
        return answer["result"]


@pytest.fixture(scope="package")
def _probe(tmp_path_factory):
    packages, home = tmp_path_factory.mktemp("packages"), tmp_path_factory.mktemp("home")
    for name in ("botocore", "kubernetes"):
        shutil.copytree(Path(find_spec(name).origin).parent, packages / name, copy_function=os.symlink)
    prune(packages)
    command = [sys.executable, "-B", "-P", Path(__file__).with_name("probe.py")]
    environment = {"HOME": str(home), "PYTHONPATH": str(packages), "AWS_EC2_METADATA_DISABLED": "true"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=environment, **pipes) as process:
        yield Pruned(process, home)
        process.kill()


@pytest.fixture
def pruned(_probe):
    yield _probe
    shutil.rmtree(_probe.home / ".aws", ignore_errors=True)
