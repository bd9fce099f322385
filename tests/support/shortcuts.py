"""The suite is bound by CPU. These spare it work that gives the same result in every test."""

import http.client
import os
from functools import cache, lru_cache

import typer.main
import urllib3
from botocore import hooks, loaders

from cloudctl.aws import clients, session
from cloudctl.aws.session import AwsSession
from cloudctl.kube import list_watch
from cloudctl.kube.client import Client
from cloudctl.runtime.memory import collect_rarely
from tests.support.direct_kube import speak_directly

_aws_clients, _kube_pools = {}, {}


def save_cpu():
    # For etcd and Kubernetes. With other workers on every core, their idle threads only spin.
    os.environ.setdefault("GOMAXPROCS", "1")
    os.environ.setdefault("GOGC", "400")
    # A client and its servers take turns. By default, each would interrupt the other at every wake-up.
    os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    collect_rarely()  # as the program does
    # Each of botocore's sessions would parse megabytes of models, and work out hundreds of event names.
    clients.trimming_loader = cache(clients.trimming_loader)
    read_model = cache(loaders.JSONFileLoader().load_file)  # as would moto's, and the tests' own
    loaders.JSONFileLoader.load_file = staticmethod(read_model)
    _share_event_names()
    hooks.accepts_kwargs = lru_cache(1024)(hooks.accepts_kwargs)  # and inspect each of its handlers
    # Each run of a command in this process would build the parser of every command.
    typer.main.get_command = cache(typer.main.get_command)


def _parse_headers(file, _class=http.client.HTTPMessage):
    """The standard one is a parser of email, and takes a tenth of each request."""
    headers = _class()
    for line in http.client._read_headers(file)[:-1]:
        name, _, value = line.decode("latin-1").partition(":")
        headers.set_raw(name, value.strip())
    return headers


def _share_event_names():
    names, initialize = {}, hooks.EventAliaser.__init__

    def sharing(aliaser, *arguments, **options):
        initialize(aliaser, *arguments, **options)
        aliaser._alias_name_cache = names

    hooks.EventAliaser.__init__ = sharing


def reuse_connections(control_plane, monkeypatch):
    """Clients with the same settings are built once. Each would cost as much as many calls."""
    initialize, open_pool, find_region = AwsSession.__init__, Client._open_pool, session.find_region

    def region_at_once(config, **options):
        is_plain = os.environ.get("AWS_CONFIG_FILE") == os.devnull and "AWS_PROFILE" not in os.environ
        return (is_plain and (config.region or os.environ.get("AWS_REGION"))) or find_region(
            config, **options
        )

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
            if client.host == control_plane.url and type(client._pool) is urllib3.PoolManager:
                speak_directly(client._pool, client.host)
        client._pool, client._certificate = _kube_pools[key], certificate

    monkeypatch.setattr(http.client, "parse_headers", _parse_headers)
    monkeypatch.setattr(list_watch, "one_ahead", iter)  # it starts two threads, even for a list of one page
    monkeypatch.setattr(session, "find_region", region_at_once)
    monkeypatch.setattr(AwsSession, "__init__", sharing_clients)
    monkeypatch.setattr(Client, "_open_pool", sharing_pools)
