"""`model.diagram`: what is drawn is read back from the SVG, and compared with what NumPy makes of the weights."""

import base64
import io
import itertools
import re
from xml.etree import ElementTree

import numpy as np
import pytest

import netkiln as nk
from netkiln.diagram.layout import Shape2D, laid_out

pytest.importorskip("igraph")
Image = pytest.importorskip("PIL.Image")

X = np.random.default_rng(0).normal(size=(60, 2))
Y = (X[:, 0] > X[:, 1]) * 1


def chain(*layers, shape=(2,)):
    return nk.Sequential(layers, input_shape=shape, seed=0, device="numpy")


def parts(diagram):
    return {each.get("data-key"): each for each in ElementTree.fromstring(diagram.svg).iterfind(".//*[@data-key]")}


def words(element):
    return [each.text for each in element.iterfind(".//{*}text")]


def with_class(element, name):
    return [each for each in element.iter() if f"nk-d-{name}" in each.get("class", "").split()]


def pixels(element):
    address = element.find(".//{*}image").get("href")
    return np.array(Image.open(io.BytesIO(base64.b64decode(address.partition(",")[2]))).convert("RGBA"), int)


def test_each_weight_is_a_line_with_its_sign_and_its_size():
    model = chain(nk.Dense(5, activation="tanh"), nk.Dense(3))
    found = parts(model.diagram())
    for key, name in (("in0>0", "dense_1"), ("0>1", "dense_2")):
        (lines,), kernel = with_class(found[key], "weights"), model.named_weights()[f"{name}/kernel"].ravel()
        assert [each.get("class") == "nk-d-above" for each in lines] == list(kernel > 0)
        widths = np.array([float(each.get("stroke-width")) for each in lines])[np.argsort(abs(kernel))]
        assert (np.diff(widths) >= 0).all()
        assert widths[-1] > widths[0]


def test_with_two_inputs_each_unit_has_its_map_beside_the_boundary():
    model = chain(nk.Dense(2, activation="tanh"), nk.Dense(2, activation="softmax"))
    model.set_weights([np.eye(2) * [9, -9], np.zeros(2), np.array([[0, 9], [0, 0]]), np.zeros(2)])
    found = parts(model.diagram(X, Y))
    maps, boundary = (pixels(found[key]) for key in ("0", "out0"))
    first, second, side = *(each[..., 0] > each[..., 2] for each in (maps[:20], maps[-20:])), 20  # orange is positive
    assert (first[:, 0].sum(), first[:, -1].sum(), second[0].sum(), second[-1].sum()) == (0, side, 0, side)
    is_second_class = boundary[..., 0] > boundary[..., 2]
    span = np.ptp(X[:, 0])
    across = X[:, 0].min() - 0.06 * span + (np.arange(40) + 0.5) / 40 * 1.12 * span
    assert (is_second_class == (across > 0)).all()
    dots = [each.get("d").count("M") for each in with_class(found["out0"], "dots") if each.get("stroke-opacity")]
    assert dots == list(np.bincount(Y))


def test_a_graph_has_its_skips_shapes_shared_and_frozen_layers_and_its_names_stay_text():
    left, right = nk.Input((6,), name="<a>&\x01"), nk.Input((6,), name="b")
    encoder = nk.Dense(8, name="encoder")
    both = nk.Concatenate()([encoder(left), encoder(right), left])
    found = parts(nk.Model([left, right], {"y": nk.Dense(1, trainable=False)(both)}, device="numpy").diagram())
    arrows = {key: words(each) for key, each in found.items() if ">" in key}
    shapes = {"in0>0": 6, "in1>1": 6, "0>2": 8, "1>2:1": 8, "in0>2:2": 6, "2>3": 22, "3>out0": 1}
    assert arrows == {key: [str(each)] for key, each in shapes.items()}
    assert (words(found["in0"])[0], words(found["1"])[-1]) == ("<a>&", "shares encoder")
    assert [key for key, each in found.items() if with_class(each, "ice")] == ["3"]


def test_a_thumbnail_shows_what_its_layer_gives():
    x = np.random.default_rng(1).normal(size=(1, 6, 6, 2))
    model = chain(nk.Residual([nk.Conv2D(2, 3, padding="same")]), nk.Flatten(), nk.Dense(1), shape=(6, 6, 2))
    drawn, given = pixels(parts(model.diagram(x, np.ones(1)))["0.0.0"]), model.layer_output("conv2d_1", x)[0, ..., 0]
    signed = drawn[..., 3] / 255 * np.sign(drawn[..., 0] - drawn[..., 2])
    np.testing.assert_allclose(signed, given / abs(given).max(), atol=0.03)


