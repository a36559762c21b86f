"""Runs each page's examples in order, in an empty folder.

That is every `python` block, and every `jaxrum` line of an `sh` block. A block with a title is
written to that file instead. `console` and `text` blocks are not run.
"""

import importlib
import re
import shlex
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r'^```(\w+)(?: title="([^"]+)")?\n(.*?)^```', re.MULTILINE | re.DOTALL)
WITH_EXAMPLES = [page for page in PAGES if re.search(r"^```(python|sh)", page.read_text(), re.M)]


@pytest.mark.slow
@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=lambda page: page.name)
def test_the_examples_run(page, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    namespace, ran = {"__name__": "__main__"}, 0
    for language, title, text in BLOCK.findall(page.read_text()):
        if title:
            Path(title).write_text(text)
        elif language == "python":
            exec(compile(text, page.name, "exec"), namespace)
            ran += 1
        elif language == "sh":
            for line in re.findall(r"^jaxrum (.*)", text.replace("\\\n", " "), re.MULTILINE):
                printed = cli(*shlex.split(line, comments=True))
                assert printed.returncode == 0, (line, printed.stderr)
                ran += 1
    assert ran


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_map_of_the_papers_names_real_files():
    text = (ROOT / "docs/mathematics/papers.md").read_text()
    names = re.findall(r"`([\w/]+\.py)`", text)
    assert names
    assert [name for name in names if not list((ROOT / "jaxrum").rglob(name))] == []


@pytest.mark.parametrize("module", ["", ".data", ".report", ".study", ".theory"])
def test_the_api_page_has_every_public_name(module):
    """These modules load lazily, so the site's builder cannot list their names by itself."""
    on_the_page = set(
        re.findall(r"^::: .*\.(\w+)$", (ROOT / "docs/reference/api.md").read_text(), re.M)
    )
    public = set(importlib.import_module(f"jaxrum{module}").__all__)
    assert public - on_the_page <= {"Noise", "data", "report", "study", "theory"}


def test_the_index_and_the_readme_link_to_every_page():
    for front in (ROOT / "README.md", ROOT / "docs/index.md"):
        linked = {front.parent / x for x in re.findall(r"\]\(([^)#]+)", front.read_text())}
        assert set(PAGES[1:]) - linked <= {ROOT / "docs/index.md"}


def test_the_tutorial_shows_the_plain_seq_pb_as_it_is():
    code = (ROOT / "studies/plain_seq_pb.py").read_text().split('"""\n\n', 1)[1]
    assert code in (ROOT / "docs/tutorial.md").read_text()
