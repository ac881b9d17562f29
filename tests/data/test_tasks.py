"""The generated tasks, against their definitions and their known reference scores."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from netkiln.data import tasks
from netkiln.errors import OptionError, TooLargeError

SYMBOLS = np.array(list("BTPSXVE"))
REBER = re.compile(r"B([TP])B(TS*XS|(TS*XX|P)(T*VPX)*T*V(V|PS))E\1E")


def test_sine_has_its_period_and_noise():
    assert_allclose(tasks.sine(steps=5, period=4, noise=0)[:, 0], [0, 1, 0, -1, 0], atol=1e-6)
    assert (tasks.sine(noise=0.3) - tasks.sine(noise=0)).std() == pytest.approx(0.3, rel=0.05)


def test_temporal_xor_compares_each_bit_with_an_earlier_one():
    x, y = tasks.temporal_xor(steps=2000, delay=3)
    assert_array_equal(y[3:], x[3:] != x[:-3])
    assert y.mean() == pytest.approx(0.5, abs=0.05)


def test_adding_marks_one_value_in_each_half_and_answering_one_scores_a_sixth():
    x, y = tasks.adding(rows=5000, steps=20)
    assert (x[..., 1].reshape(5000, 2, 10).sum(axis=2) == 1).all()
    assert_allclose(y[:, 0], x[..., 0][x[..., 1] == 1].reshape(-1, 2).sum(axis=1))
    assert np.mean((y - 1) ** 2) == pytest.approx(1 / 6, abs=0.01)


def test_copy_memory_asks_for_its_ten_symbols_after_the_delimiter():
    x, y = tasks.copy_memory(rows=50, delay=5)
    shown = x.argmax(axis=2)
    assert set(shown[:, :10].ravel()) == set(range(8))
    assert (shown[:, 10:] == [8] * 4 + [9] + [8] * 10).all()
    assert_array_equal(y, np.hstack([np.full((50, 15), 8), shown[:, :10]]))


def test_copy_bits_asks_for_its_vectors_straight_after_the_delimiter():
    x, y, recall = tasks.copy_bits(rows=60, shortest=2, longest=4, bits=3)
    lengths = x[..., 3].argmax(axis=1)
    assert set(lengths) == {2, 3, 4}
    assert y[recall > 0].mean() == pytest.approx(0.5, abs=0.1)
    for shown, wanted, counted, n in zip(x, y, recall, lengths, strict=True):
        assert_array_equal(np.flatnonzero(counted), range(n + 1, 2 * n + 1))
        assert_array_equal(wanted[counted > 0], shown[:n, :3])
        assert shown[n:].sum() == 1


def test_parity_counts_the_positive_entries_among_any_number_in_any_places():
    x, y = tasks.parity(rows=3000, bits=6)
    assert_array_equal(y, np.where(x == 1, -1, 1).prod(axis=(1, 2)) < 0)
    assert_allclose(np.bincount(np.count_nonzero(x, axis=(1, 2))), [0] + [500] * 6, rtol=0.15)
    assert_allclose(abs(x).mean(axis=0), 3.5 / 6, atol=0.03)


def test_embedded_reber_strings_follow_the_grammar_and_only_one_symbol_may_close_them():
    for x, y, legal in zip(*tasks.embedded_reber(), strict=True):
        assert REBER.fullmatch("B" + "".join(SYMBOLS[y]))
        assert_array_equal(x.argmax(axis=1), [0, *y[:-1]])
        assert legal[np.arange(len(y)), y].all()
        assert list(np.flatnonzero(legal[-2])) == [y[0]]


def test_continual_reber_has_the_known_entropy():
    _, y, legal = tasks.continual_reber(steps=30_000)
    assert len(REBER.sub("", "B" + "".join(SYMBOLS[y]))) < 40  # the last string is cut off
    assert np.log(legal.sum(axis=1)).mean() == pytest.approx(0.404, abs=0.005)


def test_influence_balancing_settles_on_its_target_at_minus_a_sixth():
    matrix, push = tasks.influence_balancing()
    assert np.linalg.solve(np.eye(23) - matrix, -push / 6)[0] == pytest.approx(1)
    assert push[0] == 1


def test_mackey_glass_obeys_its_equation_with_each_delay():
    x = tasks.mackey_glass(steps=1000)[:, 0].astype(float)

    def misfit(t, delay):
        return np.abs((x[t + 1] - x[t - 1]) / 2 - 0.2 * x[t - delay] / (1 + x[t - delay] ** 10) + 0.1 * x[t]).mean()

    early, late = np.arange(30, 499), np.arange(501, 999)
    assert max(misfit(early, 17), misfit(late, 30)) < 0.001
    assert min(misfit(early, 30), misfit(late, 17)) > 0.01


@pytest.mark.parametrize("name", ["sine", "temporal_xor", "adding", "continual_reber", "mackey_glass"])
def test_the_seed_decides_the_data(name):
    first, again, other = (getattr(tasks, name)(steps=30, seed=seed)[0] for seed in (1, 1, 2))
    assert_array_equal(first, again)
    assert not np.array_equal(first, other)


def test_impossible_sizes_are_refused():
    with pytest.raises(OptionError, match="steps: it must be at least 2"):
        tasks.adding(steps=1)
    with pytest.raises(TooLargeError, match="fewer rows"):
        tasks.adding(rows=10**8, steps=10**6)
