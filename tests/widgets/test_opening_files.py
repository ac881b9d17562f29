"""What a path opens as."""

import h5py
import numpy as np
import pytest

import netkiln as nk


@pytest.mark.parametrize("name", ["m.nk.h5", "m.h5"])
def test_a_model_file_opens_as_the_first_argument(show, name):
    model = nk.Sequential([nk.Dense(3), nk.Dense(1)], input_shape=(2,))
    model.save(name)
    bench, screen = show(data=name)
    np.testing.assert_equal(bench.model.get_weights(), model.get_weights())
    assert (bench.data, len(screen.stack.cards)) == (None, 2)


def test_an_hdf5_file_of_arrays_opens_as_data(show):
    with h5py.File("rows.h5", "w") as file:
        file["x"], file["y"] = np.arange(80.0).reshape(40, 2), np.arange(40) / 7
    bench, _ = show(data="rows.h5")
    assert bench.data.input_shape == (2,)