def test_dead_units_and_a_vanishing_gradient_are_marked_where_they_are():
    model = chain(nk.Dense(4, activation="relu"), nk.Dense(1))
    model.set_weights([np.ones((2, 4)), np.array([1, -99, -99, 1]), np.ones((4, 1)), np.zeros(1)])
    column = parts(model.diagram(X, X[:, 0]))["0"]
    middles = [float(each.get("y")) + float(each.get("height")) / 2 for each in with_class(column, "unit")]
    crosses = [float(y) for y in re.findall(r"M[\d.]+,([\d.]+)", with_class(column, "dead")[0].get("d"))]
    assert ([np.argmin(abs(np.array(middles) - y)) for y in crosses], words(column)[-1]) == ([1, 2], "2 of 4 dead")

    deep = chain(*[nk.Dense(3, activation="sigmoid") for _ in range(9)], nk.Dense(1))
    found = parts(deep.diagram(X, X[:, 0]))
    marked = ["gradient" in " ".join(words(found[str(i)])) for i in range(10)]
    assert (marked[0], marked[-2:], marked) == (True, [False, False], sorted(marked, reverse=True))


def test_an_unrolled_layer_shows_how_far_each_learner_reaches():
    x, y = nk.data.tasks.adding(rows=8, steps=11)
    model = chain(nk.GRU(3), nk.Dense(1), shape=(None, 2))
    whole = ElementTree.fromstring(model.diagram(x, y, view="unrolled", truncate=4).svg)
    rows = with_class(whole, "learner")
    assert [words(each)[1] for each in rows] == [
        "back through all 11 steps",
        "back 3 steps, to the last cut",
        "forwards over all 11 steps",
    ]
    assert [words(each)[0] for each in with_class(whole, "chosen")] == ["Truncated at 4"]
    bars = [-np.array(re.findall(r"v(-?[\d.]+)", with_class(each, "bars")[0].get("d")), float) for each in rows]
    sizes = model.gradient_by_lag(x, y)["gru_1"][::-1]
    np.testing.assert_allclose(bars[0] / bars[0].max(), sizes / sizes.max(), atol=0.01)
    np.testing.assert_equal(bars[1:], [bars[0][-3:], bars[0]])


def test_what_is_large_is_folded():
    base = nk.Sequential([nk.Dense(2) for _ in range(9)], name="base")
    model = chain(base, nk.Dense(1))
    assert words(parts(model.diagram())["0"]) == ["base", "9 layers"]
    assert sum(">" not in key for key in parts(model.diagram(unfold=True))) == 13

    found = parts(chain(*[nk.Activation("tanh") for _ in range(1000)]).diagram())
    folded = [int(words(each)[1].split()[0]) for key, each in found.items() if re.fullmatch(r"from\d+", key)]
    assert (len(found) < 60, sum(folded) + sum(map(str.isdigit, found))) == (True, 1000)


@pytest.mark.parametrize("seed", range(12))
def test_no_two_blocks_overlap_and_all_lie_within_the_picture(seed):
    random = np.random.default_rng(seed)
    shapes = [Shape2D(*random.integers(28, 120, 2).tolist(), 40) for _ in range(random.integers(3, 25))]
    edges = [
        (int(a), b) for b in range(2, len(shapes)) for a in random.integers(max(b - 5, 0), b, random.integers(1, 3))
    ]
    layout = laid_out(shapes, edges, width := int(random.integers(200, 1200)), 300)
    centres, halves = np.array(layout.centres), np.array(shapes)[:, :2] / 2
    assert layout.width * layout.scale <= width + 0.01
    assert ((centres >= halves) & (centres + halves <= (layout.width, layout.height))).all()
    for a, b in itertools.combinations(range(len(shapes)), 2):
        assert (abs(centres[a] - centres[b]) >= halves[a] + halves[b]).any()


def test_it_is_a_models_display_and_a_file_that_needs_no_theme(tmp_path):
    model = chain(nk.Dense(3), nk.Dense(1))
    before = model.named_weights()
    model.diagram(X, X[:, 0])
    np.testing.assert_equal(model.named_weights(), before)
    model.diagram().save(tmp_path / "net.svg")
    saved = (tmp_path / "net.svg").read_text("utf-8")
    assert ("var(" in saved, saved.partition("</style>")[2]) == (False, model._repr_svg_().partition("</style>")[2])
    assert words(parts(nk.Sequential([nk.LSTM(4)]).diagram())["in0>0"]) == ["?"]
    with pytest.raises(nk.NetkilnError, match="saved as SVG"):
        model.diagram().save(tmp_path / "net.png")
    with pytest.raises(nk.NetkilnError, match="needs a recurrent layer"):
        model.diagram(view="unrolled")


def test_a_title_that_fills_its_block_is_held_inside_the_frame():
    long, short = (parts(chain(nk.Dense(2, name=name)).diagram(view="blocks"))["0"] for name in ("W" * 30, "a"))
    width = float(long.find("{*}rect").get("width"))
    assert float(long.find("{*}text").get("textLength")) < width
    assert short.find("{*}text").get("textLength") is None
