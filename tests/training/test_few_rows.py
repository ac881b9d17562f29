"""A row or two at a time takes a shorter way, to the same results and the same errors."""

import numpy as np
import pytest

import netkiln as nk
from layers.random_models import normal, random_model


def test_rows_one_by_one_equal_the_batch_and_follow_the_weights(cpu):
    model, x = random_model([nk.GRU(3), nk.Dense(2)], (None, 2), device=cpu), normal(20, 6, 2)
    for rows in (x, x[:, :4], x.astype("float32")[:, ::2]):
        singly = [model.predict(rows[i : i + 1 + i % 2])[0] for i in range(20)]
        np.testing.assert_array_equal(singly, model.predict(rows))
        model.set_weights([each / 2 for each in model.get_weights()])


@pytest.mark.parametrize(
    ("row", "words"), [([np.nan, 0.0], "NaN"), ([1e300, 0.0], "too large"), ([1.0, 2.0, 3.0], "shape")]
)
def test_a_bad_row_is_refused_after_a_good_one(row, words):
    model = random_model([nk.Dense(2)], (2,))
    model.predict(np.zeros((1, 2)))
    with pytest.raises(nk.NetkilnError, match=words):
        model.predict(np.array([row]))
