"""Runs a kubeconfig's exec plugin, for a bounded time, and leaves no process of it behind."""

import atexit
import base64
import json
import math
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime
from typing import NamedTuple

import msgspec

from cloudctl.kube.kubeconfig import Exec, Kubeconfig
from cloudctl.kube.tls import ClientCertificate
from cloudctl.runtime.clock import Clock
from cloudctl.runtime.threads import heartbeat

TIMEOUT = 30.0
# In a terminal the plugin may be waiting for a person to log in.
TERMINAL_TIMEOUT = 600.0
# While the process stops, a healthy plugin still gets time to answer, so that the Lease can be released.
STOPPING_TIMEOUT = 3.0

_CONFIG_EXTENSION = "client.authentication.k8s.io/exec"


class PluginOutput(NamedTuple):
    token: str
    certificate: ClientCertificate | None
    expires_at: float


class _CredentialStatus(msgspec.Struct, rename="camel"):
    token: str | None = None
    client_certificate_data: str | None = None
    client_key_data: str | None = None
    expiration_timestamp: datetime | None = None


class _ExecCredential(msgspec.Struct, rename="camel"):
    api_version: str
    status: _CredentialStatus


def run_plugin(
    plugin: Exec, kubeconfig: Kubeconfig, clock: Clock, stopping: Callable[[], bool]
) -> PluginOutput:
    """Raises ValueError, with the plugin's name and what went wrong."""
    try:
        return _parse(_run(plugin, kubeconfig, clock, stopping), plugin)
    except OSError as error:
        why = f"cannot be run: {error.strerror}. {plugin.install_hint}"
    except ValueError as error:
        why = str(error)
    raise ValueError(" ".join(f"the exec plugin {plugin.command} {why}".split()))


def _run(plugin: Exec, kubeconfig: Kubeconfig, clock: Clock, stopping: Callable[[], bool]) -> bytes:
    in_terminal = any(map(os.isatty, (0, 1, 2)))
    interactive = os.isatty(0) and plugin.interactive_mode != "Never"
    environment = {**os.environ, **{each.name: each.value for each in plugin.env}}
    environment["KUBERNETES_EXEC_INFO"] = _request(plugin, kubeconfig, interactive)
    timeout, started = TERMINAL_TIMEOUT if in_terminal else TIMEOUT, clock.monotonic()
    process = subprocess.Popen(
        [plugin.command, *plugin.args],
        cwd=kubeconfig.user_directory,
        env=environment,
        stdin=None if interactive else subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=None if in_terminal else subprocess.PIPE,
        # With its own process group, the plugin's children can be killed too. But only the foreground group
        # may read a terminal, so in a terminal the plugin stays in ours.
        process_group=None if in_terminal else 0,
    )
    with _ended_on_failure(process, whole_group=not in_terminal):
        while True:
            heartbeat()
            try:
                output, complaint = process.communicate(timeout=0.1)
                break
            except subprocess.TimeoutExpired as waiting:
                limit = STOPPING_TIMEOUT if stopping() else timeout
                if clock.monotonic() - started > limit:
                    raise ValueError(f"gave no answer in {limit:g} s{_quote(waiting.stderr)}") from None
    if process.returncode:
        raise ValueError(f"exited with status {process.returncode}{_quote(complaint)}")
    return output


@contextmanager
def _ended_on_failure(process: subprocess.Popen[bytes], whole_group: bool) -> Iterator[None]:
    def end() -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL) if whole_group else process.kill()

    with process, ExitStack() as stack:
        # When the daemon exits, its threads run no cleanup. So the plugin is also killed from atexit.
        atexit.register(end)
        stack.callback(atexit.unregister, end)
        # By default SIGTERM ends a command with no cleanup either, so it is made to raise SystemExit.
        on_main_thread = threading.current_thread() is threading.main_thread()
        if on_main_thread and signal.getsignal(signal.SIGTERM) is signal.SIG_DFL:
            signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
            stack.callback(signal.signal, signal.SIGTERM, signal.SIG_DFL)
        try:
            yield
        except BaseException:
            end()
            raise


def _quote(complaint: bytes | None) -> str:
    return f": {complaint[-500:].decode(errors='replace')}" if complaint else ""


def _request(plugin: Exec, kubeconfig: Kubeconfig, interactive: bool) -> str:
    spec: dict[str, object] = {"interactive": interactive}
    if plugin.provide_cluster_info:
        cluster = kubeconfig.cluster
        configs = (each.extension for each in cluster.extensions if each.name == _CONFIG_EXTENSION)
        details = {
            "server": cluster.server,
            "tls-server-name": cluster.tls_server_name,
            "insecure-skip-tls-verify": cluster.insecure_skip_tls_verify,
            "certificate-authority-data": base64.b64encode(kubeconfig.certificate_authority()).decode(),
            "proxy-url": cluster.proxy_url,
            "config": next(configs, None),
        }
        spec["cluster"] = {name: value for name, value in details.items() if value}
    return json.dumps({"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec}, default=str)


def _parse(output: bytes, plugin: Exec) -> PluginOutput:
    try:
        answer = msgspec.json.decode(output, type=_ExecCredential)
    except msgspec.DecodeError as error:
        raise ValueError(f"printed no ExecCredential: {error}") from None
    if answer.api_version != plugin.api_version:
        raise ValueError(f"answered in {answer.api_version}, but the kubeconfig says {plugin.api_version}")
    status = answer.status
    chain, key = status.client_certificate_data, status.client_key_data
    certificate = ClientCertificate(chain.encode(), key.encode()) if chain and key else None
    if not (status.token or certificate):
        raise ValueError("gave neither a token nor a certificate with its key")
    expiry = status.expiration_timestamp
    # Go writes a time that was never set as the year 1.
    return PluginOutput(
        status.token or "", certificate, expiry.timestamp() if expiry and expiry.year > 1 else math.inf
    )
