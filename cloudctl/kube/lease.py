"""The elector's lease, kept in a coordination.k8s.io Lease."""

from typing import Any

from cloudctl.kube.decoding import Wire, decode
from cloudctl.kube.transport import Transport
from cloudctl.model.errors import Conflict, NotFound
from cloudctl.model.timestamps import format_time, parse_time
from cloudctl.runtime.election import Lease
from cloudctl.runtime.gate import open_gate


class _LeaseMeta(Wire):
    resource_version: str


class _LeaseSpec(Wire):
    holder_identity: str = ""
    lease_duration_seconds: int = 0
    acquire_time: str | None = None
    renew_time: str | None = None
    lease_transitions: int = 0


class _WireLease(Wire):
    metadata: _LeaseMeta
    spec: _LeaseSpec


class LeaseApi:
    def __init__(self, transport: Transport, namespace: str, name: str, timeout: float) -> None:
        self._transport = transport
        self._collection = f"/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases"
        self._name = name
        self._path = f"{self._collection}/{name}"
        self._timeout = timeout

    def read(self) -> Lease | None:
        try:
            return _lease(self._send("GET", self._path))
        except NotFound:
            return None

    def write(self, lease: Lease) -> Lease:
        body = {
            "metadata": {"name": self._name, "resourceVersion": lease.version},
            "spec": {
                "holderIdentity": lease.holder,
                "leaseDurationSeconds": int(lease.duration),
                "acquireTime": format_time(lease.acquired, micro=True),
                "renewTime": format_time(lease.renewed, micro=True),
                "leaseTransitions": lease.transitions,
            },
        }
        method, path = ("PUT", self._path) if lease.version else ("POST", self._collection)
        try:
            return _lease(self._send(method, path, body=body))
        except NotFound as error:
            if lease.version:
                raise Conflict("the Lease has been deleted") from error
            raise

    def _send(self, method: str, path: str, **options: Any) -> bytes:
        # The API server throttles Leases apart from other requests, and the elector paces itself. So these
        # requests do not wait out another request's Retry-After.
        return self._transport.send(
            method, path, timeout=self._timeout, gate=open_gate, paced=False, **options
        )


def _lease(data: bytes) -> Lease:
    wire = decode(data, _WireLease)
    spec = wire.spec
    acquired, renewed = (parse_time(time) if time else 0.0 for time in (spec.acquire_time, spec.renew_time))
    return Lease(
        holder=spec.holder_identity,
        duration=spec.lease_duration_seconds,
        acquired=acquired,
        renewed=renewed,
        transitions=spec.lease_transitions,
        version=wire.metadata.resource_version,
    )
