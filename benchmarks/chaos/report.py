"""What a seed did and found, as text."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from benchmarks.chaos.checker import Violation

_GROUPS = ("churn", "faults", "EC2 answers", "tempted", "exercised", "daemons")
_TIMELINE_LINES = 300


@dataclass(frozen=True)
class Result:
    seed: int
    violations: list[Violation]
    counts: Counter[str]  # by "group: what"
    timeline: list[str]
    directory: Path  # kept only after a failure
    elapsed: float
    settled_in: float

    def __str__(self) -> str:
        verdict = "FAILED" if self.violations else f"passed, settled {self.settled_in:.0f} s after the faults"
        lines = [f"seed {self.seed}: {verdict} ({self.elapsed:.0f} s in all)"]
        for group in _GROUPS:
            counted = [
                f"{what.removeprefix(group + ': ')} {count}"
                for what, count in sorted(self.counts.items())
                if what.startswith(group)
            ]
            lines.append(f"  {group}: {', '.join(counted) or 'none'}")
        if self.violations:
            lines += ["  timeline (UTC, and seconds from the start of the schedule):"]
            lines += [f"    {line}" for line in self.timeline[-_TIMELINE_LINES:]]
            lines += [
                f"  seed {self.seed} broke: {each.invariant}: {each.detail}" for each in self.violations
            ]
            lines += [f"  The daemons' logs and the whole timeline are in {self.directory}"]
        return "\n".join(lines)
