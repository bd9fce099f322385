"""`cloudctl sandbox launch` and its like."""

import json
import os
import re
import subprocess
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import boto3
import pytest
import urllib3

from cloudctl.sandbox.binaries import VERSION_VARIABLE, find_binaries
from cloudctl.sandbox.daemon_process import wait_for
from cloudctl.sandbox.ec2.naming import INSTANCE
from cloudctl.sandbox.interrupter import Interrupter
from cloudctl.sandbox.kubelets import IMAGE_LABEL, Kubelets
from cloudctl.sandbox.loopback import HttpResponse, serve_http
from cloudctl.sandbox.playground import LocalSource, _find_programs
from cloudctl.sandbox.reactor import Reactor
from cloudctl.sandbox.remote_server import RemoteServer
from tests.support import forked

TAGS = {"tagging": {"tags": {"team": "core"}}}


@pytest.fixture
def queue(ec2):
    return ec2.sqs.create_queue()


@pytest.fixture
def clock(ec2):
    clock = SimpleNamespace(now=0)
    ec2.autoscaling.clock = lambda: clock.now
    return clock


@pytest.fixture
def group(ec2, clock):
    tags = {"kubernetes.io/cluster/c": "owned"}
    return ec2.autoscaling.create_group("workers", 1, tags=tags, transition_time=0, health_check_delay=0)


@pytest.fixture
def reactor(cluster, ec2, queue, group, monkeypatch):
    """A sandbox with a group of one, which moves only when it is stepped."""
    kubelets = Kubelets(cluster, ec2, "c")
    reactor = Reactor(cluster, kubelets, on_error=lambda error: pytest.fail(str(error)))
    kubelets.follow_instances()
    interrupter = Interrupter(ec2, queue)
    interrupter.clock = ec2.autoscaling.clock
    reactor.timers.append(interrupter.step)
    monkeypatch.setattr(ec2, "side_door", RemoteServer(cluster, ec2, kubelets, group, interrupter).answer)
    return reactor


def readiness(cluster, reactor, name):
    reactor.step()
    return cluster.node(name)["status"]["conditions"][0]["status"]


@pytest.mark.parametrize("command", ["", "launch", "stop", "start", "terminate", "interrupt", "image"])
def test_help_has_examples_and_fits_80_columns(cloudctl, command):
    result = cloudctl("sandbox", *command.split(), "-h")
    assert re.search(rf"Examples:\n +cloudctl sandbox {command}", result.out)
    assert max(map(len, result.out.splitlines())) <= 80


@pytest.mark.ec2("moto")
def test_an_instances_life(cloudctl, cluster, ec2, reactor):
    instance, name, _ = cloudctl("sandbox", "launch", "--label", "team=a").out.split()
    assert readiness(cluster, reactor, name) == "True"
    assert cluster.node(name)["metadata"]["labels"]["team"] == "a"
    for command, target, state, ready in (
        ("stop", name, "stopped", "Unknown"),
        ("start", instance, "running", "True"),
        ("terminate", name, "terminated", "Unknown"),
    ):
        assert cloudctl("sandbox", command, target).out.split() == [instance, name, state]
        assert (ec2.state(instance), readiness(cluster, reactor, name)) == (state, ready)
    assert ec2.calls == []
    described = boto3.client("ec2", endpoint_url=ec2.url).describe_instances(InstanceIds=[instance])
    assert described["Reservations"][0]["Instances"][0]["StateReason"] == {
        "Code": "Client.UserInitiatedShutdown",
        "Message": "Client.UserInitiatedShutdown: User initiated shutdown",
    }


def test_never_ready_holds_for_that_launch_alone(cloudctl, cluster, reactor):
    lines = cloudctl("sandbox", "launch", "--count", "2", "--never-ready").out
    lines += cloudctl("sandbox", "launch").out
    found = [readiness(cluster, reactor, line.split()[1]) for line in lines.splitlines()]
    assert found == ["False", "False", "True"]


def test_the_group_launches_the_latest_image(cloudctl, cluster, reactor, group):
    for image, ready in ((["v2", "--never-ready"], "False"), (["v3"], "True")):
        cloudctl("sandbox", "image", *image)
        cloudctl("sandbox", "terminate", group.members[0].instance)
        reactor.step()
        name = group.members[0].name
        assert readiness(cluster, reactor, name) == ready
        assert cluster.node(name)["metadata"]["labels"][IMAGE_LABEL] == image[0]


@pytest.mark.parametrize("flaw", ["never-joins", "pods-never-start"])
def test_an_image_is_a_new_version_of_the_template(cloudctl, ec2, reactor, group, flaw):
    assert "Version 2 of the launch template workers" in cloudctl("sandbox", "image", "v2", f"--{flaw}").out
    assert ec2.images[group.template.versions[2].image] == ("v2", flaw)


