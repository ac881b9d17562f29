"""Seeded random Keras models. They use only what Keras 2 and 3 share.

Run as a script under Keras 2, this writes the files keras_2.* beside it; or, given a folder and a count, random ones.
"""

import json
import sys
from pathlib import Path

import numpy as np

ACTIVATIONS = ["relu", "tanh", "sigmoid", "hard_sigmoid", "selu", "elu", "swish", "gelu", "softplus", "mish", None]


def choices(keras, random, rank):
    """Functions that each make a layer for inputs with so many axes."""
    k = keras.layers

    def pick(*values):
        return values[random.integers(len(values))]

    def flag():
        return pick(True, False)

    def dense():
        return k.Dense(pick(2, 3, 5), pick(*ACTIVATIONS), use_bias=flag(), kernel_regularizer=pick(None, "l1", "l2"))

    def cell(**options):
        kind = pick("SimpleRNN", "LSTM", "GRU")
        own = {} if kind == "SimpleRNN" else {"recurrent_activation": pick("sigmoid", "hard_sigmoid")}
        own |= {"reset_after": flag()} if kind == "GRU" else {}
        return getattr(k, kind)(pick(2, 3), use_bias=flag(), return_sequences=pick(True, True, False), **own, **options)

    def window(kind, *filters, **options):
        size = tuple(pick(1, 2, 3) for _ in range(rank - 1))
        dilates = "Transpose" not in kind or keras.__version__ > "3"  # TensorFlow's cannot on a CPU
        options |= pick({"strides": 2}, {"dilation_rate": 1 + dilates}, {}) | {"activation": pick(*ACTIVATIONS)}
        return getattr(k, kind.format(f"{rank - 1}D"))(*filters, size, use_bias=flag(), **options)

    def sized(kind, *values, **options):
        return getattr(k, f"{kind}{rank - 1}D")(*values, **options)

    def padding():
        return pick("valid", "same")

    anywhere = [
        dense,
        lambda: k.BatchNormalization(center=flag(), scale=flag(), epsilon=0.01, trainable=flag()),
        lambda: k.LayerNormalization(center=flag(), scale=flag(), epsilon=0.1),
        lambda: pick(k.LeakyReLU(0.1), k.ELU(), k.Softmax(), k.Activation(pick(*ACTIVATIONS[:-1]))),
        lambda: k.ReLU(pick(None, 0.7), pick(0, 0.2), pick(0, 0.1)),
        lambda: k.PReLU(shared_axes=pick(None, [*range(1, rank)] or None)),
        lambda: pick(k.Dropout(0.3), k.GaussianNoise(0.2), k.Rescaling(0.7, -0.2)),
        lambda: k.Normalization(axis=pick(-1, None), invert=flag(), **pick({}, {"mean": 0.3, "variance": 2.0})),
        lambda: keras.Sequential([dense(), k.BatchNormalization(trainable=flag()), dense()]),
    ]
    if rank == 1:
        return [*anywhere, lambda: k.RepeatVector(5), lambda: k.Reshape((-1, 1))]
    sliding = [
        lambda: window("Conv{}", 3, padding=pick("valid", "same", *["causal"] * (rank == 2))),
        lambda: window("Conv{}Transpose", 2, padding=padding()),
        lambda: window("SeparableConv{}", 3, padding=padding(), depth_multiplier=pick(1, 2)),
        lambda: window("DepthwiseConv{}", padding=padding(), depth_multiplier=pick(1, 2)),
        lambda: sized(pick("MaxPooling", "AveragePooling"), pick(2, 3), strides=pick(None, 1, 2), padding=padding()),
        lambda: sized(pick("GlobalMaxPooling", "GlobalAveragePooling"), keepdims=flag()),
        lambda: sized(pick("ZeroPadding", "Cropping"), pick(1, (0, 1), (2, 0))),
        lambda: pick(sized("UpSampling", 2), sized("SpatialDropout", 0.2)),
        lambda: pick(k.Flatten(), k.Permute((2, 1, 3)[:rank])),
    ]
    recurrent = [
        lambda: cell(go_backwards=flag()),
        lambda: cell(dropout=0.2, recurrent_dropout=0.1),
        lambda: k.Bidirectional(cell(), pick("concat", "sum", "mul", "ave")),
        lambda: k.RNN(pick(k.LSTMCell, k.GRUCell, k.SimpleRNNCell)(3), return_sequences=True),
        lambda: k.TimeDistributed(dense()),
    ]
    return anywhere + 2 * (sliding + recurrent * (rank == 2))


