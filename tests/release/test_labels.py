import re
import tomllib
from pathlib import Path

from cloudctl import __version__

ROOT = Path(__file__).parents[2]


def test_the_images_labels_agree_with_the_package():
    labels = dict(re.findall(r'org\.opencontainers\.image\.(\w+)="(.*)"', (ROOT / "Dockerfile").read_text()))
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert labels == {
        "title": project["name"],
        "description": project["description"],
        "version": __version__,
        "licenses": project["license"],
    }