@pytest.mark.parametrize(
    ("options", "detail_type", "lasts", "group_size"),
    [
        ([], "Spot Instance Interruption Warning", 120, 1),
        (["--kind", "capacity-reservation"], "Capacity Reservation Instance Interruption Warning", 120, 1),
        (["--kind", "scale-in"], "Instance-terminate Lifecycle Action", 300, 0),
    ],
    ids=["spot", "capacity-reservation", "scale-in"],
)
def test_an_interrupted_instance_ends_when_its_first_notice_said(
    cloudctl, ec2, queue, clock, reactor, group, options, detail_type, lasts, group_size
):
    ((name, instance),) = group.members
    for clock.now in (0, lasts - 1):
        assert cloudctl("sandbox", "interrupt", name, *options).out.split()[:2] == [instance, name]
        reactor.step()
    assert [json.loads(body)["detail-type"] for body in queue.bodies()] == [f"EC2 {detail_type}"] * 2
    assert ec2.state(instance) == "running"
    clock.now = lasts
    reactor.step()
    assert ec2.state(instance) == "terminated"
    assert [ec2.state(each.instance) for each in group.members] == ["running"] * group_size


@pytest.mark.parametrize("command", ["start", "stop"])
def test_a_scale_in_of_any_node_waits_on_the_hooks_that_it_names(
    cloudctl, ec2, queue, reactor, group, command
):
    instance, name, _ = cloudctl("sandbox", "launch", "--label", "karpenter.sh/nodepool=a").out.split()
    cloudctl("sandbox", command, name)
    cloudctl("sandbox", "interrupt", name, "--kind=scale-in", "--hook=ship-logs", "--hook=drain")
    sent = [json.loads(body)["detail"]["LifecycleHookName"] for body in queue.bodies()]
    assert sent == ["ship-logs", "drain"]
    assert [hook.instance_id for hook in ec2.autoscaling.hooks] == [instance] * 2
    assert group.desired == 1


def test_an_instance_outlives_a_recommendation_and_a_health_event(
    cloudctl, ec2, queue, clock, reactor, group
):
    ((_, instance),) = group.members
    for kind in ("rebalance", "health"):
        cloudctl("sandbox", "interrupt", instance, "--kind", kind)
    clock.now = 3600
    reactor.step()
    assert [json.loads(body)["source"] for body in queue.bodies()] == ["aws.ec2", "aws.health"]
    assert [event.code for event in ec2.scheduled_events[instance]] == ["instance-retirement"]
    assert ec2.state(instance) == "running"


def test_the_sandbox_reads_its_own_queue_whatever_the_config_names(config_file, queue):
    theirs = {"enabled": True, "queueUrl": "http://127.0.0.1:1/999999999999/theirs", "rebalance": "drain"}
    users, starter = (
        LocalSource(Path(config_file({"clusterName": "c", "interruptions": theirs}))),
        LocalSource(None),
    )
    users.queue_url = starter.queue_url = queue.url
    found = [each.load().interruptions for each in (users, starter)]
    assert [(each.enabled, each.queue_url, each.rebalance) for each in found] == [
        (True, queue.url, "drain"),
        (True, queue.url, "report"),
    ]


def test_bad_input_changes_nothing(cloudctl, ec2, queue, reactor, group):
    (member,) = group.members
    (ended,) = ec2.launch()
    ec2.set_state(ended, "terminated")
    for arguments, status, cause in (
        (["terminate", member.name, "nobody"], 1, "no instance with the ID or the Node name 'nobody'"),
        (["stop", member.name, ended], 1, "terminated, which is final"),
        (["interrupt", member.name, ended], 1, "is terminated, and only a running instance"),
        (["interrupt", member.name, "--kind", "meteor"], 2, "'meteor' is not one of 'spot'"),
        (["interrupt", member.name, "--hook", "drain"], 2, "needs --kind scale-in"),
        (["launch", "--label", "team"], 2, "not KEY=VALUE"),
        (["launch", "--label", "team=a b"], 1, 'that label: metadata.labels: Invalid value: "a b"'),
        (["launch", "--count", "0"], 2, "--count"),
        (["image", "a b"], 1, "no Node can have that label"),
        (["image", "v2", "--never-joins", "--never-ready"], 2, "an image has one flaw"),
        (["--lag", "1s", "launch"], 2, "those options start a sandbox"),
        (["--launch-delay", "1s"], 2, "needs --group-size"),
        (["--demo", "--group-size", "1"], 2, "takes no other option"),
    ):
        result = cloudctl("sandbox", *arguments)
        assert (result.status, cause in result.err) == (status, True), result.err
    assert (ec2.state(member.instance), len(ec2.backend.ids(INSTANCE))) == ("running", 2)
    assert queue.bodies() == []


