import threading
import time
from contextlib import ExitStack
from itertools import islice

import pytest

from benchmarks.support.proxy import TcpProxy
from cloudctl.kube import decoding
from cloudctl.kube.credentials import ClusterRef
from cloudctl.kube.list_watch import SILENCE_LIMIT, KubeListWatch
from cloudctl.kube.node_cache import NodeCache
from cloudctl.kube.node_records import WireNode
from cloudctl.kube.nodes import NODES
from cloudctl.kube.transport import Transport
from cloudctl.model.errors import Expired, Unavailable
from cloudctl.runtime.clock import Clock
from cloudctl.runtime.informer import Informer, RecordPage
from cloudctl.sandbox.daemon_process import wait_for
from tests.support.clock import FakeClock


class Follower:
    def __init__(self, kubeconfig, **options):
        self.cache, self.changes = NodeCache(), []
        self.source = KubeListWatch(Transport(ClusterRef(kubeconfig), Clock()), NODES, WireNode, **options)
        self.informer = Informer(self.source, self.cache, Clock())
        self.informer.subscribe(self.note)
        self.thread = threading.Thread(target=self.informer.run)

    def note(self, old, new):
        self.changes.append(("changed" if old and new else "added" if new else "deleted", (new or old).name))

    def __enter__(self):
        self.thread.start()
        assert self.informer.synced.wait(60)
        return self

    def __exit__(self, *_):
        self.informer.stop()
        self.thread.join(45)
        assert not self.thread.is_alive()


@pytest.fixture
def proxied(control_plane, cluster):
    with ExitStack() as stack:
        proxy = stack.enter_context(TcpProxy(control_plane.port))
        yield proxy, control_plane.write_kubeconfig(server=f"https://127.0.0.1:{proxy.port}")


def test_lists_in_pages_and_then_follows(control_plane, cluster, monkeypatch):
    monkeypatch.setattr(decoding, "PAGE_SIZE", 2)
    for name in "abcde":
        cluster.add_node(name)
    before = len(control_plane.requests("cloudctl"))
    with Follower(control_plane.daemon_kubeconfig) as follower:
        assert (len(follower.cache.all()), follower.changes) == (5, [])
        cluster.add_node("f")
        cluster.set_ready("a", "Unknown")
        cluster.delete_node("b")
        wait_for(lambda: len(follower.changes) == 3, "three changes")
    assert follower.changes == [("added", "f"), ("changed", "a"), ("deleted", "b")]
    assert follower.cache.get("a").ready == "Unknown"
    assert [each.verb for each in control_plane.requests("cloudctl")[before:]].count("list") == 3


def test_after_a_restart_it_reports_what_was_deleted_and_replaced(control_plane, cluster, logs):
    for name in ("kept", "deleted", "replaced"):
        cluster.add_node(name)
    follower = Follower(control_plane.daemon_kubeconfig)
    follower.informer.step()
    cluster.delete_node("deleted")
    cluster.delete_node("replaced")
    uid = cluster.add_node("replaced")["metadata"]["uid"]
    control_plane.stop_api_server()
    with follower:
        wait_for(lambda: "cannot reach the API server" in follower.informer.problem, "the outage to show")
        assert len(follower.cache.all()) == 3
        control_plane.start_api_server()
        wait_for(lambda: len(follower.changes) >= 3, "the gap to be reported")
        cluster.add_node("later")
        wait_for(lambda: follower.cache.get("later"), "the new watch")
        assert follower.informer.problem == ""
    assert sorted(follower.changes[:3]) == [
        ("added", "replaced"),
        ("deleted", "deleted"),
        ("deleted", "replaced"),
    ]
    assert follower.changes.index(("deleted", "replaced")) < follower.changes.index(("added", "replaced"))
    assert follower.cache.get("replaced").uid == uid
    assert any("listing again" in entry["event"] for entry in logs)


def test_notices_a_connection_that_falls_silent(cluster, proxied):
    proxy, kubeconfig = proxied
    assert SILENCE_LIMIT < 90
    with Follower(kubeconfig, silence_limit=4) as follower:
        cluster.add_node("before")
        wait_for(lambda: follower.cache.get("before"), "the watch")
        proxy.go_silent()
        cluster.add_node("during")
        assert "timed out" in wait_for(
            lambda: follower.informer.problem, "the silence to be noticed", timeout=20
        )
        proxy.resume()
        wait_for(lambda: follower.cache.get("during"), "the Node that joined meanwhile")


def test_a_quiet_cluster_is_not_taken_for_a_silent_connection(control_plane, cluster, logs):
    with Follower(control_plane.daemon_kubeconfig, silence_limit=5) as follower:
        time.sleep(7)
        assert (follower.informer.problem, logs) == ("", [])


def test_records_are_slim_whatever_a_kubelet_writes(control_plane, cluster):
    cluster.add_node("a", annotations={"large": "x" * 100_000})
    odd = {"type": "Ready", "status": "True", "lastTransitionTime": "0000-01-01T00:00:00Z"}
    cluster.patch_node("a", {"status": {"conditions": [odd], "images": [{"names": ["y" * 9999]}]}}, "status")
    (node,) = next(Follower(control_plane.daemon_kubeconfig).source.list()).records
    assert node.is_ready
    assert len(repr(node)) < 1500


def test_it_is_current_only_once_it_has_caught_up_with_the_server(control_plane, cluster):
    source = KubeListWatch(Transport(ClusterRef(control_plane.daemon_kubeconfig), Clock()), NODES, WireNode)
    informer = Informer(source, NodeCache(), Clock())
    informer.relist()
    cluster.add_node("first")
    cluster.add_node("second")
    real, seen = source.watch, []
    # It gets the opening bookmark and one event in each step, and the first step is during the probe.
    source.watch = lambda position: islice(real(position), 2)
    probe, source.probe = source.probe, lambda position: (probe(position), informer.step())[0]
    for _ in range(2):
        seen.append((informer.is_current(), len(informer.cache.all())))
    assert seen == [(False, 1), (True, 2)]


class Failing:
    def __init__(self, list_error=None, watch_error=None):
        self.list_error, self.watch_error = list_error, watch_error

    def list(self):
        if self.list_error:
            raise self.list_error
        return [RecordPage([], "1")]

    def watch(self, position):
        if self.watch_error:
            raise self.watch_error
        return iter(())


@pytest.mark.parametrize(
    "source",
    [
        Failing(Unavailable("away")),
        Failing(None, Unavailable("away")),
        Failing(None, Expired("old")),
        Failing(),
    ],
    ids=["list fails", "watch fails", "watch expires at once", "watch ends at once"],
)
def test_backs_off_with_jitter(source, logs):
    informer = Informer(source, NodeCache(), FakeClock())
    delays = list(filter(None, (informer.step() for _ in range(30))))
    assert delays[0] <= 0.5
    assert all(7.5 <= delay <= 15 for delay in delays[5:])
    assert len(set(delays[5:])) > 5
    assert informer.synced.is_set() == (source.list_error is None)
