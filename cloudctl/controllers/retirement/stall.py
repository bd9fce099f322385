"""How long a drain has stood still, and why. Its timeout must then not be blamed on a pod. Pure."""

from dataclasses import dataclass

from cloudctl.drain.progress import DrainProgress
from cloudctl.drain.steps import DrainStep
from cloudctl.model.durations import format_duration

# A stall that took less than this share of the drain's time does not explain its timeout.
NOTABLE_SHARE = 0.1


@dataclass(frozen=True)
class Stall:
    why: str = ""  # of the latest
    seconds: float = 0.0  # of those that are over
    since: float | None = None  # while one lasts

    def after(self, why: str, now: float) -> "Stall":
        """`why` is empty if the drain can go on."""
        if why:
            return Stall(why, self.seconds, now if self.since is None else self.since)
        return Stall(self.why, self.total(now))

    def total(self, now: float) -> float:
        return self.seconds + (0.0 if self.since is None else now - self.since)


def why_timed_out(step: DrainStep, drain: DrainProgress, stall: Stall, timeout: float, now: float) -> str:
    if (lost := stall.total(now)) >= NOTABLE_SHARE * timeout:
        # While the stall lasted nothing was asked of the pods, so they may well have been free to go.
        pods = f" on {step.waits_for}" if stall.since is None and drain.originals else ""
        return (
            f"the drain timed out{pods} after standing still for {format_duration(round(lost))} ({stall.why})"
        )
    if step.pods and not (drain.originals or step.protected or any(pod.gone_by for pod in step.pods)):
        return "the drain timed out before this leader could try an eviction"
    return f"the drain timed out on {step.waits_for}"
