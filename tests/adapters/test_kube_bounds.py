"""An API server that asks for a pause gets one, and one that never finishes is given up."""

import json
import time
from contextlib import ExitStack, closing, suppress
from itertools import count, islice
from types import SimpleNamespace

import pytest

from cloudctl.kube.credentials import ClusterRef
from cloudctl.kube.decoding import items
from cloudctl.kube.lease import LeaseApi
from cloudctl.kube.list_watch import KubeListWatch
from cloudctl.kube.node_records import WireNode
from cloudctl.kube.pods import PodApi
from cloudctl.kube.transport import Transport
from cloudctl.model.errors import Throttled, Unavailable, WriteRefused
from cloudctl.runtime.gate import open_gate
from cloudctl.sandbox.cluster import ClusterError
from cloudctl.sandbox.loopback import HttpResponse, LoopbackServer, serve_http
from tests.adapters.kube_support import write_kubeconfig
from tests.support.clock import FakeClock

pytestmark = pytest.mark.timeout(60)


@pytest.fixture
def clock():
    return FakeClock()


@pytest.fixture
def transport_to(tmp_path, clock):
    def connect(server):
        stack.callback(server.stop)
        path = write_kubeconfig(tmp_path / "kubeconfig", {"server": f"http://127.0.0.1:{server.port}"}, {})
        return Transport(ClusterRef(path), clock)

    with ExitStack() as stack:
        yield connect


@pytest.fixture
def overloaded(transport_to, clock):
    """A server that answers as flow control does. `arrivals` holds when each request came."""

    def start(retry_after="10"):
        def refuse(request):
            transport.arrivals.append(clock.monotonic())
            headers = {} if retry_after is None else {"Retry-After": retry_after}
            return HttpResponse(429, b"Too many requests, please try again later.\n", headers)

        transport = transport_to(serve_http(refuse))
        transport.arrivals = []
        return transport

    return start


def write(transport, gate=open_gate):
    transport.send("PUT", "/api/v1/nodes/a", gate=gate)


def list_nodes(transport):
    transport.send("GET", "/api/v1/nodes")


def evict(transport):
    transport.send("POST", "/api/v1/namespaces/a/pods/b/eviction", gate=open_gate)


def read_lease(transport):
    LeaseApi(transport, "a", "b", 4).read()


PAUSES = {
    "a write holds a write": (write, "10", write, 10),
    "a write holds a read": (write, "10", list_nodes, 10),
    "flow control refuses an eviction": (evict, "10", write, 10),
    "a day is cut short": (write, "86400", write, 32),
    "no number": (write, "soon", write, 1),
    "no Retry-After": (write, None, write, 0),
    "the Lease is not held": (write, "10", read_lease, 0),
    "the Lease holds nothing": (read_lease, "10", write, 0),
}


@pytest.mark.parametrize(("first", "retry_after", "second", "pause"), PAUSES.values(), ids=PAUSES)
def test_retry_after(overloaded, first, retry_after, second, pause):
    transport = overloaded(retry_after)
    for request in (first, second):
        with pytest.raises(Throttled):
            request(transport)
    assert transport.arrivals == [0, pause]


def test_a_write_whose_gate_closes_during_the_pause_is_not_sent(overloaded, clock):
    def gate():
        if clock.monotonic() >= 10:
            raise WriteRefused

    transport = overloaded()
    with pytest.raises(Throttled):
        write(transport, gate)
    with pytest.raises(WriteRefused):
        write(transport, gate)
    assert transport.arrivals == [0]


def test_a_process_that_is_stopping_neither_waits_nor_sends(overloaded, clock):
    transport = overloaded()
    transport.stopping.set()
    for _ in range(2):
        with pytest.raises(Throttled):
            write(transport)
    assert (transport.arrivals, clock.monotonic()) == ([0], 0)


