"""The models that are timed, as plain descriptions that each library builds in its own way."""

from typing import NamedTuple

import numpy as np


class Workload(NamedTuple):
    """3 × 3 convolutions, each with ReLU and 2 × 2 max pooling; or a recurrent layer; then dense layers."""

    input_shape: tuple
    filters: tuple
    units: tuple
    batch: int
    steps: int  # in one timed epoch
    cell: str = ""  # "LSTM" or "GRU", with the first of the units

    def data(self):
        random, rows = np.random.default_rng(0), self.batch * self.steps
        x = random.standard_normal((rows, *self.input_shape), dtype="float32")
        flat = x.reshape(rows, -1)
        return x, (flat @ random.standard_normal((flat.shape[1], self.units[-1]), "float32")).argmax(1).astype("int32")

    def weights(self):
        """The same first weights for every library, in Keras's order and layout."""
        random, shapes, size = np.random.default_rng(1), [], self.input_shape
        for filters in self.filters:
            shapes.append((3, 3, size[2], filters))
            size = ((size[0] - 2) // 2, (size[1] - 2) // 2, filters)
        if self.cell:
            n, gates = self.units[0], {"LSTM": 4, "GRU": 3}[self.cell]
            shapes = [
                (size[-1], gates * n),
                (n, gates * n),
                (2,) * (gates == 3) + (gates * n,),
                self.units,
                self.units[1:],
            ]
            return [random.standard_normal(each, "float32") / n**0.5 for each in shapes]
        for units in self.units:
            shapes.append((int(np.prod(size)), units))
            size = (units,)
        kernels = [random.standard_normal(each, "float32") / float(np.sqrt(np.prod(each[:-1]))) for each in shapes]
        return [each for kernel in kernels for each in (kernel, np.zeros(kernel.shape[-1], "float32"))]

    def layers(self, library):
        """For netkiln, or for keras.layers, which has the same names."""
        if self.cell:
            return [getattr(library, self.cell)(self.units[0]), library.Dense(self.units[1], activation="softmax")]
        layers = []
        for filters in self.filters:
            layers += [library.Conv2D(filters, 3, activation="relu"), library.MaxPool2D(2)]
        layers += [library.Flatten()] * bool(self.filters)
        layers += [library.Dense(units, activation="relu") for units in self.units[:-1]]
        return [*layers, library.Dense(self.units[-1], activation="softmax")]


WORKLOADS = {
    "tiny": Workload((16,), (), (64, 64, 3), 32, 2000),
    "mlp": Workload((784,), (), (512, 512, 10), 128, 200),
    "cnn": Workload((28, 28, 1), (32, 64), (10,), 128, 20),
    "lstm": Workload((50, 8), (), (64, 4), 32, 150, "LSTM"),
    "gru": Workload((50, 8), (), (64, 4), 32, 150, "GRU"),
    "rtrl": Workload((8,), (), (32, 4), 1, 1000, "LSTM"),  # one stream, with an update at every step
}
