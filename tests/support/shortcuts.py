"""The suite is bound by CPU. These spare it work that gives the same result in every test."""

import os
from functools import cache, lru_cache

import typer.main
from botocore import hooks

from cloudctl.aws import clients
from cloudctl.runtime.memory import collect_rarely


def save_cpu():
    # For etcd and Kubernetes. With other workers on every core, their idle threads only spin.
    os.environ.setdefault("GOMAXPROCS", "1")
    os.environ.setdefault("GOGC", "400")
    collect_rarely()  # as the program does
    # Each of botocore's sessions would parse megabytes of models, and work out hundreds of event names.
    clients.trimming_loader = cache(clients.trimming_loader)
    _share_event_names()
    hooks.accepts_kwargs = lru_cache(1024)(hooks.accepts_kwargs)  # and inspect each of its handlers
    # Each run of a command in this process would build the parser of every command.
    typer.main.get_command = cache(typer.main.get_command)


def _share_event_names():
    names, initialize = {}, hooks.EventAliaser.__init__

    def sharing(aliaser, *arguments, **options):
        initialize(aliaser, *arguments, **options)
        aliaser._alias_name_cache = names

    hooks.EventAliaser.__init__ = sharing
