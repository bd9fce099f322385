"""What cannot be read or saved stops the act that depends on it, and is reported."""

import json
import shlex
from datetime import UTC, datetime

import pytest

from cloudctl.model.errors import Denied, Unavailable
from cloudctl.sandbox.daemon_process import wait_for
from cloudctl.state.documents import Documents
from tests.on_call.support import CONFIG_MAPS, freeze, names, problems, store, stored
from tests.on_call.test_state import CAPPED, ghosts  # noqa: F401
from tests.retirement.fleet import config, poll

LEASE = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/cloudctl"
RBAC = "/apis/rbac.authorization.k8s.io/v1"
FAILURES = {"403": Denied("forbidden"), "no answer": Unavailable("timed out")}


def fail_reads_of_the_pause(patch, error):
    read = Documents.read

    def failing(documents, document):
        if document.part == "pause":
            raise error
        return read(documents, document)

    patch.setattr(Documents, "read", failing)


@pytest.mark.parametrize("error", FAILURES.values(), ids=FAILURES)
def test_a_leader_that_has_not_read_the_pause_writes_nothing(
    rig, cluster, ec2, join, fleet, monkeypatch, error
):
    join("dead", state="terminated", ready="Unknown")
    node = fleet.add(asked=True)
    for _ in range(8):
        fleet.add()
    settings = config() | {"tagging": {"tags": {"a": "b"}}}
    rig(settings).pause(all_=True)
    with monkeypatch.context() as patch:
        fail_reads_of_the_pause(patch, error)
        leader = poll(rig(settings), 3)
    assert "dead" in names(cluster)
    assert node.untouched
    assert ec2.writes() == []
    leader.resume().run_for(60, step=15)
    assert "dead" not in names(cluster)


def test_without_the_right_to_read_the_pause_the_daemon_waits_and_readyz_says_why(
    daemon, identity, cluster, join
):
    join("dead", state="terminated", ready="Unknown")
    kinds = ["nodes", "namespaces", "events", "leases"]
    rule = {"apiGroups": ["", "coordination.k8s.io"], "resources": kinds, "verbs": ["*"]}
    process = daemon(kubeconfig=identity([rule]))
    wait_for(lambda: "cloudctl.pause" in process.get("/readyz")[1] or not names(cluster), "either outcome")
    assert names(cluster) == ["dead"]
    status, text = process.get("/readyz")
    assert status == 503
    assert "cannot read the pause, so nothing is written" in text

    roles = cluster.request("GET", f"{RBAC}/clusterroles")["items"]
    (role,) = (each["metadata"]["name"] for each in roles if each.get("rules") == [rule])
    granted = [rule | {"resources": [*kinds, "configmaps"]}]
    cluster.request("PATCH", f"{RBAC}/clusterroles/{role}", {"rules": granted})
    wait_for(lambda: not names(cluster), "the deletion, once the right is granted")
    process.wait_until_ready()


@pytest.mark.parametrize("error", FAILURES.values(), ids=FAILURES)
def test_a_leader_that_can_no_longer_read_the_pause_destroys_nothing_and_still_tags(
    rig, cluster, ec2, join, monkeypatch, error
):
    leader = rig({"tagging": {"tags": {"a": "b"}}}).settle()
    join("dead", state="terminated", ready="Unknown")
    _, instance = join("new")
    with monkeypatch.context() as patch:
        fail_reads_of_the_pause(patch, error)
        leader.follow_pause().run_for(10)
    assert names(cluster) == ["dead", "new"]
    assert ec2.tags(instance)["a"] == "b"
    leader.follow_pause().run_for(10)
    assert names(cluster) == ["new"]


def test_check_fails_without_the_states_rights(cloudctl, identity, monkeypatch):
    kinds = ["nodes", "namespaces", "events", "leases"]
    rule = {"apiGroups": ["", "coordination.k8s.io"], "resources": kinds, "verbs": ["*"]}
    monkeypatch.setenv("KUBECONFIG", str(identity([rule])))
    result = cloudctl("check", config={})
    assert result.status == 1
    assert "failed RBAC get configmaps cloudctl.pause in kube-system" in result.words


PLAIN, BRIEFLY_ALL = {}, {"all_": True, "lasts": 500}


@pytest.mark.parametrize(
    "pauses", [(PLAIN, BRIEFLY_ALL), (BRIEFLY_ALL, PLAIN)], ids=["the plain one first", "--all first"]
)
def test_all_for_a_while_gives_way_to_the_plain_pause(rig, cluster, ec2, join, pauses):
    join("dead", state="terminated", ready="Unknown")
    _, instance = join("new")
    leader = rig({"tagging": {"tags": {"a": "b"}}})
    for options in pauses:
        leader.pause(**options)
    leader.settle()
    assert "a" not in ec2.tags(instance)
    leader.clock.advance(500)
    leader.follow_pause().settle()
    assert ec2.tags(instance).get("a") == "b"
    assert names(cluster) == ["dead", "new"]


