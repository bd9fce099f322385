"""The metrics of instances with no Node."""

from cloudctl.runtime.telemetry import Metrics


class UnregisteredMetrics:
    def __init__(self, metrics: Metrics) -> None:
        self.instances = metrics.gauge(
            "cloudctl_unregistered_instances", "Instances with the cluster's tag and no Node.", "group"
        )
