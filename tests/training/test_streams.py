import gc
import json
import tracemalloc
from pathlib import Path

import h5py
import numpy as np
import pytest

import netkiln as nk
from layers.random_models import assert_close, assert_same_weights, normal, random_model

XS, YS = normal(23, 2), np.where(np.arange(23) % 4 == 1, np.nan, normal(23, seed=1))
METHODS = [{"method": "rtrl"}, {"method": "rtrl", "update_every": 3}, {"method": "trace"}, {"truncate": 5}]
each_method = pytest.mark.parametrize("method", METHODS, ids=repr)


def model_of(*more, **options):
    return random_model([nk.Dense(2), *more, nk.GRU(3, return_sequences=True), nk.Dense(1)], (None, 2), **options)


def compiled_stream(device, method):
    """One model for the tests on compiled devices, so that they share their programs."""
    layers = [nk.Dense(2), nk.Dropout(0.3), nk.LSTM(2, return_sequences=True), nk.Dense(1)]
    return random_model(layers, (None, 2), device=device).stream(optimizer=nk.SGD(0.1, momentum=0.5), **method)


@each_method
def test_every_learner_runs_alike_on_every_device(method, compiled):
    streams = [compiled_stream(name, method) for name in (compiled, "numpy")]
    assert_close(*(each.run(XS[:11], YS[:11]) for each in streams), 1e-5)
    assert_close(*(each.model.get_weights() for each in streams), 1e-5)


@each_method
def test_a_stream_fed_in_pieces_and_saved_between_equals_the_stream_fed_whole(method, cpu, tmp_path):
    whole, stream = (compiled_stream(cpu, method) for _ in range(2))
    expected, found = whole.run(XS, YS), [*stream.run(XS[:4], YS[:4])]
    for t in range(4, 11):
        found.append(stream.step(XS[t]))
        if t == 6:
            stream.save(tmp_path / "s.h5")
            stream = nk.load_stream(tmp_path / "s.h5", device=cpu)
        if not np.isnan(YS[t]):
            stream.learn(YS[t])
    found += [*stream.run(XS[:0], YS[:0]), *stream.run(XS[11:], YS[11:])]
    np.testing.assert_array_equal(found, expected)
    assert_same_weights(stream.model, whole.model)


@each_method
def test_a_prediction_comes_before_its_own_target_and_all_later_rows(method):
    first, second = (model_of().stream(optimizer=nk.Adam(0.05), **method) for _ in range(2))
    later = np.arange(23) >= 10
    a, b = first.run(XS, YS), second.run(XS + (np.arange(23) > 10)[:, None], YS + 5 * later)
    np.testing.assert_array_equal(a[:11], b[:11])
    assert (a[11:] != b[11:]).all()


@each_method
def test_without_targets_it_predicts_like_the_model_and_the_optimizer_rests(method):
    model = model_of(nk.Dropout(0.5))
    stream, before = model.stream(optimizer=nk.AdamW(0.1), **method), model.get_weights()
    assert_close(stream.run(XS), model.predict(XS[None])[0])
    assert_same_weights(model, before)


@pytest.mark.parametrize("every", [1, 4])
def test_an_update_is_the_mean_gradient_of_the_streams_each_from_its_own_reset(every):
    model, xs, ys = model_of(dtype="float64"), normal(12, 2, 2), np.full((12, 2), np.nan)
    ys[-1] = 1, -1
    histories = [xs[:, 0], xs[5:, 1]]
    masks = [np.arange(len(each)) == len(each) - 1 for each in histories]
    _, slopes = model.gradients(
        histories, [each * y for each, y in zip(masks, ys[-1], strict=True)], sample_weight=masks
    )
    expected = [w - 19 / (2 * every) * slope for w, slope in zip(model.get_weights(), slopes, strict=True)]
    stream = model.stream(optimizer=nk.SGD(1.0), streams=2, update_every=every)
    stream.run(xs[:5])
    stream.reset(1)
    model.predict(XS[None])  # which must not disturb it
    assert stream.run(xs[5:], ys[5:]).shape == (7, 2, 1)
    assert_close(model.get_weights(), expected, 1e-10)


