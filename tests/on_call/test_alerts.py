"""Each problem that `status` can list fires an alert: from the real cause, through a leader's own series."""

import json
from datetime import UTC, datetime
from functools import partial

import pytest

from cloudctl.kube.credentials import ClusterRef
from cloudctl.kube.transport import Transport
from cloudctl.reports.status import Symptom, examine
from cloudctl.runtime.clock import Clock
from cloudctl.sandbox.daemon_process import wait_for
from cloudctl.state.documents import Installation
from tests.chart.prometheus import assert_firing, scrape
from tests.on_call.support import CONFIG_MAPS, QUOTAS, freeze, problems, store, stored

LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases"
PROBLEMS = "CloudctlProblems"


class Installed:
    """Each cause returns what Prometheus then scrapes."""

    def __init__(self, request):
        self.fixture = request.getfixturevalue
        self.cluster, self.rig = self.fixture("cluster"), self.fixture("rig")

    def hold_lease(self):
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        spec = {"holderIdentity": "rig", "leaseDurationSeconds": 3600, "renewTime": now}
        self.cluster.request("POST", LEASES, {"metadata": {"name": "cloudctl"}, "spec": spec})

    def edit_status(self, **fields):
        status = json.loads(stored(self.cluster, "status")["status.json"]) | fields
        patch = {"data": {"status.json": json.dumps(status)}}
        self.cluster.request("PATCH", f"{CONFIG_MAPS}/cloudctl.status", patch)

    def later(self, leader, seconds=60):
        """The gauge is set before the status is written, so a failed write counts at the next step."""
        return scrape(leader.run_for(seconds, step=seconds).publish().publish())

    def no_right_to_the_lease(self):
        rule = {"apiGroups": [""], "resources": ["nodes", "namespaces", "configmaps"], "verbs": ["*"]}
        process = self.fixture("daemon")(kubeconfig=self.fixture("identity")([rule]))
        wait_for(lambda: "forbidden" in process.get("/readyz")[1], "the refusal")
        return process.get("/metrics")[1]

    def a_quota_from_the_start(self):
        self.hold_lease()
        self.fixture("fill_quota")()
        return self.later(self.rig())

    def an_immutable_status(self):
        leader = self.rig().publish()
        freeze(self.cluster, "status")
        return self.later(leader)

    def a_successor_that_may_only_read(self):
        self.rig().publish()
        self.edit_status(leader="former", holdsLease=True)
        self.hold_lease()
        rule = {"apiGroups": [""], "resources": ["*"], "verbs": ["get", "list"]}
        return self.later(self.rig(kubeconfig=self.fixture("identity")([rule])))

    def a_publisher_that_hangs(self):
        leader = self.rig().publish()
        self.hold_lease()
        self.edit_status(published=leader.clock.now() - 200, holdsLease=True)
        return scrape(leader.run_for(200, step=200))

    def a_malformed(self, part):
        self.hold_lease()
        store(self.cluster, part, **{part: "{"})
        return self.later(self.rig())

    def a_quota_that_only_the_pause_meets(self):
        for part in ("state", "history"):
            store(self.cluster, part)
        leader = self.rig().publish()
        self.fixture("fill_quota")()
        return self.later(leader, 600)

    def an_immutable_pause(self):
        leader = self.rig().publish()
        freeze(self.cluster, "pause")
        return self.later(leader, 600)


CAUSES = {
    Symptom.NO_LEADER: [(Installed.no_right_to_the_lease, "CloudctlNoLeader")],
    Symptom.NO_STATUS: [(Installed.a_quota_from_the_start, PROBLEMS)],
    Symptom.IMMUTABLE_STATUS: [(Installed.an_immutable_status, PROBLEMS)],
    Symptom.FORMER_LEADERS_STATUS: [(Installed.a_successor_that_may_only_read, PROBLEMS)],
    Symptom.OLD_STATUS: [(Installed.a_publisher_that_hangs, PROBLEMS)],
    Symptom.UNREADABLE_STATUS: [(partial(Installed.a_malformed, part="status"), PROBLEMS)],
    Symptom.UNREADABLE_PAUSE: [(partial(Installed.a_malformed, part="pause"), PROBLEMS)],
    Symptom.REFUSED_STATUS: [(Installed.an_immutable_status, PROBLEMS)],
    Symptom.REFUSED_PAUSE: [
        (Installed.a_quota_that_only_the_pause_meets, PROBLEMS),
        (Installed.an_immutable_pause, PROBLEMS),
    ],
}


