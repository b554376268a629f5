"""The manual: every example gives what it shows, every link leads somewhere, api.md is current."""

import doctest
import re
import runpy
from pathlib import Path

import numpy as np
import pytest

import pxops as px

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCED = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
DOCSTRINGS = [
    test
    for name in px.__all__
    for test in doctest.DocTestFinder().find(getattr(px, name), name, module=False, globs={})
    if test.examples
]


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def blocks(page):
    return list(FENCED.finditer(page.read_text("utf-8")))


def examples(page):
    """All the pycon blocks of a page as one session, with the page's line numbers."""
    found = []
    for block in blocks(page):
        if block[1] == "pycon":
            lines_before = "\n" * block.string.count("\n", 0, block.start(2))
            found += doctest.DocTestParser().get_examples(lines_before + block[2])
    return found


def run(examples, namespace, name):
    report = []
    test = doctest.DocTest(examples, namespace, name, name, 0, None)
    failed, _ = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(test, out=report.append)
    assert not failed, "".join(report)


@pytest.mark.parametrize("test", DOCSTRINGS, ids=lambda test: test.name)
def test_docstring_examples(test):
    run(test.examples, {"np": np, "px": px}, test.name)


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=name_of)
def test_page_examples(page, tmp_path, monkeypatch):
    for example in examples(page):
        for module in re.findall(r"^(?:import|from) (\w+)", example.source, re.MULTILINE):
            pytest.importorskip(module)
    monkeypatch.chdir(tmp_path)
    run(examples(page), {"__name__": "__main__"}, name_of(page))


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_no_session_hides_in_a_block_that_is_not_run(page):
    assert [block[2] for block in blocks(page) if block[1] != "pycon" and ">>> " in block[2]] == []


def prose(page):
    return FENCED.sub("", page.read_text("utf-8"))


def anchors(page):
    titles = re.findall(r"^#+ (.+)$", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_within_the_project_lead_somewhere(page):
    without_code = re.sub(r"`[^`]*`", "", prose(page))
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", without_code):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert [name_of(page) for page in PAGES[1:] if f"({name_of(page)})" not in readme] == []


def test_the_api_reference_is_current():
    maker = runpy.run_path(str(ROOT / "docs" / "make_api.py"))
    assert maker["PAGE"].read_text("utf-8") == maker["page"](), "run `python docs/make_api.py`"