def test_a_stream_of_labels_learns_what_came_two_steps_before(cpu):
    symbols = np.random.default_rng(0).integers(3, size=3000)
    layers = [nk.Embedding(3, 3), nk.GRU(12), nk.Dense(3, activation="softmax")]
    stream = nk.Sequential(layers, input_shape=(None,), device=cpu, seed=0).stream(optimizer=nk.Adam(0.01))
    assert (stream.run(symbols, np.roll(symbols, 2)).argmax(1) == np.roll(symbols, 2))[-500:].mean() > 0.97


def test_a_stream_takes_raw_values_if_the_model_has_preprocessing():
    x = 100 + 5 * normal(40, 6, 2)
    model = nk.Sequential([nk.GRU(3), nk.Dense(1)], device="numpy", seed=0)
    model.fit(nk.data.arrays(x, x[:, -1, 0]), progress=False)
    stream = model.stream(optimizer=nk.SGD(0))
    stream.run(x[0, :5], x[0, :5, 0])
    assert_close(stream.step(x[0, 5]), model.predict(x[:1])[0])


@pytest.mark.parametrize("name", ["version_1_stream", "version_1_stream_each_step"])
def test_a_file_of_a_version_1_stream_goes_on_as_it_did(name):
    """The file and its expected results are a promise. They are never made again."""
    folder = Path(__file__).parents[1] / "formats"
    expected = json.loads((folder / f"{name}.json").read_text())
    stream = nk.load_stream(folder / f"{name}.h5", device="numpy")
    assert_close(stream.run(expected["xs"], expected["ys"]), expected["predictions"])


def test_a_model_with_no_state_learns_row_by_row():
    online, batched = (random_model([nk.Dense(3, activation="tanh"), nk.Dense(1)], (2,)) for _ in range(2))
    online.stream(update_every=2).run(XS[:8], XS[:8, 0])
    batched.fit(XS[:8], XS[:8, 0], batch_size=2, shuffle=False, progress=False)
    assert_close(online.get_weights(), batched.get_weights(), 1e-6)


@pytest.mark.parametrize("method", [{"method": "rtrl", "update_every": 6}, {"truncate": 6}], ids=repr)
def test_fit_with_a_window_as_long_as_the_sequences_is_plain_bptt(method):
    x, models = normal(5, 6, 2), [model_of(dtype="float64") for _ in range(2)]
    found = [
        m.fit(x, x[..., 0], batch_size=3, epochs=2, progress=False, **k)
        for m, k in zip(models, (method, {}), strict=True)
    ]
    assert_close(found[0]["loss"], found[1]["loss"], 1e-10)
    assert_close(*(each.get_weights() for each in models), 1e-9)


def test_fit_with_truncation_updates_after_each_piece_as_a_stream_does():
    fitted, streamed = model_of(), model_of()
    fitted.fit(XS[None, :20], XS[None, :20, 0], truncate=5, progress=False)
    streamed.stream(truncate=5).run(XS[:20], XS[:20, 0])
    assert_same_weights(fitted, streamed)


def test_an_influence_that_blows_up_is_dropped_and_reported():
    model = nk.Sequential([nk.SimpleRNN(1)], input_shape=(None, 1), device="numpy")
    model.set_weights([[[1.0]], [[3.0]], [0.0]])  # at rest on an unstable point, the influence triples at each step
    stream = model.stream(optimizer=nk.SGD(1e-9))
    with pytest.warns(nk.NetkilnWarning, match="blew up 7 times"):
        stream.run(np.zeros(100))
    stream.run([0.0], [1.0])
    assert abs(model.get_weights()[2][0]) < 2e-9 * 1e6


def test_a_diverging_stream_says_so_and_keeps_finite_weights():
    stream = model_of().stream(optimizer=nk.SGD(1e30))
    with pytest.raises(nk.DivergenceError, match="Lower the learning rate"):
        stream.run(XS, YS)
    assert all(np.isfinite(each).all() for each in stream.model.get_weights())


def test_the_cost_of_bptt_counts_the_steps_that_it_keeps():
    model = nk.Sequential([nk.LSTM(32)], input_shape=(None, 8), device="numpy")
    short, long = (model.stream(truncate=steps).cost.bytes for steps in (100, 200))
    gates = 4 * 32 * 4  # bytes a step
    assert gates < (long - short) / 100 < 5 * gates


