"""Imports cloudctl once, and forks a process for each run of it. The imports would be most of a run's cost.

Each line of stdin is a request in JSON, and gets a line of stdout. See `forked.py`.
"""

import ctypes
import gc
import importlib
import json
import os
import pkgutil
import signal
import sys

import typer.main

from cloudctl.aws.clients import BotocoreSession
from cloudctl.cli.app import app
from cloudctl.config.schema import Config
from tests.support.shortcuts import save_cpu

PR_SET_PDEATHSIG = 1
DUMMY_KEYS = {"aws_access_key_id": "dummy", "aws_secret_access_key": "dummy"}


def preload():
    for package in ("cloudctl.cli", "cloudctl.daemon", "cloudctl.reports"):
        for module in pkgutil.walk_packages(importlib.import_module(package).__path__, f"{package}."):
            importlib.import_module(module.name)
    save_cpu()
    for service in ("ec2", "sts", "sqs", "autoscaling"):  # this fills the caches, and calls nothing
        BotocoreSession().create_client(service, region_name="us-east-1", **DUMMY_KEYS)
    typer.main.get_command(app)
    Config.model_validate({}).model_dump()  # pydantic builds each model at its first use
    gc.freeze()


def serve():
    """Returns only in a child, with its request."""
    statuses = {}  # two threads may ask about one process, and it can be reaped only once
    for line in sys.stdin:
        request = json.loads(line)
        if "poll" in request:
            if request["poll"] not in statuses:
                pid, status = os.waitpid(request["poll"], os.WNOHANG)
                if pid:
                    statuses[pid] = os.waitstatus_to_exitcode(status)
            print(json.dumps(statuses.get(request["poll"])), flush=True)
            continue
        outputs = [os.open(path, os.O_WRONLY | os.O_APPEND) for path in request.pop("outputs")]
        files = [os.open(os.devnull, os.O_RDONLY), *outputs]
        pid = os.fork()
        for standard, opened in enumerate(files):
            if not pid:
                os.dup2(opened, standard)
            os.close(opened)
        if not pid:
            return request
        statuses.pop(pid, None)
        print(pid, flush=True)
    sys.exit()


def become(arguments, environment, prelude):
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    os.environ.clear()
    os.environ.update(environment)
    sys.argv = ["cloudctl", *arguments]
    exec(prelude, {})
    importlib.import_module("cloudctl.__main__")


if __name__ == "__main__":
    preload()
    become(**serve())
