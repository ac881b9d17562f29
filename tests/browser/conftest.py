"""One server, one browser and one page for all the browser tests; each test gets a fresh workbench."""

import importlib.util
import os
import shutil

import pytest

USERS_NOTEBOOK = """{"nbformat": 4, "nbformat_minor": 5, "metadata": {}, "cells": [{"id": "a", "cell_type": "code",
"source": "open('ran.txt', 'w')", "metadata": {}, "outputs": [], "execution_count": null}]}"""


@pytest.fixture
def users_notebook():
    return USERS_NOTEBOOK


@pytest.fixture(scope="session")
def opened_lab(tmp_path_factory):
    needs = {"chromium": shutil.which("chromium"), "Playwright": importlib.util.find_spec("playwright")}
    if missing := [name for name, found in needs.items() if not found]:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"The browser tests need {' and '.join(missing)}.")
    from playwright.sync_api import sync_playwright

    from browser.lab_driver import Lab, serve

    home = tmp_path_factory.mktemp("lab")
    (home / "notebooks").mkdir()
    (home / "notebooks/workbench.ipynb").write_text(USERS_NOTEBOOK)
    # A kernel of another environment, under the name that the notebook asks for.
    foreign = home / "foreign/kernels/python3"
    foreign.mkdir(parents=True)
    (foreign / "kernel.json").write_text('{"argv": ["false"], "display_name": "Other", "language": "python"}')
    with serve(home, JUPYTER_PATH=str(home / "foreign")) as server, sync_playwright() as playwright:
        yield Lab(playwright.chromium.launch(executable_path=needs["chromium"]), server)


@pytest.fixture
def lab(opened_lab):
    yield opened_lab
    opened_lab.rerun_cell()
    opened_lab.command("docmanager:save")
    errors, opened_lab.console_errors[:] = opened_lab.console_errors[:], []
    assert errors == []
    assert opened_lab.outside_requests == []
