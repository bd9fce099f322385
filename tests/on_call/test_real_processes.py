"""The on-call commands against real daemons."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from cloudctl import __version__
from cloudctl.sandbox import daemon_process
from tests.on_call.support import names
from tests.retirement.fleet import config
from tests.support.on_call_page import documented

QUICK = {"leaderElection": {"leaseDuration": "4s", "renewDeadline": "3s", "retryPeriod": "250ms"}}
ALONE = {"leaderElection": {"enabled": False}}

wait_for = partial(daemon_process.wait_for, interval=0.3)  # most conditions here run a whole command


def status(cloudctl, *more):
    return cloudctl("status", "-o", "json", *more).json


def test_nothing_destructive_starts_between_pause_and_resume_though_the_leader_is_killed(
    daemon, cloudctl, control_plane, cluster, ec2, fleet
):
    dying = ec2.launch(150)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda each: cluster.add_node(each, ec2.provider_id(each), ready="Unknown"), dying))
    rolled = [fleet.add() for _ in range(4)]
    for node in rolled:
        node.add_pod(f"on-{node.instance}")
    settings = config(pollPeriod="200ms", waitForReplacement=False) | QUICK
    settings |= {"lifecycle": {"monitorPeriod": "200ms"}}
    leader = daemon(settings | {"tagging": {"tags": {"a": "1", "b": "2"}}})
    wait_for(lambda: all("b" in ec2.tags(node.instance) for node in rolled), "the tags")
    standby = daemon(settings | {"tagging": {"tags": {"a": "1"}}})  # as the leader, it wants b removed
    standby.wait_until_ready()
    # On a busy machine all that wait could die before the pause, so some are kept for afterwards.
    waiting, kept = dying[30:], dying[:30]

    def keep_tempting(until):
        """Instances go on dying and evicted pods go on ending, so there is always something to destroy."""
        for _ in range(1200):
            if until():
                return
            if waiting:
                ec2.set_state(waiting.pop(), "terminated")
            fleet.stop_evicted_pods()
            time.sleep(0.05)
        raise AssertionError("it did not happen")

    # The deletions begin first, since on a busy machine the whole roll could end before them.
    keep_tempting(lambda: len(names(cluster)) < 150)
    for node in rolled:
        node.ask("force")  # past the breakers, which the dying Nodes trip
    keep_tempting(fleet.evicted)
    with ThreadPoolExecutor(1) as pool:
        paused = []
        tempter = pool.submit(keep_tempting, lambda: paused)
        try:
            result = cloudctl("pause", "--reason", "a test")
            at_pause = time.time()
        finally:
            paused.append(True)
        tempter.result()
    assert (result.status, "kube-system/cloudctl is paused" in result.out) == (0, True)
    cordoned = [node.name for node in rolled if cluster.node(node.name) and node.cordoned]
    left = len(names(cluster))

    leader.kill()
    keep_tempting(lambda: standby.logs("synced"))
    # The dead leader's last status may already hold enough Nodes.
    wait_for(lambda: not status(cloudctl)["stale"], "the successor's status")
    for each in (*waiting, *kept):
        ec2.set_state(each, "terminated")
    wait_for(
        lambda: status(cloudctl)["heldCount"] >= left - len(rolled) > 20, "the successor to hold them all"
    )
    report = status(cloudctl)
    assert (report["paused"]["reason"], report["paused"]["by"], report["paused"]["takenUp"]) == (
        "a test",
        "cloudctl",
        True,
    )
    assert report["retiring"]
    started = [call.action for call in ec2.writes() if call.at > at_pause and call.action != "CreateTags"]
    started += [
        (each.verb, each.name)
        for each in control_plane.requests()
        if each.received > at_pause and (each.verb == "delete" or each.subresource == "eviction")
    ]
    assert started == []
    assert [node.name for node in rolled if cluster.node(node.name) and node.cordoned] == cordoned

    assert cloudctl("resume").out == "kube-system/cloudctl has resumed.\n"
    waiting.clear()
    keep_tempting(
        lambda: all(node.state == "terminated" for node in rolled) and len(names(cluster)) <= len(rolled)
    )


def test_with_election_off_the_pause_and_the_history_outlive_a_restart(daemon, cloudctl, cluster, ec2, join):
    _, spot = join("spot", ready="Unknown")
    ec2.set_state(spot, "terminated", "Server.SpotInstanceTermination: Spot instance termination")
    first = daemon(ALONE)
    first.wait_for_log("deleted")
    assert first.terminate() == 0
    (entry,) = cloudctl("history", "-o", "json").json["entries"]
    assert (entry["node"], entry["instanceId"], entry["action"], entry["evidence"]) == (
        "spot",
        spot,
        "delete",
        "terminated",
    )
    assert entry["stateReason"].startswith("Server.SpotInstanceTermination")
    stopped = cloudctl("status", "--exit-code")
    assert (
        stopped.status,
        "Leader nobody" in stopped.words,
        "a leader that has stopped" in stopped.words,
    ) == (3, True, True)

    unconfirmed = cloudctl("pause", "--timeout", "1s")
    assert (unconfirmed.status, "no leader has taken it up" in unconfirmed.err) == (1, True)
    join("dead", state="terminated", ready="Unknown")
    second = daemon(ALONE)
    wait_for(lambda: status(cloudctl)["held"], "the hold")
    assert (
        names(cluster),
        second.metric("cloudctl_paused"),
        second.metric("cloudctl_build_info", version=__version__),
    ) == (["dead"], 1, 1)
    assert cloudctl("status", "--exit-code").status == 0
    assert cloudctl("resume").status == 0
    wait_for(lambda: names(cluster) == [], "the deletion")


def test_a_killed_leader_and_a_refused_config_show_in_status(daemon, cloudctl):
    process = daemon(QUICK)
    wait_for(lambda: cloudctl("status", "--exit-code").status == 0, "a clean status")
    process.config_file.write_text("taging: {}")
    (problem,) = wait_for(lambda: status(cloudctl)["problems"], "the problem")
    assert "the config file is refused" in problem
    assert "Did you mean tagging?" in problem
    process.kill()
    wait_for(lambda: status(cloudctl)["leader"] is None, "the Lease to run out")
    assert "from a leader that has gone" in status(cloudctl)["stale"]


def test_switching_retirement_off_in_the_file_stops_the_roll(daemon, cloudctl, fleet):
    process = daemon(config(pollPeriod="100ms"))
    process.wait_for_log("synced")
    off = config(pollPeriod="100ms", enabled=False) | {"metrics": {"bindAddress": "127.0.0.1:0"}}
    process.config_file.write_text(json.dumps(off))
    process.wait_for_log("config reloaded")
    wait_for(lambda: len(status(cloudctl)["controllers"]) == 2, "the status to show it")
    node = fleet.add()
    result = cloudctl("retire", node.name)
    assert (result.status, "warning: retirement is off in kube-system/cloudctl" in result.err) == (0, True)
    (problem,) = wait_for(lambda: status(cloudctl)["problems"], "the problem")
    assert f"{node.name} is asked to retire, but retirement is off" in problem
    node.annotate("cloudctl/request", None)  # the command wrote that, and not the daemon
    assert (node.untouched, process.logs("these keys take effect only after a restart")) == (True, [])


def test_the_documented_role_is_enough_to_be_on_call(daemon, identity, cloudctl, monkeypatch):
    daemon().wait_for_log("synced")
    monkeypatch.setenv("KUBECONFIG", str(identity(documented("Role")["rules"], "kube-system")))
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.delenv(name)
    assert [
        cloudctl(*each).status
        for each in (["pause"], ["status"], ["history"], ["resume"], ["iam-policy", "--from-cluster"])
    ] == [0] * 5


def test_the_documented_cluster_role_adds_explain_plan_and_retire(
    daemon, identity, cloudctl, fleet, monkeypatch
):
    node = fleet.add()
    everything = {
        "tagging": {"tags": {"a": "1"}},
        "volumeTagging": {"enabled": True, "rules": [{"tags": {"a": "1"}}]},
    }
    daemon(config() | everything)
    wait_for(lambda: status(cloudctl)["controllers"], "the status")
    assert cloudctl("pause").status == 0
    node.ask()
    rules = [*documented("Role")["rules"], *documented("ClusterRole")["rules"]]
    monkeypatch.setenv("KUBECONFIG", str(identity(rules)))
    explained = cloudctl("explain", node.name, "--from-cluster", "-o", "json")
    assert (explained.status, explained.json["events"] is not None) == (0, True)
    assert cloudctl("plan", "--from-cluster").status == 0
    assert cloudctl("retire", node.name, "--cancel").status == 0
    assert cloudctl("retire", node.name).status == 0
