"""Retirement's metrics."""

from cloudctl.runtime.telemetry import LONG_SECONDS, Metrics

PHASES = (
    "queued",
    "rebooting",
    "replacing",
    "draining",
    "terminating",
    "awaiting_replacement",
    "failed",
    "stopped",
)


class RetirementMetrics:
    def __init__(self, metrics: Metrics) -> None:
        self.ended = metrics.counter("cloudctl_retirements_total", "Retirement operations ended.", "outcome")
        self.phases = metrics.gauge("cloudctl_retirements", "Retirements in each phase.", "phase")
        self.stalled = metrics.gauge(
            "cloudctl_retirements_stalled", "Waits that have timed out, and rolls that have stopped."
        )
        self.breakers = metrics.gauge("cloudctl_breakers_tripped", "Retirement's breakers that are tripped.")
        self.outdated = metrics.gauge(
            "cloudctl_nodes_outdated", "Nodes that differ from what their group would launch.", "group"
        )
        self.oldest = metrics.gauge(
            "cloudctl_oldest_node_age_seconds", "The age of a group's oldest Node.", "group"
        )
        self.max_age = metrics.gauge("cloudctl_max_node_age_seconds", "retirement.maxAge, or 0 without one.")
        self.overdue = metrics.gauge(
            "cloudctl_max_age_overdue_seconds", "For how long maxAge could have retired the oldest Node."
        )
        self.duration = metrics.histogram(
            "cloudctl_retirement_duration_seconds",
            "Duration of retirement operations.",
            LONG_SECONDS,
            "outcome",
        )
