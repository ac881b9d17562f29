"""Whether the research cells learn the tasks that they were made for, beside their baselines.

python benchmarks/research.py [unitary] [ntm] [act] [--seeds 0 1 2] [--minutes 30]

Each run takes one thread and always sees new sequences. It stops when validation data meets its target, or when its
CPU time is up, and is then scored on test data that it has never met.
"""

import argparse
import itertools
import math
import time

import numpy as np

import contenders  # noqa: F401  (it finds netkiln)
import netkiln as nk
from netkiln.data import tasks

VALIDATION, TEST = 10**6, 10**6 + 1  # seeds that no training data has


def train(model, draw, done, *, seed, minutes, rounds=None, **settings):
    """Fits on one fresh `draw(seed)` after another. Returns how many rounds it took, and that in words."""
    began, count = time.process_time(), 0
    while True:
        count += 1
        x, y, *weights = draw(2 * 10**6 * (seed + 1) + count)
        model.fit(x, y, sample_weight=weights[0] if weights else None, progress=False, **settings)
        spent = (time.process_time() - began) / 60
        if done(model) or count == rounds or spent >= minutes:
            return count, f"{count * len(x):,} sequences, {spent:.1f} CPU min"


def verdict(met):
    return "met" if met else "MISSED"


def unitary(seed, minutes, delay=100):
    no_memory = 10 * math.log(8) / (delay + 20)
    validation, test = (tasks.copy_memory(rows=n, delay=delay, seed=s) for n, s in ((100, VALIDATION), (1000, TEST)))

    def run(cell, rounds=None):
        model = nk.Sequential([cell, nk.Dense(10, activation="softmax")], input_shape=(None, 10), seed=seed)
        count, effort = train(
            model,
            lambda each: tasks.copy_memory(rows=1000, delay=delay, seed=each),
            lambda model: model.evaluate(*validation)["loss"] < 0.05 * no_memory,
            seed=seed, minutes=minutes, rounds=rounds, batch_size=20, optimizer=nk.RMSprop(1e-3),
        )  # fmt: skip
        loss, weights = model.evaluate(*test)["loss"], sum(each.size for each in model.get_weights())
        return model, count, loss, f"{weights:,} weights, {loss / no_memory:.3f} of the no-memory loss, {effort}"

    model, count, loss, result = run(nk.UnitaryRNN(128, return_sequences=True))
    # With no bias and no input, only the transition acts.
    model.set_weights(each * (name != "unitary_rnn_1/bias") for name, each in model.named_weights().items())
    norms = model.layer_states(0, np.zeros((1, 1000, 10)))["norm"][0]
    yield f"{verdict(loss < 0.1 * no_memory)}: {result}; norm after 1,000 free steps × {norms[-1] / norms[0]:.5f}"
    yield f"LSTM, ten times the sequences: {run(nk.LSTM(34, return_sequences=True), 10 * count)[-1]}"


def ntm(seed, minutes):
    def wrong_bits(model, length, rows, seed):
        x, y, recall = tasks.copy_bits(rows=rows, shortest=length, longest=length, seed=seed)
        return ((model.predict(x, batch_size=16) > 0.5) != y)[recall > 0].sum() / rows

    def run(cell, rounds=None):
        model = nk.Sequential([cell, nk.Dense(8, activation="sigmoid")], input_shape=(None, 9), seed=seed)
        count, effort = train(
            model,
            lambda each: tasks.copy_bits(rows=2000, seed=each),
            lambda model: wrong_bits(model, 20, 200, VALIDATION) < 0.03 and wrong_bits(model, 40, 200, VALIDATION) < 1,
            seed=seed, minutes=minutes, rounds=rounds, batch_size=8, optimizer=nk.Adam(1e-3, global_clipnorm=1.0),
        )  # fmt: skip
        short, long = wrong_bits(model, 20, 1000, TEST), wrong_bits(model, 40, 1000, TEST) / (8 * 40)
        words = f"{short:.3f} wrong bits a sequence at length 20, {long:.3%} wrong at 40, {effort}"
        return count, short < 0.1 and long < 0.01, words

    count, met, result = run(nk.NTM(100, memory=(128, 20), return_sequences=True))
    yield f"{verdict(met)}: {result}"
    yield f"LSTM with as many weights, the same sequences: {run(nk.LSTM(119, return_sequences=True), count)[-1]}"


def act(seed, minutes, most=8):
    def task(rows, seed, repeats):
        """With `repeats`, the input comes that often, with the flag for the first time that ACT gives its cell."""
        x, y = tasks.parity(rows=rows, bits=16, seed=seed)
        if repeats:
            x = np.pad(x.repeat(repeats, axis=1), [(0, 0), (0, 0), (0, 1)])
            x[:, 0, -1] = 1
        return x, y

    def run(cell, repeats=0, rounds=None):
        model = nk.Sequential([cell, nk.Dense(1, activation="sigmoid")], seed=seed)
        validation = task(4000, VALIDATION, repeats)
        count, effort = train(
            model,
            lambda each: task(128_000, each, repeats),
            lambda model: model.evaluate(*validation)["accuracy"] >= 0.99,
            seed=seed, minutes=minutes, rounds=rounds, batch_size=128, optimizer=nk.Adam(1e-3, global_clipnorm=1.0),
        )  # fmt: skip
        right = model.evaluate(*task(20_000, TEST, repeats))["accuracy"]
        return model, count, right, f"{right:.2%} right, {effort}"

    model, count, right, result = run(nk.ACT(nk.SimpleRNN(128), max_steps=most))
    steps = model.layer_states(0, task(20_000, TEST, 0)[0])["ponder steps"]
    yield f"{verdict(right >= 0.98)}: {result}; {steps.mean():.2f} steps an input"
    for repeats in (1, most):
        result = run(nk.SimpleRNN(128), repeats, count)[-1]
        yield f"{repeats} fixed step{'s' * (repeats > 1)}, at most as many sequences: {result}"


if __name__ == "__main__":
    known = {each.__name__: each for each in (unitary, ntm, act)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tasks", nargs="*", metavar="task", help=f"any of {', '.join(known)}; all by default")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--minutes", type=float, default=30, help="of CPU time, for each run")
    arguments = parser.parse_args()
    if wrong := set(arguments.tasks) - set(known):
        parser.error(f"there is no task {wrong.pop()}")
    nk.set_threads(1)
    for seed, name in itertools.product(arguments.seeds, arguments.tasks or known):
        for line in known[name](seed, arguments.minutes):
            print(f"{name}, seed {seed}: {line}", flush=True)
