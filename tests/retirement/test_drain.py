"""What real workloads need of a drain."""

from dataclasses import replace

import pytest

from cloudctl.kube.pods import PodApi
from cloudctl.model.errors import Throttled
from tests.retirement.fleet import EXCLUSION, LABEL, condition_of, config, poll
from tests.support.reacting import reacting  # noqa: F401


def test_a_pod_that_the_scheduler_puts_back_is_evicted_once(rig, reacting, cluster, ec2):  # noqa: F811
    (node,) = reacting.launch()
    reacting.add_deployment("operator", tolerations=[{"operator": "Exists"}])
    reacting.add_deployment("web")
    (first,) = reacting.pods("operator")
    cluster.patch_node(node.name, {"metadata": {"labels": {LABEL: "true"}}})
    leader = rig(config())
    with reacting.paused():
        leader.settle()

    def is_back():
        uids = [each["metadata"]["uid"] for each in reacting.pods("operator", node.name)]
        return uids and first["metadata"]["uid"] not in uids and not reacting.pods("web", node.name)

    reacting.wait_for(is_back, "the scheduler to put the pod back")
    leader.run_for(1)
    assert ec2.state(node.instance) == "terminated"
    evicted = [each["message"] for each in cluster.events(node.name) if each["reason"] == "PodEvicted"]
    assert sorted(each.split("/")[1].split("-")[0] for each in evicted) == ["operator", "web"]


def test_the_terminate_call_waits_for_the_budget_of_a_pod_that_came_back(rig, reacting, cluster, ec2):  # noqa: F811
    (node,) = reacting.launch()
    reacting.add_deployment("operator", tolerations=[{"operator": "Exists"}])
    (first,) = reacting.pods("operator")
    cluster.patch_node(node.name, {"metadata": {"labels": {LABEL: "true"}}})
    leader = rig(config())
    with reacting.paused():
        leader.settle()
    reacting.wait_for(
        lambda: first not in reacting.pods("operator") and reacting.ready("operator"), "its return"
    )
    reacting.add_budget("operator", min_available=1)
    leader.run_for(10)
    assert ec2.state(node.instance) == "running"
    assert (
        "it came back, and the disruption budget operator" in condition_of(cluster.node(node.name))["message"]
    )
    cluster.request("DELETE", "/apis/policy/v1/namespaces/default/poddisruptionbudgets/operator")
    leader.run_for(10)
    assert ec2.state(node.instance) == "terminated"


def test_a_budget_that_a_pending_pod_keeps_shut_names_that_pod(rig, reacting, cluster):  # noqa: F811
    (node,) = reacting.launch()
    reacting.add_deployment("web", 2)
    reacting.add_budget("web", max_unavailable=1)
    cluster.patch_node(node.name, {"metadata": {"labels": {LABEL: "true"}}})
    leader = rig(config()).settle()

    def is_named():
        leader.run_for(15, step=15)
        return "is Pending" in leader.loops["retirement"].notes()[0].retiring[node.name]

    reacting.wait_for(
        lambda: any(each["status"].get("conditions") for each in unplaced(reacting)), "the scheduler"
    )
    reacting.wait_for(is_named, "the API server's cache to show the pod")
    (stuck,) = unplaced(reacting)
    message = condition_of(cluster.node(node.name))["message"]
    assert f"since pod default/{stuck['metadata']['name']} is Pending: 0/1 nodes are available" in message


def unplaced(reacting):  # noqa: F811
    return [each for each in reacting.pods("web") if not each["spec"].get("nodeName")]


def test_a_tolerating_pod_that_lands_while_the_node_is_uncordoned_is_evicted(lead, fleet):
    node = fleet.add(asked=True)
    node.add_pod("first")
    leader = lead().pause()
    node.cordon(False)
    node.add_pod("late", tolerations=[{"operator": "Exists"}])
    poll(leader)
    assert fleet.evicted() == {"first"}
    leader.resume().run_for(5)
    assert fleet.evicted() == {"first", "late"}


CORDON = "node.kubernetes.io/unschedulable"
TOLERATIONS = {
    "everything": ({"operator": "Exists"}, True),
    "every NoSchedule": ({"operator": "Exists", "effect": "NoSchedule"}, True),
    "the cordon": ({"key": CORDON, "effect": "NoSchedule"}, True),
    "every NoExecute": ({"operator": "Exists", "effect": "NoExecute"}, False),
    "another key": ({"key": "gpu", "operator": "Exists"}, False),
    "another value": ({"key": CORDON, "value": "yes"}, False),
}


