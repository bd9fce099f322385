"""Real processes lose the lead in four ways. EC2 tells them apart by their access keys."""

import json
import os
import signal
import threading
import time
from contextlib import ExitStack

import pytest

from benchmarks.support.proxy import TcpProxy
from cloudctl.sandbox.daemon_process import wait_for
from tests.support.metadata import MetadataServer
from tests.support.preludes import SHORT_SHUTDOWN

# So long that no stall of the machine ends a term. The tests skip the time.
ELECTION = {"leaseDuration": "60s", "renewDeadline": "45s", "retryPeriod": "200ms"}
# With an audit that keeps running, a deposed leader has a reason to write.
CONFIG = {"tagging": {"tags": {"team": "core"}, "auditPeriod": "1s"}, "leaderElection": ELECTION}
LEASE = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/cloudctl"


def leads(process):
    return process.metric("leader_election_master_status", name="cloudctl") == 1


class SkippedTime:
    """Puts the daemons' clocks forward, by a second for each byte of a file."""

    def __init__(self, path):
        self._path, self._seconds = path, 0
        path.touch()
        self.prelude = f"""
import os
from cloudctl.runtime.clock import Clock
real = Clock.monotonic
Clock.monotonic = lambda clock: real(clock) + os.path.getsize({str(path)!r})
"""

    def skip(self, seconds):
        self._seconds += seconds
        os.truncate(self._path, self._seconds)

    def until(self, condition, what):
        """A standby counts from when it saw the last renewal, so one skip past the lease may be too few."""

        def skipped_enough():
            if not (is_met := condition()) and self._seconds < 150:
                self.skip(15)
            return is_met

        wait_for(skipped_enough, what, timeout=120, interval=0.3)


@pytest.fixture
def skipped(tmp_path):
    return SkippedTime(tmp_path / "skipped")


@pytest.fixture
def start(daemon, skipped):
    def start(name, config=CONFIG, **options):
        environment = {"AWS_ACCESS_KEY_ID": name, "POD_NAME": name}
        process = daemon(config, environment=environment, prelude=skipped.prelude, **options)
        process.wait_until_ready()
        return process

    return start


@pytest.fixture
def joining(cluster, ec2):
    """Nodes keep joining until `finish`, which waits until none has been missed."""
    instances, stop = [], threading.Event()

    def join():
        while len(instances) < 400 and not stop.wait(0.3):
            (instance,) = ec2.launch()
            cluster.add_node(instance, ec2.provider_id(instance))
            instances.append(instance)

    def finish():
        stop.set()
        thread.join()
        wait_for(lambda: all("team" in ec2.tags(each) for each in instances), "every Node's tags")
        return instances

    thread = threading.Thread(target=join)
    thread.start()
    yield finish
    stop.set()
    thread.join()


def writes_by(ec2, name):
    return [call for call in ec2.writes() if call.access_key == name]


def assert_clean_succession(ec2, instances):
    assert max(call.at for call in writes_by(ec2, "old")) < min(call.at for call in writes_by(ec2, "new"))
    tagged = [each for call in ec2.writes() for each in call.resource_ids]
    assert sorted(tagged) == sorted(instances)


def test_a_standby_is_ready_and_cheap(start, identity, control_plane, cluster, ec2):
    cluster.add_node("a", ec2.provider_id(ec2.launch()[0]))
    start("old").wait_for_log("tagged")
    since = time.time()
    # The leader keeps reading the pause, so the standby needs a name of its own in the audit log.
    standby = start("new", kubeconfig=identity([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]))

    def asked():
        return [
            each for each in control_plane.requests() if each.received > since and each.user != "cloudctl"
        ]

    wait_for(lambda: len(asked()) > 12, "the standby's reads of the Lease")
    assert not leads(standby)
    assert [call.action for call in ec2.calls if call.access_key == "new"] == ["GetCallerIdentity"]
    assert {each.resource for each in asked()} == {"leases"}


def test_sigterm_releases_the_lease(start, joining, cluster, ec2):
    # A lease so long that only a release can explain the handover.
    config = {**CONFIG, "leaderElection": {**ELECTION, "leaseDuration": "10m", "renewDeadline": "30s"}}
    old, new = start("old", config), start("new", config)
    old.wait_for_log("tagged")
    assert old.terminate() == 0
    assert old.logs("released the Lease")
    new.wait_for_log("tagged")
    assert cluster.request("GET", LEASE)["spec"]["holderIdentity"].startswith("new_")
    assert_clean_succession(ec2, joining())


def test_an_edit_at_a_handover_does_not_lose_a_tag_that_ec2_shows_late(start, cluster, ec2):
    old, new = start("old"), start("new")
    edited = json.loads(new.config_file.read_text()) | {
        "tagging": {"tags": {"owner": "b"}, "auditPeriod": "1s"}
    }
    new.config_file.write_text(json.dumps(edited))
    new.wait_for_log("config reloaded")
    ec2.faults.read_lag = 6
    (instance,) = ec2.launch()
    cluster.add_node("a", ec2.provider_id(instance))
    old.wait_for_log("tagged")
    assert old.terminate() == 0
    wait_for(lambda: "owner" in ec2.tags(instance), "the successor's tag")
    assert "team" not in ec2.tags(instance)


def test_kill_9(start, skipped, joining, ec2):
    old, new = start("old"), start("new")
    old.wait_for_log("tagged")
    old.kill()
    skipped.until(lambda: leads(new), "the successor")
    new.wait_for_log("tagged")
    assert_clean_succession(ec2, joining())


