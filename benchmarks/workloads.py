"""The models that are timed, as plain descriptions that each library builds in its own way."""

import math
from typing import NamedTuple

import numpy as np


class Dense(NamedTuple):
    units: int
    activation: str = "relu"


class Conv(NamedTuple):
    """With `norm`, BatchNorm takes the place of the bias."""

    filters: int
    size: int = 3
    stride: int = 1
    padding: int = 0
    norm: bool = False
    activation: str = "relu"
    groups: int = 1


class Embedding(NamedTuple):
    """With `positions`, a learned vector for each position is added."""

    words: int
    width: int
    positions: bool = False


class Transformer(NamedTuple):
    """Self-attention and a dense network with GELU, each after a LayerNorm and added to its input."""

    heads: int
    hidden: int


class Cell(NamedTuple):
    kind: str  # "LSTM" or "GRU"
    units: int
    sequences: bool = False


class Block(NamedTuple):
    """relu(path(x) + shortcut(x))"""

    path: tuple
    shortcut: tuple = ()


POOL, MEAN, MEAN_OF_STEPS, FLATTEN = "MaxPool2D", "GlobalAvgPool2D", "GlobalAvgPool1D", "Flatten"
OVERLAPPING_POOL = "3 × 3 max pooling with a stride of 2 and a padding of 1"


class Workload(NamedTuple):
    """A classifier: the layers, and then a dense one with a softmax. If `online`, its rows are one stream's steps."""

    input_shape: tuple
    hidden: tuple
    classes: int
    batch: int
    steps: int  # in one timed epoch
    online: bool = False
    tolerance: float = 1e-3  # of the contenders' losses

    @property
    def layers(self):
        return (*self.hidden, Dense(self.classes, "softmax"))

    def data(self):
        random, rows = np.random.default_rng(0), self.batch * self.steps
        if isinstance(first := self.hidden[0], Embedding):
            shares = 1 / np.arange(1, first.words + 1)  # Zipf's law, as in real text
            x = random.choice(first.words, (rows, *self.input_shape), p=shares / shares.sum()).astype("int32")
            return x, random.standard_normal((first.words, self.classes))[x].sum(1).argmax(1).astype("int32")
        x = random.standard_normal((rows, *self.input_shape), dtype="float32")
        flat = x.reshape(rows, -1)
        return x, (flat @ random.standard_normal((flat.shape[1], self.classes), "float32")).argmax(1).astype("int32")

    def multiply_adds(self):
        """In the products of one training step. The first layer's input needs no gradient."""
        counts = _products(self.layers, self.input_shape)[0]
        return self.batch * (3 * sum(counts) - counts[0])


