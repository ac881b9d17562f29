"""Starts `netkiln lab` and drives its page as a user would."""

import contextlib
import json
import os
import re
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

PATIENCE_SECONDS = 60
# anywidget logs this whenever a page is busy for two seconds. test_plots.py shows that the widgets go on regardless.
SLOW_PAGE = "[anywidget] Failed to initialize model."

SOURCES = [Path(__file__).parents[2] / each for each in ("workbench", "widgets")]
NOTEBOOK = {
    "nbformat": 4,
    "nbformat_minor": 5,
    "metadata": {"kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"}},
    "cells": [
        {
            "id": "workbench",
            "cell_type": "code",
            "source": "import netkiln as nk\nbench = nk.Workbench()\ndisplay(bench)",
            "metadata": {},
            "outputs": [],
            "execution_count": None,
        }
    ],
}

DOCUMENTS = "(globalThis[Symbol.for('netkiln.bokeh')]?.values().next().value?.Bokeh.documents ?? [])"
FIGURE = f"{DOCUMENTS}.find((doc) => doc.get_model_by_name('loss'))?.roots()[0]"
PLOTTED = f"""([name, column]) => {{
    const values = {DOCUMENTS}.map((doc) => doc.get_model_by_name(name)).find(Boolean)?.data[column] ?? [];
    return Array.from(column === "image" ? (values[0] ?? []) : values);
}}"""
LAYOUT_SAVED = """async () => {
    const { workspace } = JSON.parse(document.getElementById("jupyter-config-data").textContent);
    const { data } = await jupyterapp.serviceManager.workspaces.fetch(workspace);
    const count = (area) => area?.widgets?.length ?? area?.children.reduce((sum, each) => sum + count(each), 0);
    const tabs = [...jupyterapp.shell.widgets("main")].filter((each) => each.title.label !== "Launcher");
    return count(data["layout-restorer:data"]?.main.dock) === tabs.length;
}"""
EXECUTE = """async ([code, seconds]) => {
    const tab = jupyterapp.shell.currentWidget;
    const { kernel } = (tab.sessionContext ?? tab).session;
    const future = kernel.requestExecute({ code, store_history: false });
    let printed = "";
    future.onIOPub = ({ content }) => { printed += content.text ?? ""; };
    const late = new Promise((_, fail) => setTimeout(fail, seconds * 1000, new Error("The kernel does not answer.")));
    const { content } = await Promise.race([future.done, late]);
    if (content.status !== "ok") throw new Error(`${content.ename}: ${content.evalue}`);
    return printed;
}"""


def expect(locator):
    """Playwright's `expect`, imported late so that the tests can be collected and skipped without it."""
    from playwright import sync_api

    sync_api.expect.set_options(timeout=PATIENCE_SECONDS * 1000)
    return sync_api.expect(locator)


@dataclass
class Server:
    url: str  # as printed for a user who has to open it by hand
    folder: Path


def wait_until(check, what):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (result := check()):
        assert time.monotonic() < deadline, f"Gave up waiting for {what}."
        time.sleep(0.05)
    return result


@contextlib.contextmanager
def serve(home, **variables):
    """`netkiln lab` in `home`/notebooks, with all of Jupyter's own files under `home`."""
    folder, log = home / "notebooks", home / "jupyter.log"
    folder.mkdir(exist_ok=True)
    settings = home / "config/lab/user-settings/@jupyterlab/apputils-extension"
    settings.mkdir(parents=True, exist_ok=True)
    (settings / "notification.jupyterlab-settings").write_text('{"fetchNews": "false", "checkForUpdates": false}')
    # JupyterLab's debugger logs an error if a kernel goes while it is asking about it.
    (home / "config/labconfig").mkdir(exist_ok=True)
    disabled = {"disabledExtensions": {"@jupyterlab/debugger-extension": True}}
    (home / "config/labconfig/page_config.json").write_text(json.dumps(disabled))
    private = {f"JUPYTER_{name.upper()}_DIR": str(home / name) for name in ("config", "data", "runtime")}
    command = [Path(sys.executable).with_name("netkiln"), "lab", "--no-browser", "--expose-app-in-browser"]
    command += ["--LabApp.extension_manager=readonly"]
    environment = {**os.environ, **private, **variables, "IPYTHONDIR": str(home / "ipython")}
    environment["PYTHONPATH"] = os.pathsep.join(map(str, SOURCES))  # this tree's package, and so its extension
    with log.open("w") as output:
        process = subprocess.Popen(
            command, cwd=folder, env=environment, stdin=subprocess.DEVNULL, stdout=output, stderr=output
        )

    def printed_url():
        assert process.poll() is None, log.read_text()
        return re.search(r"http://127\.0\.0\.1:\d+/lab\?token=\w+(?=\s)", log.read_text())

    try:
        yield Server(wait_until(printed_url, "the server's address")[0], folder)
    finally:
        process.terminate()
        process.wait(PATIENCE_SECONDS)


