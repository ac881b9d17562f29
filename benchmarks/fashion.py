"""Test accuracy on Fashion-MNIST: a dense network, and the "cnn" workload beside Keras after the same epochs.

    python benchmarks/fashion.py [FOLDER]

FOLDER holds the four IDX files; Debian's dataset-fashion-mnist puts them in the default one.
"""

import argparse
import statistics

import contenders  # noqa: F401  (it finds netkiln, and chooses Keras's backend)
import netkiln as nk

DENSE_EPOCHS, CNN_EPOCHS = 15, 3


def dense(data, seed):
    hidden = [nk.Dense(units, activation="relu") for units in (256, 128, 100)]
    model = nk.Sequential([nk.Flatten(), *hidden, nk.Dense(10, activation="softmax")], seed=seed)
    best = nk.EarlyStopping(monitor="val_accuracy", patience=DENSE_EPOCHS)
    model.fit(data, epochs=DENSE_EPOCHS, batch_size=128, callbacks=[best], progress=False)
    return model.evaluate(data)["accuracy"]


def cnn_layers(library):
    """For netkiln, or for keras.layers, which has the same names."""
    pairs = ([library.Conv2D(filters, 3, activation="relu"), library.MaxPool2D(2)] for filters in (32, 64))
    return [*(each for pair in pairs for each in pair), library.Flatten(), library.Dense(10, activation="softmax")]


def cnn(data, seed):
    model = nk.Sequential(cnn_layers(nk), seed=seed)
    model.fit(data, epochs=CNN_EPOCHS, batch_size=128, progress=False)
    return model.evaluate(data)["accuracy"]


def keras_cnn(data, seed):
    import keras

    keras.utils.set_random_seed(seed)
    model = keras.Sequential(cnn_layers(keras.layers))
    model.compile(optimizer="adam", loss="sparse_categorical_crossentropy", metrics=["accuracy"])
    model.fit(data.train.x[:], data.train.y, epochs=CNN_EPOCHS, batch_size=128, verbose=0)
    return model.evaluate(data.test.x[:], data.test.y, batch_size=256, verbose=0)[1]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", nargs="?", default="/usr/share/datasets/fashion-mnist")
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    data = nk.data.images(arguments.folder)
    print(f"{len(data.train):,} training, {len(data.validation):,} validation and {len(data.test):,} test images")
    for train in (dense, cnn, keras_cnn):
        scores = [100 * train(data, seed) for seed in range(arguments.seeds)]
        print(f"{train.__name__}: {statistics.mean(scores):.2f}% ({', '.join(f'{x:.2f}' for x in scores)})", flush=True)


if __name__ == "__main__":
    main()