def test_every_symptom_has_a_cause_here():
    assert {symptom for symptom, causes in CAUSES.items() if causes} == set(Symptom)


@pytest.mark.parametrize(
    ("symptom", "cause", "alert"),
    [pytest.param(symptom, *each, id=symptom.name) for symptom, causes in CAUSES.items() for each in causes],
)
def test_what_status_finds_itself_fires_an_alert(request, control_plane, cloudctl, symptom, cause, alert):
    series = cause(Installed(request))
    transport = Transport(ClusterRef(control_plane.kubeconfig), Clock())
    found = examine(transport, Installation("kube-system", "cloudctl"))
    assert symptom in [each.symptom for each in found.observations]
    assert_firing([alert], series)

    # So `status` lists nothing that is neither a symptom nor the leader's own.
    known = {each.text for each in found.observations} | set(found.status.problems if found.status else ())
    listed = cloudctl("status", "--name", "cloudctl", "--namespace", "kube-system", "-o", "json").json
    assert len(listed["problems"]) == len(known)


def test_what_the_leader_publishes_fires_an_alert(rig, cloudctl, join, ec2):
    join(ready="False")
    ec2.faults.fail("DescribeInstances", "UnauthorizedOperation")
    leader = rig().run_for(60).publish()
    assert "keeps failing for" in problems(cloudctl)[0]
    assert_firing([PROBLEMS], scrape(leader))


def test_a_leader_that_is_well_fires_none(rig, cloudctl, join):
    join()
    leader = rig().settle().publish().run_for(600, step=600).publish().run_for(59, step=59).publish()
    assert problems(cloudctl) == []
    assert_firing([], scrape(leader), minutes=240)


def test_a_former_leader_has_no_old_status(rig):
    leader = rig().publish()
    leader.term.publisher.step(stopped=True)
    leader.clock.advance(600)
    assert leader.metric("cloudctl_status_age_seconds") == 0


def test_a_full_quota_is_no_problem_once_the_pause_exists(rig, cloudctl, cluster, fill_quota):
    for part in ("state", "history"):
        store(cluster, part)
    leader = rig().publish()
    fill_quota()
    leader.run_for(600, step=600).publish()
    assert any("so the first `pause` may fail too" in each for each in problems(cloudctl))
    cluster.request("PATCH", f"{QUOTAS}/tight/status", {"status": {"used": {"count/configmaps": "3"}}})
    wait_for(lambda: len(problems(cloudctl)) == 1, "room for one")
    leader.pause().resume().run_for(10).publish()
    assert problems(cloudctl) == []


def test_the_trial_stores_nothing(rig, cluster):
    rig().publish()
    listed = cluster.request("GET", f"{CONFIG_MAPS}?labelSelector=cloudctl/state")["items"]
    assert [each["metadata"]["name"] for each in listed] == ["cloudctl.config", "cloudctl.status"]


def test_no_node_of_ours(rig, cluster):
    cluster.add_node("a", "k3s://a")
    assert_firing(["CloudctlNoNodes", PROBLEMS], scrape(rig().settle().publish()))


def test_an_installation_for_volumes_alone_fires_none(rig, cluster):
    cluster.add_node("a", "k3s://a")
    off = {"enabled": False}
    leader = rig({"tagging": off, "lifecycle": off, "volumeTagging": {"enabled": True}})
    assert_firing([], scrape(leader.settle().publish()))
