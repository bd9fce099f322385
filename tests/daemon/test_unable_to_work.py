"""A real process whose log, threads, clock, port or way to EC2 fail it."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, suppress

import pytest
import urllib3

from benchmarks.support.proxy import TcpProxy
from cloudctl.sandbox.control_plane import free_port
from cloudctl.sandbox.daemon_process import isolated_environment, wait_for

CONFIG = {"tagging": {"tags": {"team": "core"}}}
LEASE = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/cloudctl"

# The limits that decide when a leader gives way pass this many times as fast.
SPEED = 12
HURRIED = f"""
from cloudctl.aws import clients, session
from cloudctl.daemon import process
process.CUT_OFF_LIMIT /= {SPEED}
process.PROBE_PERIOD /= {SPEED}
clients.READ_TIMEOUT /= {SPEED}
session.CALL_TIMEOUT /= {SPEED}
"""


def holder(cluster):
    return cluster.request("GET", LEASE)["spec"].get("holderIdentity")


def join(cluster, ec2, count=1):
    instances = ec2.launch(count)
    for instance in instances:
        cluster.add_node(instance, ec2.provider_id(instance))
    return instances


@pytest.fixture
def piped(control_plane, cluster, ec2, tmp_path):
    """A daemon whose stderr is a pipe. Its `port` is chosen here, since its log may not be read."""
    with ExitStack() as stack:

        def start(config, redirect=""):
            port = free_port()
            path = tmp_path / "config.json"
            path.write_text(json.dumps({**config, "metrics": {"bindAddress": f"127.0.0.1:{port}"}}))
            local = ec2.environment() | {"KUBECONFIG": str(control_plane.daemon_kubeconfig)}
            command = [sys.executable, "-m", "cloudctl", "run", "--config", str(path)]
            process = subprocess.Popen(
                ["sh", "-c", f'exec "$@" {redirect}', "sh", *command],
                stderr=subprocess.PIPE,
                env=isolated_environment(local),
            )
            stack.enter_context(process)
            stack.callback(process.kill)
            process.port = port
            return process

        yield start


def dropped_lines(process):
    text = urllib3.request("GET", f"http://127.0.0.1:{process.port}/metrics", timeout=10).data.decode()
    return float(text.partition("\ncloudctl_log_lines_dropped_total ")[2].split()[0])


def test_work_goes_on_while_nobody_reads_stderr(piped, cluster, ec2):
    # Each resource's line is about 18 kB, so these overflow the pipe and the buffer.
    tags = {f"{number}-{'k' * 120}": "v" * 250 for number in range(48)}
    instances = join(cluster, ec2, 100)
    process = piped({"tagging": {"tags": tags, "resources": ["instance", "volume", "networkInterface"]}})
    wait_for(lambda: all(map(ec2.tags, instances)), "the first tags")
    for _ in range(3):  # more than there are workers
        (late,) = join(cluster, ec2)
        wait_for(lambda late=late: ec2.tags(late), "a later Node's tags")
    assert wait_for(lambda: dropped_lines(process), "lines to be dropped") < 300
    process.send_signal(signal.SIGTERM)
    assert (process.wait(), holder(cluster) or None) == (0, None)


@pytest.mark.parametrize("closed", ["by its reader", "from the start"])
def test_work_goes_on_when_stderr_is_closed(piped, cluster, ec2, closed):
    process = piped(CONFIG, "2>&-" if closed == "from the start" else "")
    for _ in range(4):
        (instance,) = join(cluster, ec2)
        wait_for(lambda instance=instance: ec2.tags(instance), "the tags")
        process.stderr.close()
    assert dropped_lines(process) > 0
    process.send_signal(signal.SIGTERM)
    assert process.wait() == 0


@pytest.mark.parametrize(
    ("thread", "module", "method"),
    [
        ("informer", "runtime.informer", "Informer._report"),
        ("election", "runtime.election", "Elector._renew"),
        ("status", "runtime.status_server", "StatusServer.service_actions"),
    ],
)
def test_a_dead_thread_releases_the_lease_and_exits_1(daemon, cluster, ec2, tmp_path, thread, module, method):
    bug = f"""
