"""What the live plots cost: training speed, waits for Train and Pause, idling, memory, and a notebook's size.

    python benchmarks/live.py [speed] [diagram] [first] [pause] [idle] [memory] [--seconds 2] [--rounds 3]

`speed` runs in a real kernel that has no browser, and compares each run with runs without plots just before and
after it. `diagram` runs there too, and adds up the processor time of all that goes on beside the training thread.
The others drive JupyterLab in Chromium, which needs the `test` extra.
"""

import argparse
import statistics
import sys
import time
from pathlib import Path

import psutil

import netkiln as nk
from live_browser import FOREVER, first, idle, memory, pause

HERE = Path(__file__).resolve().parent
# Tiny epochs leave the most to Python, and so to the GIL. The others keep all the processors busy.
SAMPLES = ("two-spirals", "digits", "mackey-glass")
WARM_UP = 8  # seconds in which a plot's figures are made and its programs compiled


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
    experiment.run_options = experiment.run_options.replace(epochs=FOREVER, patience=None)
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
    start = 1 - in_cell(True, 0) / in_cell(False)
    in_cell(True, WARM_UP)
    compared("fit, pushing them all", lambda: in_cell(True), lambda: in_cell(False), rounds)
    print(f"  {f'its first {2 * seconds:g} s':<22}{start:+7.1%}", flush=True)
    bench.close()


def diagram_in_kernel(sample, seconds, rounds):
    """At worst, each second that is spent beside the training thread holds that thread up for a second."""
    from IPython.display import display

    nk.set_threads(1)
    display(bench := nk.Workbench())
    experiment, pane, frames = bench._experiment, bench._screen.diagram, []
    bench._screen.data.source.value = sample
    options = experiment.run_options.replace(epochs=FOREVER, patience=None)
    experiment.attempt(experiment.set_run_options, options)
    pane.panel.observe(frames.append, "picture")
    experiment.attempt(experiment.train)

    def clocks():
        return {each.id: each.user_time + each.system_time for each in psutil.Process().threads()}

    def beside_training(width):
        pane.panel.hear("room", "benchmark", width, 300)
        time.sleep(1)
        before, began, drawn = clocks(), time.perf_counter(), len(frames)
        time.sleep(2 * seconds)
        used, passed = [x - before.get(thread, 0) for thread, x in clocks().items()], time.perf_counter() - began
        return (sum(used) - max(used)) / passed, (len(frames) - drawn) / passed

    beside_training(700)
    time.sleep(WARM_UP)
    hidden, shown = zip(*((beside_training(0), beside_training(700)) for _ in range(rounds)), strict=True)
    without, (share, rate) = statistics.mean(x for x, _ in hidden), map(statistics.mean, zip(*shown, strict=True))
    print(f"{sample}: {without:.1%} of a processor without the diagram, {share:.1%} with it; {rate:.1f} frames/s")
    bench.close()


def speed(options):
    in_kernel("speed_in_kernel", options)


def diagram(options):
    in_kernel("diagram_in_kernel", options)


def in_kernel(function, options):
    from jupyter_client.manager import run_kernel

    def relay(message):
        content = message["content"]
        print(content.get("text") or "\n".join(content.get("traceback", ())), end="", flush=True)

    for sample in options.samples:
        code = f"import sys; sys.path.insert(0, {str(HERE)!r}); import live\n"
        code += f"live.{function}({sample!r}, {options.seconds}, {options.rounds})"
        with run_kernel() as client:
            reply = client.execute_interactive(code, allow_stdin=True, output_hook=relay)
        if reply["content"]["status"] != "ok":
            sys.exit(1)


if __name__ == "__main__":
    parts = {each.__name__: each for each in (speed, diagram, first, pause, idle, memory)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", help=", ".join(parts))
    parser.add_argument("--samples", nargs="+", default=SAMPLES)
    parser.add_argument("--seconds", type=float, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--steps", type=int, default=1_000_000)
    given = parser.parse_args()
    for name in given.parts or parts:
        parts[name](given)
