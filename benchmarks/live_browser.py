"""The parts of live.py that drive JupyterLab in Chromium."""

import contextlib
import statistics
import sys
import tempfile
import time
from pathlib import Path

import psutil

FOREVER = 10**9

FIRST_POINT = """async () => {
    const { documents } = globalThis[Symbol.for("netkiln.bokeh")].values().next().value.Bokeh;
    const has = (name) => documents.some((doc) => doc.get_model_by_name(name)?.data.value.length);
    const clicked = performance.now();
    [...document.querySelectorAll(".nk-workbench button")].find((each) => each.textContent.trim() === "Train").click();
    while (!has("loss") && !has("batches")) await new Promise(requestAnimationFrame);
    return performance.now() - clicked;
}"""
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


@contextlib.contextmanager
def opened_lab(**variables):
    sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
    from playwright.sync_api import sync_playwright

    from browser.lab_driver import Lab, launch, serve

    with (
        tempfile.TemporaryDirectory() as home,
        serve(Path(home), **variables) as server,
        sync_playwright() as playwright,
    ):
        lab = Lab(launch(playwright), server)
        yield lab
        assert lab.console_errors == []


def choose(lab, sample):
    lab.choose("Data", f"{sample} (sample)")
    while lab.evaluate("bench.data.name") != sample:
        time.sleep(0.1)
    lab.type("Patience", "")
    lab.type("Epochs", FOREVER)
    lab.page.wait_for_timeout(2000)  # as a person reads the screen


def press(lab, label, status):
    lab.button(label).click()
    lab.status.filter(has_text=status).wait_for()


@contextlib.contextmanager
def training_lab():
    """JupyterLab, in the middle of a run on the digits."""
    with opened_lab() as lab:
        choose(lab, "digits")
        press(lab, "Train", "left")
        yield lab


def first(options):
    print("From a click on Train until the page has a point of the loss")
    with tempfile.TemporaryDirectory() as cache:
        waits = {sample: [] for sample in options.samples}
        for _ in range(1 + options.rounds):  # each in a new kernel; the first fills the cache
            with opened_lab(NETKILN_CACHE=cache) as lab:
                for sample in options.samples:
                    choose(lab, sample)
                    waits[sample].append(lab.page.evaluate(FIRST_POINT))
                    press(lab, "Stop", "Stopped")
    for sample, (cold, *warm) in waits.items():
        usual = f"{statistics.median(warm):.0f} ms ({min(warm):.0f} to {max(warm):.0f})"
        print(f"  {sample:<14}an empty cache {cold:5.0f} ms, a warm one {usual}", flush=True)


def idle(options):
    def report(label):
        def clocks():
            page = {each["name"]: each["value"] for each in tools.send("Performance.getMetrics")["metrics"]}
            return sum(kernel.cpu_times()[:2]), page["TaskDuration"]

        lab.page.wait_for_timeout(3000)
        before = clocks()
        lab.page.wait_for_timeout(5000)
        used = [1000 * (end - start) for start, end in zip(before, clocks(), strict=True)]
        print(f"  {label:<22} kernel {used[0]:4.0f} ms, page {used[1]:4.0f} ms", flush=True)

    print("Processor time in 5 s")
    with opened_lab() as lab:
        kernel = psutil.Process(lab.evaluate("__import__('os').getpid()"))
        tools = lab.page.context.new_cdp_session(lab.page)
        tools.send("Performance.enable")
        choose(lab, "digits")
        report("before training")
        press(lab, "Train", "left")
        press(lab, "Pause", "Paused")
        report("paused")
        press(lab, "Stop", "Stopped")
        report("stopped")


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
                press(lab, "Resume", "left")
            print(f"  {title:<22} median {statistics.median(waits):4.0f} ms, longest {max(waits):4.0f} ms", flush=True)


def memory(options):
    with training_lab() as lab:
        tools, mark = lab.page.context.new_cdp_session(lab.page), 0
        print("Going from plot to plot:   steps   kernel MB   of which history   page's heap MB   its nodes")
        while mark <= options.steps:
            for _ in each_plot(lab):
                lab.page.wait_for_timeout(1000)
            steps = lab.evaluate("bench._experiment.training.run.progress.steps")
            if steps < mark:
                continue
            tools.send("HeapProfiler.collectGarbage")
            heap, nodes = tools.send("Runtime.getHeapUsage")["usedSize"], tools.send("Memory.getDOMCounters")["nodes"]
            kernel = psutil.Process(lab.evaluate("__import__('os').getpid()")).memory_info().rss
            # A float, and a pointer to it from the run's history and from the model's.
            history = 40 * lab.evaluate("sum(map(len, bench.model.history.values()))")
            print(f"{steps:32,}{kernel / 1e6:12.1f}{history / 1e6:19.1f}{heap / 1e6:17.1f}{nodes:12,}", flush=True)
            mark = (steps // (options.steps // 5) + 1) * (options.steps // 5)

        press(lab, "Stop", "Stopped")
        lab.command("notebook:insert-cell-below")
        lab.command("notebook:replace-selection", text="bench.model.fit(bench.data, epochs=50);")
        lab.command("notebook:run-cell")
        lab.command("docmanager:save")
        (notebook,) = lab.folder.glob("[!.]*.ipynb")
        pictures = notebook.read_text().count("data:image/svg+xml")
        print(
            f"The notebook, with that workbench and a fit: {notebook.stat().st_size / 1e3:.0f} KB, {pictures} pictures"
        )
