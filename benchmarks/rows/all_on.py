"""The leader at rest with every controller and trigger on, for a whole period of the audits."""

import itertools
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.bench import Bench
from benchmarks.cloud import CLUSTER, WANTED_TAGS
from benchmarks.contender import OLD, Daemon, Settings, require, wait_on
from benchmarks.figures import Figure, Target
from benchmarks.pacing import paced
from benchmarks.procfs import cpu_seconds, peak_mib
from benchmarks.rows import volumes
from benchmarks.rows.groups import grouped_stage
from benchmarks.rows.notices import new_queue
from benchmarks.rows.rest import STATUS_PERIOD, update_status
from cloudctl.controllers.tagging.settings import TaggingConfig
from cloudctl.model.instance import KINDS
from cloudctl.sandbox.loopback import HttpResponse, serve_http

VOLUMES = 1000
SCRAPE_PERIOD = 30.0

_AUDITS = ("cloudctl_audit", "cloudctl_volume_audit")
_TRIGGERS = {
    "scheduledEvents": True,
    "notReadyAfter": "20m",
    "outdatedAfter": "1h",
    "maxAge": "30d",
    "statusChecksAfter": "10m",
    "unhealthyConditions": [{"type": "KernelDeadlock"}],
    "rebootFirst": True,
}


def at_rest(bench: Bench) -> list[Figure]:
    stage = volumes.add_disks(bench, grouped_stage(bench), VOLUMES)
    period = bench.scaled(round(TaggingConfig().audit_period), at_least=10)
    with ExitStack() as stack:
        webhook = serve_http(lambda _: HttpResponse(200, b"ok", {}))
        stack.callback(webhook.stop)
        url_file = Path(stack.enter_context(TemporaryDirectory(prefix="cloudctl-bench-")), "url")
        url_file.write_text(f"http://127.0.0.1:{webhook.port}/")
        queue = stack.enter_context(new_queue(stage))
        daemon = stack.enter_context(stage.daemon(_settings(period, queue.url, url_file)))
        wait_on(daemon.process, lambda: _audited_at(daemon), "the first audits", 1.0)
        daemon.wait_until_idle()
        require(stage.cloud.all_tagged(stage.fleet), "an instance lacks a wanted tag")

        start, before = time.time(), cpu_seconds(daemon.pid)
        nodes, pace = itertools.cycle(stage.fleet), len(stage.fleet) / STATUS_PERIOD
        with paced(lambda machine: update_status(stage, machine), nodes, pace):
            while (left := start + period - time.time()) > 0:
                time.sleep(min(left, SCRAPE_PERIOD))
                require(
                    not daemon.metric("cloudctl_problems"), f"it has a problem:\n{daemon.process.log_tail()}"
                )
            wait_on(daemon.process, lambda: _audited_at(daemon) > start, "the next audits", 1.0)
        end, cpu, mib = time.time(), cpu_seconds(daemon.pid) - before, peak_mib(daemon.pid)
    calls = Counter(call.action for call in stage.cloud.calls_between(start, end))
    writes = sum(each.received >= start for each in stage.api_writes())
    writes += sum(call.at >= start for call in stage.cloud.writes())
    return [
        Figure("CPU, % of a core", 100 * cpu / (end - start), Target("<=", 5)),
        Figure("peak RSS, MiB", mib, Target("<=", 150)),
        Figure("writes to either API, Lease and state apart", writes, Target("<=", 0)),
        Figure("AWS calls a minute", 60 * calls.total() / (end - start)),
        *(Figure(f"calls in all: {action}", count) for action, count in sorted(calls.items())),
    ]


def _audited_at(daemon: Daemon) -> float:
    """The end of the last audit of the tagger that is further behind, or zero before its first."""
    return min(daemon.metric(f"{each}_last_success_timestamp_seconds") for each in _AUDITS)


def _settings(audit_period: int, queue_url: str, url_file: Path) -> Settings:
    audits = {"auditPeriod": f"{audit_period}s"}
    reach = {"resources": KINDS, "fillOrphans": True}
    return {
        "clusterName": CLUSTER,
        **OLD,
        "tagging": {"tags": WANTED_TAGS, **reach, **audits},
        "volumeTagging": {**volumes.SETTINGS["volumeTagging"], **audits},
        "lifecycle": {"outOfServiceTaint": True},
        "initialization": {"enabled": True},
        "retirement": {"enabled": True, **_TRIGGERS},
        "interruptions": {"enabled": True, "queueUrl": queue_url, "rebalance": "drain"},
        "unregistered": {"enabled": True, "terminateIn": ["*"]},
        "notifications": {"webhooks": [{"urlFile": str(url_file)}]},
    }