def test_the_cost_of_rtrl_is_known_first_and_a_size_that_cannot_fit_is_refused():
    def lstm(units):
        return nk.Sequential([nk.LSTM(units, recurrent_initializer="zeros")], input_shape=(None, 8), device="numpy")

    influence, log = 64 * (8 + 32 + 1) * 128, 32 * (64 * 64 + 2 * 128 + 8 + 32 + 1)
    assert lstm(32).stream().cost.bytes == pytest.approx(4 * (4 * influence + log), rel=0.001)
    # From here on the log stops growing, and a step's work grows as n³ to n⁴.
    assert 2**3 < lstm(256).stream().cost.seconds / lstm(128).stream().cost.seconds < 2**4
    with pytest.raises(MemoryError, match=r'influence .* needs 1\.0 TB.*method="trace"'):
        lstm(2000).stream()


def test_steps_leave_nothing_behind(cpu):
    stream = compiled_stream(cpu, METHODS[1])
    stream.run(XS, YS)
    tracemalloc.start()
    sizes = []
    for _ in range(2):
        for x, y in zip(XS.tolist() * 12, YS.tolist() * 12, strict=True):
            stream.step(x)
            stream.learn(y)
        gc.collect()
        arrays = tracemalloc.take_snapshot().filter_traces([tracemalloc.DomainFilter(True, np.lib.tracemalloc_domain)])
        sizes.append((sum(each.size for each in arrays.traces), len(gc.get_objects())))
        del arrays
    tracemalloc.stop()
    assert sizes[1][0] == sizes[0][0]
    assert sizes[1][1] - sizes[0][1] < 100  # fewer objects than one in every two steps


def test_a_stream_follows_its_model_to_another_device(cpu):
    moved, kept = (compiled_stream("numpy", METHODS[0]) for _ in range(2))
    moved.run(XS[:9], YS[:9])
    moved.model.to(cpu)
    assert_close(moved.run(XS[9:], YS[9:]), kept.run(XS, YS)[9:])


def test_a_file_without_a_sound_stream_is_refused(tmp_path):
    stream = model_of().stream()
    stream.model.save(path := tmp_path / "s.h5")
    with pytest.raises(nk.NetkilnError, match="holds a model, but no stream"):
        nk.load_stream(path)
    stream.save(path)
    with h5py.File(path, "a") as file:
        del file["stream/influence"]
        file["stream/influence"] = np.zeros(3)
    with pytest.raises(nk.NetkilnError, match="stream/influence has the shape"):
        nk.load_stream(path)


class Mixing(nk.Cell):
    def build(self, features):
        self.gain = self.weight((features,), "ones")
        return (features,)

    def step(self, state, x):
        h = nk.ops.softmax(state[0]) + self.gain * x
        return (h,), h


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: model_of(nk.BatchNorm()).stream(), r"layer 2 \(BatchNorm\), because it looks at other"),
        (lambda: model_of(nk.Conv1D(2, 2, padding="causal")).stream(), r"layer 2 \(Conv1D\)"),
        (lambda: model_of(nk.Bidirectional(nk.GRU(1, return_sequences=True))).stream(), r"layer 2 \(Bidirectional\)"),
        (lambda: model_of(Mixing(return_sequences=True)).stream(method="trace"), r"no trace for layer 2 \(Mixing\)"),
        (lambda: model_of().stream(method="rtlr"), "Did you mean 'rtrl'"),
        (lambda: model_of().stream(method="bptt"), "as in truncate=20"),
        (lambda: model_of().stream(method="rtrl", truncate=3), "no horizon"),
        (lambda: model_of().stream().learn(1.0), "Call step before"),
        (lambda: model_of().stream().step([1, 2, 3]), r"steps of shape \(2,\)"),
        (lambda: model_of().stream().run(XS * np.nan), "NaN at row 0"),
        (lambda: random_model([nk.Embedding(3, 2), nk.GRU(1)], (5,)).stream().run([0, 2, 3]), "row 2 of x has 3"),
        (lambda: model_of().stream().run(XS, YS[:5]), "23 steps, but y has 5"),
        (lambda: model_of().stream().run(XS, XS), "outputs of shape"),
        (lambda: model_of().stream(streams=3).run(XS), r"\(time, 3 streams\)"),
        (lambda: model_of().stream().observe(XS), "nk.data.series"),
        (lambda: random_model([nk.Dense(1)], (2,)).fit(XS, XS[:, 0], method="rtrl"), "no recurrent layer"),
    ],
)
def test_a_mistake_is_named(call, words):
    with pytest.raises(nk.NetkilnError, match=words):
        call()
