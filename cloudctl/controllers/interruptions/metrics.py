"""The metrics of interruptions."""

from typing import get_args

from cloudctl.controllers.interruptions.notice import Fate, Kind
from cloudctl.controllers.interruptions.record import DrainOutcome
from cloudctl.runtime.telemetry import Metrics

_DELAY_SECONDS = (0.25, 0.5, 1, 2, 5, 10, 20, 30, 60, 90, 120, 300)
_OF_A_NOTICE: tuple[Fate, ...] = ("accepted", "duplicate", "not_ours", "expired", "invalid")
_FATES: dict[Kind, tuple[Fate, ...]] = {
    "scale_in": (*_OF_A_NOTICE, "completed", "left", "dropped"),
    "rebalance": (*_OF_A_NOTICE, "reported", "deferred"),
    "state_change": ("passed_on", "not_ours", "invalid"),
    "health": ("passed_on", "not_ours", "ignored", "invalid"),
    "other": ("ignored", "invalid"),
}


class InterruptionMetrics:
    def __init__(self, metrics: Metrics) -> None:
        self.notices = metrics.counter(
            "cloudctl_interruption_notices_total", "Messages taken from the queue.", "kind", "outcome"
        )
        # Prometheus sees no increase in a series' first sample, and notices are rare.
        for kind in get_args(Kind):
            for fate in _FATES.get(kind, _OF_A_NOTICE):
                self.notices.labels(kind, fate)
        self.drains = metrics.counter(
            "cloudctl_interruption_drains_total", "Interruptions, by how their drain ended.", "outcome"
        )
        for outcome in get_args(DrainOutcome):
            self.drains.labels(outcome)
        self.cordon_delay = metrics.histogram(
            "cloudctl_interruption_cordon_delay_seconds",
            "From a notice's own time to the cordon.",
            _DELAY_SECONDS,
        )
        self.queue_failing = metrics.gauge(
            "cloudctl_interruption_queue_failing", "1 while the leader cannot receive or delete messages."
        )
