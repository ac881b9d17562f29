"""The notebooks are kept with outputs that any viewer can show. tests/slow/test_notebooks.py runs them."""

import json
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
NOTEBOOKS = sorted(each for each in ROOT.glob("notebooks/**/*.ipynb") if ".ipynb_checkpoints" not in each.parts)
STATIC = {"text/plain", "text/html", "image/png", "image/jpeg"}  # JupyterLab shows these in an untrusted notebook
RENEW = "Run `make notebooks` to store its outputs."

each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def links_in(text, folder):
    return [(folder / link).resolve() for link in re.findall(r"\]\(([^)#:]+)[)#]", text)]


@each_notebook
def test_a_notebook_has_static_outputs_of_one_whole_run(path):
    notebook = json.loads(path.read_text("utf-8"))
    cells = [cell for cell in notebook["cells"] if cell["cell_type"] == "code"]
    outputs = [output for cell in cells for output in cell["outputs"]]
    assert [cell["execution_count"] for cell in cells] == list(range(1, len(cells) + 1)), RENEW
    assert outputs, RENEW
    assert "widgets" not in notebook["metadata"], RENEW
    assert not any("execution" in cell["metadata"] for cell in cells), RENEW  # the times of a run
    for output in outputs:
        assert output["output_type"] != "error"
        assert output.get("name") != "stderr"
        assert set(output.get("data", ())) <= STATIC, RENEW
        data = output.get("data", {})
        words = "".join([*output.get("text", ""), *data.get("text/plain", ""), *data.get("text/html", "")])
        assert not re.search(r"<script|https?://| at 0x|/(tmp|home|root|Users)/", re.sub(r'"data:[^"]*', "", words))


@each_notebook
def test_a_notebook_links_to_files_that_exist(path):
    cells = json.loads(path.read_text("utf-8"))["cells"]
    prose = "".join(line for cell in cells if cell["cell_type"] == "markdown" for line in cell["source"])
    assert [each for each in links_in(prose, path.parent) if not each.exists()] == []


def test_the_manual_lists_every_notebook_and_together_they_stay_small():
    listed = links_in((ROOT / "docs/notebooks.md").read_text("utf-8"), ROOT / "docs")
    assert {each for each in listed if each.suffix == ".ipynb"} == {each.resolve() for each in NOTEBOOKS}
    assert sum(each.stat().st_size for each in NOTEBOOKS) < 3_500_000
