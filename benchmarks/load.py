"""How training's time grows with its data, and with a busy process beside it. Run it on a quiet machine.

python benchmarks/load.py
"""

import contextlib
import os
import statistics
import subprocess
import sys
import time

from contenders import with_netkiln
from turns import print_row
from workloads import WORKLOADS

ROUNDS = 5


def epoch_of(workload):
    """A function that trains for an epoch, and returns the seconds that it took."""
    model, (x, y) = with_netkiln.model_of(workload, "cpu"), workload.data()

    def seconds():
        began = time.perf_counter()
        model.fit(x, y, batch_size=workload.batch, progress=False)
        return time.perf_counter() - began

    seconds()
    return seconds


def median_ratio(slow, fast):
    return statistics.median(slow() / fast() for _ in range(ROUNDS))


@contextlib.contextmanager
def busy_neighbour():
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as process:
        try:
            time.sleep(0.2)
            yield
        finally:
            process.kill()


def slowdown(workload):
    epoch = epoch_of(workload)
    return median_ratio(busy_neighbour()(epoch), epoch)  # as a decorator, it starts a neighbour for each call


def main():
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])  # the neighbour inherits the same two cores
    print_row("workload", "beside a busy process", "ten times the rows", "ten times the sequence", heading=True)
    for name, workload in WORKLOADS.items():
        if workload.online:
            continue
        small = workload._replace(steps=max(workload.steps // 5, 1))
        more_rows = median_ratio(epoch_of(small._replace(steps=10 * small.steps)), epoch_of(small))
        longer = ""
        if len(shape := workload.input_shape) == 2:
            longer = median_ratio(epoch_of(small._replace(input_shape=(10 * shape[0], shape[1]))), epoch_of(small))
        print_row(name, slowdown(workload), more_rows, longer)


if __name__ == "__main__":
    main()