def test_status_shows_both_ends_of_a_layered_pause(rig, cloudctl):
    rig().pause(lasts=7200).pause(all_=True, lasts=600).publish()
    paused = cloudctl("status", "-o", "json").json["paused"]
    ends = [datetime.fromisoformat(paused[key]).timestamp() for key in ("allUntil", "until")]
    assert ends[1] - ends[0] == pytest.approx(6600, abs=60)
    assert f"all changes until {paused['allUntil']}, then deletions" in cloudctl("status").words


def test_a_full_quota_is_named_before_a_pause_fails(rig, cloudctl, join, fill_quota):
    join()
    rig().publish()
    fill_quota()
    (problem,) = problems(cloudctl)
    assert "cannot write ConfigMap cloudctl.pause, so `pause` and `resume` would fail" in problem
    assert "exceeded quota: tight" in problem
    checked = cloudctl("check", config={})
    assert checked.status == 1
    assert problem in checked.words
    assert "exceeded quota: tight" in cloudctl("pause").err


def test_a_full_quota_that_keeps_the_leader_from_publishing_is_named(rig, cloudctl, fill_quota):
    fill_quota()
    assert rig().publish().metric("cloudctl_problems") >= 1
    assert any("cloudctl.status" in each and "quota: tight" in each for each in problems(cloudctl))


def test_the_advice_for_a_corrupt_key_removes_that_key_alone(rig, cloudctl, cluster):
    wait = {"node": "a", "uid": "1", "instanceId": "i-1", "pool": "p=q", "since": 1, "newest": 4e9}
    waits = json.dumps({"version": 1, "waits": [wait]})
    store(cluster, "state", paused_times="{", replacements=waits)
    leader = rig().publish()
    (problem,) = problems(cloudctl)
    *command, patch = shlex.split(problem.partition("remove it: ")[2])
    assert command == ["kubectl", "-n", "kube-system", "patch", "configmap", "cloudctl.state", "-p"]
    strategic = "application/strategic-merge-patch+json"  # kubectl's default
    cluster.request("PATCH", f"{CONFIG_MAPS}/cloudctl.state", json.loads(patch), strategic)
    assert stored(cluster, "state") == {"replacements.json": waits}
    leader.run_for(10).publish()
    assert problems(cloudctl) == []


@pytest.mark.usefixtures("ghosts")
def test_nothing_is_deleted_on_not_found_while_the_state_is_immutable(rig, cloudctl, cluster):
    freeze(cluster, "state")
    leader = rig(CAPPED).run_for(30).publish()
    assert len(names(cluster)) == 6
    assert any('cloudctl.state, so no Node is deleted on "not found"' in each for each in problems(cloudctl))
    cluster.request("DELETE", f"{CONFIG_MAPS}/cloudctl.state")
    leader.run_for(60).publish()
    assert len(names(cluster)) == 4
    assert not any("cloudctl.state" in each for each in problems(cloudctl))


def test_state_that_cannot_be_written_is_a_problem_before_anything_needs_it(rig, cloudctl, cluster):
    leader = rig().publish()
    freeze(cluster, "state")
    leader.run_for(600, step=600).publish()
    (problem,) = problems(cloudctl)
    assert "cannot write ConfigMap cloudctl.state" in problem
    assert "If it is immutable, create it again with the same data" in problem
    assert leader.metric("cloudctl_problems") == 1


def test_an_immutable_status_is_logged_and_stale(rig, cloudctl, cluster, logs):
    leader = rig().publish()
    freeze(cluster, "status")
    leader.run_for(60, step=60).publish().publish()
    assert len([each for each in logs if "cannot write ConfigMap cloudctl.status" in str(each)]) == 1
    result = cloudctl("status", "--exit-code", "-o", "json")
    assert result.status == 3
    assert "ConfigMap cloudctl.status is immutable" in result.json["stale"]


def test_a_deleted_config_is_published_again(rig, cluster):
    leader = rig({"clusterName": "c"}).publish()
    before = stored(cluster, "config")
    cluster.request("DELETE", f"{CONFIG_MAPS}/cloudctl.config")
    leader.run_for(60, step=60).publish()
    assert stored(cluster, "config") == before


def test_history_that_was_unsaved_when_the_lease_was_lost_is_saved_later(daemon, cloudctl, cluster, join):
    freeze(cluster, "history")
    join("dead", state="terminated", ready="Unknown")
    process = daemon({"leaderElection": {"retryPeriod": "250ms"}})
    process.wait_for_log("deleted")
    now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
    taken = {"holderIdentity": "another", "leaseDurationSeconds": 3600, "renewTime": now}
    cluster.request("PATCH", LEASE, {"spec": taken})
    process.wait_for_log("no longer the leader; standing by")
    wait_for(lambda: process.get("/readyz")[0] == 200, "the term to end")
    cluster.request("DELETE", f"{CONFIG_MAPS}/cloudctl.history")
    wait_for(lambda: "delete dead" in cloudctl("history").words, "the entry", interval=0.5)
