"""The manual's links lead somewhere, and no page or public name is left out of it."""

import re
from pathlib import Path

import doe_dask

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])


def prose(page):
    return re.sub(r"^ *```.*?^ *```", "", page.read_text("utf-8"), flags=re.M | re.S)


def anchors(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), flags=re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    found = re.findall(r"\]\((?!\w+:)([^)#\s]*)#?([^)\s]*)\)", prose(page))
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in found]


def test_every_relative_link_resolves():
    broken = [
        f"{page.name} -> {target.name}#{anchor}"
        for page in PAGES
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []


def test_another_page_links_to_every_page():
    linked = {target for page in PAGES for target, _ in links(page) if target != page}
    assert [page.name for page in ROOT.glob("docs/**/*.md") if page not in linked] == []


def test_the_pages_that_messages_name_exist():
    patterns = ["doe_dask/**/*.py", "benchmarks/*.py", "jobs/*.toml", "pyproject.toml"]
    sources = "".join(file.read_text("utf-8") for each in patterns for file in ROOT.glob(each))
    named = set(re.findall(r"docs/[\w/-]+\.md", sources))
    assert named
    assert [page for page in named if not (ROOT / page).exists()] == []


def test_the_api_page_has_every_public_name():
    page = (ROOT / "docs" / "api.md").read_text("utf-8")
    assert [name for name in doe_dask.__all__ if not re.search(rf"`{name}\b", page)] == []
