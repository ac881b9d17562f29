"""The manual's examples run, and its links lead somewhere."""

import re
import shlex
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import netkiln as nk
from manual import blocks
from netkiln import cli
from public_names import MODULES, docstring, known_names, things

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def assert_each_graph_learned(page):
    # Without the series, the price's error would be 4/3, and a sixth of the sales would be missed.
    assert page.houses.history["val_price_loss"][-1] < 0.1
    assert page.houses.history["val_sold_accuracy"][-1] > 0.93
    # A threshold on each noisy pixel alone has an F1 below 0.5.
    assert page.unet.evaluate(page.pictures[500:], page.discs[500:], metrics=["f1"])["f1"] > 0.8
    # What the VAE draws from random codes is within a few pixels of some disc, and of many different ones.
    distances = abs(page.dreams.reshape(100, 1, -1) - page.discs.reshape(1, 600, -1)).sum(-1)
    assert np.median(distances.min(1)) < 8
    assert len(set(distances.argmin(1))) > 50
    assert abs(page.spring.predict(page.times) - page.exact).max() < 0.02
    radii = np.hypot(*page.points.T)
    assert abs(radii - 1).mean() < 0.12
    assert np.histogram(np.arctan2(*page.points.T), 8, (-np.pi, np.pi))[0].min() > 50


@pytest.mark.slow
@pytest.mark.parametrize("page", [each for each in PAGES if blocks(each)], ids=lambda page: page.stem)
@pytest.mark.filterwarnings("ignore::netkiln.NetkilnWarning")
def test_the_examples_of_a_page_run_in_order(page, tmp_path, monkeypatch):
    pytest.importorskip("pandas")
    pytest.importorskip("anywidget")
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for example in blocks(page):
        exec(compile(example, str(page), "exec"), names)
    assert names["nk"] is nk
    if page.name == "graphs.md":
        assert_each_graph_learned(SimpleNamespace(**names))
    for line in "".join(blocks(page, "sh")).splitlines():
        if re.match("netkiln (?!lab|app)", line):  # those two serve until they are stopped, and tests/browser runs them
            nk.data.sample("penguins").test.raw.to_csv("new.csv", index=False)
            assert cli.main(shlex.split(line, comments=True)[1:]) == 0


def test_the_set_up_that_the_manual_shows_opens_with_its_data(tmp_path, monkeypatch):
    pytest.importorskip("anywidget")
    monkeypatch.chdir(tmp_path)
    (example,) = [each for page in PAGES for each in blocks(page, "json")]
    Path("wine.nk.json").write_text(example, "utf-8")
    Path("data").mkdir()
    Path("data/wine.csv").write_text("acid,quality\n" + "".join(f"{i % 7},{i / 9}\n" for i in range(60)))
    bench = nk.Workbench("wine.nk.json")
    assert ([each.units for each in bench.model.layers], len(bench.data.test)) == ([32, 1], 12)
    bench.close()


def test_no_example_is_in_a_form_that_these_tests_pass_over():
    openings = {each for page in PAGES for each in re.findall(r"(?m)^ *```.*", page.read_text("utf-8"))[::2]}
    assert openings == {"```python", "```sh", "```json", "```text", "```py"}  # the last need files or a download


def test_the_page_of_limits_points_to_all_the_others():
    pages = [page.name for page in PAGES if "\n## Limits\n" in page.read_text("utf-8")]
    assert pages
    assert [name for name in pages if f"{name}#limits)" not in (ROOT / "docs/limits.md").read_text("utf-8")] == []


def prose(page):
    return re.sub(r"(?s)```.*?```", "", page.read_text("utf-8"))


def anchors(page):
    return [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in re.findall(r"(?m)^#+ (.*)", prose(page))]


def test_links_between_pages_lead_to_files_and_headings():
    links = [(page, *link) for page in PAGES for link in re.findall(r"\]\(([^)#:]*)(?:#([^)]+))?\)", prose(page))]
    assert len(links) > 50
    broken = []
    for page, name, anchor in links:
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{page.relative_to(ROOT)}: {name}#{anchor}")
    assert not broken, "\n".join(broken)


def test_the_manual_and_the_help_name_only_what_exists():
    pytest.importorskip("anywidget")
    texts = [*map(prose, PAGES), *map(docstring, things().values())]
    used = {name.rstrip(".") for text in texts for name in re.findall(r"`(nk\.[\w.]+)", text)}
    assert len(used) > 100
    modules = {each.__name__.replace("netkiln", "nk") for each in MODULES}
    assert used - modules - set(known_names()) <= {"nk.__all__", "nk.__version__", *(f"{x}.__all__" for x in modules)}
