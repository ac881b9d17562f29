"""How many threads take a short step. The choosing is fed made-up times, so nothing here depends on the machine."""

import ctypes

import numpy as np
import pytest

import netkiln as nk
from netkiln.devices import choose
from netkiln.devices.cpu.library import c_text, with_prelude
from netkiln.devices.cpu.tasks import teams

DRIVER = """
static frame f = {.teams = 4};
void drive(const long *nanoseconds, long steps, long *taken) {
    for (long i = 0; i < steps; i++) taken[f.trials.running]++, note_step(&f, nanoseconds[f.trials.running]);
}
"""


def test_the_fastest_team_is_found_at_little_cost_also_when_it_changes(cpu):
    drive = choose(cpu).library.compiler.load(with_prelude(c_text("teams.h"), DRIVER)).drive
    for microseconds, fastest in (([90, 50, 30, 20], 3), ([10, 14, 18, 25], 0), ([40, 15, 20, 25], 1), ([20] * 4, 3)):
        times, taken = (ctypes.c_long * 4)(*(1000 * each for each in microseconds)), (ctypes.c_long * 4)()
        drive(times, ctypes.c_long(50_000), taken)
        assert np.argmax(taken) == fastest
        assert np.dot(taken, microseconds) < 1.05 * 50_000 * microseconds[fastest]


@pytest.mark.parametrize(
    ("cycles", "threads", "expected"), [(10**9, 16, [16]), (10**6, 16, [16, 8, 4]), (10**4, 6, [6, 3, 2, 1])]
)
def test_only_a_short_step_tries_smaller_teams(cycles, threads, expected):
    assert teams(cycles, threads) == expected


def test_weights_have_the_same_bits_while_teams_take_turns(cpu):
    x = np.random.default_rng(0).normal(size=(3000, 16)).astype("float32")
    layers = [nk.Dense(64, activation="relu"), nk.Dense(64), nk.Dense(1)]
    weights = []
    try:
        for count in (1, 5):
            nk.set_threads(count)
            model = nk.Sequential(layers, input_shape=(16,), device=cpu, seed=0)
            model.fit(x, x[:, 0], epochs=30, progress=False)
            weights.append(model.get_weights())
    finally:
        nk.set_threads(None)
    for one, many in zip(*weights, strict=True):
        np.testing.assert_array_equal(one, many)
