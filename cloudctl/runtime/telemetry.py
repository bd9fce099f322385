"""The registry, and the metrics that belong to no controller. Dashboards rely on their names."""

import threading
from collections.abc import Iterable, Mapping
from functools import cache
from typing import NamedTuple

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    Metric,
    ProcessCollector,
    disable_created_metrics,
)

from cloudctl import __version__

disable_created_metrics()  # type: ignore[no-untyped-call]

_CALL_SECONDS = (0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 600)
LONG_SECONDS = (0.5, 1, 2, 5, 10, 30, 60, 120, 300, 600, 1200, 1800, 3600)


class SummedGauge:
    """A gauge with one label, to which several controllers each add their part."""

    def __init__(self, gauge: Gauge) -> None:
        self._gauge = gauge
        self._lock = threading.Lock()
        self._parts: dict[tuple[str, str], float] = {}

    def set(self, controller: str, values: Mapping[str, float]) -> None:
        """Replaces all that this controller has set. `values` is by label value."""
        with self._lock:
            self._parts.update({part: 0 for part in self._parts if part[0] == controller})
            self._parts.update({(controller, label): value for label, value in values.items()})
            for label in {label for _, label in self._parts}:
                self._gauge.labels(label).set(sum(n for part, n in self._parts.items() if part[1] == label))


class _Unnamed(NamedTuple):
    """The registry would refuse a gauge `x` beside a counter `x_total`, which the text format allows."""

    gauge: Gauge

    def collect(self) -> Iterable[Metric]:
        return self.gauge.collect()


class Metrics:
    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        # Controllers are built anew for each spell of leadership, and must get the same metrics again.
        self.counter = counter = cache(self._counter)
        self.gauge = gauge = cache(self._gauge)
        self.histogram = histogram = cache(self._histogram)
        self.summed_gauge = cache(lambda name, meaning, label: SummedGauge(self._gauge(name, meaning, label)))

        self.queue_depth = gauge("workqueue_depth", "Keys that are ready and wait for a worker.", "name")
        self.queue_adds = counter("workqueue_adds_total", "Keys that became ready.", "name")
        self.queue_retries = counter("workqueue_retries_total", "Keys requeued with backoff.", "name")
        self.queue_latency = histogram(
            "workqueue_queue_duration_seconds",
            "Dequeue latency: from ready to taken. A deliberate delay is not counted.",
            _CALL_SECONDS,
            "name",
        )
        self.work_duration = histogram(
            "workqueue_work_duration_seconds", "How long a worker held a key.", _CALL_SECONDS, "name"
        )
        self.longest_running = gauge(
            "workqueue_longest_running_processor_seconds", "Age of the oldest batch in hand.", "name"
        )
        self.leader = gauge("leader_election_master_status", "1 on the leader, 0 on a standby.", "name")
        self.aws_duration = histogram(
            "cloudprovider_aws_api_request_duration_seconds",
            "Duration of AWS calls.",
            _CALL_SECONDS,
            "request",
        )
        self.aws_errors = counter(
            "cloudprovider_aws_api_request_errors_total", "Failed AWS calls, but for NotFound.", "request"
        )
        self.aws_throttles = counter(
            "cloudprovider_aws_api_throttled_requests_total", "Throttled AWS calls.", "operation_name"
        )
        self.dropped = counter(
            "cloudctl_work_items_dropped_total", "Work given up on purpose.", "controller", "reason"
        )
        self.reload_successful = gauge(
            "cloudctl_config_last_reload_successful", "0 while the config file is bad, empty or missing."
        )
        self.paused = gauge("cloudctl_paused", "1 on a leader that is paused.")
        self.problems = gauge("cloudctl_problems", "The problems in the leader's status.")
        self.notifications = counter(
            "cloudctl_notifications_total", "Messages sent, tries that failed, and news dropped.", "outcome"
        )
        for outcome in ("sent", "failed", "dropped"):
            self.notifications.labels(outcome)
        self.status_age = gauge("cloudctl_status_age_seconds", "Since the leader last published its status.")
        self.nodes = gauge("cloudctl_nodes", "Nodes that the leader looks after, or skips.", "state")
        gauge("cloudctl_build_info", "Always 1.", "version").labels(__version__).set(1)
        self.events_dropped = counter("cloudctl_events_dropped_total", "Events that could not be sent.")
        self.clock_skew = gauge("cloudctl_clock_skew_seconds", "This host's clock minus the API server's.")
        self.log_lines_dropped = counter(
            "cloudctl_log_lines_dropped_total", "Log lines lost because stderr was full or closed."
        )

    def _counter(self, name: str, meaning: str, *labels: str) -> Counter:
        return Counter(name, meaning, labels, registry=self.registry)

    def _gauge(self, name: str, meaning: str, *labels: str) -> Gauge:
        gauge = Gauge(name, meaning, labels, registry=None)
        self.registry.register(_Unnamed(gauge))
        return gauge

    def _histogram(self, name: str, meaning: str, buckets: tuple[float, ...], *labels: str) -> Histogram:
        return Histogram(name, meaning, labels, buckets=buckets, registry=self.registry)
