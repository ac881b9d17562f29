"""`nk.plot`, and the pictures of weights that are not plain matrices."""

import base64
import io
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import netkiln as nk
from widgets.screen_driver import sent

pytest.importorskip("anywidget")


@pytest.fixture
def notebook(monkeypatch):
    """Calls `nk.plot` as a cell would, and returns the caption, the plotted columns and the panel."""
    from netkiln_widgets.plots import array

    drawn = []
    shell = SimpleNamespace(kernel=None)
    monkeypatch.setattr(array, "get_ipython", lambda: shell)
    monkeypatch.setattr(array, "display", lambda bundle, **_: None)
    monkeypatch.setattr(array, "Still", lambda *_: None)
    real = array.FigurePanel.set_figures
    monkeypatch.setattr(array.FigurePanel, "set_figures", lambda *call: (real(*call), drawn.append(call)))

    def plot(a, execution="first"):
        shell.parent_header = {"metadata": {"cellId": "cell"}, "header": {"msg_id": execution}}
        nk.plot(a)
        panel, figures = drawn[-1]
        ((caption, figure),) = figures.items()
        return caption, figure.select_one({"name": "array"}).data, panel

    return plot


def test_a_tensor_is_a_line_with_gaps_where_it_is_not_finite(notebook):
    caption, data, _ = notebook(nk.tensor(np.array([1, np.nan, 3, np.inf], "float32")))
    assert caption == "4 values, 2 not finite"
    np.testing.assert_array_equal(data["value"], [1, np.nan, 3, np.nan])


def test_a_long_vector_is_thinned_but_keeps_a_spike_beside_a_nan(notebook):
    values = np.random.default_rng(0).random(1_000_000)
    values[[500_000, 500_001]] = np.nan, 7
    caption, data, _ = notebook(values)
    assert "thinned" in caption
    assert len(data["value"]) <= 4000
    assert data["index"][np.nanargmax(data["value"])] == 500_001


def test_a_large_matrix_is_sampled_and_keeps_its_precision(notebook):
    values = 1e12 + np.arange(3600.0).reshape(1200, 3)
    caption, data, _ = notebook(values)
    assert caption == "1,200 × 3 values, sampled to 400 × 3"
    np.testing.assert_array_equal(data["image"][0], values[::3])


@pytest.mark.parametrize("a", [[5], [[5]], [np.nan] * 3, [[np.nan]], [True, False], [[-1e308, 1e308]], np.ones((2, 2))])
def test_awkward_values_are_drawn(notebook, a):
    _, data, _ = notebook(a)
    np.testing.assert_array_equal(data["image"][0] if np.ndim(a) == 2 else data["value"], np.array(a, float))


@pytest.mark.parametrize(
    ("index", "places"),
    [
        ([1990, 1991, 2000], [1990, 1991, 2000]),
        (pd.date_range("2024-01-01", periods=3, tz="Asia/Tokyo"), np.arange("2024-01-01", "2024-01-04", dtype="M8[D]")),
        ([7, 2, 5], [0, 1, 2]),
        (["a", "b", "c"], [0, 1, 2]),
    ],
)
def test_a_series_is_drawn_along_its_index_if_that_rises(notebook, index, places):
    np.testing.assert_array_equal(notebook(pd.Series([3, 1, 2], index))[1]["index"], places)


def test_columns_over_time_are_lines_and_other_tables_are_maps(monkeypatch, capsys):
    from netkiln_widgets.plots import array

    table = pd.DataFrame({"low": [0, 1, 2], "high": [2, 3, 4]}, pd.Index([1990, 1991, 1994], name="year"))
    for other in (table.corr(), table.reset_index(drop=True), pd.crosstab(table["low"], table["high"])):
        nk.plot(other)
        assert " × " in capsys.readouterr().out

    outputs, shell = [], SimpleNamespace(kernel=None, parent_header={"content": {"allow_stdin": False}})
    monkeypatch.setattr(array, "get_ipython", lambda: shell)
    monkeypatch.setattr(array, "display", lambda bundle, raw: outputs.append(bundle))
    nk.plot({"Bounds": table})
    (chart,) = ElementTree.fromstring(base64.b64decode(outputs[0]["text/html"].split("base64,")[1].split('"')[0]))
    assert {"Bounds", "1990", "year 1994", "low", "high"} <= {each.text for each in chart}
    paths = [each.get("d") for each in chart.findall("{*}path")[1:]]
    assert paths == ["M56.0,240.0h0L179.5,185.5L550.0,131.0", "M56.0,131.0h0L179.5,76.5L550.0,22.0"]