@pytest.mark.parametrize(
    "url",
    ["", "http://192.0.2.1", "https://ec2.invalid", "http://127.0.0.1@ec2.invalid", "http://[", "127.0.0.1"],
)
def test_an_endpoint_off_loopback_is_never_called(cloudctl, monkeypatch, url):
    monkeypatch.setattr("urllib3.request", lambda *_, **__: pytest.fail("a request was sent"))
    monkeypatch.setenv("AWS_ENDPOINT_URL", url)
    result = cloudctl("sandbox", "launch")
    assert (result.status, "AWS_ENDPOINT_URL is not" in result.err) == (2, True)


@pytest.mark.parametrize("body", [b"<Response/>", b"[]", b'{"lines": []}'])
def test_another_server_is_asked_to_do_nothing(cloudctl, monkeypatch, body):
    methods = []
    server = serve_http(lambda request: methods.append(request.method) or HttpResponse(200, body, {}))
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.port}")
    with ExitStack() as stack:
        stack.callback(server.stop)
        result = cloudctl("sandbox", "terminate", "i-0123456789abcdef0")
    assert (result.status, "not a sandbox" in result.err, methods) == (1, True, ["GET"])


def test_the_sandbox_does_without_a_scheduler_that_it_cannot_fetch(monkeypatch, tmp_path, capsys):
    for name, path in find_binaries("etcd", "kube-apiserver").items():
        (tmp_path / name).symlink_to(path)
    monkeypatch.setenv("KUBEBUILDER_ASSETS", str(tmp_path))
    monkeypatch.delenv(VERSION_VARIABLE, raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr("platform.system", lambda: "Darwin")
    assert not _find_programs()
    assert "no pod will be created or scheduled" in capsys.readouterr().err


def test_a_newcomer_sees_a_terminated_node_replaced_and_a_scale_in_drained(spawn, config_file, tmp_path):
    """Their config names another account and other endpoints, and all stays on loopback."""
    config = config_file(
        {
            **TAGS,
            "aws": {"region": "eu-west-1", "endpointUrl": "http://127.0.0.1:1", "accountId": "999999999999"},
            "clusterName": "c",
            "lifecycle": {"monitorPeriod": "500ms", "confirmPeriod": "1s"},
            "interruptions": {"enabled": True, "queueUrl": "http://127.0.0.1:1/999999999999/theirs"},
        }
    )
    sandbox = spawn("sandbox", "--config", config, "--group-size=1", "--launch-delay=500ms", "--lag=500ms")
    printed = ""
    while "# Metrics" not in printed:
        printed += (line := sandbox.stdout.readline())
        assert line, sandbox.stderr.read()
    environment = os.environ | dict(re.findall(r"(?m)^export (KUBECONFIG|AWS_\w+)=(.*)", printed))

    def kubectl(*arguments):
        command = [find_binaries("kubectl")["kubectl"], f"--cache-dir={tmp_path}", *arguments]
        return subprocess.check_output(command, env=environment, text=True, timeout=60).split()

    def hosts():
        return kubectl("get", "pods", "-o", "jsonpath={.items[?(@.status.phase=='Running')].spec.nodeName}")

    def nothing_to_do():
        result = forked.run(["plan", "--exit-code", "--config", config_file(TAGS, "plain.yaml")], environment)
        return "Plan: no changes; 0 skipped.\n1 Node read" in result.stdout

    kubectl("create", "deployment", "web", "--image=none")
    (old,) = wait_for(hosts, "the pod to run", interval=1)
    wait_for(nothing_to_do, "the sandbox's Node to be tagged", timeout=120, interval=1)
    reading = {"enabled": True, "queueUrl": re.search(r"http\S+/\d{12}/\w+", printed)[0]}
    local = config_file({**TAGS, "clusterName": "c", "interruptions": reading}, "local.yaml")
    checked = forked.run(["check", "--config", local], environment)
    assert "0 failed, 0 warnings" in checked.stdout, checked.stdout + checked.stderr
    assert forked.run(["sandbox", "terminate", old], environment).returncode == 0
    (new,) = wait_for(lambda: set(hosts()) - {old}, "the pod to move", interval=1)
    assert kubectl("get", "nodes", "-o", "name") == [f"node/{new}"]
    assert forked.run(["sandbox", "interrupt", new, "--kind", "scale-in"], environment).returncode == 0
    wait_for(lambda: not kubectl("get", "nodes", "-o", "name"), "the hook's end to take the Node", interval=1)
    sandbox.terminate()
    assert sandbox.wait(60) == 0
    assert "warning: " not in sandbox.stderr.read()
    assert not os.path.exists(environment["KUBECONFIG"])
    with pytest.raises(urllib3.exceptions.NewConnectionError):
        urllib3.request("GET", environment["AWS_ENDPOINT_URL"], retries=False)
