"""What the live plots cost: training speed, the wait for Pause, memory over a long run, and a notebook's size.

    python benchmarks/live.py [speed] [pause] [memory] [--seconds 2] [--rounds 3] [--steps 1000000]

`speed` runs in a real kernel that has no browser, and compares each run with runs without plots just before and
after it. The others drive JupyterLab in Chromium, which needs the `test` extra.
"""

import argparse
import contextlib
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

import netkiln as nk

HERE = Path(__file__).resolve().parent
# Tiny epochs leave the most to Python, and so to the GIL. The others keep all the processors busy.
SAMPLES = ("two-spirals", "digits", "mackey-glass")
FOREVER = 10**9
WARM_UP = 8  # seconds in which a plot's figures are made and its programs compiled

PAUSE = """async () => {
    const screen = document.querySelector(".nk-workbench");
    const button = [...screen.querySelectorAll("button")].find((each) => each.textContent.trim() === "Pause");
    const answered = new Promise((resolve) => {
        const watch = new MutationObserver(() => {
            if (!screen.querySelector(".nk-status").textContent.includes("Paused")) return;
            watch.disconnect();
            resolve(performance.now());
        });
        watch.observe(screen, { subtree: true, childList: true, characterData: true });
    });
    const clicked = performance.now();
    button.click();
    return (await answered) - clicked;
}"""


def rate_of(run, seconds):
    """Steps a second, between two ends of calls."""

    def mark():
        seen = run.progress
        while run.progress is seen:
            assert run.error is None, run.error
            time.sleep(0.001)
        return time.perf_counter(), run.progress.steps

    mark()
    time.sleep(0.2)
    began, before = mark()
    time.sleep(seconds)
    ended, after = mark()
    return (after - before) / (ended - began)


class Stopwatch(nk.Callback):
    """Times the steps of a fit after its first seconds, and ends it."""

    def __init__(self, skipped, seconds):
        self.skipped, self.seconds, self.marks = skipped, seconds, []

    def on_progress(self, progress):
        now = time.perf_counter()
        if not self.marks or now - self.marks[-1][0] > (self.skipped, self.seconds)[len(self.marks) - 1]:
            self.marks.append((now, progress.steps))
            self.model.stop_training = len(self.marks) == 3

    @property
    def rate(self):
        _, (began, before), (ended, after) = self.marks
        return (after - before) / (ended - began)


def compared(label, with_plots, without, rounds):
    plain, costs = [without()], []
    for _ in range(rounds):
        rate = with_plots()
        plain.append(without())
        costs.append(1 - 2 * rate / (plain[-2] + plain[-1]))
    spread = f"{min(costs):+.1%} to {max(costs):+.1%}"
    print(
        f"  {label:<22}{statistics.median(costs):+7.1%}   ({spread}; {statistics.median(plain):,.0f} steps/s)",
        flush=True,
    )


def speed_in_kernel(sample, seconds, rounds):
    from IPython.display import display

    display(bench := nk.Workbench())
    experiment, panel = bench._experiment, bench._screen.plots.panel
    bench._screen.data.source.value = sample
    experiment.run_options = experiment.run_options.replace(epochs=FOREVER)
    model, data = bench.model, bench.data

    def on_screen(seconds=seconds):
        experiment.attempt(experiment.train)
        rate = rate_of(experiment.setup.training.run, seconds)
        experiment.attempt(experiment.stop)
        while experiment.busy:
            time.sleep(0.01)
        experiment.publish()  # waits for the last drawing
        return rate

    def in_background():
        run = model.start(data, epochs=FOREVER)
        rate = rate_of(run, seconds)
        run.stop()
        run.wait()
        return rate

    def in_cell(progress, skipped=0.2):
        model.fit(data, epochs=FOREVER, callbacks=[watch := Stopwatch(skipped, 2 * seconds)], progress=progress)
        return watch.rate

    print(f"{sample}: loss of speed with each plot open", flush=True)
    for title in [each for titles in panel.views.values() for each in titles]:
        panel.go_to(title)
        on_screen(min(WARM_UP, 2 * seconds))
        compared(title, on_screen, in_background, rounds)
    first = 1 - in_cell(True, 0) / in_cell(False)
    in_cell(True, WARM_UP)
    compared("fit, pushing them all", lambda: in_cell(True), lambda: in_cell(False), rounds)
    print(f"  {f'its first {2 * seconds:g} s':<22}{first:+7.1%}", flush=True)
    bench.close()


