"""Drains under a slow webhook, behind other drains, and among many pods."""

import math
import time
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import pods
from benchmarks.bench import Bench
from benchmarks.contender import PATIENCE, require, wait_on
from benchmarks.figures import Figure, Target
from benchmarks.nodes import Machine
from benchmarks.procfs import peak_mib
from benchmarks.rows.notices import cloudctl_reading, cordon_times, eviction_times
from benchmarks.stage import Stage, in_parallel
from benchmarks.support.webhook import Webhook
from benchmarks.support.workloads import Workloads
from cloudctl.sandbox import notices
from cloudctl.sandbox.binaries import find_binaries
from cloudctl.sandbox.daemon_process import isolated_environment, wait_for
from cloudctl.sandbox.process import Child

HANG = 5.0
SPOT_DEADLINE = 120.0
MINUTE = 60.0
# No kubelet ends these pods, so each is still stopping when the minute is over.
GRACE_PERIOD = 90
POD_READS = "reads of pods"


def slow_webhook(bench: Bench) -> list[Figure]:
    stage = bench.stage("slow-webhook", bench.scaled(8, at_least=2))
    web = pods.on(stage.fleet, bench.scaled(30))
    with Webhook(stage.cluster) as webhook:
        webhook.hang_evictions(seconds=HANG)
        _restore(stage, stage.fleet, web)
        with cloudctl_reading(stage) as (process, queue):
            sent = time.time()
            queue.send_many([notices.spot(machine.instance_id) for machine in stage.fleet])
            wait_on(
                process,
                lambda: len(eviction_times(stage)) == len(web) or time.time() > sent + SPOT_DEADLINE,
                "the last eviction",
                0.5,
            )
            evicted, at_once = eviction_times(stage), webhook.most_in_flight
        ours = max(evicted.values()) - sent if len(evicted) == len(web) else math.inf
        wait_for(lambda: not webhook.in_flight, "the last evictions to end")
        _restore(stage, stage.fleet, web)
        theirs = _kubectl_drains(stage, web)
    return [
        Figure("until the last eviction, s", ours, Target("<=", 30)),
        Figure("as a multiple of kubectl drain's", ours / theirs),
        Figure("kubectl drain, s", theirs),
        Figure("most evictions in flight", at_once),
    ]


def spot_behind_scale_ins(bench: Bench) -> list[Figure]:
    stage = bench.stage("spot-behind", bench.scaled(40) + 1)
    # The last run's hooks may have ended their instances, so the Nodes get new ones.
    stage.cloud.autoscaling.reset()
    launched = stage.cloud.machines(len(stage.fleet))
    spot, *leaving = (
        old._replace(instance_id=new.instance_id) for old, new in zip(stage.fleet, launched, strict=True)
    )
    (urgent,), others = pods.on([spot], 1), pods.on(leaving, 100)
    _restore(stage, [spot, *leaving], [urgent, *others])
    with cloudctl_reading(stage) as (process, queue):
        hooks = [stage.cloud.autoscaling.begin_termination(machine.instance_id) for machine in leaving]
        queue.send_many([notices.scale_in(hook) for hook in hooks])
        wait_on(
            process,
            lambda: len(cordon_times(stage)) == len(leaving) and eviction_times(stage),
            "the scale-ins' first eviction",
        )
        sent = time.time()
        queue.send(notices.spot(spot.instance_id))
        wait_on(process, lambda: urgent.name in eviction_times(stage), "the Spot Node's eviction", 0.5)
    evicted = eviction_times(stage)
    waiting = len(others) - sum(at < sent for at in evicted.values())
    require(waiting > len(others) / 2, "most of the scale-ins' pods had gone before the warning")
    return [
        Figure("until its first eviction, s", evicted[urgent.name] - sent, Target("<=", 2)),
        Figure("the scale-ins' pods left at the warning", waiting),
    ]


def long_drains(bench: Bench) -> list[Figure]:
    stage = bench.stage("long-drains", bench.scaled(1000, at_least=2))
    draining = stage.fleet[: bench.scaled(50)]
    stopping = pods.on(draining, 20, GRACE_PERIOD)
    _restore(stage, draining, stopping, bystanders=pods.on(stage.fleet[len(draining) :], 20))
    with cloudctl_reading(stage) as (process, queue):
        end = time.time() + MINUTE * min(1.0, max(bench.scale, 0.2))
        queue.send_many([notices.spot(machine.instance_id) for machine in draining])
        wait_on(process, lambda: time.time() > end, "the end of the minute", 0.5)
        mib = peak_mib(process.pid)
    require(eviction_times(stage).keys() == {pod.name for pod in stopping}, "the wrong pods were evicted")
    # Those from before the warnings count too, or a cache of all pods would seem free.
    asked = [each for each in stage.api_requests() if each.resource == "pods" and each.received < end]
    evictions = sum(each.subresource == "eviction" for each in asked)
    return [
        Figure(POD_READS, sum(each.verb in ("get", "list", "watch") for each in asked)),
        Figure("evictions", evictions),
        Figure("all requests for pods", len(asked)),
        Figure("peak RSS, MiB", mib, Target("<=", 130)),
    ]


def _restore(
    stage: Stage,
    machines: Sequence[Machine],
    running: Iterable[pods.Pod],
    bystanders: Iterable[pods.Pod] = (),
) -> None:
    """Registers the Nodes afresh. Pods are slow to make, so only those that were evicted are made again."""
    cluster = stage.cluster
    stage.unregister(machines)
    stage.register(machines)
    Workloads(cluster).add_service_account()
    is_stopping = pods.being_deleted(cluster)
    in_parallel(partial(pods.remove, cluster), [name for name, stops in is_stopping.items() if stops])
    intact = {name for name, stops in is_stopping.items() if not stops}
    in_parallel(partial(pods.start, cluster), [pod for pod in running if pod.name not in intact])
    in_parallel(partial(pods.create, cluster), [pod for pod in bystanders if pod.name not in intact])


def _kubectl_drains(stage: Stage, web: Sequence[pods.Pod]) -> float:
    """One for each Node, all at once. Returns the seconds until the last eviction."""
    command = [
        str(find_binaries("kubectl")["kubectl"]),
        f"--kubeconfig={stage.plane.daemon_kubeconfig}",
        "drain",
    ]
    with TemporaryDirectory(prefix="cloudctl-bench-") as home, ExitStack() as stack:
        stage.begin_run()
        started, drains = time.time(), []
        for machine in stage.fleet:
            environment = isolated_environment({"HOME": home})
            drains.append(Child([*command, machine.name], Path(home, machine.name), environment))
            stack.callback(drains[-1].kill)
        for drain in drains:
            require(drain.wait(PATIENCE) == 0, f"kubectl drain failed:\n{drain.log_tail()}")
    wait_for(lambda: len(eviction_times(stage)) == len(web), "kubectl's evictions in the audit log")
    return max(eviction_times(stage).values()) - started
