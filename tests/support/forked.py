"""Runs cloudctl as a process of its own, forked from one that has done the imports.

A test about how the interpreter starts, or about terminals and locales, needs `python -m cloudctl` instead.
"""

import atexit
import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
from functools import cache
from pathlib import Path

from cloudctl.sandbox.daemon_process import DaemonProcess, isolated_environment, wait_for

ROOT = Path(__file__).parents[2]
_NO_AWS = {"AWS_CONFIG_FILE": os.devnull, "AWS_EC2_METADATA_DISABLED": "true"}
_turn = threading.Lock()


@cache
def _server():
    command = [sys.executable, "-m", "tests.support.fork_server"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    server = subprocess.Popen(command, cwd=ROOT, env=isolated_environment(_NO_AWS), **pipes)
    atexit.register(server.communicate)
    return server


def _ask(**request):
    with _turn:
        print(json.dumps(request), file=_server().stdin, flush=True)
        return json.loads(_server().stdout.readline())


class Forked:
    """Like the sandbox's `Child`. `prelude` is Python code that runs first."""

    def __init__(self, arguments, environment, stdout, stderr, prelude=""):
        for path in (stdout, stderr):
            Path(path).write_bytes(b"")
        self.pid = _ask(
            arguments=list(map(str, arguments)),
            environment=dict(environment),
            outputs=[str(stdout), str(stderr)],
            prelude=prelude,
        )
        self._status = None

    @property
    def running(self):
        if self._status is None:
            self._status = _ask(poll=self.pid)
        return self._status is None

    def signal(self, number):
        if self.running:
            os.kill(self.pid, number)

    def wait(self, timeout=60):
        wait_for(lambda: not self.running, "the process to exit", timeout, interval=0.02)
        return self._status

    def kill(self):
        self.signal(signal.SIGKILL)
        self.wait()


class Piped(Forked):
    """Its `stdout` and `stderr` are pipes, to be read as text while it runs."""

    def __init__(self, arguments, environment):
        readers, writers = zip(os.pipe(), os.pipe(), strict=True)
        super().__init__(arguments, environment, *(f"/proc/{os.getpid()}/fd/{each}" for each in writers))
        for each in writers:
            os.close(each)
        self.stdout, self.stderr = map(os.fdopen, readers)

    def kill(self):
        super().kill()
        self.stdout.close()
        self.stderr.close()


class ForkedDaemon(DaemonProcess):
    def __init__(self, arguments, environment, log, prelude=""):
        self._log, self._port = log, None
        self._child = Forked(["run", *arguments], isolated_environment(environment), log, log, prelude)
        self.pid = self._child.pid


def run(arguments, environment=os.environ, prelude=""):
    """Runs a command to its end, like `subprocess.run`."""
    with tempfile.TemporaryDirectory() as directory:
        out, err = Path(directory, "out"), Path(directory, "err")
        process = Forked(arguments, environment, out, err, prelude)
        try:
            return subprocess.CompletedProcess(arguments, process.wait(120), out.read_text(), err.read_text())
        finally:
            process.kill()
