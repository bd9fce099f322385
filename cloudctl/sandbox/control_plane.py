"""A real etcd and kube-apiserver on loopback, with no kubelet and no controller-manager."""

import base64
import json
import os
import secrets
import shutil
import socket
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Self

import urllib3

from cloudctl.model.errors import CloudctlError
from cloudctl.sandbox.binaries import find_binaries
from cloudctl.sandbox.credentials import write_certificate, write_key
from cloudctl.sandbox.process import Child

ADMIN_USER = "admin"
DAEMON_USER = "cloudctl"

_START_TIMEOUT_SECONDS = 120
_PORT_ATTEMPTS = 5
# /readyz waits for the bootstrap RBAC but not for the namespaces, so those are checked too.
_READY_PATHS = ("/readyz", "/api/v1/namespaces/default", "/api/v1/namespaces/kube-system")


class _PortTaken(CloudctlError):
    """Another process bound the port between its choice and its use."""


class ControlPlane:
    directory: Path
    port: int
    etcd_url: str
    kubeconfig: Path
    daemon_kubeconfig: Path
    # Even a lone member of etcd waits for an election before it serves, so its ticks are short.
    etcd_tick_ms = 50

    def __init__(self, address: str = "127.0.0.1") -> None:
        self.address = address
        self.admin_token = secrets.token_hex(16)
        self.daemon_token = secrets.token_hex(16)
        self._etcd: Child | None = None
        self._api_server: Child | None = None

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    @property
    def url(self) -> str:
        return f"https://{self.address}:{self.port}"

    @property
    def certificate(self) -> Path:
        """The file that a client must trust."""
        return self.directory / "serving.crt"

    @property
    def pids(self) -> dict[str, int]:
        return {child.name: child.pid for child in (self._etcd, self._api_server) if child}

    def start(self) -> None:
        self._binaries = find_binaries("etcd", "kube-apiserver")
        self.directory = Path(tempfile.mkdtemp(prefix="cloudctl-sandbox-"))
        try:
            self._write_files()
            _retry_if_port_taken(self._start_etcd)
            _retry_if_port_taken(self._start_api_server_on_a_free_port)
            self.kubeconfig = self.write_kubeconfig()
            self.daemon_kubeconfig = self.write_kubeconfig(self.daemon_token)
        except BaseException:
            self.stop()
            raise

    def stop(self) -> None:
        self.stop_api_server()
        if self._etcd:
            self._etcd.kill()
            self._etcd = None
        if hasattr(self, "directory"):
            shutil.rmtree(self.directory, ignore_errors=True)

    def stop_api_server(self) -> None:
        # Killed, because a graceful stop waits a minute for open watches.
        if self._api_server:
            self._api_server.kill()
            self._api_server = None

    def start_api_server(self) -> None:
        """Starts it again on the same port, and returns once it is ready."""
        if not self._api_server:
            _retry_if_port_taken(self._start_api_server)

    def write_kubeconfig(self, token: str | None = None, server: str | None = None) -> Path:
        """A new kubeconfig file: the admin's, unless a token is given."""
        cluster = {
            "server": server or self.url,
            "certificate-authority-data": base64.b64encode(self.certificate.read_bytes()).decode(),
        }
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "sandbox", "cluster": cluster}],
            "users": [{"name": "sandbox", "user": {"token": token or self.admin_token}}],
            "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox", "user": "sandbox"}}],
            "current-context": "sandbox",
        }
        descriptor, path = tempfile.mkstemp(prefix="kubeconfig-", dir=self.directory)
        with os.fdopen(descriptor, "w") as file:
            json.dump(config, file, indent=2)
        return Path(path)

    def _write_files(self) -> None:
        write_certificate(self.certificate, self.directory / "serving.key", self.address)
        write_key(self.directory / "service-account.key")
        (self.directory / "tokens.csv").write_text(
            f"{self.admin_token},{ADMIN_USER},1,system:masters\n"
            f"{self.daemon_token},{DAEMON_USER},2,system:masters\n"
        )

    def _start_etcd(self) -> None:
        self.etcd_url, peer_url = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
        command = [
            str(self._binaries["etcd"]),
            f"--data-dir={tempfile.mkdtemp(prefix='etcd-', dir=self.directory)}",
            f"--listen-client-urls={self.etcd_url}",
            f"--advertise-client-urls={self.etcd_url}",
            f"--listen-peer-urls={peer_url}",
            f"--initial-advertise-peer-urls={peer_url}",
            f"--initial-cluster=default={peer_url}",
            "--unsafe-no-fsync",
            f"--heartbeat-interval={self.etcd_tick_ms}",
            f"--election-timeout={5 * self.etcd_tick_ms}",
        ]
        etcd = self._etcd = Child(command, self.directory / "etcd.log")
        # If another process took the port first, a probe would reach that process. So etcd's log is read
        # instead.
        _wait_until(etcd, lambda: "ready to serve client requests" in etcd.log_tail(200))

    def _start_api_server_on_a_free_port(self) -> None:
        self.port = free_port()
        self._start_api_server()

    def _start_api_server(self) -> None:
        server = self._api_server = Child(self._api_server_command(), self.directory / "kube-apiserver.log")
        with urllib3.PoolManager(
            ca_certs=str(self.certificate),
            headers={"Authorization": f"Bearer {self.admin_token}"},
            retries=False,
            timeout=2.0,
        ) as http:
            try:
                _wait_until(server, lambda: all(_answers(http, self.url + path) for path in _READY_PATHS))
            except BaseException:
                self.stop_api_server()
                raise

    def _api_server_command(self) -> list[str]:
        signing_key = self.directory / "service-account.key"
        return [
            str(self._binaries["kube-apiserver"]),
            f"--etcd-servers={self.etcd_url}",
            f"--bind-address={self.address}",
            f"--advertise-address={self.address}",
            f"--secure-port={self.port}",
            "--endpoint-reconciler-type=none",
            f"--cert-dir={self.directory}",
            f"--tls-cert-file={self.certificate}",
            f"--tls-private-key-file={self.directory / 'serving.key'}",
            f"--token-auth-file={self.directory / 'tokens.csv'}",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://kubernetes.default.svc",
            f"--service-account-key-file={signing_key}",
            f"--service-account-signing-key-file={signing_key}",
            "--service-cluster-ip-range=10.96.0.0/16",
            "--delete-collection-workers=8",
        ]


def free_port() -> int:
    """A free port below the kernel's ephemeral range, so no outgoing connection takes it during a restart."""
    for _ in range(200):
        port = 15000 + secrets.randbelow(15000)
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
        return port
    raise CloudctlError("Found no free port on 127.0.0.1.")


def _retry_if_port_taken(start: Callable[[], None]) -> None:
    for _ in range(_PORT_ATTEMPTS - 1):
        try:
            return start()
        except _PortTaken:
            continue
    return start()


def _answers(http: urllib3.PoolManager, url: str) -> bool:
    try:
        return http.request("GET", url).status == 200
    except urllib3.exceptions.HTTPError:
        return False


def _wait_until(child: Child, ready: Callable[[], bool]) -> None:
    deadline = time.monotonic() + _START_TIMEOUT_SECONDS
    while not ready():
        if not child.running:
            log = child.log_tail()
            failure = _PortTaken if "address already in use" in log else CloudctlError
            raise failure(f"{child.name} exited while starting:\n{log}")
        if time.monotonic() > deadline:
            raise CloudctlError(
                f"{child.name} is not ready after {_START_TIMEOUT_SECONDS} s:\n{child.log_tail()}"
            )
        time.sleep(0.05)
