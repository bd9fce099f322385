"""The admission webhook of tests and benchmarks, under the real API server."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from benchmarks import pods
from benchmarks.support.workloads import Workloads
from cloudctl.sandbox.cluster import ClusterError
from cloudctl.sandbox.daemon_process import wait_for


@pytest.fixture
def web(cluster):
    Workloads(cluster).add_service_account()
    started = [pods.Pod(name, "node") for name in "abc"]
    for pod in started:
        pods.start(cluster, pod)
    return started


def left(cluster):
    return [each["metadata"]["name"] for each in cluster.request("GET", pods.PODS)["items"]]


def test_it_holds_the_evictions_of_the_chosen_pods_until_they_are_released(webhook, cluster, web):
    cluster.request("PATCH", f"{pods.PODS}/c", {"metadata": {"labels": {"app": "other"}}})
    webhook.hang_evictions({"app": "web"})
    with ThreadPoolExecutor() as pool:
        held = [pool.submit(pods.evict, cluster, pod) for pod in web[:2]]
        wait_for(lambda: webhook.in_flight == 2, "two evictions to hang")
        pods.evict(cluster, web[2])
        assert left(cluster) == ["a", "b"]
        webhook.release()
    assert [each.exception() for each in held] == [None, None]
    assert left(cluster) == []
    assert sorted(webhook.seen) == ["a", "b", "c"]
    assert webhook.in_flight == 0


def test_a_hang_with_a_time_ends_by_itself(webhook, cluster, web):
    webhook.hang_evictions(seconds=0.01)
    pods.evict(cluster, web[0])
    assert webhook.most_in_flight == 1
    assert left(cluster) == ["b", "c"]


def test_it_refuses_only_the_update_that_sets_the_label(webhook, cluster):
    cluster.add_node("a")
    webhook.refuse_label("forbidden")
    cluster.patch_node("a", {"spec": {"unschedulable": True}})
    with pytest.raises(ClusterError, match=r"403 admission webhook .* forbidden may not be set"):
        cluster.patch_node("a", {"metadata": {"labels": {"forbidden": ""}}})
    assert webhook.refusals == 1
    webhook.allow_label("forbidden")
    cluster.patch_node("a", {"metadata": {"labels": {"forbidden": ""}}})
