"""Starts `netkiln lab` and drives its page as a user would."""

import contextlib
import json
import os
import re
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

PATIENCE_SECONDS = 60

DOCUMENTS = "(globalThis[Symbol.for('netkiln.bokeh')]?.values().next().value?.Bokeh.documents ?? [])"
PLOTTED = f"""([name, column]) => {{
    const values = {DOCUMENTS}.map((doc) => doc.get_model_by_name(name)).find(Boolean)?.data[column] ?? [];
    return Array.from(column === "image" ? (values[0] ?? []) : values);
}}"""
EXECUTE = """async (code) => {
    const kernel = jupyterapp.shell.currentWidget.sessionContext.session.kernel;
    const future = kernel.requestExecute({ code, store_history: false });
    let printed = "";
    future.onIOPub = ({ content }) => { printed += content.text ?? ""; };
    const { content } = await future.done;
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
        time.sleep(0.1)
    return result


@contextlib.contextmanager
def serve(home, **variables):
    """`netkiln lab` in `home`/notebooks, with all of Jupyter's own files under `home`."""
    folder, log = home / "notebooks", home / "jupyter.log"
    folder.mkdir(exist_ok=True)
    settings = home / "config/lab/user-settings/@jupyterlab/apputils-extension"
    settings.mkdir(parents=True, exist_ok=True)
    (settings / "notification.jupyterlab-settings").write_text('{"fetchNews": "false", "checkForUpdates": false}')
    private = {f"JUPYTER_{name.upper()}_DIR": str(home / name) for name in ("config", "data", "runtime")}
    command = [Path(sys.executable).with_name("netkiln"), "lab", "--no-browser", "--expose-app-in-browser"]
    command += ["--LabApp.extension_manager=readonly"]
    environment = {**os.environ, **private, **variables, "IPYTHONDIR": str(home / "ipython")}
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


class Lab:
    """One browser page on the workbench."""

    def __init__(self, browser, server):
        self.folder = server.folder
        self.console_errors, self.outside_requests = [], []
        context = browser.new_context(viewport={"width": 1366, "height": 768})
        context.route(lambda url: urlsplit(url).hostname not in ("127.0.0.1", None), self._block)
        self.page = context.new_page()
        self.page.set_default_timeout(PATIENCE_SECONDS * 1000)
        self.page.on("console", lambda line: line.type == "error" and self.console_errors.append(line.text))
        self.page.on("dialog", lambda dialog: dialog.accept())  # leaving a notebook with unsaved changes
        self.page.on("pageerror", lambda error: self.console_errors.append(str(error)))
        self.screen = self.page.locator(".nk-workbench")
        self.status = self.screen.locator(".nk-status")
        self.cards = self.screen.locator(".nk-card")
        self.page.goto(server.url)
        expect(self.status).to_be_visible()

    def _block(self, route):
        self.outside_requests.append(route.request.url)
        route.abort()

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
        """The value of a Python expression in the notebook's kernel, by way of JSON."""
        return json.loads(self.execute(f"import json; print(json.dumps({expression}))"))

    def execute(self, code):
        return self.page.evaluate(EXECUTE, code)

    def command(self, name, **arguments):
        self.page.evaluate(
            "async ([name, args]) => { await jupyterapp.commands.execute(name, args); }", [name, arguments]
        )

    def rerun_cell(self):
        """Replaces the workbench with a fresh one."""
        self.screen.evaluate("(screen) => screen.classList.add('earlier')")
        self.command("notebook:run-all-cells")
        expect(self.page.locator(".nk-workbench:not(.earlier) .nk-status")).to_contain_text("Ready to train")
