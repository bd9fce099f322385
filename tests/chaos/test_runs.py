import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.chaos.run import run_seed


@pytest.mark.timeout(900)  # room for a failure to reach its own report
def test_the_invariants_hold_for_one_seed():
    result = run_seed(1)
    assert not result.violations, str(result)
    for happened in ("leader changes", "Node deletions", "terminations", "tag writes"):
        assert result.counts[f"daemons: {happened}"] > 0, str(result)
    assert result.counts["daemons: tracebacks"] == 0, str(result)


@pytest.mark.timeout(900)
def test_the_command_runs_seeds_side_by_side_and_fails_those_that_exercise_too_little(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))  # a failed seed keeps its directory
    command = [sys.executable, "-m", "benchmarks.chaos", "--seeds", "1-2", "--jobs", "2", "--seconds", "1"]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.stdout.endswith("0 of 2 passed; failed: [1, 2]\n"), done.stdout + done.stderr
    assert done.returncode == 1
