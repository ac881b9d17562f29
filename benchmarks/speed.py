"""Times training, online learning and prediction beside PyTorch, Keras, JAX and onnxruntime. Keep the machine quiet.

python benchmarks/speed.py [ROW ...] [--peers PEER ...]
python benchmarks/speed.py --device cuda --peers PyTorch
python benchmarks/speed.py --random 28
"""

import argparse
import statistics

from contenders import EXTRACTING, ONLINE, PREDICTING, TRAINING
from gemm import machine_rate
from turns import extracting, first_step_seconds, measure, predicting, print_row
from workloads import PUBLISHED, WORKLOADS, random_workloads

RIVALS = ("PyTorch", "Keras", "jax.jit")  # the ratio is to the fastest of these; the rest are shown beside them
PREDICTED = ("tiny", "lstm")
FIRST_STEP = "first-step"
ROWS = [*WORKLOADS, *PUBLISHED, FIRST_STEP]


def training_table(names, peers, device, rounds):
    rate, columns = machine_rate(), ["netkiln", *peers]
    shares = "share of the GEMM rate", "peak MB", "PyTorch's"
    print_row("workload", *(f"{each}, ms" for each in columns), "times the fastest peer's speed", *shares, heading=True)
    for name in names:
        workload = WORKLOADS[name]
        able = ONLINE if workload.online else TRAINING
        found = measure(workload, {each: able[each] for each in columns if each in able}, device, rounds)
        ours, rivals = found["netkiln"], [found[each] for each in RIVALS if each in found]
        counted = device == "cpu" and not workload.online
        print_row(
            name,
            *(found[each].median if each in found else "" for each in columns),
            ours.beside(min(rivals, key=lambda each: each.median)) if rivals else "",
            f"{2 * workload.multiply_adds() / ours.median / 1e6 / rate:.0%}" if counted else "",
            *(f"{found[each].megabytes:,.0f}" if each in found else "" for each in ("netkiln", "PyTorch")),
        )
    print(f"\nThe GEMM rate is NumPy's on large matrices, {rate:.0f} GFLOP/s.\n")


def beside_pytorch(title, workloads, places, **options):
    print_row(title, "netkiln, ms", "PyTorch, ms", "times its speed", "peak MB", "PyTorch's", heading=True)
    ratios = []
    for name, workload in workloads.items():
        ours, theirs = measure(workload, {each: places[each] for each in PREDICTING}, **options).values()
        print_row(name, ours.median, theirs.median, ours.beside(theirs), round(ours.megabytes), round(theirs.megabytes))
        ratios.append(theirs.median / ours.median)
    return ratios


def published_table(names, rounds):
    times = (f"{each}, ms" for each in EXTRACTING)
    print_row("pretrained-batch", *times, "times onnxruntime's speed", "times PyTorch's", heading=True)
    for name in names:
        ours, *peers = measure(PUBLISHED[name], EXTRACTING, "cpu", rounds, extracting).values()
        print_row(name, ours.median, *(each.median for each in peers), *map(ours.beside, peers))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("rows", nargs="*", default=ROWS, help=", ".join(ROWS))
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--peers", nargs="*", default=list(TRAINING)[1:], choices=list(TRAINING)[1:])
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--random", type=int, metavar="COUNT", help="time so many random models instead")
    parser.add_argument("--seed", type=int, default=0, help="of the random models")
    arguments = parser.parse_args()
    if unknown := [each for each in arguments.rows if each not in ROWS]:
        parser.error(f"there is no row {unknown[0]}. Choose from {', '.join(ROWS)}.")
    options = {"device": arguments.device, "rounds": arguments.rounds}
    if arguments.random:
        models = random_workloads(arguments.random, arguments.seed)
        ratios = beside_pytorch("batch × input: layers", models, TRAINING, **options)
        print(f"\nGeometric mean {statistics.geometric_mean(ratios):.2f}, lowest {min(ratios):.2f}.")
        return
    if trained := [each for each in arguments.rows if each in WORKLOADS]:
        training_table(trained, arguments.peers, **options)
    predicted = {name: WORKLOADS[name] for name in PREDICTED if name in arguments.rows}
    if predicted and "PyTorch" in arguments.peers:
        beside_pytorch("predict, one row", predicted, PREDICTING, job=predicting, **options)
        print()
    if arguments.device != "cpu":
        return
    if published := [each for each in arguments.rows if each in PUBLISHED]:
        published_table(published, arguments.rounds)
    if FIRST_STEP in arguments.rows:
        seconds = first_step_seconds(WORKLOADS["resnet18"])
        print(f"\nWith an empty compile cache, resnet18's first step takes {seconds:.1f} s of processor time.")


if __name__ == "__main__":
    main()
