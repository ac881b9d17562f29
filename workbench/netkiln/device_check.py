"""`netkiln devices --check`: trains small models on each compiled device, compares them with `numpy`, and times them.

Between them the models have every kind of GPU kernel, which a test makes sure of.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import netkiln as nk
from netkiln.devices import choose
from netkiln.devices.base import Device
from netkiln.errors import DeviceError
from netkiln.graph import Tensor
from netkiln.graph.sizes import Shape
from netkiln.layers.context import Context

SECONDS = 0.3  # of training, for each timing
_TOLERANCE = {"float32": 2e-3, "float64": 1e-9}  # beside how far the weights moved
_CLASSES = 5
_LINE = "{:<16} {:>7} {:>10}  {}"


class Specimen(NamedTuple):
    """A classifier, less its last layer. Its activations are smooth, so that no rounding error flips a branch."""

    layers: Callable[[], list[nk.Layer]]
    shape: tuple[int, ...]
    batch: int
    words: int = 0  # if its inputs are ids
    dtype: str = "float32"

    def model(self, device: str) -> nk.Model:
        layers = [*self.layers(), nk.Dense(_CLASSES, activation="softmax")]
        return nk.Sequential(layers, input_shape=self.shape, device=device, seed=0, dtype=self.dtype)

    def data(self, rows: int) -> tuple[NDArray[Any], NDArray[Any]]:
        random, shape = np.random.default_rng(0), (rows, *self.shape)
        x = random.zipf(1.5, shape) % self.words if self.words else random.standard_normal(shape, "float32")
        return x, random.integers(_CLASSES, size=rows)

    def fit(self, model: nk.Model, data: tuple[Any, Any]) -> None:
        model.fit(*data, batch_size=self.batch, optimizer=nk.SGD(0.05), progress=False)

    def trained(self, model: nk.Model) -> list[NDArray[Any]]:
        """The weights after three steps: one to launch, one to capture, and a short one to replay."""
        self.fit(model, self.data(2 * self.batch + 3))
        return model.get_weights()


class _Stacked(nk.Layer):
    """A matrix for each quarter of 64 inputs, since no built-in layer has a stack of them as its weights."""

    def build(self, shape: Shape) -> None:
        self.kernel = self.weight((4, 16, 16), "glorot_uniform")

    def forward(self, x: Tensor, context: Context) -> Tensor:
        return (x.reshape(-1, 4, 1, 16) @ self.kernel).reshape(-1, 64)


def _pictures() -> list[nk.Layer]:
    return [
        nk.Conv2D(16, 3, padding="same", use_bias=False),
        nk.BatchNorm(),
        nk.AvgPool2D(),
        nk.Conv2D(16, 3, groups=16, activation="tanh"),
        nk.Conv2D(24, 3, strides=2, activation="tanh"),
        nk.MaxPool2D(),
        nk.Flatten(),
    ]


SPECIMENS = {
    "dense": Specimen(lambda: [nk.Dense(64, activation="tanh"), _Stacked(), nk.Dropout(0.1)], (16,), 32),
    "dense, float64": Specimen(lambda: [nk.Dense(70, activation="tanh")], (70,), 32, dtype="float64"),
    "wide dense": Specimen(lambda: [nk.Dense(1500, activation="tanh")], (1500,), 64),
    "convolutions": Specimen(_pictures, (30, 30, 3), 16),
    "small LSTM": Specimen(lambda: [nk.LSTM(64)], (50, 8), 32),
    "large GRU": Specimen(lambda: [nk.GRU(256)], (10, 8), 16),
    "text": Specimen(
        lambda: [nk.Embedding(20_000, 32), nk.MultiHeadAttention(2, 16), nk.GlobalAvgPool1D()], (40,), 32, 20_000
    ),
}


def error_of(found: Sequence[NDArray[Any]], expected: Sequence[NDArray[Any]], first: Sequence[NDArray[Any]]) -> float:
    """The largest in any array, as a share of how far that array should have moved. Some should not move at all."""
    moves = [np.abs(after - before).max() for after, before in zip(expected, first, strict=True)]
    triples = zip(found, expected, moves, strict=True)
    return float(np.max([np.abs(a - b).max() / max(move, max(moves) / 30) for a, b, move in triples]))


def _milliseconds(specimen: Specimen, model: nk.Model) -> float:
    steps = 2
    while True:
        data, began = specimen.data(steps * specimen.batch), time.perf_counter()
        specimen.fit(model, data)
        epochs = 1
        while (passed := time.perf_counter() - began) < SECONDS and steps >= 128:
            specimen.fit(model, data)
            epochs += 1
        if passed >= SECONDS:
            return 1000 * passed / (steps * epochs)
        steps *= 4


class ReportLine(NamedTuple):
    text: str
    failed: bool = False


def _checked(name: str, device: Device) -> ReportLine:
    specimen = SPECIMENS[name]
    if specimen.dtype == "float64" and not getattr(device, "has_float64", True):
        return ReportLine(_LINE.format(name, "", "", "not run: the device has no float64"))
    try:
        reference, model = specimen.model("numpy"), specimen.model(device.name)
        first = reference.get_weights()
        found = specimen.trained(model)
        error = error_of(found, specimen.trained(reference), first)
        is_repeatable = all(map(np.array_equal, found, specimen.trained(specimen.model(device.name))))
        if not error <= _TOLERANCE[specimen.dtype]:
            return ReportLine(_LINE.format(name, f"{error:.0e}", "", "FAILED: it differs from numpy"), True)
        if not is_repeatable:
            return ReportLine(_LINE.format(name, f"{error:.0e}", "", "FAILED: a second run gave other bits"), True)
        return ReportLine(_LINE.format(name, f"{error:.0e}", f"{_milliseconds(specimen, model):,.3f}", "ok"))
    except nk.NetkilnError as fault:
        return ReportLine(_LINE.format(name, "", "", f"FAILED: {fault}"), True)


def report(names: Sequence[str]) -> Iterator[ReportLine]:
    """The report, line by line, on these devices; or on all that are available, but for `numpy` itself."""
    names = names or [each.name for each in nk.devices() if each.available and each.name != "numpy"]
    if not names:
        raise DeviceError("Only numpy is available, so there is nothing to check. `netkiln devices` says why.")
    yield ReportLine(f"netkiln {nk.__version__}. The error is beside numpy, after three steps of training.")
    for device in [choose(name) for name in names]:
        yield ReportLine(f"\n{device.name}: {device.description}")
        yield ReportLine(_LINE.format("model", "error", "ms a step", "").rstrip())
        yield from (_checked(name, device) for name in SPECIMENS)
