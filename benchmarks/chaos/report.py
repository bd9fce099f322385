"""What a seed did and found, as text."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from benchmarks.chaos.checker import CHANCES, Violation

_GROUPS = ("churn", "faults", "seconds of faults", "EC2 answers", "daemons")
_TIMELINE_LINES = 300


@dataclass(frozen=True)
class Result:
    seed: int
    config: str
    violations: list[Violation]
    counts: Counter[str]  # by "group: what"
    timeline: list[str]
    directory: Path  # kept only after a failure
    elapsed: float
    settled_in: float

    def __str__(self) -> str:
        verdict = "FAILED" if self.violations else f"passed, settled {self.settled_in:.0f} s after the faults"
        lines = [f"seed {self.seed} ({self.config}): {verdict} ({self.elapsed:.0f} s in all)"]
        for group in _GROUPS:
            counted = [
                f"{what.removeprefix(group + ': ')} {count}"
                for what, count in sorted(self.counts.items())
                if what.startswith(f"{group}: ")
            ]
            lines.append(f"  {group}: {', '.join(counted) or 'none'}")
        lines.append("  how often each invariant was put to the test:")
        for invariant, chances in CHANCES.items():
            counted = [f"{each.what} {self.counts[f'exercised: {each.what}']}" for each in chances]
            lines.append(f"    {invariant}: {', '.join(counted)}")
        if self.violations:
            lines += ["  timeline (UTC, and seconds from the start of the schedule):"]
            lines += [f"    {line}" for line in self.timeline[-_TIMELINE_LINES:]]
            lines += [
                f"  seed {self.seed} broke: {each.invariant}: {each.detail}" for each in self.violations
            ]
            lines += [f"  The daemons' logs and the whole timeline are in {self.directory}"]
        return "\n".join(lines)
