"""Every link between the Markdown files, and every page that the code or the chart names, leads somewhere."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
PAGES = [*ROOT.glob("*.md"), *DOCS.rglob("*.md")]
SOURCES = [
    *(ROOT / name for name in ("Makefile", "Dockerfile", "pyproject.toml")),
    *(
        path
        for folder in ("benchmarks", "charts", "cloudctl", "release", "tests")
        for path in (ROOT / folder).rglob("*")
        if path.suffix in {".py", ".sh", ".yaml", ".json", ".txt", ".tpl"}
    ),
]


def prose(page):
    return re.sub(r"(?ms)^ *```.*?^ *```", "", page.read_text(encoding="utf-8"))


def anchors(page):
    """As GitHub makes them: lower case, without punctuation, and with a hyphen for each space."""
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    return re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page))


def resolves(target, start):
    path, _, anchor = target.partition("#")
    found = start.parent / path if path else start
    return found.exists() and (not anchor or anchor in anchors(found))


def test_every_relative_link_resolves():
    found = [(page, link) for page in PAGES for link in links(page)]
    assert len(found) > 100
    assert [f"{page.relative_to(ROOT)}: {link}" for page, link in found if not resolves(link, page)] == []


def test_every_page_that_a_file_names_exists():
    found = [
        (source, name)
        for source in [*SOURCES, *PAGES]
        for name in re.findall(r"(?<![\w/])docs/[\w/-]+\.md(?:#[\w-]+)?", source.read_text(encoding="utf-8"))
    ]
    assert len(found) > 10
    assert [f"{source.relative_to(ROOT)}: {name}" for source, name in found if not resolves(name, DOCS)] == []


def test_the_index_lists_every_page():
    index = DOCS / "README.md"
    listed = {(DOCS / link.partition("#")[0]).resolve() for link in links(index)}
    assert {page.resolve() for page in DOCS.rglob("*.md") if page != index} - listed == set()
