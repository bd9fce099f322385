"""The watches of pods and of VolumeAttachments, on the real API server."""

import threading
from contextlib import contextmanager

import pytest

from cloudctl.drain import pod_watch
from cloudctl.drain.attachment_watch import AttachmentWatch
from cloudctl.drain.pod_watch import PodWatch
from cloudctl.kube.credentials import ClusterRef
from cloudctl.kube.pods import PodApi
from cloudctl.kube.transport import Transport
from cloudctl.runtime.clock import Clock
from cloudctl.runtime.informer import RecordPage
from cloudctl.sandbox.daemon_process import wait_for


def in_thread(run):
    threading.Thread(target=run, daemon=True).start()


@pytest.fixture
def transport(control_plane):
    return Transport(ClusterRef(control_plane.daemon_kubeconfig), Clock())


@contextmanager
def watching(transport, *nodes):
    watch, stop = PodWatch(transport, Clock(), lambda name: None), threading.Event()
    for node in nodes:
        watch.follow(node.name)
        watch.list(node.name)
    in_thread(lambda: watch.run(stop))
    try:
        yield watch
    finally:
        stop.set()
        watch.stop()


def names_on(watch, node):
    return {pod.name for pod in watch.pods(node.name)}


def test_one_watch_follows_every_draining_node_and_keeps_no_other_pod(fleet, transport):
    first, second, other = fleet.add(), fleet.add(), fleet.add()
    first.add_pod("a", terminationGracePeriodSeconds=0)
    with watching(transport, first, second) as watch:
        assert names_on(watch, first) == {"a"}
        other.add_pod("b")
        fleet.cluster.request("DELETE", "/api/v1/namespaces/default/pods/a")
        second.add_pod("c")
        wait_for(lambda: names_on(watch, second) == {"c"}, "the new pod")
        assert names_on(watch, first) == set()
        assert watch.pods(other.name) is None


def test_a_list_that_the_watch_has_overtaken_brings_no_pod_back(fleet, transport, monkeypatch):
    node = fleet.add()
    node.add_pod("old", terminationGracePeriodSeconds=0)
    with watching(transport, node) as watch:
        listed = PodApi(transport, None).list_on_node(node.name)
        fleet.cluster.request("DELETE", "/api/v1/namespaces/default/pods/old")
        node.add_pod("new")
        wait_for(lambda: names_on(watch, node) == {"new"}, "both changes")
        monkeypatch.setattr(PodApi, "list_on_node", lambda *_, **__: listed)
        watch.list(node.name)
        assert names_on(watch, node) == {"new"}


def test_a_cached_list_from_before_the_watch_is_made_again(fleet, transport, monkeypatch):
    first, second = fleet.add(), fleet.add()
    second.add_pod("web")
    exact = PodApi.list_on_node
    with watching(transport, first) as watch:
        monkeypatch.setattr(pod_watch, "FEW_NODES", 0)
        monkeypatch.setattr(
            PodApi,
            "list_on_node",
            lambda *call, cached=False: RecordPage([], "1") if cached else exact(*call),
        )
        watch.follow(second.name)
        watch.list(second.name)
        assert names_on(watch, second) == {"web"}


def test_a_watch_that_is_refused_is_a_problem_and_asks_for_new_lists(fleet, identity):
    node = fleet.add()
    may_only_list = identity([{"apiGroups": [""], "resources": ["pods"], "verbs": ["list"]}])
    with watching(Transport(ClusterRef(may_only_list), Clock()), node) as watch:
        wait_for(lambda: watch.needs_list(node.name), "the watch to fail")
        assert "403" in watch.problem


def test_an_attachments_end_is_heard_of(fleet, transport):
    node, changed = fleet.add(), []
    node.attach("pv-1")
    watch = AttachmentWatch(transport, Clock(), changed.append, in_thread)
    assert [each.volume for each in watch.list(node.name)] == ["pv-1"]
    node.detach("pv-1")
    wait_for(lambda: changed, "the change")
    assert watch.of(node.name) == ()
    watch.stop()
