import pytest

from benchmarks.chaos.run import run_seed
from benchmarks.chaos.schedule import ROUND


@pytest.mark.timeout(900)  # room for a failure to reach its own report
def test_the_invariants_hold_for_one_seed():
    result = run_seed(1, ROUND)
    assert not result.violations, str(result)
    for happened in ("leader changes", "Node deletions", "terminations", "tag writes"):
        assert result.counts[f"daemons: {happened}"] > 0, str(result)
    assert result.counts["daemons: tracebacks"] == 0, str(result)
