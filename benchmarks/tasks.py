"""The standard tasks for recurrent networks, and a long stream's memory.

python benchmarks/tasks.py [balancing] [reber] [continual] [adding] [memory]
"""

import resource
import sys
import time

import numpy as np

import contenders  # noqa: F401  (it finds netkiln)
import netkiln as nk
from netkiln.data import tasks


def balancing():
    transition, signs = tasks.influence_balancing()

    class Balancing(nk.Cell):
        def build(self, features):
            self.theta = self.weight((1,), nk.Constant(0.5))
            return (len(signs),)

        def step(self, state, x):
            s = (state[0] + 1) @ transition.T + self.theta * signs  # states start at 0, so this one holds s − 1
            return (s - 1,), s[:, :1]

    found = {}
    for name, method in {"RTRL": {"method": "rtrl"}, "one-step truncation": {"truncate": 1}}.items():
        model = nk.Sequential([Balancing()], input_shape=(None, 1), dtype="float64")
        # The task's loss is half the squared error, so half its rate of 1e-4 makes the same steps.
        model.stream(loss="mse", optimizer=nk.SGD(0.5e-4), **method).run(np.zeros(3000), np.ones(3000))
        found[name] = model.get_weights()[0][0]
    return "θ after 3,000 steps: " + ", ".join(f"{name} {theta:.4f}" for name, theta in found.items())


def _symbol_model(units, seed):
    layers = [nk.LSTM(units, return_sequences=True), nk.Dense(7, activation="softmax")]
    return nk.Sequential(layers, input_shape=(None, 7), seed=seed)


def reber(most=30_000, at_a_time=500):
    """Exact RTRL with an update at every symbol, until the legal symbols rank first all through 256 test strings."""
    test_x, _, legal = tasks.embedded_reber(rows=256, seed=1000)
    legal, needed = np.vstack(legal), []
    for seed in range(10):
        model, (x, y, _) = _symbol_model(16, seed), tasks.embedded_reber(rows=most, seed=seed)
        stream = model.stream(optimizer=nk.Adam(0.003))
        for seen, (string, targets) in enumerate(zip(x, y, strict=True), 1):
            stream.reset()
            stream.run(string, targets)
            if seen % at_a_time == 0:
                found = np.vstack(model.predict(test_x))
                if (np.where(legal, found, 1).min(1) > np.where(legal, 0, found).max(1)).all():
                    needed.append(seen)
                    break
    return f"solved on {len(needed)} seeds of 10, after {np.mean(needed):,.0f} strings on average"


def continual(steps=300_000, last=50_000):
    losses = []
    for seed in range(3):
        x, y, _ = tasks.continual_reber(steps=steps, seed=seed)
        stream = _symbol_model(16, seed).stream(optimizer=nk.Adam(nk.CosineDecay(0.005, steps, alpha=0.05)))
        losses.append(-np.log(stream.run(x, y)[np.arange(steps), y])[-last:].mean())
    return f"nats a symbol over the last {last:,} of {steps:,}: " + ", ".join(f"{each:.4f}" for each in losses)


def adding(epochs=12):
    errors = []
    for seed in range(3):
        model = nk.Sequential([nk.LSTM(32), nk.Dense(1)], seed=seed)
        optimizer = nk.Adam(0.005, global_clipnorm=1.0)
        model.fit(*tasks.adding(rows=20_000, steps=100, seed=seed), optimizer=optimizer, epochs=epochs, progress=False)
        errors.append(model.evaluate(*tasks.adding(rows=2000, steps=100, seed=1000))["loss"])
    return f"test MSE at T = 100 after {epochs} epochs: " + ", ".join(f"{each:.4f}" for each in errors)


def memory(steps=1_000_000, piece=1000):
    x, y = tasks.temporal_xor(steps=piece)
    stream = nk.Sequential([nk.LSTM(8), nk.Dense(1, activation="sigmoid")], input_shape=(None, 1), seed=0).stream()
    sizes = []
    for _ in range(steps // piece):
        stream.run(x[:-10], y[:-10])
        for one, target in zip(x[-10:], y[-10:], strict=True):
            stream.step(one)
            stream.learn(target)
        with open("/proc/self/statm") as pages:
            sizes.append(int(pages.read().split()[1]) * resource.getpagesize() / 1e6)
    return f"resident MB after {steps // 100:,} steps: {sizes[len(sizes) // 100]:.1f}; after {steps:,}: {sizes[-1]:.1f}"


if __name__ == "__main__":
    for task in (memory, balancing, reber, continual, adding):
        if task.__name__ in sys.argv[1:] or not sys.argv[1:]:
            began = time.perf_counter()
            print(f"{task.__name__}: {task()} ({time.perf_counter() - began:.0f} s)", flush=True)