def test_an_eviction_that_a_budget_refuses_holds_nothing(control_plane, cluster, clock):
    labelled = {"name": "web", "labels": {"app": "web"}}
    budget = {"minAvailable": 1, "selector": {"matchLabels": labelled["labels"]}}
    pods = "/api/v1/namespaces/default/pods"
    with suppress(ClusterError):  # another test may have made it
        cluster.request(
            "POST", "/api/v1/namespaces/default/serviceaccounts", {"metadata": {"name": "default"}}
        )
    spec = {"nodeName": "a", "containers": [{"name": "c", "image": "i"}]}
    cluster.request("POST", pods, {"metadata": labelled, "spec": spec})
    ready = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
    cluster.request("PATCH", f"{pods}/web/status", {"status": ready})
    # A budget that no controller has looked at yet is refused with Retry-After: 10.
    cluster.request(
        "POST",
        "/apis/policy/v1/namespaces/default/poddisruptionbudgets",
        {"metadata": labelled, "spec": budget},
    )
    api = PodApi(Transport(ClusterRef(control_plane.daemon_kubeconfig), clock), open_gate)
    with pytest.raises(Throttled, match="disruption budget"):
        api.evict(api.on_node("a")[0])
    assert len(api.on_node("a")) == 1
    assert clock.monotonic() == 0


@pytest.mark.parametrize("is_chunked", [True, False], ids=["in chunks", "as a plain stream"])
def test_a_watch_gives_its_events_without_waiting_for_more(transport_to, monkeypatch, is_chunked):
    events = [b'{"type":"ADDED","object":{"metadata":{"name":"n%d"}}}\n' % number for number in range(500)]
    halves = [half for each in events for half in (each[:20], each[20:])]
    sleeps = []
    monkeypatch.setattr("cloudctl.kube.list_watch.time", SimpleNamespace(sleep=sleeps.append))

    def serve(client):
        client.recv(65536)
        framing = b"Transfer-Encoding: chunked" if is_chunked else b"Connection: close"
        body = (b"%x\r\n%b\r\n" % (len(each), each) for each in halves) if is_chunked else halves
        client.sendall(b"HTTP/1.1 200 OK\r\n%b\r\n\r\n%b" % (framing, b"".join(body)))
        client.recv(1)  # the watch stays open

    source = KubeListWatch(transport_to(LoopbackServer(serve)), "/api/v1/nodes", WireNode, silence_limit=20)
    with closing(source.watch("1")) as watch:
        assert [each.record.name for each in islice(watch, 1, 501)] == [f"n{number}" for number in range(500)]
    assert len(sleeps) <= 2  # and not one for each event that was already in our buffer


def dripping(start, drops=100):
    def serve(client):
        client.recv(65536)
        client.sendall(start)
        for _ in range(drops):
            time.sleep(0.1)
            client.sendall(b"0")

    return LoopbackServer(serve)


DRIPS = {
    "the headers": b"HTTP/1.1 200 OK\r\nPadding: ",
    "the body": b"HTTP/1.1 200 OK\r\nContent-Length: 100\r\n\r\n",
    "a chunk's size": b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n",
    "the body of an error": b"HTTP/1.1 500 Oops\r\nContent-Length: 100\r\n\r\n",
}


@pytest.mark.parametrize("start", DRIPS.values(), ids=DRIPS)
def test_an_answer_that_drips_is_given_up(transport_to, start):
    transport, began = transport_to(dripping(start)), time.monotonic()
    with pytest.raises(Unavailable, match="timed out"):
        transport.send("GET", "/version", timeout=0.5)
    assert time.monotonic() - began < 5


def test_a_watch_may_outlast_its_silence_limit(transport_to):
    transport = transport_to(dripping(b"HTTP/1.1 200 OK\r\n\r\n", drops=25))
    with transport.open("GET", "/api/v1/nodes", timeout=2) as response:
        assert len(response.data) == 25


ENDLESS = {
    "the same token": (lambda number: "same", 2),
    "two tokens in turn": (lambda number: str(number % 2), 3),
    "always a new token": (str, 1000),
}


@pytest.mark.parametrize(("token", "most"), ENDLESS.values(), ids=ENDLESS)
def test_a_list_that_never_ends_is_given_up(transport_to, token, most):
    numbers = count()

    def page(request):
        content = {"metadata": {"continue": token(next(numbers))}, "items": []}
        return HttpResponse(200, json.dumps(content).encode(), {})

    with pytest.raises(Unavailable, match="does not end"):
        items(transport_to(serve_http(page)), "/api/v1/nodes", dict)
    assert next(numbers) == most
