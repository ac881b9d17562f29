"""The manual builds as a site, with every public name, and needs no network."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("myst_nb")

from public_names import known_names

ROOT = Path(__file__).parents[2]


def test_the_site_builds_without_a_warning_and_loads_nothing_from_elsewhere(tmp_path):
    subprocess.run([sys.executable, ROOT / "docs/site/build.py", tmp_path / "site"], check=True)
    site = tmp_path / "site"
    pages = {path.relative_to(site).as_posix(): path.read_text("utf-8") for path in site.rglob("*.html")}
    fetched = re.compile(r"""(?:\bsrc=|<link [^>]*href=|url\()["']?(?:https?:)?//""")
    assert [name for name, text in pages.items() if fetched.search(text)] == []

    reference = "".join(text for name, text in pages.items() if name.startswith("reference/"))
    assert [name for name in set(known_names().values()) if f'id="{name}"' not in reference] == []
    assert 'href="../../reference/data.html#nk.data.table"' in pages["docs/jobs/table.html"]
    for notebook in ROOT.glob("notebooks/course/*.ipynb"):
        assert "cell_output" in pages[f"notebooks/course/{notebook.stem}.html"]
