"""The manual's examples run, and its links lead somewhere."""

import re
from pathlib import Path

import pytest

import netkiln as nk

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", [each for each in PAGES if examples(each)], ids=lambda page: page.name)
@pytest.mark.filterwarnings("ignore::netkiln.NetkilnWarning")
def test_the_examples_of_a_page_run_in_order(page, tmp_path, monkeypatch):
    pytest.importorskip("pandas")
    pytest.importorskip("anywidget")
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for example in examples(page):
        exec(compile(example, str(page), "exec"), names)
    assert names["nk"] is nk


def test_links_between_pages_lead_to_files():
    prose = {page: re.sub(r"(?s)```.*?```", "", page.read_text("utf-8")) for page in PAGES}
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\(([^)#:]+)[)#]", prose[page])]
    assert links
    assert [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []


def test_every_function_over_tensors_is_listed():
    listed = set(re.findall(r"\w+", (ROOT / "docs" / "devices.md").read_text("utf-8").partition("| kind |")[2]))
    assert set(nk.ops.__all__) <= listed
