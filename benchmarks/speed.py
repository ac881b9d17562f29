"""Times a training step beside PyTorch, Keras on JAX and a jax.jit step. Run it on a quiet machine.

    python benchmarks/speed.py [WORKLOAD ...] [--device cuda] [--peers PyTorch]

Each library has a process of its own, and they take turns epoch by epoch, so that a slow spell of the machine falls
on all alike. Before any timing, all must reach the same loss from the same weights.
"""

import argparse
import math
import multiprocessing
import statistics
import time

from contenders import CONTENDERS, contenders_for
from workloads import WORKLOADS

CHECKED_STEPS = 8


def serve(name, workload, device, pipe):
    epoch = contenders_for(workload)[name](workload, device)
    x, y = workload.data()
    rows = CHECKED_STEPS * workload.batch
    loss = epoch(x[:rows], y[:rows], False)
    epoch(x, y, True)
    pipe.send(loss)
    while pipe.recv():
        began = time.perf_counter()
        epoch(x, y, True)
        pipe.send((time.perf_counter() - began) / workload.steps * 1000)


def measure(workload, names, device, rounds):
    """Each contender's milliseconds a step, round by round."""
    context, pipes, losses = multiprocessing.get_context("spawn"), {}, {}
    for name in names:
        pipes[name], theirs = context.Pipe()
        context.Process(target=serve, args=(name, workload, device, theirs), daemon=True).start()
        theirs.close()
        losses[name] = pipes[name].recv()
    if not all(math.isclose(each, losses["netkiln"], rel_tol=1e-3) for each in losses.values()):
        raise SystemExit(f"The contenders do not compute the same thing: {losses}")
    times = {name: [] for name in names}
    for _ in range(rounds):
        for name, pipe in pipes.items():
            time.sleep(0.3)  # the last one's threads may still be spinning
            pipe.send(True)
            times[name].append(pipe.recv())
    for pipe in pipes.values():
        pipe.send(False)
    return times


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS), help=", ".join(WORKLOADS))
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--peers", nargs="+", default=list(CONTENDERS)[1:], choices=list(CONTENDERS)[1:])
    parser.add_argument("--rounds", type=int, default=7)
    arguments = parser.parse_args()
    names = ["netkiln", *arguments.peers]
    print("| workload |", " | ".join(f"{name}, ms" for name in names), "| times the fastest peer's speed (range) |")
    print("|---" * (len(names) + 2) + "|")
    for name in arguments.workloads:
        able = [each for each in names if each in contenders_for(WORKLOADS[name])]
        if len(able) == 1:
            continue
        times = measure(WORKLOADS[name], able, arguments.device, arguments.rounds)
        medians = {each: statistics.median(times[each]) for each in able}
        fastest = min(able[1:], key=medians.get)
        ratios = [theirs / ours for theirs, ours in zip(times[fastest], times["netkiln"], strict=True)]
        ratio = f"{medians[fastest] / medians['netkiln']:.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
        print(
            f"| {name} |",
            " | ".join(f"{medians[each]:.3g}" if each in able else "" for each in names),
            f"| {ratio} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