def speed(options):
    from jupyter_client.manager import run_kernel

    def relay(message):
        content = message["content"]
        print(content.get("text") or "\n".join(content.get("traceback", ())), end="", flush=True)

    for sample in options.samples:
        code = f"import sys; sys.path.insert(0, {str(HERE)!r}); import live\n"
        code += f"live.speed_in_kernel({sample!r}, {options.seconds}, {options.rounds})"
        with run_kernel() as client:
            reply = client.execute_interactive(code, allow_stdin=True, output_hook=relay)
        if reply["content"]["status"] != "ok":
            sys.exit(1)


@contextlib.contextmanager
def training_lab():
    """JupyterLab, in the middle of a run on the digits."""
    sys.path.insert(0, str(HERE.parent / "tests"))
    from playwright.sync_api import sync_playwright

    from browser.lab_driver import Lab, expect, serve

    with tempfile.TemporaryDirectory() as home, serve(Path(home)) as server, sync_playwright() as playwright:
        lab = Lab(playwright.chromium.launch(executable_path=shutil.which("chromium")), server)
        lab.choose("Data", "digits (sample)")
        expect(lab.cards.first).to_contain_text("Conv2D")
        lab.type("Epochs", FOREVER)
        lab.button("Train").click()
        expect(lab.status).to_contain_text("left")
        yield lab
        assert lab.console_errors == []


def each_plot(lab):
    """Opens one after another, and yields its name."""
    for tab in lab.screen.locator(".nk-plots .nk-tabs button").all():
        tab.click()
        lab.page.wait_for_timeout(300)
        for view in lab.screen.locator(".nk-plot-views button").all() or [tab]:
            view.click()
            yield view.inner_text()


def pause(options):
    with training_lab() as lab:
        print("From a click on Pause until the page says Paused")
        for title in each_plot(lab):
            waits = []
            for turn in range(3 * options.rounds):
                lab.page.wait_for_timeout(700 + 37 * turn)
                waits.append(lab.page.evaluate(PAUSE))
                lab.button("Resume").click()
                lab.status.filter(has_text="left").wait_for()
            print(f"  {title:<22} median {statistics.median(waits):4.0f} ms, longest {max(waits):4.0f} ms", flush=True)


def memory(options):
    with training_lab() as lab:
        tools, mark = lab.page.context.new_cdp_session(lab.page), 0
        print("Going from plot to plot:   steps   kernel MB   of which history   page's heap MB   its nodes")
        while mark <= options.steps:
            for _ in each_plot(lab):
                lab.page.wait_for_timeout(1000)
            steps = lab.evaluate("bench._experiment.setup.training.run.progress.steps")
            if steps < mark:
                continue
            tools.send("HeapProfiler.collectGarbage")
            heap, nodes = tools.send("Runtime.getHeapUsage")["usedSize"], tools.send("Memory.getDOMCounters")["nodes"]
            kernel = lab.evaluate("__import__('psutil').Process().memory_info().rss")
            # A float, and a pointer to it from the run's history and from the model's.
            history = 40 * lab.evaluate("sum(map(len, bench.model.history.values()))")
            print(f"{steps:32,}{kernel / 1e6:12.1f}{history / 1e6:19.1f}{heap / 1e6:17.1f}{nodes:12,}", flush=True)
            mark = (steps // (options.steps // 5) + 1) * (options.steps // 5)

        lab.button("Stop").click()
        lab.status.filter(has_text="Stopped").wait_for()
        lab.command("notebook:insert-cell-below")
        lab.command("notebook:replace-selection", text="bench.model.fit(bench.data, epochs=50);")
        lab.command("notebook:run-cell")
        lab.command("docmanager:save")
        (notebook,) = lab.folder.glob("[!.]*.ipynb")
        pictures = notebook.read_text().count("data:image/svg+xml")
        print(
            f"The notebook, with that workbench and a fit: {notebook.stat().st_size / 1e3:.0f} KB, {pictures} pictures"
        )


if __name__ == "__main__":
    parts = {each.__name__: each for each in (speed, pause, memory)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", help=", ".join(parts))
    parser.add_argument("--samples", nargs="+", default=SAMPLES)
    parser.add_argument("--seconds", type=float, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--steps", type=int, default=1_000_000)
    given = parser.parse_args()
    for name in given.parts or parts:
        parts[name](given)