def test_running_a_cell_again_closes_its_earlier_plots(notebook):
    panels = [notebook([1, 2], execution)[2] for execution in ("a", "a", "b", "b")]
    assert [panel.comm is None for panel in panels] == [True, True, False, False]


@pytest.mark.parametrize(
    ("a", "words"),
    [
        (np.zeros((2, 3, 4)), r"shape \(2, 3, 4\)\. Pick a part"),
        (3.0, r"shape \(\)"),
        ([], r"shape \(0,\)"),
        ([[1], [1, 2]], "unequal length"),
        (["a"], "real numbers"),
        ([1j], "real numbers"),
        ({"a": [1], "b": 2}, r"For b: .*shape \(\)"),
        ({}, "a dict of 1 to 9"),
    ],
)
def test_anything_else_is_refused_in_words(a, words):
    with pytest.raises(nk.NetkilnError, match=words):
        nk.plot(a)


def test_a_dict_gives_a_figure_for_each_entry_and_a_saved_notebook_keeps_their_pictures(monkeypatch):
    from netkiln_widgets.plots import array

    outputs, shell = [], SimpleNamespace(kernel=None, parent_header={"content": {"allow_stdin": False}})
    monkeypatch.setattr(array, "get_ipython", lambda: shell)
    monkeypatch.setattr(array, "display", lambda bundle, raw: outputs.append(bundle))
    nk.plot({"<i>": [0, 1, np.nan, 2], "map": [[-1, 0], [np.nan, 1]]})
    (still,) = outputs  # where no one watches, there is no widget
    assert "<i>" not in still["text/html"]
    line, heat = ElementTree.fromstring(base64.b64decode(still["text/html"].split("base64,")[1].split('"')[0]))
    assert [line[0].text, heat[0].text] == ["<i>: 4 values, 1 not finite", "map: 2 × 2 values, 1 not finite"]
    assert line[-1].get("d") == "M56.0,240.0h0L220.7,131.0M550.0,22.0h0"
    png = base64.b64decode(heat.find("{*}image").get("href").partition(",")[2])
    blue, white, grey, brown = [11, 79, 138], [244] * 3, [128] * 3, [143, 67, 0]
    np.testing.assert_allclose(Image.open(io.BytesIO(png)), [[blue, white], [grey, brown]], atol=1)


def test_outside_a_notebook_the_picture_is_printed(capsys):
    nk.plot([[0, 4], [np.nan, 8]])
    assert capsys.readouterr().out == "2 × 2 values, 1 not finite\n..++\n  @@\n0 .:-=+*#%@ 8\n"
    nk.plot([0, 8, 4])
    lines = capsys.readouterr().out.splitlines()
    assert (lines[1], lines[5], lines[9]) == ("8 | *", "  |  *", "0 |*")


def weights_tab(show, layers, input_shape):
    bench, screen = show(model=nk.Sequential(layers, input_shape=input_shape, seed=0))
    screen.plots.panel.tab = 1
    return bench.model.named_weights(), screen, [each["caption"] for each in screen.plots.panel.figures]


def test_a_convolutions_windows_are_drawn_as_tiles(show):
    weights, screen, _ = weights_tab(show, [nk.Conv2D(5, (2, 3)), nk.Conv2D(4, (3, 2))], (8, 8, 1))
    first, second = (sent(screen, f"conv2d_{n}/kernel", "image") for n in (1, 2))
    assert (first.shape, second.shape) == ((5, 11), (19, 11))
    np.testing.assert_array_equal(first[3:5, 4:7], weights["conv2d_1/kernel"][:, :, 0, 4])
    np.testing.assert_array_equal(second[8:11, 9:11], weights["conv2d_2/kernel"][:, :, 2, 3])
    assert np.isfinite(second).sum() == weights["conv2d_2/kernel"].size


def test_embeddings_moving_averages_and_nested_layers_are_told_apart(show):
    layers = [nk.Embedding(30, 40), nk.Residual([nk.Conv1D(40, 3, padding="same"), nk.BatchNorm()])]
    weights, screen, captions = weights_tab(show, layers, (6,))
    assert captions == [
        "embedding_1 (30 × 40)",
        "conv1d_1 (3 × 40 × 40, sampled) in residual_1",
        "batch_norm_1 (40) in residual_1",
        "batch_norm_1 averages (40) in residual_1",
    ]
    np.testing.assert_array_equal(sent(screen, "embedding_1/embeddings", "image"), weights["embedding_1/embeddings"])