def test_a_leader_whose_traffic_is_dropped_stops_while_its_calls_hang(
    start, skipped, joining, control_plane, ec2
):
    with TcpProxy(control_plane.port) as proxy:
        old = start(
            "old", kubeconfig=control_plane.write_kubeconfig(server=f"https://127.0.0.1:{proxy.port}")
        )
        new = start("new")
        old.wait_for_log("tagged")
        proxy.go_silent()
        skipped.until(lambda: leads(new), "the successor")
        assert not leads(old)
        assert old.get("/healthz")[0] == 200
        new.wait_for_log("tagged")
        proxy.resume()
        wait_for(lambda: old.logs("standing by"), "the old leader to stand by")
        old.wait_until_ready()
        assert_clean_succession(ec2, joining())

        assert new.terminate() == 0
        wait_for(lambda: len(old.logs("synced")) == 2, "the old leader to lead again")


def test_a_leader_paused_past_its_lease_does_not_send_the_write_it_was_about_to(
    start, skipped, joining, cluster, ec2
):
    old, new = start("old"), start("new")
    old.wait_for_log("tagged")
    (instance,) = ec2.launch()
    paused = threading.Event()

    def pause_with_the_answer_in_hand(call):
        if call.access_key == "old" and instance in call.resource_ids and not paused.is_set():
            old.signal(signal.SIGSTOP)
            paused.set()

    ec2.faults.after_call = pause_with_the_answer_in_hand
    cluster.add_node("trap", ec2.provider_id(instance))
    assert paused.wait(60)
    skipped.until(lambda: leads(new), "the successor")
    wait_for(lambda: "team" in ec2.tags(instance), "the successor's write")
    woken = time.time()
    old.signal(signal.SIGCONT)
    old.wait_for_log("standing by")
    joining()
    assert [call for call in writes_by(ec2, "old") if call.at > woken] == []
    assert not leads(old)
    assert leads(new)


def test_installations_lead_side_by_side_and_keep_to_their_own_tags(start, cluster, ec2):
    (shared,), (only_blue,) = ec2.launch(), ec2.launch()
    cluster.add_node("shared", ec2.provider_id(shared), labels={"green": "yes"})
    cluster.add_node("only-blue", ec2.provider_id(only_blue))
    start("blue", {"name": "blue", "tagging": {"tags": {"blue": "1", "both": "blue"}}}).wait_for_log("tagged")
    tagging = {"tags": {"green": "1", "both": "green"}, "untagOnNodeDelete": True}
    start("green", {"name": "green", "nodeSelector": "green", "tagging": tagging}).wait_for_log("tagged")

    def plain(instance):
        return {key: value for key, value in ec2.tags(instance).items() if not key.startswith("cloudctl:")}

    assert plain(shared) == {"blue": "1", "both": "blue", "green": "1"}
    cluster.delete_node("shared")
    wait_for(lambda: ec2.tags(shared) == ec2.tags(only_blue), "green's tags and marker to go")
    assert plain(shared) == {"blue": "1", "both": "blue"}


def test_sigterm_releases_the_lease_even_if_the_batch_in_hand_is_too_long(daemon, cluster, ec2):
    for instance in ec2.launch(6):
        cluster.add_node(instance, ec2.provider_id(instance), labels={"own": instance})
    slow = {"tagWritesPerSecond": 0.02, "tagWriteBurst": 1}
    process = daemon({"tagging": {"fromLabels": {"own": "own"}}, "aws": slow}, prelude=SHORT_SHUTDOWN)
    wait_for(ec2.writes, "the first write")
    assert process.terminate() == 0
    assert not cluster.request("GET", LEASE)["spec"].get("holderIdentity")
    assert len(ec2.writes()) < 6


@pytest.fixture
def on_instance(daemon):
    """Starts a daemon that takes its cluster's name from this instance."""
    with ExitStack() as stack:

        def start(instance, **config):
            metadata = stack.enter_context(MetadataServer(instance, "us-east-1a", "us-east-1"))
            return daemon(
                {**CONFIG, "clusterNameFromInstance": True, **config},
                environment={
                    "AWS_EC2_METADATA_SERVICE_ENDPOINT": metadata.url,
                    "AWS_EC2_METADATA_DISABLED": "false",
                },
            )

        yield start


def test_a_leader_whose_own_instance_is_in_another_account_still_works(on_instance, cluster, ec2):
    (instance,) = ec2.launch()
    cluster.add_node("a", ec2.provider_id(instance))
    process = on_instance("i-0123456789abcdef0")
    wait_for(lambda: "team" in ec2.tags(instance), "the tag")
    assert "EC2 does not know i-0123456789abcdef0" in process.output()


def test_a_cluster_name_that_ec2_shows_late_is_still_found(on_instance, cluster, ec2):
    own, worker = ec2.launch(2, tags={"kubernetes.io/cluster/prod": "owned"})
    ec2.faults.hide(own)
    name = ec2.describe(worker)["private_dns_name"]
    cluster.add_node(
        name, taints=[{"key": "node.cloudprovider.kubernetes.io/uninitialized", "effect": "NoSchedule"}]
    )
    on_instance(own, initialization={"enabled": True}).wait_for_log("left as it is")
    ec2.faults.reveal(own)
    wait_for(
        lambda: cluster.node(name)["spec"].get("providerID") == ec2.provider_id(worker), "the providerID", 120
    )


def test_a_leader_deposed_while_it_waits_for_ec2_goes_back_to_standby(on_instance, cluster, ec2):
    ec2.faults.fail("DescribeInstances", "UnauthorizedOperation")
    process = on_instance(ec2.launch()[0])
    process.wait_for_log("cannot use AWS; waiting")
    usurper = {"spec": {"holderIdentity": "other", "leaseDurationSeconds": 600}}
    cluster.request("PATCH", LEASE, usurper, "application/merge-patch+json")
    wait_for(lambda: process.get("/readyz")[0] == 200, "a ready standby")
    assert process.logs("leading") == []