def launch(playwright, *flags):
    """Chromium, cut off from all but this computer. Blocking requests one by one would switch off its cache."""
    offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    flags = [offline, "--no-proxy-server", *flags]
    return playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)


class Page:
    """One page on JupyterLab, at a `place` such as "/tree/notes.ipynb". It works the workbench that is in view."""

    def __init__(self, browser, server, place=""):
        self.browser, self.server, self.folder = browser, server, server.folder
        self.console_errors, self.outside_requests = [], []
        context = browser.new_context(viewport={"width": 1366, "height": 768})
        context.on("request", self._note)
        self.page = context.new_page()
        self.page.set_default_timeout(PATIENCE_SECONDS * 1000)
        self.page.on("console", lambda line: line.type == "error" and self.console_errors.append(line.text))
        self.page.on("dialog", lambda dialog: dialog.accept())  # leaving a notebook with unsaved changes
        self.page.on("pageerror", lambda error: self.console_errors.append(str(error)))
        self.screen = self.page.locator(".nk-workbench:visible")
        self.status = self.screen.locator(".nk-status")
        self.cards = self.screen.locator(".nk-card")
        self.go_to(place)

    def go_to(self, place):
        self.page.goto(self.server.url.replace("/lab?", f"/lab{place}?"))
        self.page.wait_for_function("globalThis.jupyterapp !== undefined")
        self.page.evaluate("async () => { await jupyterapp.restored; }")

    def reload(self):
        """JupyterLab saves its layout a moment after a change, and a user is slower than a test."""
        wait_until(lambda: self.page.evaluate(LAYOUT_SAVED), "the layout to be saved")
        self.page.reload()

    def _note(self, request):
        if urlsplit(request.url).hostname not in ("127.0.0.1", None):
            self.outside_requests.append(request.url)

    def button(self, label, within=None):
        """By its text, or for an icon by its tooltip."""
        place = within or self.screen
        by_text = place.locator("button").filter(has_text=re.compile(rf"^\s*{re.escape(label)}$"))
        return by_text.or_(place.get_by_title(label, exact=True))

    def field(self, label, within=None):
        return (within or self.screen).get_by_label(label, exact=True)

    def type(self, label, text, within=None):
        self.field(label, within).fill(str(text))
        self.field(label, within).press("Enter")

    def choose(self, label, choice, within=None):
        self.field(label, within).select_option(label=choice)

    def plotted(self, name, column="value"):
        """A column of the BokehJS data source with this name, once it has anything in it."""
        return wait_until(lambda: self.page.evaluate(PLOTTED, [name, column]), f"a plot of {name}")

    def evaluate(self, expression):
        """The value of a Python expression in the current tab's kernel, by way of JSON."""
        return json.loads(self.execute(f"import json; print(json.dumps({expression}))"))

    def execute(self, code):
        return self.page.evaluate(EXECUTE, [code, PATIENCE_SECONDS])

    def command(self, name, **arguments):
        self.page.evaluate(
            "async ([name, args]) => { await jupyterapp.commands.execute(name, args); }", [name, arguments]
        )

    def expect_no_complaints(self):
        errors = [each for each in self.console_errors if each != SLOW_PAGE]
        self.console_errors.clear()
        assert not errors, "\n".join(errors)
        assert not self.outside_requests, self.outside_requests


class Lab(Page):
    """A page on a notebook whose one cell shows a workbench."""

    def __init__(self, browser, server):
        (server.folder / "workbench.ipynb").write_text(json.dumps(NOTEBOOK))
        super().__init__(browser, server, "/tree/workbench.ipynb")
        self.page.wait_for_function("jupyterapp.shell.currentWidget?.sessionContext?.isReady")
        self.page.evaluate("jupyterapp.shell.collapseLeft()")
        self.command("notebook:run-all-cells")
        expect(self.status).to_be_visible()

    def reload(self):
        self.command("docmanager:save")  # for the output that names the present workbench
        super().reload()

    def rerun_cell(self):
        """Replaces the workbench with a fresh one, also if a test that failed has left none."""
        screens = self.page.locator(".nk-workbench")
        screens.evaluate_all("(screens) => screens.forEach((each) => each.classList.add('earlier'))")
        self.command("notebook:run-all-cells")
        status = "document.querySelector('.nk-workbench:not(.earlier) .nk-status')"
        self.page.wait_for_function(f"{status}?.textContent.includes('Ready to train')")  # expect looks ever less often
