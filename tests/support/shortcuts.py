"""The suite is bound by CPU. These spare it work that gives the same result in every test."""

import os
from functools import cache, lru_cache

import typer.main
from botocore import hooks

from cloudctl.aws import clients
from cloudctl.aws.session import AwsSession
from cloudctl.kube.client import Client
from cloudctl.runtime.memory import collect_rarely

_aws_clients, _kube_pools = {}, {}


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


def reuse_connections(monkeypatch):
    """Clients with the same settings are built once. Each would cost as much as many calls."""
    initialize, open_pool = AwsSession.__init__, Client._open_pool

    def sharing_clients(aws, config, *others):
        initialize(aws, config, *others)
        variables = frozenset(each for each in os.environ.items() if each[0].startswith("AWS_"))
        if not config.role_arn and ("AWS_CONFIG_FILE", os.devnull) in variables:
            own = aws._clients, aws._sending, aws._lock
            aws._clients, aws._sending, aws._lock = _aws_clients.setdefault((repr(config), variables), own)

    def sharing_pools(client, certificate):
        key = repr(client._kubeconfig.cluster), certificate
        if key not in _kube_pools:
            open_pool(client, certificate)
            _kube_pools[key] = client._pool
        client._pool, client._certificate = _kube_pools[key], certificate

    monkeypatch.setattr(AwsSession, "__init__", sharing_clients)
    monkeypatch.setattr(Client, "_open_pool", sharing_pools)
