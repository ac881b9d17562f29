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

TIMED = "tiny", "mlp", "cnn", "lstm", "gru", "lstm256", "resnet"
ROUNDS = 5
MOST_MULTIPLY_ADDS = 1e11  # in a step; a longer one would take gigabytes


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


def lengthening(workload, times):
    """What ten times the sequence costs, from so many times the workload's own."""
    if len(workload.input_shape) != 2 or 10 * times * workload.multiply_adds() > MOST_MULTIPLY_ADDS:
        return ""
    length, features = workload.input_shape
    workload = workload._replace(steps=max(workload.steps // times, 1))
    return median_ratio(*(epoch_of(workload._replace(input_shape=(n * times * length, features))) for n in (10, 1)))


def main():
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])  # the neighbour inherits the same two cores
    columns = "beside a busy process", "ten times the rows", "ten times the sequence", "and ten times that"
    print_row("workload", *columns, heading=True)
    for name in TIMED:
        workload = WORKLOADS[name]
        small = workload._replace(steps=max(workload.steps // 5, 1))
        more_rows = median_ratio(epoch_of(small._replace(steps=10 * small.steps)), epoch_of(small))
        print_row(name, slowdown(workload), more_rows, *(lengthening(small, times) for times in (1, 10)))


if __name__ == "__main__":
    main()