def random_model(keras, seed, depth=5):
    """A model and some rows for it. Odd seeds give functional ones."""
    random = np.random.default_rng(seed)
    shape = [(10, 9, 2), (11, 3), (4,), (9,)][seed // 2 % 4]
    x, layers = random.normal(size=(3, *shape)).astype("float32"), []
    if shape == (9,):
        x, layers = np.floor(3 * abs(x)), [keras.layers.Embedding(20, 3)]
    end = first = keras.Input(shape)
    end = layers[0](end) if layers else end
    while len(layers) < depth:
        options = choices(keras, random, len(end.shape) - 1)
        layer = options[random.integers(len(options))]()
        if len(end.shape) > 2 and min(end.shape[1:-1]) < 5 and any(w in type(layer).__name__ for w in _SHRINKING):
            continue
        end = layer(end)
        layers.append(layer)
    model = keras.Model(first, end) if seed % 2 else keras.Sequential([keras.Input(shape), *layers])
    return with_random_weights(model, seed), x


_SHRINKING = ("Conv", "Pooling", "Cropping")


def with_random_weights(model, seed=0):
    random = np.random.default_rng(seed)
    for weight in model.weights:
        if "count" not in weight.name:
            positive = "variance" in weight.name
            values = random.uniform(0.5, 1.5, weight.shape) if positive else random.normal(0, 0.4, weight.shape)
            weight.assign(np.asarray(values, "float32"))
    for layer in model.layers:
        if type(layer).__name__ == "Normalization":
            layer.finalize_state()  # it keeps a copy of its weights
    return model


def _write_fixtures(keras, folder):
    k = keras.layers
    keras.utils.set_random_seed(0)
    inner = keras.Sequential([k.BatchNormalization(trainable=False), k.TimeDistributed(k.Dense(3)), k.LeakyReLU(0.1)])
    gru = k.GRU(2, reset_after=False, recurrent_activation="hard_sigmoid", return_sequences=True)
    end = first = keras.Input((4, 2))
    for layer in (k.Bidirectional(gru), inner, k.LSTM(2), k.Dense(3, "softmax", name="answer")):
        end = layer(end)
    model = with_random_weights(keras.Model(first, end))
    x, y = np.sin(np.arange(24, dtype="float32")).reshape(3, 4, 2), np.arange(3)
    model.compile(keras.optimizers.Adam(0.01), "sparse_categorical_crossentropy", ["accuracy"])
    model.fit(x, y, epochs=3, verbose=0)
    model.save(folder / "keras_2.h5")
    model.save(folder / "keras_2.keras")
    before = model.predict(x, verbose=0).tolist()
    model.fit(x, y, epochs=2, verbose=0)
    record = {"x": x.tolist(), "outputs": before, "two_steps_later": model.predict(x, verbose=0).tolist()}
    (folder / "keras_2.json").write_text(json.dumps(record) + "\n")


def _write_random(keras, folder, count):
    for seed in range(count):
        model, x = random_model(keras, seed)
        np.savez(folder / f"{seed}.npz", x=x, y=model(x))
        model.save(folder / f"{seed}.h5")
        model.save(folder / f"{seed}.keras")


if __name__ == "__main__":
    import keras

    if sys.argv[1:]:
        _write_random(keras, Path(sys.argv[1]), int(sys.argv[2]))
    else:
        _write_fixtures(keras, Path(__file__).parent)