def _products(layers, shape):
    """The multiply-adds of each product for one row, and the shape that the layers end in."""
    counts = []
    for layer in layers:
        match layer:
            case Dense(units):
                counts, shape = [*counts, shape[0] * units], (units,)
            case Conv(filters, size, stride, padding, groups=groups):
                sides = [(side + 2 * padding - size) // stride + 1 for side in shape[:2]]
                counts, shape = [*counts, math.prod(sides) * size**2 * shape[2] // groups * filters], (*sides, filters)
            case Embedding(_, width):
                counts, shape = [*counts, 0], (*shape, width)
            case Transformer(_, hidden):
                steps, width = shape
                counts = [*counts, steps * width * (4 * width + 2 * steps + 2 * hidden)]
            case Cell(kind, units, sequences):
                each = shape[0] * units * (4 if kind == "LSTM" else 3)
                counts, shape = [*counts, each * shape[1], each * units], (shape[0], units)[not sequences :]
            case Block(path, shortcut):
                (main, after), (beside, _) = _products(path, shape), _products(shortcut, shape)
                counts, shape = counts + main + beside, after
            case _ if layer in (POOL, OVERLAPPING_POOL):
                shape = (*((side + (layer != POOL)) // 2 for side in shape[:2]), shape[-1])
            case _:
                shape = (math.prod(shape),) if layer == FLATTEN else shape[-1:]
    return counts, shape


def _block(filters, stride):
    path = Conv(filters, 3, stride, 1, True), Conv(filters, 3, 1, 1, True, "linear")
    return Block(path, (Conv(filters, 1, stride, 0, True, "linear"),) * (stride > 1))


def _separable(channels, filters, stride, size=3):
    return Conv(channels, size, stride, size // 2, True, groups=channels), Conv(filters, 1, 1, 0, True)


def _joined(groups):
    return tuple(layer for group in groups for layer in group)


_VGG = _joined((Conv(filters, padding=1), Conv(filters, padding=1), POOL) for filters in (64, 128, 256))
_RESNET18 = _joined((_block(filters, 1 + (filters > 64)), _block(filters, 1)) for filters in (64, 128, 256, 512))
_MOBILENET = _joined(
    _separable(*each) for each in ((32, 64, 1), (64, 128, 2), (128, 128, 1), (128, 256, 2), (256, 256, 1))
)

WORKLOADS = {
    "tiny": Workload((16,), (Dense(64), Dense(64)), 3, 32, 4000),
    "mlp": Workload((784,), (Dense(512), Dense(512)), 10, 128, 200),
    "cnn": Workload((28, 28, 1), (Conv(32), POOL, Conv(64), POOL, FLATTEN), 10, 128, 20),
    "lstm": Workload((50, 8), (Cell("LSTM", 64),), 4, 32, 150),
    "gru": Workload((50, 8), (Cell("GRU", 64),), 4, 32, 150),
    "lstm256": Workload((100, 32), (Cell("LSTM", 256),), 4, 64, 8),
    "resnet": Workload(
        (32, 32, 3), (Conv(16, 3, 1, 1, True), _block(16, 1), _block(32, 2), _block(64, 2), MEAN), 10, 64, 8
    ),
    "transformer": Workload(
        (128,), (Embedding(1000, 128, True), Transformer(4, 512), Transformer(4, 512), MEAN_OF_STEPS), 4, 32, 3
    ),
    "wide": Workload((32, 32, 3), (*_VGG, FLATTEN), 10, 32, 2),
    # One step of Adam turns float32's rounding into 0.2% of this loss. In float64, PyTorch's agrees to 14 digits.
    "resnet18": Workload(
        (224, 224, 3), (Conv(64, 7, 2, 3, True), OVERLAPPING_POOL, *_RESNET18, MEAN), 10, 8, 2, tolerance=1e-2
    ),
    "separable": Workload((64, 64, 3), (Conv(32, 3, 2, 1, True), *_MOBILENET, MEAN), 10, 32, 3),
    "embedding": Workload((100,), (Embedding(30_000, 128), MEAN_OF_STEPS, Dense(64)), 4, 64, 100),
    "rtrl16": Workload((8,), (Cell("LSTM", 16),), 4, 1, 4000, online=True),
    "rtrl32": Workload((8,), (Cell("LSTM", 32),), 4, 1, 1000, online=True),
    "rtrl64": Workload((8,), (Cell("LSTM", 64),), 4, 1, 100, online=True),
}


class Published(NamedTuple):
    """A pretrained network that gives features for a batch of pictures, or of texts of so many tokens."""

    family: str
    name: str
    batch: int
    steps: int  # calls in one timed round
    tokens: int = 0
    tolerance: float = 1e-3  # of the contenders' features, as a share of the largest

    def data(self):
        random = np.random.default_rng(0)
        if self.tokens:
            return random.integers(1000, 30_000, (self.batch, self.tokens), dtype="int32")
        return random.random((self.batch, 224, 224, 3), dtype="float32")


PUBLISHED = {
    f"{family.lower()}-{batch}": Published(family, name, batch, max(rows // batch, 1), tokens)
    for family, name, rows, tokens in (
        ("ResNet18", "timm/resnet18.a1_in1k", 16, 0),
        ("MobileNetV3", "timm/mobilenetv3_small_100.lamb_in1k", 96, 0),
        ("DINOv2", "facebook/dinov2-small", 5, 0),
        ("MiniLM", "sentence-transformers/all-MiniLM-L6-v2", 20, 128),
    )
    for batch in (1, 16)
}


def random_workloads(count, seed):
    """Seven kinds of model in turn, with widths, kernels and batches that nothing is tuned for."""
    random = np.random.default_rng(seed)

    def between(low, high):
        return round(math.exp(random.uniform(math.log(low), math.log(high))))

    def dense():
        activation = str(random.choice(["relu", "tanh"]))
        return (between(3, 300),), [Dense(between(9, 400), activation) for _ in range(random.integers(1, 4))]

    def convolutional():
        shape, layers = (between(17, 48), between(17, 48), int(random.choice([1, 3]))), []
        for _ in range(random.integers(1, 4)):
            size, stride = int(random.choice([3, 5])), int(random.choice([1, 2]))
            layers += [Conv(between(5, 70), size, stride, size // 2, random.random() < 0.3), *[POOL] * (stride == 1)]
        return shape, [*layers, FLATTEN]

    def recurrent():
        kind, depth = str(random.choice(["LSTM", "GRU"])), random.integers(1, 4)
        return (between(10, 100), between(1, 30)), [Cell(kind, between(9, 150), i < depth - 1) for i in range(depth)]

    def transformer():
        heads = between(1, 8)
        width = heads * between(8, 48)
        blocks = [Transformer(heads, between(width, 4 * width))] * random.integers(1, 4)
        return (between(10, 200),), [Embedding(between(50, 3000), width, True), *blocks, MEAN_OF_STEPS]

    def wide():
        layers = [Conv(between(48, 300), 3, 1, 1, random.random() < 0.5) for _ in range(random.integers(2, 4))]
        return (between(7, 28), between(7, 28), 3), [*layers, MEAN]

    def separable():
        layers = [Conv(between(8, 48), 3, 2, 1, True)]
        for _ in range(random.integers(1, 4)):
            size, stride = int(random.choice([3, 5])), int(random.choice([1, 2]))
            layers += _separable(layers[-1].filters, between(16, 200), stride, size)
        return (between(24, 80), between(24, 80), 3), [*layers, MEAN]

    def embedding():
        return (between(5, 200),), [Embedding(between(5000, 60_000), between(16, 200)), MEAN_OF_STEPS]

    workloads, kinds = {}, (dense, convolutional, recurrent, transformer, wide, separable, embedding)
    for number in range(count):
        shape, layers = kinds[number % len(kinds)]()
        workload = Workload(shape, tuple(layers), between(2, 20), (1, 7, 32, 100)[number % 4], 1)
        table = layers[0].words * layers[0].width if isinstance(layers[0], Embedding) else 0
        # An update of a weight takes about as long as 30 multiply-adds of a product.
        steps = min(max(int(2e9 / (workload.multiply_adds() + 30 * table)), 3), 500)
        workloads[f"{workload.batch} × {shape}: {', '.join(map(_in_short, layers))}"] = workload._replace(steps=steps)
    return workloads


def _in_short(layer):
    match layer:
        case Dense(units, activation):
            return f"{activation} {units}"
        case Conv(filters, size, stride, _, norm, groups=groups):
            return f"{'depthwise' if groups > 1 else 'conv'} {filters} {size}×{size}/{stride}{' norm' * norm}"
        case Embedding(words, width):
            return f"embedding {words}×{width}"
        case Transformer(heads, hidden):
            return f"transformer {heads} heads {hidden}"
        case Cell(kind, units):
            return f"{kind} {units}"
    return {POOL: "pool", FLATTEN: "flatten"}.get(layer, "mean")
