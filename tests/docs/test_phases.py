import re
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_the_diagram_of_retirement_has_the_phases_that_the_code_has():
    page = (ROOT / "docs/controllers/retirement.md").read_text(encoding="utf-8")
    drawn = {name for edge in re.findall(r"(\w+) --> (\w+)", page) for name in edge}
    assert drawn == {path.stem for path in ROOT.glob("cloudctl/controllers/retirement/phases/[a-z]*.py")}
