"""One server and one browser for all the browser tests. Those that take `lab` share a page, with a fresh workbench."""

import importlib.util
import json
import os
import shutil
import sys

import pytest

from browser.lab_driver import Lab, launch, serve

WITHOUT_NETKILN = (
    "import sys; sys.modules['netkiln_widgets'] = None; import ipykernel.kernelapp as k; k.launch_new_instance()"
)
# Kernels of other environments. The first has the name that notebooks ask for, and `netkiln lab` must pass it over.
FOREIGN_KERNELS = {"python3": ["false"], "bare": [sys.executable, "-c", WITHOUT_NETKILN, "-f", "{connection_file}"]}


@pytest.fixture(scope="session")
def served(tmp_path_factory):
    """The browser and the server."""
    needs = {"chromium": shutil.which("chromium"), "Playwright": importlib.util.find_spec("playwright")}
    if missing := [name for name, found in needs.items() if not found]:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"The browser tests need {' and '.join(missing)}.")
    from playwright.sync_api import sync_playwright

    home = tmp_path_factory.mktemp("lab")
    for name, argv in FOREIGN_KERNELS.items():
        (folder := home / "foreign/kernels" / name).mkdir(parents=True)
        (folder / "kernel.json").write_text(json.dumps({"argv": argv, "display_name": name, "language": "python"}))
    with serve(home, JUPYTER_PATH=str(home / "foreign")) as server, sync_playwright() as playwright:
        yield launch(playwright), server


@pytest.fixture(scope="session")
def opened_lab(served):
    return Lab(*served)


@pytest.fixture
def lab(opened_lab):
    yield opened_lab
    opened_lab.rerun_cell()
    opened_lab.expect_no_complaints()
