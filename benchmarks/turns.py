"""Runs contenders in a process each. They take turns, so that a slow spell of the machine falls on all alike."""

import multiprocessing
import os
import statistics
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

from contenders import contender

CHECKED_STEPS = 8
PREDICTIONS = 2000


class Measured(NamedTuple):
    times: list  # milliseconds a step, round by round
    megabytes: float  # the process's peak, data and libraries included

    @property
    def median(self):
        return statistics.median(self.times)

    def beside(self, peer):
        """How many times the peer's speed this is, with the range over the rounds."""
        ratios = [theirs / ours for theirs, ours in zip(peer.times, self.times, strict=True)]
        return f"{peer.median / self.median:.2f} ({min(ratios):.2f} to {max(ratios):.2f})"


def training(epoch, workload):
    """A result to compare, the work of one round, and the steps in it."""
    x, y = workload.data()
    rows = CHECKED_STEPS * workload.batch
    return epoch(x[:rows], y[:rows], False), lambda: epoch(x, y, True), workload.steps


def predicting(predict, workload):
    rows = workload._replace(batch=1, steps=PREDICTIONS).data()[0][:, None]
    return predict(rows[0]), lambda: [predict(row) for row in rows], PREDICTIONS


def extracting(features, workload):
    x, random = workload.data(), np.random.default_rng(1)

    def work():
        for _ in range(workload.steps):
            # No row comes twice, since netkiln would look its features up.
            x.reshape(len(x), -1)[:, :3] = random.uniform(*(1000, 30_000) if workload.tokens else (0, 1), (len(x), 3))
            features(x)

    return features(x), work, workload.steps


def peak_megabytes():
    # getrusage would also count the parent's peak.
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


def _serve(job, place, workload, weights, device, pipe):
    result, work, steps = job(contender(place)(workload, weights, device), workload)
    pipe.send(result)
    while pipe.recv():
        began = time.perf_counter()
        work()
        pipe.send((time.perf_counter() - began) / steps * 1000)
    pipe.send(peak_megabytes())


def measure(workload, places, device="cpu", rounds=7, job=training):
    """For each name in `places`, what was measured. First, all must reach the same result from the same weights."""
    weights = None if job is extracting else contender("with_netkiln.model_of")(workload, "numpy").get_weights()
    context, pipes = multiprocessing.get_context("spawn"), {}
    for name, place in places.items():
        pipes[name], theirs = context.Pipe()
        context.Process(target=_serve, args=(job, place, workload, weights, device, theirs), daemon=True).start()
        theirs.close()
    results = {name: pipe.recv() for name, pipe in pipes.items()}
    allowed = workload.tolerance * np.abs(results["netkiln"]).max()
    if not all(np.abs(each - results["netkiln"]).max() <= allowed for each in results.values()):
        raise SystemExit(f"The contenders do not compute the same thing: {results}")
    times = {name: [] for name in places}
    for _ in range(1 + rounds):  # the first one warms up
        for name, pipe in pipes.items():
            time.sleep(0.2)  # the last one's threads may still be spinning
            pipe.send(True)
            times[name].append(pipe.recv())
    for pipe in pipes.values():
        pipe.send(False)
    return {name: Measured(times[name][1:], pipe.recv()) for name, pipe in pipes.items()}


def _first_step(workload, cache):
    os.environ["NETKILN_CACHE"] = cache
    model, (x, y) = contender("with_netkiln.model_of")(workload, "cpu"), workload._replace(steps=1).data()
    before = sum(os.times()[:4])
    model.fit(x, y, batch_size=workload.batch, progress=False)
    return sum(os.times()[:4]) - before


def first_step_seconds(workload):
    """The processor time of a new process's first `fit` of one step, the C compiler's included, with an empty cache."""
    with tempfile.TemporaryDirectory() as cache, multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(_first_step, (workload, cache))


def print_row(*cells, heading=False):
    print("|", " | ".join(f"{each:.3g}" if isinstance(each, float) else str(each) for each in cells), "|", flush=True)
    if heading:
        print("|---" * len(cells) + "|")
