"""The rights that docs/guides/on-call.md gives. Tests take them from that page, so that it cannot drift."""

from pathlib import Path
from typing import Any

import yaml

PAGE = Path(__file__).parents[2] / "docs/guides/on-call.md"


def documented(kind: str) -> dict[str, Any]:
    blocks = (block.split("```")[0] for block in PAGE.read_text().split("```yaml\n")[1:])
    (found,) = (each for block in blocks for each in yaml.safe_load_all(block) if each["kind"] == kind)
    return found
