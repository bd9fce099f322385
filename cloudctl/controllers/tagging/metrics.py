"""Tagging's metrics."""

from cloudctl.runtime.telemetry import LONG_SECONDS, Metrics
from cloudctl.tags.audit import AuditMetrics
from cloudctl.tags.engine import TaggerNames, repair_counter

TAGGER = TaggerNames(controller="tagging", section="tagging", owner="Node", resource="instance")


class TaggingMetrics:
    def __init__(self, metrics: Metrics) -> None:
        self.delay = metrics.histogram(
            "cloudctl_node_tagging_delay_seconds", "From Node creation to first tags.", LONG_SECONDS
        )
        self.audit = AuditMetrics.of(metrics, "cloudctl_audit")
        repair_counter(metrics)
        metrics.dropped.labels(TAGGER.controller, TAGGER.drop_reason)
