"""The metrics of interruptions."""

from cloudctl.runtime.telemetry import Metrics

_DELAY_SECONDS = (0.25, 0.5, 1, 2, 5, 10, 20, 30, 60, 90, 120, 300)


class InterruptionMetrics:
    def __init__(self, metrics: Metrics) -> None:
        self.notices = metrics.counter(
            "cloudctl_interruption_notices_total", "Messages taken from the queue.", "kind", "outcome"
        )
        self.cordon_delay = metrics.histogram(
            "cloudctl_interruption_cordon_delay_seconds",
            "From a notice's own time to the cordon.",
            _DELAY_SECONDS,
        )
        self.queue_failing = metrics.gauge(
            "cloudctl_interruption_queue_failing", "1 while the leader cannot receive or delete messages."
        )