def test_only_a_late_pod_that_tolerates_the_cordon_stays(lead, fleet):
    node = fleet.add(asked=True)
    node.add_pod("first")
    leader = lead()
    names = {name.lower().replace(" ", "-"): row for name, row in TOLERATIONS.items()}
    for name, (toleration, _) in names.items():
        node.add_pod(name, tolerations=[toleration])
    poll(leader)
    assert fleet.evicted() == {"first", *(name for name, (_, stays) in names.items() if not stays)}


@pytest.mark.parametrize("detaches", [True, False])
def test_a_volume_is_awaited_until_it_detaches_or_the_time_is_up(lead, fleet, detaches):
    node = fleet.add(asked=True)
    node.add_pod("daemon", owner="DaemonSet", volumes=[fleet.add_claim("logs")])
    node.attach("pv-data")
    node.attach("pv-logs")
    leader = lead(volumeDetachTimeout="1m").run_for(55, step=55)
    assert node.message.endswith("waiting for volume pv-data to detach")
    if detaches:
        node.detach("pv-data")
    leader.run_for(0 if detaches else 5)
    assert node.state == "terminated"


def test_the_node_leaves_the_load_balancers_before_its_pods_go(begin, fleet):
    node = fleet.add(asked=True)
    node.add_pod("web")
    leader = begin(loadBalancerDelay="1m")
    assert (node.cordoned, node.excluded) == (True, True)
    leader.run_for(50, step=50)
    assert ("waiting for the load balancers" in node.message, fleet.evicted()) == (True, set())
    leader.run_for(10, step=10)
    assert fleet.evicted() == {"web"}


@pytest.mark.parametrize("cordoned_before", [False, True])
@pytest.mark.parametrize("excluded_before", [False, True])
def test_a_withdrawal_takes_off_only_our_own_exclusion(begin, fleet, cordoned_before, excluded_before):
    node = fleet.add(asked=True, labels={EXCLUSION: ""} if excluded_before else {})
    node.cordon(cordoned_before)
    leader = begin()
    assert (node.cordoned, node.excluded) == (True, True)
    node.withdraw()
    leader.settle()
    assert (node.cordoned, node.excluded, node.annotations) == (cordoned_before, excluded_before, {})


def test_critical_pods_go_last_and_no_step_waits_for_a_poll(lead, fleet):
    node = fleet.add(asked=True)
    node.add_pod("web")
    for level in ("node", "cluster"):
        node.add_pod(level, priorityClassName=f"system-{level}-critical")
    leader = poll(lead())
    for wave in ({"web"}, {"node", "cluster"}):
        assert (fleet.evicted(), node.state) == (wave, "running")
        fleet.stop_evicted_pods()
        leader.run_for(1)
    assert node.state == "terminated"


def test_each_of_300_blocked_pods_gets_one_event(begin, fleet, monkeypatch):
    """More than the recorder of Events remembers for one Node."""
    node = fleet.add(asked=True)
    node.add_pod("web")
    fleet.add_budget("quorum")
    leader, said = begin(), []
    transport = leader.given.transport
    pods = PodApi(transport, leader.given.gates.destroy)
    # One real pod and one real refusal stand for all, since the API server would take long over so many.
    (real,) = pods.on_node(node.name)
    with pytest.raises(Throttled) as refusal:
        pods.evict(real)
    many = [replace(real, name=f"web-{number:03}", uid=str(number)) for number in range(300)]

    def refuse(api, pod):
        raise Throttled(str(refusal.value))

    def send(method, path, send=transport.send, **options):
        return (
            said.append(options["body"]["reason"])
            if path.endswith("/events")
            else send(method, path, **options)
        )

    listed = pods.list_on_node(node.name)._replace(records=many)
    monkeypatch.setattr(PodApi, "list_on_node", lambda *_, **__: listed)
    monkeypatch.setattr(PodApi, "evict", refuse)
    monkeypatch.setattr(transport, "send", send)
    leader.settle()
    version = node.version
    poll(leader, 3)
    assert (said, node.version) == (["EvictionBlocked"] * 300, version)
    assert node.message.endswith(
        "and 297 more (default/web-000: the disruption budget quorum does not allow it)"
    )