import os
import cloudctl.{module} as module
real = module.{method}
module.{method} = lambda *given: 1 / 0 if os.path.exists({str(tmp_path / "now")!r}) else real(*given)
"""
    process = daemon(CONFIG, prelude=bug)
    process.wait_for_log("synced")
    assert holder(cluster)
    (tmp_path / "now").touch()
    join(cluster, ec2)
    assert (process.wait(), holder(cluster) or None) == (1, None)
    assert f"error: thread {thread} died: ZeroDivisionError" in process.output()


def test_only_the_leader_that_is_cut_off_from_ec2_gives_way(daemon, cluster, ec2):
    """Beside it runs an installation whose every call fails too, but only because a zone is down."""
    election = {"leaseDuration": "10s", "renewDeadline": "8s", "retryPeriod": "500ms"}
    config = {**CONFIG, "leaderElection": election, "lifecycle": {"enabled": False}, "nodeSelector": "!sick"}
    (in_dead_zone,) = ec2.launch(zone="us-east-1c")
    cluster.add_node("sick", ec2.provider_id(in_dead_zone), ready="Unknown", labels={"sick": ""})
    ec2.faults.fail("*", "Unavailable", resources=in_dead_zone)
    bystander = daemon({"name": "other", "nodeSelector": "sick"}, prelude=HURRIED)
    bystander.wait_for_log("will try again")

    with TcpProxy(ec2.port) as proxy:
        through_proxy = {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{proxy.port}"}
        old = daemon(config, environment=through_proxy, prelude=HURRIED)
        old.wait_for_log("synced")
        new = daemon(config)
        new.wait_until_ready()
        proxy.go_silent()
        cut_off = time.monotonic()
        (instance,) = join(cluster, ec2)
        wait_for(lambda: ec2.tags(instance), "the successor's tags", timeout=110)
        assert (time.monotonic() - cut_off) * SPEED >= 60
        assert old.metric("leader_election_master_status") == 0

        proxy.resume()
        assert new.terminate() == 0
        wait_for(lambda: len(old.logs("synced")) == 2, "it to lead again, since nobody else does")
    assert bystander.logs("no longer the leader; standing by") == []


def test_idle_clients_neither_pile_up_threads_nor_block_the_probes(daemon):
    process = daemon()
    process.wait_until_ready()
    address = ("127.0.0.1", process.wait_for_log("starting")["port"])
    with ExitStack() as stack:
        for number in range(900):  # with the test's own files, just under the usual limit of 1,024
            client = stack.enter_context(socket.create_connection(address, timeout=10))
            if number % 2:
                with suppress(ConnectionError):
                    client.sendall(b"GET /hea")
            if number % 100 == 99:  # a probe behind all 900 would measure the machine's speed
                assert process.get("/healthz")[0] == 200
        assert process.get("/metrics")[0] == 200
        assert len(os.listdir(f"/proc/{process.pid}/task")) < 60


@pytest.mark.parametrize(
    ("skew", "grace", "is_deleted"),
    [
        pytest.param(360, "5m", False, id="the server is behind, and the Node is young"),
        pytest.param(-360, "1s", True, id="the server is ahead, and the Node is old"),
    ],
)
def test_ages_are_by_the_api_servers_clock(daemon, cluster, ec2, skew, grace, is_deleted):
    join(cluster, ec2)
    ghost = ec2.unknown_instance_id()
    cluster.add_node("ghost", ec2.provider_id(ghost), ready="Unknown")
    lifecycle = {"monitorPeriod": "100ms", "confirmPeriod": "0s"}
    process = daemon(
        {"nodeEventualConsistencyGracePeriod": grace, "lifecycle": lifecycle},
        prelude=f"import time\nreal = time.time\ntime.time = lambda: real() + {skew}",
    )

    def looks():
        return sum(ghost in call.resource_ids for call in ec2.calls)

    wait_for(lambda: cluster.node("ghost") is None or looks() > 80 * is_deleted + 10, "a decision")
    assert (cluster.node("ghost") is None) == is_deleted
    assert process.metric("cloudctl_clock_skew_seconds") == pytest.approx(skew, abs=1.5)
