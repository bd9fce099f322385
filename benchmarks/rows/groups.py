"""A roll that launches first, and what it costs to read many Auto Scaling groups."""

import json
import math
import time

from benchmarks import pods
from benchmarks.bench import FLEET, Bench
from benchmarks.cloud import CLUSTER
from benchmarks.contender import OLD, TAGGING, require, wait_on
from benchmarks.figures import Figure, Target
from benchmarks.nodes import Machine
from benchmarks.procfs import cpu_seconds, peak_mib
from benchmarks.rows.start import timed_command
from benchmarks.stage import Stage
from benchmarks.support.workloads import Workloads
from cloudctl.sandbox.autoscaling import StoredGroup
from cloudctl.sandbox.daemon_process import wait_for
from cloudctl.sandbox.kubelets import Kubelets
from cloudctl.sandbox.objects import ready_status
from cloudctl.sandbox.reactor import Reactor

POOL = 41
MAX_CONCURRENT = 10
BOOT = 15.0
PODS_EACH = 2
GROUPS = 200
SCAN_PERIOD = 10

_TAGS = {f"kubernetes.io/cluster/{CLUSTER}": "owned"}
_SCAN_ENDS = "DescribeLaunchTemplates"


def roll(bench: Bench) -> list[Figure]:
    bench.close()  # the last run's pool is rolled already
    stage, size, at_once = bench.stage("roll", 0), bench.scaled(POOL, 3), bench.scaled(MAX_CONCURRENT, 2)
    boots = 1 + math.ceil((size - 1) / at_once)  # the first Node goes alone
    kubelets, errors = Kubelets(stage.cluster, stage.cloud, CLUSTER), list[Exception]()
    group = stage.cloud.autoscaling.create_group("workers", size, tags=_TAGS)
    old = _machines(stage, group)

    def ready() -> set[str]:
        return {each["metadata"]["name"] for each in stage.cluster.nodes() if ready_status(each) == "True"}

    def is_rolled() -> bool:
        has_ended = all(stage.cloud.state(each.instance_id) == "terminated" for each in old)
        return has_ended and len(ready() & {each.name for each in group.members}) == size

    settings = {
        "enabled": True,
        "outdatedAfter": "0s",
        "maxConcurrent": at_once,
        "replacementReadyFor": "0s",
    }
    with Reactor(stage.cluster, kubelets, errors.append):
        wait_for(lambda: len(ready()) == size, "the pool's Nodes")
        Workloads(stage.cluster).add_service_account()
        for pod in pods.on(old, PODS_EACH):
            pods.start(stage.cluster, pod)
        kubelets.boot_time = BOOT
        group.publish_image("v2")
        with stage.daemon({"clusterName": CLUSTER, "retirement": settings, **OLD}) as daemon:
            began = daemon.wait_until_synced()
            seconds = wait_on(daemon.process, is_rolled, "the end of the roll", 0.2) - began
            calls, cpu = _aws_calls(stage), cpu_seconds(daemon.pid)
    require(not errors, f"a stand-in failed: {errors[:1]}")
    require(len(kubelets.members()) == 2 * size, "a Node was not replaced exactly once")
    require(group.desired == size, "the group's desired size has changed")
    return [
        Figure(
            "time, as a multiple of the boots that it needs", seconds / (boots * BOOT), Target("<=", 1.35)
        ),
        Figure("AWS calls for each Node", calls / size, Target("<=", 20)),
        Figure("until the last is replaced, s", seconds),
        Figure("CPU, s", cpu),
    ]


def scan(bench: Bench) -> list[Figure]:
    stage = grouped_stage(bench)
    settings = {"enabled": True, "outdatedAfter": "1h", "scanPeriod": f"{SCAN_PERIOD}s"}
    with stage.daemon({"clusterName": CLUSTER, "retirement": settings, **OLD}) as daemon:

        def after_scan(number: int) -> tuple[int, float]:
            wait_on(daemon.process, lambda: stage.cloud.count(_SCAN_ENDS) >= number, "a scan")
            time.sleep(SCAN_PERIOD / 4)
            return _aws_calls(stage), cpu_seconds(daemon.pid)

        # The second can follow the first at once, and a whole period passes only after that.
        (calls_before, cpu_before), (calls, cpu) = after_scan(3), after_scan(4)
        require(daemon.metric("cloudctl_oldest_node_age_seconds", group="pool-0") > 0, "no group was seen")
        return [
            Figure("AWS calls", calls - calls_before, Target("<=", 15)),
            Figure("CPU, s", cpu - cpu_before),
            Figure("peak RSS, MiB", peak_mib(daemon.pid)),
        ]


def fleet(bench: Bench) -> list[Figure]:
    stage, settings = grouped_stage(bench), {"clusterName": CLUSTER, **TAGGING, **OLD}
    plan_seconds, _ = timed_command(stage, "plan", settings)
    seconds, output = timed_command(stage, "fleet", settings)
    listed = {node["node"] for group in json.loads(output)["groups"] for node in group["nodes"]}
    require(listed == {machine.name for machine in stage.fleet}, "fleet does not list every Node")
    return [
        Figure("time, as a multiple of plan's", seconds / plan_seconds, Target("<=", 1.5)),
        Figure("until it exits, s", seconds),
        Figure("plan, s", plan_seconds),
        Figure("AWS calls", _aws_calls(stage)),
    ]


def _aws_calls(stage: Stage) -> int:
    return sum(not call.is_sts for call in stage.cloud.calls)


def grouped_stage(bench: Bench) -> Stage:
    """Each group has a template of its own."""
    stage = bench.stage("groups", 0)
    if not stage.fleet:
        for number in range(bench.scaled(GROUPS)):
            group = stage.cloud.autoscaling.create_group(f"pool-{number}", FLEET // GROUPS, tags=_TAGS)
            stage.fleet += _machines(stage, group)
        stage.register(stage.fleet)
    return stage


def _machines(stage: Stage, group: StoredGroup) -> list[Machine]:
    return [
        Machine(instance, name, stage.cloud.describe(instance)["private_ip"])
        for name, instance in group.members
    ]
